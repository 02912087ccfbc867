"""What a table held when it was written: a line of JSON for each row, and a last one about the whole."""

import hashlib
import json
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, TextIO

import tokenloom

from ..records import read_records
from .layout import Row, Sheet

_VERSION = 1


class Memory(NamedTuple):
    path: Path
    edition: int
    """It rises when the records change. Each key in the table ends with it."""
    records: str | None
    """The digest of the records that the table showed."""
    sheets: dict[str, Sheet]
    digests: dict[str, str | None]
    """Of each sheet's file. None if the table came without a memory, which was then made from the records."""

    @classmethod
    def at(cls, path: Path) -> "Memory | None":
        try:
            with path.open("rb") as file:
                (last,) = deque(file, maxlen=1)
            stored = json.loads(last)
            if stored["version"] == _VERSION:
                sheets = {name: Sheet(**sheet) for name, sheet in stored["sheets"].items()}
                return cls(path, stored["edition"], stored["records"], sheets, stored["digests"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        raise tokenloom.OptionError(f"{path} was written by a newer tokenloom")

    def rows(self, sheet: str) -> Iterator[Row]:
        return (Row(**line["row"]) for line in read_records(self.path) if line.get("sheet") == sheet)

    def store(self, file: TextIO) -> None:
        sheets = {name: asdict(sheet) for name, sheet in self.sheets.items()}
        whole = {"version": _VERSION, **self._asdict(), "sheets": sheets}
        del whole["path"]
        print(json.dumps(whole), file=file)


def store_row(file: TextIO, sheet: str, row: Row) -> None:
    print(json.dumps({"sheet": sheet, "row": vars(row)}), file=file)


def digest_of(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None
