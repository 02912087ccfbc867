from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import Field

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
        key = self._keys.get(hash((*history[len(history) - self._n + 1 :], sampled)))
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


class NgramMap(tokenloom.Drafter):
    """Drafts from a table of n-grams, and shortens a key's draft when it was wrong."""

    n: int = Field(12, ge=1, le=1024)
    m: int = Field(48, ge=1, le=1024)
    key_only: bool = True
    min_hits: int = Field(1, ge=1)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        return _State(context, NgramTable(self.n, self.m, key_only=self.key_only, min_hits=self.min_hits))


class _State(Follower):
    def __init__(self, context: tokenloom.DraftContext, table: NgramTable) -> None:
        super().__init__(context)
        self._table = table
        table.begin(self.tokens)

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        self.catch_up()
        sampled = self.tokens.pop()
        guess = self._table.draft(self.tokens, sampled)
        self.tokens.append(sampled)
        return self.through_grammar(guess, room.limit)

    def observe(self, report: tokenloom.PassReport) -> None:
        self._table.accept(report.confirmed)
