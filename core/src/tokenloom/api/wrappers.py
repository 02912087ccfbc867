"""Matchers around matchers, and the one order in which they stand."""

import copy
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Generic, NamedTuple, Self, TypeVar

from .masks import Mask
from .matcher import Grammar, Matcher, TrackedMatcher

State = TypeVar("State")


class Phase(IntEnum):
    """From the outside in: a wrapper gets what the earlier phases pass on. Other numbers lie between."""

    TOKENS = 0
    """The model's tokens as they come."""
    THOUGHTS = 10
    """Sets thoughts apart."""
    TRIGGER = 10_000
    """Keeps free text from the grammar."""
    TURN = 20_000
    """What a chat's format puts around the answer, or in its place."""
    VALUE = 30_000
    """Only the text that the request's grammar describes."""


class Wrapper(NamedTuple):
    """A grammar around a request's own. One that needs the sequence's context is a `Sampler.wrap`.

    Pass it in `wrappers=`, or append it to `Plan.wrappers`. Its `layer` is a `Phase`.
    """

    layer: int
    wrap: Callable[[Grammar], Grammar]


class MatcherWrapper(Matcher):
    """Forwards everything to `inner`. A subclass overrides what it changes.

    `inner.tokens` is the text so far. A subclass with state of its own also overrides `rollback`,
    and `copy` unless a shallow copy will do; otherwise they are done by replay.
    """

    def __init__(self, inner: TrackedMatcher) -> None:
        self.inner = inner

    def mask(self) -> Mask:
        return self.inner.mask()

    def consume(self, token: int) -> bool:
        return self.inner.consume(token)

    def is_accepting(self) -> bool:
        return self.inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        # What the inner matcher forces need not be in a narrower mask.
        narrows = self._overrides("mask") or self._overrides("is_accepting")
        return [] if narrows else self.inner.forced_tokens()

    def likely_text(self) -> bytes:
        return self.inner.likely_text()

    def validate(self, tokens: Sequence[int]) -> int:
        if self._overrides("consume"):
            raise NotImplementedError
        return self.inner.validate(tokens)

    def rollback(self, count: int) -> None:
        if self._overrides("consume") and not self._overrides("rollback"):
            raise NotImplementedError
        self.inner.rollback(count)

    def copy(self) -> Self:
        if self._overrides("consume") and not (self._overrides("rollback") or self._overrides("copy")):
            raise NotImplementedError
        twin = copy.copy(self)
        twin.inner = self.inner.copy()
        return twin

    def held(self) -> int:
        return self.inner.held()

    def retreat(self) -> int:
        return self.inner.retreat()

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(MatcherWrapper, method)


class PartialWrapper(MatcherWrapper, Generic[State]):
    """A wrapper whose inner matcher reads only a part of the text. It rolls back and copies by itself,
    if `consume` ends in `advance` and no `state` is changed in place."""

    def __init__(self, inner: TrackedMatcher, state: State) -> None:
        self.inner, self.state = inner, state
        self.run = 0
        """How many of the last tokens `inner` has read. It can take back only those."""
        self._n_read = len(inner.tokens)
        self._before: Any = None

    def advance(self, state: State, *, is_read: bool, inner: TrackedMatcher | None = None) -> None:
        """Records a token. A new `inner` replaces the old, which must be as it was before the token."""
        self._before = self._before, self.state, self.run, self._n_read, inner and self.inner
        self.state, self.run = state, is_read * (1 if inner else self.run + 1)
        self.inner = inner or self.inner
        self._n_read = len(self.inner.tokens)

    def rollback(self, count: int) -> None:
        inner = self.inner
        for _ in range(count):
            self._before, self.state, self.run, self._n_read, retired = self._before
            inner = retired or inner
        # Copies share the matchers that were retired.
        self.inner = inner if inner is self.inner else inner.copy()
        self.inner.rollback(len(inner.tokens) - self._n_read)

    def likely_text(self) -> bytes:
        return self.inner.likely_text() if self.run else b""

    def held(self) -> int:
        return self.run and min(self.inner.held(), self.run)

    def retreat(self) -> int:
        return self.run and min(self.inner.retreat(), self.run)
