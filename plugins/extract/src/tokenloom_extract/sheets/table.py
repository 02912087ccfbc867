"""A job's table on disk. No file that a person has saved is replaced without a copy."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TextIO

import tokenloom
from tokenloom_batch import file_errors, is_job_output

from ..records import read_records, replacing
from ..shapes import Node
from .delimited import DELIMITERS, Delimited
from .edits import Edits, edits_in
from .formats import TableFormat
from .layout import Layout, Row
from .memory import Memory, digest_of, store_row
from .merging import Merge

SUFFIXES = (*DELIMITERS, ".xlsx")
_NAMED_LOSSES = 3

_log = logging.getLogger("tokenloom")


class Table:
    def __init__(self, path: Path, root: Node) -> None:
        self.path, self._root = path, root
        self.memory_path = path.with_name(f"{path.name}.written")
        self._format: TableFormat
        if path.suffix.lower() in DELIMITERS:
            self._format = Delimited(path)
        else:
            from .workbook import Workbook

            self._format = Workbook(path)

    def files(self) -> list[Path]:
        return list(dict.fromkeys(self._format.files(Layout(self._root, ()).sheets).values()))

    def edits(self) -> dict[str, Edits]:
        """The edits made in this table, by sheet, also those that an earlier rewrite carried over."""
        if not (memory := Memory.at(self.memory_path)):
            return {}
        edits = {}
        for name, path in self._format.files(memory.sheets).items():
            sheet, digest = memory.sheets[name], digest_of(path)
            if digest and digest == memory.digests[name]:
                rows = [row for row in memory.rows(name) if row.corrected or row.deleted or not row.key]
                edits[name] = Edits(
                    [row for row in rows if row.key], [row.cells for row in rows if not row.key]
                )
            elif digest:
                rows = [row for row in memory.rows(name) if row.key]
                edits[name] = edits_in(self._format.read(sheet), sheet, rows, self._format.shown)
        return edits

    def remember(self, records: Path) -> None:
        """For a table that came without its memory. Once the records change, no edit could be told."""
        if not (self.path.exists() and is_job_output(records)) or Memory.at(self.memory_path):
            return
        merge = Merge(Layout(self._root, read_records(records)), records, [])
        files = self._format.files(merge.sheets)
        sheets = {name: sheet for name, sheet in merge.sheets.items() if files[name].exists()}
        with replacing(self.memory_path) as draft, draft.open("w", encoding="utf-8") as file:
            for name, row in merge.rows(1):
                store_row(file, name, row)
            Memory(self.memory_path, 1, digest_of(records), sheets, dict.fromkeys(sheets)).store(file)

    def shows(self, records: Path) -> bool:
        memory = Memory.at(self.memory_path)
        if not memory or memory.records != digest_of(records):
            return False
        return all(path.exists() for path in self._format.files(memory.sheets).values())

    def write(self, records: Path, *, afresh: bool = False, forerunner: "Table | None" = None) -> None:
        """Carries the edits over, unless `afresh`. A `forerunner` hands over its edits too, and goes."""
        with file_errors(f"cannot write {self.path}"):
            layout = Layout(self._root, read_records(records))
            targets = self._format.files(layout.sheets)
            tables = [self, forerunner] if forerunner else [self]
            old_files = [path for table in tables for path in table._remembered_files().values()]
            before = {path: digest_of(path) for path in [*targets.values(), *old_files]}
            edits = {table: table.edits() for table in tables}
            carried = [] if afresh else [each for found in edits.values() for each in found.items()]
            merge = Merge(layout, records, carried)
            edition, earlier = self._next_edition(records)
            with ExitStack() as stack:
                # The memory is replaced last. After a crash before that, new cells only pass for edits.
                memory_draft = stack.enter_context(replacing(self.memory_path))
                drafts = {path: stack.enter_context(replacing(path)) for path in set(targets.values())}
                with memory_draft.open("w", encoding="utf-8") as file:
                    to = {name: drafts[path] for name, path in targets.items()}
                    self._format.write(merge.sheets.values(), _stored(merge.rows(edition, earlier), file), to)
                    digests = {name: digest_of(draft) for name, draft in to.items()}
                    Memory(self.memory_path, edition, digest_of(records), merge.sheets, digests).store(file)
                drops_edits = afresh or bool(merge.losses())
                spare = [path for table in tables for path in table._spare_files(edits[table], drops_edits)]
                copies = [_copy(path) for path, digest in before.items() if digest and path not in spare]
                if saved := [path for path, digest in before.items() if digest_of(path) != digest]:
                    raise tokenloom.Error(
                        f"{saved[0]} was saved while it was being rewritten: run this again"
                    )
            for path in [*(table.memory_path for table in tables[1:]), *{*before} - {*targets.values()}]:
                path.unlink(missing_ok=True)
        self._tell(merge, copies)

    def _next_edition(self, records: Path) -> tuple[int, Iterable[Row]]:
        if not (memory := Memory.at(self.memory_path)):
            return 1, ()
        rows = (row for sheet in memory.sheets for row in memory.rows(sheet))
        return memory.edition + (memory.records != digest_of(records)), rows

    def _remembered_files(self) -> dict[str, Path]:
        memory = Memory.at(self.memory_path)
        return self._format.files(memory.sheets) if memory else {}

    def _spare_files(self, edits: dict[str, Edits], drops_edits: bool) -> set[Path]:
        """Those that need no copy. One that was saved may hold more than cells, such as a chart."""
        if not (memory := Memory.at(self.memory_path)):
            return set()
        files, precious = self._format.files(memory.sheets), set()
        for name, path in files.items():
            is_saved = digest_of(path) != memory.digests[name]
            is_known = memory.digests[name] is not None or not isinstance(self._format, Delimited)
            if (is_saved and is_known) or (edits.get(name) and (is_saved or drops_edits)):
                precious.add(path)
        return {*files.values()} - precious

    def _tell(self, merge: Merge, copies: list[Path]) -> None:
        counts = {"corrected cells": merge.cells, "added rows": merge.added, "deleted rows": merge.deleted}
        if kept := ", ".join(f"{what}: {number}" for what, number in counts.items() if number):
            _log.warning("%s keeps your edits (%s)", self.path, kept)
        if losses := merge.losses():
            named = "; ".join(losses[:_NAMED_LOSSES] + ["..."] * (len(losses) > _NAMED_LOSSES))
            _log.warning("%s lacks %d of your changes: %.600s", self.path, len(losses), named)
        if copies:
            _log.warning("the table as you left it is kept as %s", " and ".join(map(str, copies)))


def _stored(rows: Iterator[tuple[str, Row]], memory: TextIO) -> Iterator[tuple[str, Row]]:
    for sheet, row in rows:
        store_row(memory, sheet, row)
        if not row.deleted:
            yield sheet, row


def _copy(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
    copy = next(name for name in names if not name.exists())
    with replacing(copy) as draft:
        shutil.copy(path, draft)
    return copy
