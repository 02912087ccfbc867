"""The lines that a run still has to write."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import tokenloom

from .inputs import Inputs
from .records import decode, fingerprint
from .rows import Line


class Pending(NamedTuple):
    """Only names of files, so that a Ray task on this machine can read the lines too."""

    inputs: Inputs
    job_id: str
    done: int
    earlier: list[Path]
    """Files whose good records are used again, wherever their rows have moved."""

    def lines(self) -> Iterator[Line]:
        lines = islice(self.inputs.lines(), self.done, None)
        if not self.earlier:
            yield from lines
            return
        try:
            # With no name, SQLite keeps the index in a temporary file, and memory stays flat.
            with closing(sqlite3.connect("", check_same_thread=False)) as index:
                index.execute("CREATE TABLE records (fingerprint TEXT PRIMARY KEY, record BLOB)")
                index.executemany("INSERT OR IGNORE INTO records VALUES (?, ?)", self._good_records())
                for line in lines:
                    key = [fingerprint(self.job_id, line)]
                    found = index.execute("SELECT record FROM records WHERE fingerprint = ?", key).fetchone()
                    yield line._replace(kept=found[0]) if found else line
        except sqlite3.Error as error:
            raise tokenloom.Error(
                f"cannot index the earlier records in the temporary folder: {error}"
            ) from None

    def _good_records(self) -> Iterator[tuple[str, bytes]]:
        for path in self.earlier:
            with path.open("rb") as file:
                for data in file:
                    if (record := decode(data)) and "error" not in record:
                        yield record["fingerprint"], data
