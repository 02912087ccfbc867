from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from itertools import islice, takewhile
from typing import Self

import tokenloom


class TokenHealing(tokenloom.Sampler):
    """Lets the model replace the prompt's last token with any that starts alike, as `:` with `://`."""

    def trim_prompt(self, context: tokenloom.SequenceContext) -> int:
        return int(bool(_owed(context)))

    def wrap(
        self, matcher: tokenloom.TrackedMatcher, context: tokenloom.SequenceContext
    ) -> tokenloom.Matcher:
        owed = context.memory[TokenHealing] = _owed(context)
        return _HealingMatcher(matcher, _repayments(owed, matcher)) if owed else matcher

    def route(self, context: tokenloom.SequenceContext) -> tokenloom.Router:
        return _Skip(len(_owed(context)))


def is_healed(context: tokenloom.SequenceContext) -> bool:
    """Whether the model writes the prompt's last token anew."""
    return bool(context.memory.get(TokenHealing))


def _owed(context: tokenloom.SequenceContext) -> bytes:
    """The bytes that are kept from the model, and that its first token must start with."""
    last = context.prompt[-1]
    healable = len(context.prompt) > 1 and last not in context.vocab.control_tokens
    return context.vocab.pieces[last] if healable else b""


def _repayments(owed: bytes, matcher: tokenloom.TrackedMatcher) -> dict[int, list[int]]:
    """Each token that may come first, with its bytes past the prompt as tokens for the grammar."""
    vocab = matcher.vocab
    pieces = vocab.pieces
    ordered = vocab.memo(TokenHealing, lambda: sorted(range(vocab.size), key=pieces.__getitem__))
    from_owed = islice(ordered, bisect_left(ordered, owed, key=pieces.__getitem__), None)
    free = isinstance(matcher.inner, tokenloom.kit.FreeMatcher)

    @cache
    def may_start_with(byte: bytes) -> bool:
        return matcher.validate(vocab.prefixes_of(byte)) == 1

    repayments = {}
    for token in takewhile(lambda token: pieces[token].startswith(owed), from_owed):
        rest = b"" if free else pieces[token][len(owed) :]
        if token not in vocab.control_tokens and (not rest or may_start_with(rest[:1])):
            spelling = vocab.longest_matches(rest)
            if vocab.detokenize(spelling) == rest and matcher.validate(spelling) == len(spelling):
                repayments[token] = spelling
    return repayments


class _HealingMatcher(tokenloom.PartialWrapper[dict[int, list[int]]]):
    """Its state is the repayments."""

    def mask(self) -> tokenloom.Mask:
        return self.inner.mask() if self.run else tokenloom.mask_of(self.state, self.inner.vocab.size)

    def consume(self, token: int) -> bool:
        if self.run:
            consumed = self.inner.consume(token)
        else:
            consumed = token in self.state and all(map(self.inner.consume, self.state[token]))
        if consumed:
            self.advance(self.state, is_read=True)
        else:
            self.rollback(0)
        return consumed

    def is_accepting(self) -> bool:
        return self.run > 0 and self.inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        return self.inner.forced_tokens() if self.run else []


class _Skip:
    """Drops the bytes that the prompt already had."""

    def __init__(self, count: int) -> None:
        self._count = count

    def feed(self, data: bytes) -> Sequence[tuple[str, bytes]]:
        rest, self._count = data[self._count :], 0
        return [("text", rest)]

    def copy(self) -> Self:
        return type(self)(self._count)

    def holding(self) -> bool:
        return False

    def flush(self) -> Sequence[tuple[str, bytes]]:
        return []
