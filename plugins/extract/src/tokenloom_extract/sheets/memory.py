"""What a table held when it was written: a line of JSON for each row, and a last one about the whole.

A table that stayed open is saved over a newer one, so the rows of earlier editions are kept too.
"""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple, TextIO

import tokenloom

from ..records import key_for, read_records
from .layout import Row, Sheet

EDITION_LENGTH = 6
_VERSION, _EDITIONS = 2, 10


class Memory(NamedTuple):
    path: Path
    sheets: dict[str, Sheet]
    editions: dict[str, dict[str, str | None]]
    """The digests of each one's files, by sheet. It is named after the digest of the records it showed."""

    @classmethod
    def at(cls, path: Path) -> "Memory | None":
        try:
            with path.open("rb") as file:
                (last,) = deque(file, maxlen=1)
            stored = json.loads(last)
            if stored["version"] <= _VERSION:
                return cls(
                    path, {name: Sheet(**it) for name, it in stored["sheets"].items()}, stored["editions"]
                )
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        raise tokenloom.OptionError(f"{path} was written by a newer tokenloom")

    @property
    def latest(self) -> str:
        return next(reversed(self.editions))

    def rows(self, sheet: str, edition: str) -> list[Row]:
        return [row for name, row in self.all_rows() if name == sheet and edition in row.editions]

    def all_rows(self) -> Iterator[tuple[str, Row]]:
        lines = read_records(self.path) if self.editions else ()
        return ((line["sheet"], Row(**line["row"])) for line in lines if "row" in line)


class Recorder:
    """Writes the memory of a new edition, while its rows pass."""

    def __init__(self, file: TextIO, path: Path, sheets: dict[str, Sheet], edition: str) -> None:
        self._file, self._sheets, self._edition = file, sheets, edition
        self._old = Memory(path, {}, {})
        # The rows of another class could not be told by these sheets.
        if (old := Memory.at(path)) and _values(old.sheets) == _values(sheets):
            self._old = old
        self._kept = [each for each in self._old.editions if each != edition][1 - _EDITIONS :]

    def passing(self, rows: Iterable[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
        """The rows to show, each with its edition after its key."""
        earlier = {_content(row): row.editions for _, row in self._old.all_rows()}
        for sheet, row in rows:
            self._store(sheet, row, earlier.pop(_content(row), []) if row.key else [], self._edition)
            if row.key:
                row.cells[self._sheets[sheet].key] = f"{row.key}.{self._edition}"
            if not row.deleted:
                yield sheet, row
        for sheet, row in self._old.all_rows():
            if _content(row) in earlier:
                self._store(sheet, row, row.editions)

    def finish(self, digests: dict[str, str | None]) -> None:
        editions = {each: self._old.editions[each] for each in self._kept} | {self._edition: digests}
        sheets = {name: asdict(sheet) for name, sheet in self._sheets.items()}
        print(json.dumps({"version": _VERSION, "sheets": sheets, "editions": editions}), file=self._file)

    def _store(self, sheet: str, row: Row, earlier: list[str], *new: str) -> None:
        if editions := [*(each for each in earlier if each in self._kept), *new]:
            stored = vars(replace(row, editions=editions, doubts={}))
            print(json.dumps({"sheet": sheet, "row": stored}), file=self._file)


def _content(row: Row) -> str:
    return key_for(vars(replace(row, editions=[], doubts={})))


def _values(sheets: dict[str, Sheet]) -> dict[str, dict[str, list[str]]]:
    return {name: sheet.values for name, sheet in sheets.items()}
