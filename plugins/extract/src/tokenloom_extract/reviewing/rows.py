"""A job's records while it is reviewed. They stay on the disk, and memory holds a few facts about each."""

import heapq
import json
import math
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from tokenloom_batch import Record, encode_record

from ..records import Keyed, name_of
from ..sheets.parts import leaves_of

_COMPARED, _RECENT = 100, 5
# If only the least sure were reviewed, the accuracy that they show would be too low.
_ONE_BY_CHANCE_IN = 4


class Entry(NamedTuple):
    key: str
    name: str
    is_reviewed: bool
    confidence: float
    """Its lowest. 0 for a row that failed."""


class _Facts(NamedTuple):
    entry: Entry
    alias: str
    has_text: bool
    mistakes: float
    """How many are expected."""
    fields: frozenset[str]
    """Those that have a value."""
    learned: str | None


class Rows:
    """One thread at a time may use it."""

    def __init__(self, rows: Iterable[Keyed]) -> None:
        # With no name, SQLite keeps them in a temporary file.
        self._store = sqlite3.connect("", check_same_thread=False)
        self._store.execute("CREATE TABLE rows (key TEXT PRIMARY KEY, record BLOB)")
        self._facts: dict[str, _Facts] = {}
        self.version = 0
        self.learned: str | None = None
        """The digest of what the rows are being read with."""
        for row in rows:
            self.put(row)
        self.version = 0

    def __contains__(self, key: object) -> bool:
        return key in self._facts

    def __getitem__(self, key: str) -> Keyed:
        alias = self._facts[key].alias
        (data,) = self._store.execute("SELECT record FROM rows WHERE key = ?", [key]).fetchone()
        return Keyed(key, alias, json.loads(data))

    def put(self, row: Keyed) -> None:
        key, record = row.key, row.record
        self._store.execute("REPLACE INTO rows VALUES (?, ?)", [key, encode_record(record)])
        figures = [*record.get("confidence", {}).values(), *[0.0] * ("error" in record)]
        entry = Entry(key, name_of(record), record.get("reviewed", False), min(figures, default=1.0))
        filled = (at for at, leaf in leaves_of(record.get("value")).items() if leaf not in (None, []))
        fields = _shared(frozenset(re.sub(r"/\d+(?=/|$)", "", at) for at in filled))
        mistakes = sum(1 - each for each in figures)
        self._facts[key] = _Facts(
            entry, row.alias, bool(record.get("text")), mistakes, fields, record.get("learned")
        )
        self.version += 1

    def entries(self) -> list[Entry]:
        return [each.entry for each in self._facts.values()]

    def records(self) -> Iterator[Record]:
        return (self[key].record for key in self._facts)

    def outdated(self) -> list[str]:
        """Those to read again, in the order in which they would be shown."""
        wanted = (each for each in self._open(()) if each.has_text and each.learned != self.learned)
        return [each.entry.key for _, each in self._ranked(list(wanted), len(self._facts))]

    def next(self, skip: Collection[str], reviewed: list[str]) -> str | None:
        """`reviewed` has the keys in the order of their confirmation."""
        rows = list(self._open(skip))
        rows = [each for each in rows if each.has_text] or rows
        # A row that has not been read again shows mistakes that are already mended.
        rows = [each for each in rows if each.learned == self.learned] or rows
        if len(reviewed) % _ONE_BY_CHANCE_IN == _ONE_BY_CHANCE_IN - 1:
            # Keys are hashes, so their order is chance, and is the same each time.
            return min((each.entry.key for each in rows), default=None)
        recent = [self._words(key) for key in reviewed[-_RECENT:] if key in self]

        def use(ranked: tuple[float, _Facts]) -> float:
            words = self._words(ranked[1].entry.key)
            return ranked[0] * (
                1 - max((len(words & it) / (len(words | it) or 1) for it in recent), default=0)
            )

        best = max(self._ranked(rows, _COMPARED), key=use, default=None)
        return best[1].entry.key if best else None

    def close(self) -> None:
        self._store.close()

    def _open(self, skip: Collection[str]) -> Iterator[_Facts]:
        skip = set(skip)
        return (each for key, each in self._facts.items() if not each.entry.is_reviewed and key not in skip)

    def _ranked(self, rows: list[_Facts], count: int) -> list[tuple[float, _Facts]]:
        seen = Counter(
            name for each in self._facts.values() if each.entry.is_reviewed for name in each.fields
        )
        novelty = cache(lambda fields: sum(1 / (1 + seen[name]) for name in fields))
        # A long document has more mistakes, but takes longer to check.
        scored = ((math.sqrt(each.mistakes) + novelty(each.fields) / 2, each) for each in rows)
        return heapq.nlargest(count, scored, key=lambda each: each[0])

    def _words(self, key: str) -> set[str]:
        return set(re.findall(r"[^\W\d]+", self[key].record.get("text", "")[:2000].casefold()))


@lru_cache(4096)
def _shared(fields: frozenset[str]) -> frozenset[str]:
    """Most rows fill the same fields, and need no set of their own."""
    return fields
