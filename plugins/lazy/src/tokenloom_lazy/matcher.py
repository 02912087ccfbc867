from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import tokenloom
from tokenloom import TrackedMatcher

from .scanner import START, Hit, Pending, Scanner

_CACHED_MASKS = 256
# A longer partial match is a pattern's open-ended run: it never recurs, so a mask for it would be
# built anew at each token. There `consume` refuses the token instead.
_LONGEST_MASKED = 64


class Setup:
    """What all matchers of one lazy grammar share."""

    def __init__(
        self, grammar: tokenloom.Grammar, scanner: Scanner, *, repeat: bool, after_trigger: bool
    ) -> None:
        self.grammar, self.vocab, self.scanner = grammar, grammar.vocab, scanner
        self.repeat, self.after_trigger = repeat, after_trigger
        self.sleeping_mask = lru_cache(_CACHED_MASKS)(self._sleeping_mask)

    def opening(self, hit: Hit) -> bytes:
        """What the grammar must take when it wakes."""
        return hit.data[hit.length :] if self.after_trigger else hit.data

    def spellings(self, data: bytes, token: int | None = None) -> Iterator[list[int]]:
        """A grammar may name a control token or quote its name; the trigger serves for both."""
        if token is not None and data == self.vocab.pieces[token]:
            yield [token]
        yield (plain := self.vocab.tokenize(data))
        if (special := self.vocab.tokenize(data, special=True)) != plain:
            yield special

    def starts(self, fresh: TrackedMatcher, data: bytes, token: int | None = None) -> bool:
        return any(fresh.validate(tokens) == len(tokens) for tokens in self.spellings(data, token))

    def _sleeping_mask(self, pending: Pending) -> tokenloom.Mask:
        fresh, vocab = self.grammar.matcher(), self.vocab
        hits = self.scanner.hits(pending)
        breakers = [token for token, hit in hits if not self.starts(fresh, self.opening(hit), token)]
        if not breakers:
            return vocab.full_mask
        mask = vocab.full_mask & ~tokenloom.mask_of(breakers, vocab.size)
        mask.flags.writeable = False
        return mask


class _Step(NamedTuple):
    """The state after one token. Steps never change, so copies of a matcher share them."""

    previous: _Step | None
    pending: Pending
    awake_for: int = 0
    """Tokens since the grammar woke, with the one that woke it; 0 while it sleeps."""
    retired: TrackedMatcher | None = None
    """The grammar's matcher as it was before this token, if the token ended that run of it."""


class LazyMatcher(tokenloom.Matcher):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._step = _Step(None, START)
        self._inner: TrackedMatcher | None = None

    def mask(self) -> tokenloom.Mask:
        setup, inner, pending = self._setup, self._inner, self._step.pending
        if inner is None:
            return (
                setup.sleeping_mask(pending)
                if len(pending.data) <= _LONGEST_MASKED
                else setup.vocab.full_mask
            )
        return inner.mask() | setup.sleeping_mask(START) if self._may_sleep(inner) else inner.mask()

    def consume(self, token: int) -> bool:
        step, inner = self._step, self._inner
        if inner is not None and inner.consume(token):
            self._step = _Step(step, START, step.awake_for + 1)
            return True
        piece = self._setup.vocab.pieces[token]
        state = self._scan(step.pending, piece, token) if inner is None else self._leave(inner, piece, token)
        if state is None:
            return False
        if isinstance(state, Pending):
            self._step, self._inner = _Step(step, state, 0, inner), None
        else:
            self._step, self._inner = _Step(step, START, 1, inner), state
        return True

    def is_accepting(self) -> bool:
        return self._inner is None or self._inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        return [] if self._inner is None or self._may_sleep(self._inner) else self._inner.forced_tokens()

    def rollback(self, count: int) -> None:
        step, inner, extra, shared = self._step, self._inner, 0, False
        for _ in range(count):
            if step.awake_for > 1:
                extra += 1
            else:
                inner, extra, shared = step.retired, 0, True
            step = step.previous or step
        if inner is not None:
            inner = inner.copy() if shared else inner
            inner.rollback(extra)
        self._step, self._inner = step, inner

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._inner = self._inner and self._inner.copy()
        return twin

    def held(self) -> int:
        return 0 if self._inner is None else min(self._inner.held(), self._step.awake_for)

    def retreat(self) -> int:
        return 0 if self._inner is None else min(self._inner.retreat(), self._step.awake_for)

    def _may_sleep(self, inner: TrackedMatcher) -> bool:
        return self._setup.repeat and inner.is_accepting()

    def _scan(self, pending: Pending, data: bytes, token: int | None) -> Pending | TrackedMatcher | None:
        """Where `data` leads from sleep: to more sleep, to the grammar's matcher, or nowhere."""
        setup = self._setup
        found = Hit(data, len(data)) if token in setup.scanner.tokens else setup.scanner.scan(pending, data)
        if isinstance(found, Pending):
            return found
        inner, opening = setup.grammar.matcher(), setup.opening(found)
        for tokens in setup.spellings(opening, token):
            if all(map(inner.consume, tokens)):
                return inner
            inner.rollback(len(inner.tokens))
        # The grammar must take the whole trigger before it may end.
        rest = found.data[found.length :]
        if setup.repeat and rest and inner.consume_text(opening[: -len(rest)]):
            return self._leave(inner, rest, None)
        return None

    def _leave(
        self, inner: TrackedMatcher, data: bytes, token: int | None
    ) -> Pending | TrackedMatcher | None:
        """Ends the grammar before or inside `data`, which it refused, and scans the rest."""
        if self._setup.repeat:
            for end in ends_within(inner, b"" if token in self._setup.vocab.control_tokens else data):
                if (state := self._scan(START, data[end:], None if end else token)) is not None:
                    return state
        return None


def ends_within(matcher: TrackedMatcher, data: bytes) -> list[int]:
    """The offsets in `data` at which the grammar is complete, last first."""
    trial, ends = matcher.copy(), [0] * matcher.is_accepting()
    for end in range(1, len(data)):
        if not trial.consume_text(data[end - 1 : end]):
            break
        if trial.is_accepting():
            ends.append(end)
    return ends[::-1]
