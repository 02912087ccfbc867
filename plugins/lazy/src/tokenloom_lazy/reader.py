from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import tokenloom

from .matcher import LazyMatcher, Setup, ends_within
from .scanner import Hit, Scanner, decode
from .triggers import Trigger


class TextReader:
    """Judges finished text, which has lost its token ids: there a token trigger counts as its word."""

    def __init__(self, setup: Setup, triggers: tuple[Trigger, ...]) -> None:
        self._for_tokens, self._triggers = setup, triggers

    @cached_property
    def _setup(self) -> Setup:
        setup = self._for_tokens
        pieces = setup.vocab.pieces
        words = [decode(pieces[t])[0] or t if isinstance(t, int) else t for t in self._triggers]
        scanner = Scanner(setup.vocab, words)
        return Setup(setup.grammar, scanner, repeat=setup.repeat, after_trigger=setup.after_trigger)

    def accepts(self, text: str | bytes) -> bool:
        for special in (False, True):
            matcher = tokenloom.TrackedMatcher(self._setup.vocab, partial(LazyMatcher, self._setup))
            if matcher.consume_text(text, special=special) and matcher.is_accepting():
                return True
        return False

    def value(self, text: str) -> Any:
        parse = self._setup.grammar.parse
        assert parse is not None
        values = map(parse, self._constrained_parts(text))
        return list(values) if self._setup.repeat else next(values, None)

    def _constrained_parts(self, text: str) -> Iterator[str]:
        setup, offset = self._setup, 0
        while (span := setup.scanner.find(text, offset)) is not None:
            start, end = span
            rest = setup.opening(Hit(text[start:].encode(), len(text[start:end].encode())))
            length = self._length_matched(rest)
            if length is None or not (setup.repeat or length == len(rest)):
                offset = start + 1
                continue
            yield rest[:length].decode()
            offset = max(len(text) - len(rest[length:].decode()), end)

    def _length_matched(self, data: bytes) -> int | None:
        vocab = self._setup.vocab
        for tokens in self._setup.spellings(data):
            matcher = self._setup.grammar.matcher()
            refused = next((token for token in tokens if not matcher.consume(token)), None)
            if ends := ends_within(matcher, b"" if refused is None else vocab.pieces[refused]):
                return len(vocab.detokenize(matcher.tokens)) + ends[0]
        return None
