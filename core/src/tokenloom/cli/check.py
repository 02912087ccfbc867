import sys
from argparse import ArgumentParser, Namespace
from codecs import utf_8_decode
from collections.abc import Iterator
from itertools import groupby, islice
from unicodedata import combining, east_asian_width

from ..api.errors import GrammarError, line_and_column
from ..api.masks import allows, tokens_in
from ..api.matcher import TrackedMatcher
from ..api.vocab import Vocab
from ..loading import load_vocab
from ..request.grammar import compile_grammar
from ..request.registry import Registry
from . import arguments as shared

_MOST_EXPECTED = 20
_MOST_CHARACTERS = 1000
_EXCERPT = 60


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    shared.add_grammar_arguments(parser, required=True)
    parser.add_argument("--grammar-root", metavar="RULE", help="the rule that a GBNF grammar starts from")
    parser.add_argument("-m", "--model", help="use this model's vocabulary, for grammars that name tokens")
    text = parser.add_mutually_exclusive_group(required=True)
    text.add_argument("text", metavar="TEXT", nargs="?", help="the text to test")
    text.add_argument("-f", "--file", metavar="F", help="the text from a file, or - for stdin")
    text.add_argument("-bf", "--binary-file", metavar="F", help="the same, with CRLF kept as it is")
    parser.epilog = "Exit status: 0 if the text matches, 1 if it does not, 2 if the grammar is bad."


def run(arguments: Namespace, registry: Registry) -> int:
    source = shared.grammar_from(arguments)
    text = arguments.text
    if text is None:
        exact = arguments.file is None
        text = shared.read_text(arguments.binary_file if exact else arguments.file, exact=exact)
    vocab = load_vocab(arguments.model, registry=registry) if arguments.model else Vocab.from_pieces()
    grammar = compile_grammar(source, vocab, root=arguments.grammar_root, registry=registry)
    for warning in grammar.warnings:
        print(f"tokenloom: warning: {warning}", file=sys.stderr)
    matcher = grammar.matcher()
    if not matcher.mask().any():
        raise GrammarError("the grammar matches no text")
    tokens = vocab.tokenize(text, special=bool(arguments.model))
    if all(map(matcher.consume, tokens)) and matcher.is_accepting():
        print("matches")
        return 0
    offset = _move_to_fault(matcher, tokens)
    print(_report(text, offset, _expected(matcher)))
    return 1


def _move_to_fault(matcher: TrackedMatcher, tokens: list[int]) -> int:
    """Leaves the matcher before the first character that it refuses, and returns that one's offset."""
    vocab = matcher.vocab
    for refused in tokens[len(matcher.tokens) :][:1]:
        if refused not in vocab.control_tokens:
            all(_consume_byte(matcher, byte) for byte in vocab.pieces[refused][:-1])
    whole = vocab.detokenize(matcher.tokens).decode(errors="ignore")
    size = len(whole.encode())
    while len(vocab.detokenize(matcher.tokens)) > size:
        matcher.rollback(1)
    all(_consume_byte(matcher, byte) for byte in whole.encode()[len(vocab.detokenize(matcher.tokens)) :])
    return len(whole)


def _consume_byte(matcher: TrackedMatcher, byte: int) -> bool:
    return any(map(matcher.consume, matcher.vocab.prefixes_of(bytes([byte]))))


def _report(text: str, offset: int, expected: str) -> str:
    line, column = line_and_column(text, offset)
    found = repr(text[offset]) if offset < len(text) else "the end of the text"
    before = _printable(text[offset - column + 1 : offset][-_EXCERPT:])
    after = _printable(text[offset : offset + _EXCERPT].partition("\n")[0])
    width = sum(1 + (east_asian_width(mark) in ("W", "F")) - bool(combining(mark)) for mark in before)
    return (
        f"does not match at line {line}, column {column}: found {found}, expected {expected}\n"
        f"  {before}{after}\n  {' ' * width}^"
    )


def _printable(text: str) -> str:
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)


def _expected(matcher: TrackedMatcher) -> str:
    vocab = matcher.vocab
    codes = list(map(ord, islice(_next_characters(matcher, b""), _MOST_CHARACTERS)))
    too_many = len(codes) == _MOST_CHARACTERS
    names = []
    shown = [code for code in codes if code < 128 or not too_many]
    for _, pairs in groupby(enumerate(shown), key=lambda pair: pair[1] - pair[0]):
        run = [repr(chr(code)) for _, code in pairs]
        names += [f"{run[0]}-{run[-1]}"] if len(run) > 3 else run
    if too_many:
        names.append("one of many non-ASCII characters")
    controls = sorted(vocab.control_tokens - vocab.end_tokens)
    names += [vocab.pieces[t].decode(errors="replace") for t in controls if allows(matcher.mask(), t)]
    if len(names) > _MOST_EXPECTED:
        names[_MOST_EXPECTED:] = ["others"]
    if matcher.is_accepting():
        names.append("the end of the text")
    return (
        " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
        or "nothing: no text goes on from here"
    )


def _next_characters(matcher: TrackedMatcher, begun: bytes) -> Iterator[str]:
    """In order, the characters that can come next, of which the matcher has consumed `begun`."""
    vocab = matcher.vocab
    allowed = set(tokens_in(matcher.mask()).tolist()) - vocab.control_tokens
    for byte in sorted({vocab.pieces[token][0] for token in allowed if vocab.pieces[token]}):
        data = begun + bytes([byte])
        try:
            character, _ = utf_8_decode(data, "strict", False)
        except UnicodeDecodeError:
            continue
        if character:
            yield character
        elif _consume_byte(further := matcher.copy(), byte):
            yield from _next_characters(further, data)
