"""Tokens that would complete a trigger and break the grammar are masked out before sampling.

That would take a new mask for nearly every token with a pattern that can begin or end with most letters, or
a long partial match. There a token is sampled first, and the mask is built only if it is refused.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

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
        self.unstarted = TrackedMatcher(self.vocab, partial(tokenloom.kit.FreeMatcher, self.vocab))
        """Stands in for the grammar's matcher until it first wakes."""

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


class _Place(NamedTuple):
    """A new one for each token, so that it can be told from an equal one at another position."""

    pending: Pending


class LazyMatcher(tokenloom.PartialWrapper[_Place]):
    """The grammar is awake while `run` is not 0."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.unstarted, _Place(START))
        self._setup = setup
        self._refused_at: _Place | None = None

    def mask(self) -> tokenloom.Mask:
        if not self.run:
            return self._sleeping_mask()
        return self.inner.mask() | self._sleeping_mask() if self._may_sleep() else self.inner.mask()

    def consume(self, token: int) -> bool:
        if not self.run:
            found = self._follow(self._setup.scanner.scan_token(self.state.pending, token), token)
        elif self.inner.consume(token):
            self.advance(_Place(START), is_read=True)
            return True
        else:
            found = self._leave(self.inner, self._setup.vocab.pieces[token], token)
        if found is None:
            self._refused_at = self.state
        elif isinstance(found, Pending):
            self.advance(_Place(found), is_read=False)
        else:
            self.advance(_Place(START), is_read=True, inner=found)
        return found is not None

    def is_accepting(self) -> bool:
        return not self.run or self.inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        return [] if not self.run or self._may_sleep() else self.inner.forced_tokens()

    def _sleeping_mask(self) -> tokenloom.Mask:
        """A broad pattern or a long partial match would need a new mask at each token, so it gets one
        only once a token has been refused."""
        setup, pending = self._setup, self.state.pending
        costly = setup.scanner.is_broad or len(pending.data) > _LONGEST_MASKED
        if costly and self._refused_at is not self.state:
            return setup.vocab.full_mask
        return setup.sleeping_mask(pending)

    def _may_sleep(self) -> bool:
        return self._setup.repeat and self.inner.is_accepting()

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
