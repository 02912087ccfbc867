from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import tokenloom
from tokenloom import TrackedMatcher

from .scanner import START, Hit, Pending, Scanner

_CACHED_MASKS = 256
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
        self._refused_at: _Step | None = None

    def mask(self) -> tokenloom.Mask:
        inner = self._inner
        if inner is None:
            return self._sleeping_mask()
        return inner.mask() | self._sleeping_mask() if self._may_sleep(inner) else inner.mask()

    def consume(self, token: int) -> bool:
        step, inner = self._step, self._inner
        if inner is not None and inner.consume(token):
            self._step = _Step(step, START, step.awake_for + 1)
            return True
        if inner is None:
            state = self._follow(self._setup.scanner.scan_token(step.pending, token), token)
        else:
            state = self._leave(inner, self._setup.vocab.pieces[token], token)
        if state is None:
            self._refused_at = step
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

    def _sleeping_mask(self) -> tokenloom.Mask:
        """A broad pattern or a long partial match would need a new mask at each token, so it gets one
        only once a token has been refused."""
        setup, pending = self._setup, self._step.pending
        costly = setup.scanner.is_broad or len(pending.data) > _LONGEST_MASKED
        if costly and self._refused_at is not self._step:
            return setup.vocab.full_mask
        return setup.sleeping_mask(pending)

    def _may_sleep(self, inner: TrackedMatcher) -> bool:
        return self._setup.repeat and inner.is_accepting()

    def _follow(self, found: Pending | Hit, token: int | None) -> Pending | TrackedMatcher | None:
        """Where a scan leads: to more sleep, to the grammar's matcher, or nowhere."""
        if isinstance(found, Pending):
            return found
        setup = self._setup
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
        if not self._setup.repeat:
            return None
        scanner = self._setup.scanner
        for end in ends_within(inner, b"" if token in self._setup.vocab.control_tokens else data):
            if end or token is None:
                state = self._follow(scanner.scan(START, data[end:]), None)
            else:
                state = self._follow(scanner.scan_token(START, token), token)
            if state is not None:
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
