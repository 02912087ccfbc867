"""A job's records as a CSV or TSV file."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenloom_batch import Record

from .records import read_records, replacing

DELIMITERS = {".csv": ",", ".tsv": "\t"}

Column = tuple[str, ...]

_GROUPS = ("source", "row", "value", "extraction")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_table(records: Path, path: Path) -> None:
    seen = {column: None for record in read_records(records) for column, _ in _cells(record)}
    # An object that is null in one row has its fields' columns from another.
    parents = {column[:length] for column in seen for length in range(1, len(column))}
    filled = {
        column for record in read_records(records) for column, cell in _cells(record) if cell is not None
    }
    columns = [column for column in seen if column in filled or column not in parents]
    columns.sort(key=lambda column: _GROUPS.index(column[0]))
    # Excel reads UTF-8 only after a BOM. Quotes keep a text whole where it splits at semicolons.
    with replacing(path, "utf-8-sig") as file:
        writer = csv.writer(file, delimiter=DELIMITERS[path.suffix.lower()], quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_written, _names(columns)))
        for record in read_records(records):
            cells = dict(_cells(record))
            writer.writerow(_written(cells.get(column)) for column in columns)


def _cells(record: Record) -> Iterator[tuple[Column, Any]]:
    yield from ((("source", name), record[name]) for name in ("file", "line", "id") if name in record)
    yield from ((("row", name), cell) for name, cell in record.get("row", {}).items())
    yield from _flattened(("value",), record.get("value"))
    lowest = min(record.get("confidence", {}).values(), default=None)
    yield ("extraction", "confidence"), lowest and round(lowest, 3)
    yield ("extraction", "doubtful"), " ".join(record.get("doubtful", ()))
    yield ("extraction", "error"), record.get("error")


def _flattened(column: Column, value: Any) -> Iterator[tuple[Column, Any]]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _flattened((*column, name), part)
    else:
        yield column, value


def _names(columns: list[Column]) -> list[str]:
    """The class's fields keep their own names, and any other column gives way."""
    names: dict[Column, str] = {}
    for column in sorted(columns, key=lambda column: column[0] != "value"):
        name = ".".join(column[1:] or column) if column[0] == "value" else "_".join(column)
        while name in names.values():
            name = f"_{name}"
        names[column] = name
    return [names[column] for column in columns]


def _written(cell: Any) -> Any:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
