"""A job's table on disk. No file that a person has saved is replaced without a copy."""

import logging
import shutil
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import tokenloom
from tokenloom_batch import file_errors, is_job_output

from ..records import digest_of, read_records, replacing
from ..shapes import Node
from .delimited import DELIMITERS, Delimited
from .edits import Edits, edits_in
from .formats import TableFormat
from .layout import Layout
from .memory import EDITION_LENGTH, Memory, Recorder
from .merging import Merge
from .revising import Revised, Revision

SUFFIXES = (*DELIMITERS, ".xlsx")
_NAMED_LOSSES = 3

_log = logging.getLogger("tokenloom")


class Table:
    def __init__(self, path: Path) -> None:
        self.path, self.memory_path = path, path.with_name(f"{path.name}.written")
        self.format: TableFormat
        if path.suffix.lower() in DELIMITERS:
            self.format = Delimited(path)
        else:
            from .workbook import Workbook

            self.format = Workbook(path)

    def files(self, root: Node) -> list[Path]:
        return list(dict.fromkeys(self.format.files(Layout(root, ()).sheets).values()))

    def remember(self, records: Path, root: Node) -> None:
        """For a table that came without its memory. Once the records change, no edit could be told."""
        if not (self.path.exists() and is_job_output(records)) or Memory.at(self.memory_path):
            return
        merge = Merge(Layout(root, read_records(records)), records, [])
        with replacing(self.memory_path) as draft, draft.open("w", encoding="utf-8") as file:
            recorder = Recorder(file, self.memory_path, merge.sheets, _edition_of(records))
            deque(recorder.passing(merge.rows()), maxlen=0)
            recorder.finish(
                {name: None for name, it in self.format.files(merge.sheets).items() if it.exists()}
            )

    def write(self, records: Path, root: Node, found: Sequence["Inspection"]) -> None:
        """`found` has this table as it is, and any forerunner, which hands over its edits and goes."""
        with file_errors(f"cannot write {self.path}"):
            layout = Layout(root, read_records(records))
            targets = self.format.files(layout.sheets)
            before = {path: digest_of(path) for path in targets.values()}
            before |= {path: digest for each in found for path, digest in each.digests.items()}
            merge = Merge(layout, records, [edits for each in found for edits in each.edits.values()])
            with ExitStack() as stack:
                drafts = {path: stack.enter_context(replacing(path)) for path in {*targets.values()}}
                # The memory is replaced first, so after a crash each file is of an edition that it knows.
                memory_draft = stack.enter_context(replacing(self.memory_path))
                with memory_draft.open("w", encoding="utf-8") as file:
                    recorder = Recorder(file, self.memory_path, merge.sheets, _edition_of(records))
                    to = {name: drafts[path] for name, path in targets.items()}
                    self.format.write(merge.sheets.values(), recorder.passing(merge.rows()), to)
                    recorder.finish({name: digest_of(draft) for name, draft in to.items()})
                spare = [path for each in found for path in each.spare_files(bool(merge.losses()))]
                copies = [_copy(path) for path, digest in before.items() if digest and path not in spare]
                _check_unsaved(before)
            others = [each.table.memory_path for each in found if each.table is not self]
            for path in [*{*before} - {*targets.values()}, *others]:
                path.unlink(missing_ok=True)
        self._tell(merge, copies)

    def _tell(self, merge: Merge, copies: list[Path]) -> None:
        counts = {"other cells": merge.cells, "added rows": merge.added, "deleted rows": merge.deleted}
        if kept := ", ".join(f"{what}: {number}" for what, number in counts.items() if number):
            _log.warning("%s keeps your edits (%s)", self.path, kept)
        if losses := merge.losses():
            named = "; ".join(losses[:_NAMED_LOSSES] + ["..."] * (len(losses) > _NAMED_LOSSES))
            _log.warning("%s lacks %d of your changes: %.600s", self.path, len(losses), named)
        if copies:
            _log.warning("the table as you left it is kept as %s", " and ".join(map(str, copies)))


class Inspection:
    """A table as it was found at one moment."""

    def __init__(self, table: Table) -> None:
        self.table, self._memory = table, Memory.at(table.memory_path)
        self._files = table.format.files(self._memory.sheets if self._memory else ())
        self.digests = {path: digest_of(path) for path in self._files.values()}
        self.edits: dict[str, Edits] = {}
        self._saved: set[str] = set()
        if not (memory := self._memory):
            return
        for name, sheet in memory.sheets.items():
            if not (digest := self.digests[self._files[name]]):
                continue
            if same := [
                edition for edition, written in memory.editions.items() if written.get(name) == digest
            ]:
                self.edits[name] = Edits.none(sheet, memory, same[-1])
            else:
                self.edits[name] = edits = edits_in(
                    table.format.read(sheet), sheet, memory, table.format.shown
                )
                # Of a table that came without its memory, only the cells can show that it was saved.
                is_known = memory.editions.get(edits.edition, {}).get(name) or not isinstance(
                    table.format, Delimited
                )
                self._saved |= {name} if is_known or edits.count() else set()
        _check_unsaved(self.digests)
        self._revision = Revision(memory, self.edits)

    @property
    def edition(self) -> str | None:
        return self._memory.latest if self._memory else None

    def has_fields_of(self, root: Node) -> bool:
        known = self._memory.sheets if self._memory else {}
        sheets = Layout(root, ()).sheets.items()
        return all(
            name in known and sheet.values.keys() <= known[name].values.keys() for name, sheet in sheets
        )

    def revised(self, watched: Collection[str]) -> Iterable[Revised]:
        return self._revision.documents(watched) if self._memory else ()

    def shows(self, records: Path) -> bool:
        if not self._memory or self.edition != _edition_of(records):
            return False
        names = self._memory.editions[self._memory.latest]
        return all(name in self.edits and self.edits[name].edition == self.edition for name in names)

    def spare_files(self, drops_edits: bool) -> set[Path]:
        """Those that need no copy. One that was saved may hold more than cells, such as a chart."""
        precious = self._saved | {name for name, edits in self.edits.items() if edits.rows and drops_edits}
        return {*self._files.values()} - {self._files[name] for name in precious}


def _edition_of(records: Path) -> str:
    return str(digest_of(records))[:EDITION_LENGTH]


def _check_unsaved(digests: dict[Path, str | None]) -> None:
    if saved := [path for path, digest in digests.items() if digest_of(path) != digest]:
        raise tokenloom.Error(f"{saved[0]} was saved while it was being read: run this again")


def _copy(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
    copy = next(name for name in names if not name.exists())
    with replacing(copy) as draft:
        shutil.copy(path, draft)
    return copy
