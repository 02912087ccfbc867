"""Drafts of what followed the last n tokens before."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import tokenloom

from .base import Follower

_MOST_VALUES = 4


@dataclass(slots=True)
class _Key:
    length: int
    """How many tokens to draft next time."""
    latest: int = 0
    hits: int = 0
    values: dict[int, list[int]] = field(default_factory=dict)
    """By a continuation's hash, its count and where it starts."""


class NgramTable:
    """Maps runs of n tokens to the runs of m tokens that followed them.

    With `key_only` the latest continuation is drafted. Otherwise up to four are counted, and the
    leader is drafted if it came at least twice as often as the others together.
    """

    def __init__(self, n: int = 12, m: int = 48, *, key_only: bool = True, min_hits: int = 1) -> None:
        if min(n, m, min_hits) < 1:
            raise tokenloom.OptionError("n, m and min_hits must be at least 1")
        self._n, self._m, self._key_only, self._min_hits = n, m, key_only, min_hits
        self.begin(())

    def begin(self, tokens: Sequence[int]) -> None:
        """Forgets everything, and indexes a new sequence's tokens."""
        self._keys: dict[int, _Key] = {}
        self._unindexed = self._n
        self._drafted: _Key | None = None
        self._index(tokens)

    def draft(self, history: Sequence[int], sampled: int) -> list[int]:
        """`history` continues what `begin` and earlier calls were given."""
        self._index(history)
        self._drafted = None
        key = self._keys.get(_key_of(history, sampled, self._n))
        if key is None or key.hits < self._min_hits:
            return []
        start = key.latest
        if not self._key_only:
            count, start = max(key.values.values())
            if count < 2 * (key.hits - count):
                return []
        self._drafted = key
        return list(history[start : start + key.length])

    def accept(self, count: int) -> None:
        """Takes how many tokens of the last draft were right, which bounds that key's next draft."""
        if key := self._drafted:
            key.length = min(2 * count, self._m) if count >= key.length else max(count, 1)
            self._drafted = None

    def _index(self, tokens: Sequence[int]) -> None:
        while (start := self._unindexed) + self._m <= len(tokens):
            key = self._keys.setdefault(hash(tuple(tokens[start - self._n : start])), _Key(self._m))
            key.latest = start
            key.hits += 1
            if not self._key_only:
                value = hash(tuple(tokens[start : start + self._m]))
                if value in key.values or len(key.values) < _MOST_VALUES:
                    key.values.setdefault(value, [0, start])[0] += 1
            self._unindexed += 1


class _LatestRuns:
    """Where each run of n tokens last started. As in llama.cpp, the very first token starts none."""

    def __init__(self, n: int, m: int) -> None:
        if n < 1 or m < 1:
            raise tokenloom.OptionError("n and m must be at least 1")
        self._n, self._m, self._unindexed = n, m, 1
        self._latest: dict[int, int] = {}

    def draft(self, history: Sequence[int], sampled: int) -> list[int]:
        n, m = self._n, self._m
        while (start := self._unindexed) + n < len(history):
            self._latest[hash(tuple(history[start : start + n]))] = start
            self._unindexed += 1
        found = self._latest.get(_key_of(history, sampled, n))
        # Also as there, a short history or fewer than n tokens to copy gives no draft.
        if found is None or len(history) <= n + m + 1:
            return []
        following = list(history[found + n : found + n + m])
        return following if len(following) >= n else []


def _key_of(history: Sequence[int], sampled: int, n: int) -> int:
    return hash((*history[len(history) - n + 1 :], sampled))


def ngram_simple(history: Sequence[int], sampled: int, n: int = 12, m: int = 48) -> list[int]:
    """Up to m tokens that followed the latest earlier occurrence of the last n, `sampled` included."""
    return _LatestRuns(n, m).draft(history, sampled)


class NgramSimple(tokenloom.Drafter):
    """Drafts the m tokens that followed the last n tokens before."""

    n: int = tokenloom.option(12, "how many of the last tokens must match", ge=1, le=1024)
    m: int = tokenloom.option(48, "the most tokens in a draft", ge=1, le=1024)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        if self.m < self.n:
            raise tokenloom.OptionError("ngram_simple drafts at least n tokens, so m must not be less than n")
        return _State(context, _LatestRuns(self.n, self.m))


class NgramMap(tokenloom.Drafter):
    """Drafts from a table of n-grams, and shortens a key's draft when it was wrong."""

    n: int = tokenloom.option(12, "how many of the last tokens must match", ge=1, le=1024)
    m: int = tokenloom.option(48, "the most tokens in a draft", ge=1, le=1024)
    key_only: bool = tokenloom.option(
        True, "draft the latest continuation; if false, only one that leads two to one"
    )
    min_hits: int = tokenloom.option(1, "how often an n-gram must have occurred", ge=1)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        table = NgramTable(self.n, self.m, key_only=self.key_only, min_hits=self.min_hits)
        table.begin(context.sequence.prompt)
        return _State(context, table)


class _State(Follower):
    def __init__(self, context: tokenloom.DraftContext, table: NgramTable | _LatestRuns) -> None:
        super().__init__(context)
        self._table = table

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        self.catch_up()
        sampled = self.tokens.pop()
        guess = self._table.draft(self.tokens, sampled)
        self.tokens.append(sampled)
        return self.through_grammar(guess, room.limit)

    def observe(self, report: tokenloom.PassReport) -> None:
        if isinstance(self._table, NgramTable):
            self._table.accept(report.confirmed)
