"""Sheets as CSV or TSV files."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .layout import Row, Sheet
from .resaved import Grid

DELIMITERS = {".csv": ",", ".tsv": "\t"}

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_HEADER_ROWS = 10


class Delimited(NamedTuple):
    path: Path

    def files(self, sheets: Iterable[str]) -> dict[str, Path]:
        path = self.path
        return {name: path.with_stem(f"{path.stem}.{name}") if name else path for name in sheets}

    def write(self, sheets: Iterable[Sheet], rows: Iterable[Row], to: Mapping[str, Path]) -> None:
        """`to` has the files to write, in place of `files`."""
        delimiter, writers = DELIMITERS[self.path.suffix.lower()], {}
        with ExitStack() as stack:
            for sheet in sheets:
                # Excel reads UTF-8 only after a BOM. Quotes keep a text whole where it splits at semicolons.
                file = stack.enter_context(to[sheet.name].open("w", encoding="utf-8-sig", newline=""))
                writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
                writer.writerow(map(_written, sheet.columns))
                writers[sheet.name] = writer, sheet.columns
            for row in rows:
                writer, columns = writers[row.sheet]
                writer.writerow(_written(row.cells.get(column)) for column in columns)

    def read(self, sheet: Sheet) -> Grid | None:
        """None if the sheet is not there, or cannot be read."""
        path = self.files([sheet.name])[sheet.name]
        for mark in ",;\t|":
            with suppress(csv.Error, FileNotFoundError):
                headers = map(sheet.header, islice(_rows(path, mark), _HEADER_ROWS))
                if any({sheet.key, *sheet.place} & {*each} for each in headers):
                    return Grid(list(_rows(path, mark)), _shown, decimal_mark="." if mark == "," else None)
        return None


def _shown(cell: Any, kind: str) -> str:
    return "" if cell is None else _unguarded(str(_written(cell)))


def _rows(path: Path, delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for row in csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=True):
            yield [_unguarded(cell) for cell in row]


def _written(cell: Any) -> Any:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text
