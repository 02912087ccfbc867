"""A job's records while it is reviewed. They stay on the disk, and memory holds a few facts about each."""

import heapq
import json
import math
import re
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

from tokenloom_batch import encode_record

from ..parts import leaves_of
from ..records import Keyed, keyed, name_of
from .finished import FinishedJob
from .overlay import laid_over

_COMPARED, _RECENT = 100, 5
# If only the least sure were reviewed, the accuracy that they show would be too low.
_ONE_BY_CHANCE_IN = 4


class Entry(NamedTuple):
    key: str
    name: str
    is_reviewed: bool
    confidence: float
    """Its lowest. 0 for a row that failed."""
    alias: str
    has_text: bool
    mistakes: float
    """How many are expected."""
    fields: str
    """Those that have a value, a line for each. Most rows fill the same ones, and share this string."""
    learned: str | None


class Rows:
    """One thread at a time may use it."""

    def __init__(self, job: FinishedJob) -> None:
        # With no name, SQLite keeps them in a temporary file.
        self._job, self._store = job, sqlite3.connect("", check_same_thread=False)
        self._store.execute("CREATE TABLE rows (key TEXT PRIMARY KEY, record BLOB)")
        self.entries: dict[str, Entry] = {}
        self.version, self.close = 0, self._store.close
        self._learned: str | None = None
        for row in keyed(job.corrected(job.records, job.root)):
            self._keep(row)

    def __getitem__(self, key: str) -> Keyed:
        alias = self.entries[key].alias
        (data,) = self._store.execute("SELECT record FROM rows WHERE key = ?", [key]).fetchone()
        return Keyed(key, alias, json.loads(data))

    def put(self, row: Keyed) -> None:
        """With its correction laid over it."""
        record = laid_over(row, self._job.corrections.of(row, self.entries), self._job.root)
        if record != self[row.key].record:
            self._keep(row._replace(record=record))
            self.version += 1

    def outdated_by(self, learned: str) -> list[str]:
        """Those to read again with what has this digest, in the order in which they would be shown."""
        self._learned = learned
        rows = (each for each in self._open(()) if each.has_text and each.learned != learned)
        return [each.key for each in sorted(rows, key=self._worth(), reverse=True)]

    def next(self, skip: Collection[str]) -> str | None:
        rows, reviewed = self._open(set(skip)), list(self._job.corrections.newest)
        rows = [each for each in rows if each.has_text] or rows
        # A row that has not been read again shows mistakes that are already mended.
        rows = [each for each in rows if each.learned == self._learned] or rows
        if not rows or len(reviewed) % _ONE_BY_CHANCE_IN == _ONE_BY_CHANCE_IN - 1:
            # Keys are hashes, so their order is chance, and is the same each time.
            return min((each.key for each in rows), default=None)
        recent = [self._words(key) for key in reviewed[-_RECENT:] if key in self.entries]
        worth = self._worth()

        def use(entry: Entry) -> float:
            words = self._words(entry.key)
            likeness = max((len(words & it) / (len(words | it) or 1) for it in recent), default=0)
            return worth(entry) * (1 - likeness)

        return max(heapq.nlargest(_COMPARED, rows, key=worth), key=use).key

    def _open(self, skip: Collection[str]) -> list[Entry]:
        return [each for each in self.entries.values() if not each.is_reviewed and each.key not in skip]

    def _keep(self, row: Keyed) -> None:
        key, alias, record = row
        self._store.execute("REPLACE INTO rows VALUES (?, ?)", [key, encode_record(record)])
        figures = [*record.get("confidence", {}).values(), *[0.0] * ("error" in record)]
        filled = (at for at, leaf in leaves_of(record.get("value")).items() if leaf not in (None, []))
        fields = sys.intern("\n".join(sorted({re.sub(r"/\d+(?=/|$)", "", at) or "/" for at in filled})))
        listed = key, name_of(record), record.get("reviewed", False), min(figures, default=1.0)
        has_text, mistakes = bool(record.get("text")), sum(1 - each for each in figures)
        self.entries[key] = Entry(*listed, alias, has_text, mistakes, fields, record.get("learned"))

    def _worth(self) -> Callable[[Entry], float]:
        seen = Counter(
            name for it in self.entries.values() if it.is_reviewed for name in it.fields.splitlines()
        )
        novelty = cache(lambda fields: sum(1 / (1 + seen[name]) for name in fields.splitlines()))
        # A long document has more mistakes, but takes longer to check.
        return lambda each: math.sqrt(each.mistakes) + novelty(each.fields) / 2

    def _words(self, key: str) -> set[str]:
        return set(re.findall(r"[^\W\d]+", self[key].record.get("text", "")[:2000].casefold()))
