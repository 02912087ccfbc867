"""A matcher that refuses the token which would close an invalid value.

Where no token is left, it backtracks within the value, which is held back from the stream for that reason.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self, TypeVar

import numpy as np

import tokenloom

from .cursor import Refusal
from .key_masks import KeyMasks
from .outlines import Answers
from .reader import Reader

T = TypeVar("T")

MAX_RETREATS_PER_VALUE = 22
MAX_RETREATS = 128
_NEAR_RETREATS = 6


class Follower(Protocol):
    """Follows the output with cursors that never change. `feed` and `finish` raise `Refusal`."""

    first: Any

    def feed(self, cursor: Any, data: bytes, index: int) -> Any: ...
    def held_from(self, cursor: Any) -> int | None: ...
    def is_open(self, cursor: Any) -> bool: ...
    def finish(self, cursor: Any) -> None: ...
    def forced(self, cursor: Any) -> bytes: ...


def _ask(question: Callable[[], T], cursor: Any) -> T:
    return question()


class Guard(tokenloom.Matcher):
    def __init__(
        self,
        inner: tokenloom.TrackedMatcher,
        reader: Follower,
        key_masks: KeyMasks | None = None,
        answers: Answers | None = None,
    ) -> None:
        self.inner, self._reader, self._key_masks = inner, reader, key_masks
        self._ask = answers.to if answers else _ask
        self._pieces = inner.vocab.pieces
        self._cursors = [reader.first]
        self._refused: tuple[Any, Refusal] | None = None
        self._retreats: tuple[int, ...] = ()
        """The start of the value at each dead end so far. It outlasts a rollback."""

    def mask(self) -> tokenloom.Mask:
        cursor = self._cursors[-1]
        if self._refused and self._refused[0] is cursor and self._refused[1].is_final:
            return np.zeros_like(self.inner.vocab.full_mask)
        # Whoever tracks this matcher sees to the end tokens, so the inner tracker need not.
        mask = self._ask(self.inner.inner.mask, cursor)
        return self._key_masks.narrowed(cursor, mask) if self._key_masks else mask

    def consume(self, token: int) -> bool:
        if not self.inner.consume(token):
            return False
        cursors = self._cursors
        try:
            cursors.append(self._reader.feed(cursors[-1], self._pieces[token], len(cursors) - 1))
        except Refusal as refusal:
            self._refused = cursors[-1], refusal.with_traceback(None)
            self.inner.rollback(1)
            return False
        return True

    def is_accepting(self) -> bool:
        if self._reader.is_open(self._cursors[-1]) or not self.inner.is_accepting():
            return False
        try:
            self._reader.finish(self._cursors[-1])
        except Refusal as refusal:
            self._refused = self._cursors[-1], refusal.with_traceback(None)
            return False
        return True

    def forced_tokens(self) -> list[int]:
        if tokens := self._ask(self.inner.forced_tokens, self._cursors[-1]):
            return tokens[: self._passing(tokens)]
        # A key's last token may run on into its quote, so that one is left to the model.
        rest = self._reader.forced(self._cursors[-1])
        tokens = self.inner.vocab.tokenize(rest)[:-1] if rest and rest.isascii() else []
        return tokens and tokens[: self.validate(tokens)]

    def likely_text(self) -> bytes:
        return self._reader.next_key(self._cursors[-1]) if isinstance(self._reader, Reader) else b""

    def validate(self, tokens: Sequence[int]) -> int:
        return self._passing(tokens[: self.inner.validate(tokens)])

    def rollback(self, count: int) -> None:
        self.inner.rollback(count)
        del self._cursors[len(self._cursors) - count :]

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.inner, twin._cursors = self.inner.copy(), self._cursors.copy()
        return twin

    def held(self) -> int:
        start = self._reader.held_from(self._cursors[-1])
        return max(self.inner.held(), 0 if start is None else len(self._cursors) - 1 - start)

    def retreat(self) -> int:
        if self._refused is None:
            return self.inner.retreat()
        cursor, refusal = self._refused
        if not self.held() and cursor is not self._cursors[-1] and refusal.start < len(self._cursors) - 1:
            return self.inner.retreat()
        self._retreats += (refusal.start,)
        tries = self._retreats.count(refusal.start)
        if not self.held() or tries > MAX_RETREATS_PER_VALUE or len(self._retreats) > MAX_RETREATS:
            raise tokenloom.GenerationError(f"the output cannot meet {refusal}")
        # The token that opens a value is mostly punctuation. The choice that matters follows it.
        count = len(self._cursors) - 1 - (refusal.start + 1)
        if refusal.markup is not None and tries <= _NEAR_RETREATS:
            # As little as possible at first, and twice as far at every other failure.
            count = min(count, refusal.markup + 2 ** ((tries - 1) // 2))
        return min(max(count, 1), self.held())

    def _passing(self, tokens: Sequence[int]) -> int:
        cursor, length = self._cursors[-1], len(self._cursors) - 1
        for count, token in enumerate(tokens):
            try:
                cursor = self._reader.feed(cursor, self._pieces[token], length + count)
            except Refusal:
                return count
        return len(tokens)
