"""A job's table on disk. No file that a person has saved is replaced without a copy."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import tokenloom
from tokenloom_batch import file_errors, is_job_output

from ..records import digest_of, first_of, replacing
from ..shapes import Node
from .delimited import DELIMITERS, Delimited
from .edits import Edits, edits_in
from .layout import Layout
from .memory import EDITION_LENGTH, Memory
from .merging import Merge
from .revising import Revision

if TYPE_CHECKING:
    from .workbook import Workbook

SUFFIXES = (*DELIMITERS, ".xlsx")

_log = logging.getLogger("tokenloom")


class Table:
    def __init__(self, path: Path) -> None:
        self.path, self.memory_path = path, path.with_name(f"{path.name}.written")
        self.format = _format_of(path)

    def files(self, root: Node) -> list[Path]:
        return list(dict.fromkeys(self.format.files(Layout(root).sheets).values()))

    def remember(self, records: Path, root: Node) -> None:
        """For a table that came without its memory. Once the records change, no edit could be told."""
        if self.path.exists() and is_job_output(records) and not Memory.at(self.memory_path).editions:
            layout = Layout(root, records)
            with replacing(self.memory_path) as draft:
                memory = Memory().next(_edition_of(records), layout.sheets, layout.rows(), draft)
                files = self.format.files(layout.sheets)
                memory.finish({name: None for name in files if files[name].exists()})

    def write(self, records: Path, root: Node, found: Sequence["Inspection"]) -> None:
        """`found` has any forerunner, which hands over its edits and goes, and then this table as it is."""
        with file_errors(f"cannot write {self.path}"):
            layout = Layout(root, records)
            targets = self.format.files(layout.sheets)
            before = {path: digest_of(path) for path in targets.values()}
            before |= {path: digest for each in found for path, digest in each.digests.items()}
            merge = Merge(layout, [edits for each in found for edits in each.edits.values()])
            with ExitStack() as stack:
                drafts = {path: stack.enter_context(replacing(path)) for path in {*targets.values()}}
                to = {name: drafts[path] for name, path in targets.items()}
                # The memory is replaced first, so after a crash each file is of an edition that it knows.
                draft = stack.enter_context(replacing(self.memory_path))
                memory = found[-1].memory.next(_edition_of(records), layout.sheets, merge.rows(), draft)
                self.format.write(layout.sheets.values(), memory.shown(), to)
                memory.finish({name: digest_of(path) for name, path in to.items()})
                spare = [path for each in found for path in each.spare_files(bool(merge.losses))]
                copies = [_copy(path) for path, digest in before.items() if digest and path not in spare]
                _check_unsaved(before)
            for path in [*{*before} - {*targets.values()}, *(each.table.memory_path for each in found[:-1])]:
                path.unlink(missing_ok=True)
        if kept := ", ".join(f"{what}: {number}" for what, number in merge.counts.items() if number):
            _log.warning("%s keeps your edits (%s)", self.path, kept)
        if losses := merge.losses:
            _log.warning("%s lacks %d of your changes: %.600s", self.path, len(losses), first_of(losses, 3))
        if copies:
            _log.warning("the table as you left it is kept as %s", " and ".join(map(str, copies)))


class Inspection:
    """A table as it was found at one moment."""

    def __init__(self, table: Table) -> None:
        self.table, self.memory = table, (memory := Memory.at(table.memory_path))
        self._files = table.format.files(memory.sheets)
        self.digests = {path: digest_of(path) for path in self._files.values()}
        self.edits: dict[str, Edits] = {}
        self._saved: set[str] = set()
        for name, sheet in memory.sheets.items():
            if not (digest := self.digests[self._files[name]]):
                continue
            if same := [edition for edition, files in memory.editions.items() if files.get(name) == digest]:
                self.edits[name] = Edits.none(sheet, memory, same[-1])
            else:
                self.edits[name] = edits = edits_in(table.format.read(sheet), sheet, memory)
                # Of a CSV table that came without its memory, only the cells can show that it was saved.
                is_known = memory.editions.get(edits.edition, {}).get(name)
                if is_known or edits.count() or not isinstance(table.format, Delimited):
                    self._saved.add(name)
        _check_unsaved(self.digests)
        self.revision = Revision(memory, self.edits)

    def has_fields_of(self, root: Node) -> bool:
        known, sheets = self.memory.sheets, Layout(root).sheets.values()
        return all(it.name in known and it.values.keys() <= known[it.name].values.keys() for it in sheets)

    def shows(self, records: Path) -> bool:
        latest = self.memory.latest
        current = {name for name, edits in self.edits.items() if edits.edition == latest}
        return latest == _edition_of(records) and self.memory.editions[latest].keys() <= current

    def spare_files(self, drops_edits: bool) -> set[Path]:
        """Those that need no copy. One that was saved may hold more than cells, such as a chart."""
        precious = self._saved | {name for name, edits in self.edits.items() if edits.rows and drops_edits}
        return {*self._files.values()} - {self._files[name] for name in precious}


def _format_of(path: Path) -> "Delimited | Workbook":
    if path.suffix.lower() in DELIMITERS:
        return Delimited(path)
    from .workbook import Workbook

    return Workbook(path)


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
