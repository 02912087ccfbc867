"""The files of a job, and the one way by which corrections reach its records, its table and its page."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import tokenloom
from tokenloom_batch import Record, file_errors, unfinished_records

from ..records import keyed, read_records, write_records
from ..shapes import Node
from ..sheets.table import SUFFIXES, Inspection, Table
from .corrections import Corrections
from .intake import take_in
from .overlay import laid_over

File = str | os.PathLike[str]

_log = logging.getLogger("tokenloom")


class JobFiles:
    def __init__(self, output: File) -> None:
        self.output = path = Path(output)
        self.table = Table(path) if path.suffix.lower() in SUFFIXES else None
        # A table cannot hold spans or fingerprints, so the records stay beside it.
        self.records = Path(f"{path}.jsonl") if self.table else path
        self.unfinished = unfinished_records(self.records)
        self.recipe_file, self.cache, self.learned, self._corrections, self._lock_file = (
            Path(f"{path}.{end}") for end in ("job.json", "cache", "learned", "corrections.jsonl", "lock")
        )

    @cached_property
    def interim(self) -> Table:
        """The table of an unfinished job's rows."""
        suffix = self.output.suffix if self.table else ".csv"
        return Table(self.output.with_name(f"{self.output.stem}.unfinished{suffix}"))

    @cached_property
    def corrections(self) -> Corrections:
        return Corrections(self._corrections)

    def beside(self, root: Node) -> list[Path]:
        """All but the records."""
        tables = filter(None, [self.table, self.interim])
        views = [path for each in tables for path in (*each.files(root), each.memory_path)]
        return [*views, self.recipe_file, self.cache, self.learned, self._corrections, self._lock_file]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Whoever writes the records or the table holds this. To add a correction, one need not."""
        with file_errors(f"cannot write {self.output}"):
            file = self._lock_file.open("ab")
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # A holder that has ended since the file was opened has removed it.
                is_busy = not os.fstat(file.fileno()).st_nlink
            except BlockingIOError:
                is_busy = True
            if is_busy:
                raise tokenloom.OptionError(f"another job is writing {self.output}, or it is being reviewed")
            try:
                yield
            finally:
                if not os.fstat(file.fileno()).st_size:
                    self._lock_file.unlink(missing_ok=True)

    def take_in(self, table: Table, records: Path, root: Node | None) -> Inspection:
        with file_errors(f"cannot read {table.path}"):
            found = Inspection(table)
            if count := take_in(found, self.corrections, keyed(read_records(records)), root):
                _log.warning("rows reviewed in %s: %d, now in %s", table.path, count, self._corrections)
        return found

    def corrected(self, records: Path, root: Node) -> Iterator[Record]:
        self.corrections.refresh()
        present = {row.key for row in keyed(read_records(records))} if self.corrections.newest else set()
        rows = keyed(read_records(records))
        return (laid_over(row, self.corrections.of(row, present), root) for row in rows)

    def publish(self, root: Node, *, always: bool = False) -> None:
        """Unless `always`, a table that lacks nothing stays as a person saved it, with its colours."""
        always |= self._lay(root)
        has_ended = self.interim.memory_path.exists() and not self.unfinished.exists()
        tables = [table for table in (self.interim if has_ended else None, self.table) if table]
        if self.table and not (always or has_ended) and Inspection(self.table).shows(self.records):
            return
        size, found = self.corrections.size, [self.take_in(table, self.records, root) for table in tables]
        if self.corrections.size != size:
            self._lay(root)
        if self.table:
            self.table.write(self.records, root, found)

    def _lay(self, root: Node) -> bool:
        pairs = zip(self.corrected(self.records, root), read_records(self.records), strict=True)
        if is_behind := bool(self.corrections.newest) and any(new != old for new, old in pairs):
            write_records(self.corrected(self.records, root), self.records)
        return is_behind
