"""The lines that a run still has to write."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

import tokenloom

from .inputs import Inputs, is_clutter
from .records import Record, decode, fingerprint
from .rows import Line


class Pending(NamedTuple):
    inputs: Inputs
    job_id: str
    done: int
    earlier: list[Path]
    """Files whose good records are used again, wherever their rows have moved."""

    @property
    def has_history(self) -> bool:
        return bool(self.done or self.earlier)

    def lines(self) -> Iterator[Line]:
        lines = islice(self.inputs.lines(), self.done, None)
        if not self.earlier:
            yield from lines
            return
        with _index() as index:
            index.execute("CREATE TABLE records (fingerprint TEXT PRIMARY KEY, record BLOB)")
            good = ((record["fingerprint"], data) for record, data in self._good_records())
            index.executemany("INSERT OR IGNORE INTO records VALUES (?, ?)", good)
            for line in lines:
                key = [fingerprint(self.job_id, line)]
                found = index.execute("SELECT record FROM records WHERE fingerprint = ?", key).fetchone()
                yield line._replace(kept=found[0]) if found else line

    def losses(self) -> tuple[int, int]:
        """How many answered rows the input no longer has, and of how many. An edited file is still there."""
        files = {source.name for source in self.inputs.sources if not source.always_has_rows}
        answered = (
            (record["fingerprint"], f"{record.get('file')}:{record['line']}", _is_one_of(record, files))
            for record, _ in self._good_records()
            if not is_clutter(PurePath(record.get("file", "")))
        )
        with _index() as index:
            index.execute("CREATE TABLE rows (fingerprint, place, stays, PRIMARY KEY (fingerprint, place))")
            index.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?, ?)", answered)
            present = ([fingerprint(self.job_id, line)] for line in self.inputs.lines())
            index.execute("CREATE TABLE present (fingerprint PRIMARY KEY)")
            index.executemany("INSERT OR IGNORE INTO present VALUES (?)", present)
            index.execute("UPDATE rows SET stays = 1 WHERE fingerprint IN present")
            lost, earlier = index.execute("SELECT TOTAL(NOT stays), COUNT(*) FROM rows").fetchone()
        return int(lost), earlier

    def _good_records(self) -> Iterator[tuple[Record, bytes]]:
        for path in self.earlier:
            with path.open("rb") as file:
                for data in file:
                    if (record := decode(data)) and "error" not in record:
                        yield record, data


def _is_one_of(record: Record, files: set[str]) -> bool:
    return record["line"] == 1 and record.get("file") in files


@contextmanager
def _index() -> Iterator[sqlite3.Connection]:
    try:
        # With no name, SQLite keeps the index in a temporary file, and memory stays flat.
        with closing(sqlite3.connect("", check_same_thread=False)) as index:
            yield index
    except sqlite3.Error as error:
        raise tokenloom.Error(f"cannot index the earlier records in the temporary folder: {error}") from None
