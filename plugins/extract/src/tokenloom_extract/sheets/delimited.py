"""Sheets as CSV or TSV files."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .formats import Grid
from .layout import Row, Sheet

DELIMITERS = {".csv": ",", ".tsv": "\t"}

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_HEADER_ROWS = 10


class Delimited(NamedTuple):
    path: Path

    def files(self, sheets: Iterable[str]) -> dict[str, Path]:
        path = self.path
        return {name: path.with_stem(f"{path.stem}.{name}") if name else path for name in sheets}

    def write(self, sheets: Iterable[Sheet], rows: Iterable[tuple[str, Row]], to: Mapping[str, Path]) -> None:
        delimiter, writers = DELIMITERS[self.path.suffix.lower()], {}
        with ExitStack() as stack:
            for sheet in sheets:
                # Excel reads UTF-8 only after a BOM. Quotes keep a text whole where it splits at semicolons.
                file = stack.enter_context(to[sheet.name].open("w", encoding="utf-8-sig", newline=""))
                writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
                writer.writerow(map(_written, sheet.columns))
                writers[sheet.name] = writer, sheet.columns
            for name, row in rows:
                writer, columns = writers[name]
                writer.writerow(_written(row.cells.get(column)) for column in columns)

    def read(self, sheet: Sheet) -> Grid | None:
        path = self.files([sheet.name])[sheet.name]
        for delimiter in ",;\t|":
            try:
                if any(
                    {sheet.key, *sheet.place} & {*sheet.header(row)}
                    for row in islice(_rows(path, delimiter), _HEADER_ROWS)
                ):
                    return Grid(list(_rows(path, delimiter)), decimal_mark="." if delimiter == "," else None)
            except (csv.Error, FileNotFoundError):
                continue
        return None

    def shown(self, cell: Any, kind: str) -> str:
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
