import sys
from argparse import ArgumentParser, Namespace
from itertools import groupby

from ..errors import GrammarError, line_and_column
from ..grammar import compile_grammar
from ..loading import load_vocab
from ..masks import tokens_in
from ..matcher import TrackedMatcher
from ..registry import Registry
from ..vocab import Vocab
from . import arguments as shared

_MOST_EXPECTED = 20
_EXCERPT = 60


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    shared.add_grammar_arguments(parser, required=True)
    parser.add_argument("--grammar-root", metavar="RULE", help="the rule that a GBNF grammar starts from")
    parser.add_argument("-m", "--model", help="use this model's vocabulary, for grammars that name tokens")
    text = parser.add_mutually_exclusive_group(required=True)
    text.add_argument("text", metavar="TEXT", nargs="?", help="the text to test")
    text.add_argument("-f", "--file", metavar="F", help="the text from a file, or - for stdin")
    parser.epilog = "Exit status: 0 if the text matches, 1 if it does not, 2 if the grammar is bad."


def run(arguments: Namespace, registry: Registry) -> int:
    source = shared.grammar_from(arguments)
    text = arguments.text if arguments.file is None else shared.read_text(arguments.file)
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
    offset = len(vocab.detokenize(matcher.tokens).decode(errors="ignore"))
    print(_report(text, offset, _expected(matcher)))
    return 1


def _report(text: str, offset: int, expected: str) -> str:
    line, column = line_and_column(text, offset)
    found = repr(text[offset]) if offset < len(text) else "the end of the text"
    before = text[offset - column + 1 : offset][-_EXCERPT:].expandtabs()
    after = text[offset : offset + _EXCERPT].partition("\n")[0]
    return (
        f"does not match at line {line}, column {column}: found {found}, expected {expected}\n"
        f"  {before}{after}\n  {' ' * len(before)}^"
    )


def _expected(matcher: TrackedMatcher) -> str:
    vocab = matcher.vocab
    allowed = set(tokens_in(matcher.mask()).tolist())
    first_bytes = {vocab.pieces[token][0] for token in allowed - vocab.control_tokens if vocab.pieces[token]}
    names = []
    ascii_bytes = sorted(byte for byte in first_bytes if byte < 128)
    for _, pairs in groupby(enumerate(ascii_bytes), key=lambda pair: pair[1] - pair[0]):
        run = [repr(chr(byte)) for _, byte in pairs]
        names += [f"{run[0]}-{run[-1]}"] if len(run) > 3 else run
    if len(ascii_bytes) < len(first_bytes):
        names.append("another non-ASCII character" if max(first_bytes) < 0xC0 else "a non-ASCII character")
    controls = sorted(allowed & vocab.control_tokens - vocab.end_tokens)
    names += [vocab.pieces[token].decode(errors="replace") for token in controls]
    if len(names) > _MOST_EXPECTED:
        names[_MOST_EXPECTED:] = ["others"]
    if matcher.is_accepting():
        names.append("the end of the text")
    return (
        " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
        or "nothing: no text goes on from here"
    )
