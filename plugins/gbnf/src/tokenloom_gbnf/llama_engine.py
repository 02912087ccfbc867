"""llama.cpp's matcher, behind checks for everything that it would crash on or change in silence."""

import codecs
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Self

import tokenloom
import tokenloom_native

from .analysis import (
    leftmost_rules,
    never_ends,
    nullable_rules,
    productive_rules,
    token_ranges,
    warnings_about,
)
from .ranges import SURROGATES, code_points
from .syntax import Characters, Item, Literal, Ranges, Reference, Repeat, Syntax

MAX_REPEAT = 2000
MAX_TOTAL_REPEATS = 200_000


def compile_for_llama(syntax: Syntax, vocab: tokenloom.Vocab) -> tokenloom.Grammar:
    _refuse_what_llama_mangles(syntax)
    endless = syntax.rules.keys() - productive_rules(syntax)
    if syntax.root in endless:
        raise never_ends(syntax)
    text = "\n".join(_lines(syntax, vocab))
    try:
        unused = tokenloom_native.LlamaGrammar.parse(vocab.native, text, "start")
    except tokenloom_native.NativeError as error:
        raise syntax.error(str(error), syntax.rules[syntax.root].offset) from None
    return tokenloom.Grammar(
        vocab, LlamaMatcher(unused, vocab).copy, warnings=warnings_about(syntax, endless)
    )


class LlamaMatcher(tokenloom.Matcher):
    def __init__(
        self, inner: tokenloom_native.LlamaGrammar, vocab: tokenloom.Vocab, partial: bytes = b""
    ) -> None:
        self._inner, self._vocab = inner, vocab
        self._partial = partial

    def mask(self) -> tokenloom.Mask:
        with tokenloom.kit.native_errors():
            return self._inner.mask() & ~self._vocab.memo(LlamaMatcher, self._tokens_with_nul)

    def consume(self, token: int) -> bool:
        data = self._partial + self._vocab.pieces[token]
        try:
            _, used = codecs.utf_8_decode(data, "strict", False)
        except UnicodeDecodeError:
            return False
        with tokenloom.kit.native_errors():
            if b"\0" in data or not self._inner.consume(token):
                return False
        self._partial = data[used:]
        return True

    def is_accepting(self) -> bool:
        # llama.cpp alone would let the text end inside a character.
        with tokenloom.kit.native_errors():
            return not self._partial and any(map(self._inner.allows, self._vocab.end_tokens))

    def copy(self) -> Self:
        with tokenloom.kit.native_errors():
            return type(self)(self._inner.copy(), self._vocab, self._partial)

    def _tokens_with_nul(self) -> tokenloom.Mask:
        """llama.cpp reads a token only up to its first NUL."""
        pieces = self._vocab.pieces
        return tokenloom.mask_of([token for token, piece in enumerate(pieces) if b"\0" in piece], len(pieces))


def _refuse_what_llama_mangles(syntax: Syntax) -> None:
    nullable = nullable_rules(syntax)
    total = 0
    for rule in syntax.rules.values():
        for item in (item for items in rule.alternatives for item in items):
            if isinstance(item, Literal) and "\0" in item.text:
                raise syntax.error("llama.cpp cannot match a NUL character", rule.offset)
            if not isinstance(item, Repeat):
                continue
            total += (count := max(item.least, item.most or 0))
            if count > MAX_REPEAT:
                raise syntax.error(f"llama.cpp cannot count past {MAX_REPEAT} repeats", item.offset)
            if total > MAX_TOTAL_REPEATS:
                raise syntax.error(f"the bounds add up to over the limit of {MAX_TOTAL_REPEATS}", item.offset)
            if item.most is None and syntax.rules[item.rule].alternatives == [[Literal("")]]:
                raise syntax.error("llama.cpp cannot repeat an empty literal", item.offset)
    try:
        TopologicalSorter(
            {name: set(leftmost_rules(syntax, name, nullable)) for name in syntax.rules}
        ).prepare()
    except CycleError as cycle:
        rule = min((syntax.rules[name] for name in cycle.args[1]), key=lambda rule: rule.offset)
        raise syntax.error(
            f"llama.cpp cannot run the left recursion in {rule.owner!r}", rule.offset
        ) from None


def _lines(syntax: Syntax, vocab: tokenloom.Vocab) -> Iterator[str]:
    names = {name: f"r{index}" for index, name in enumerate(syntax.rules)}

    def spell(item: Item) -> str:
        match item:
            case Literal(text):
                return f'"{"".join(_escape(ord(character)) for character in text)}"'
            case Characters():
                # Never negated: llama.cpp would refuse a character's first byte if any excluded one has it.
                ranges = code_points(item) or [SURROGATES]
                return f"[{''.join(f'{_escape(low)}-{_escape(high)}' for low, high in ranges)}]"
            case Reference(rule):
                return names[rule]
            case Repeat(rule, least, most):
                return f"{names[rule]}{{{least},{'' if most is None else most}}}"
        return "!" * item.negated + _token_set(token_ranges(syntax, item, vocab))

    yield f"start ::= {names[syntax.root]}"
    for name, rule in syntax.rules.items():
        yield f"{names[name]} ::= " + " | ".join(
            " ".join(map(spell, items)) or '""' for items in rule.alternatives
        )
    # A token that any rule names no longer matches as text, which is how control tokens should be.
    if vocab.control_tokens:
        yield f"controls ::= {_token_set(tuple((token, token) for token in sorted(vocab.control_tokens)))}"


def _escape(code: int) -> str:
    return f"\\U{code:08x}"


def _token_set(ranges: Ranges) -> str:
    return f"<[{','.join(f'{low}-{high}' for low, high in ranges)}]>"
