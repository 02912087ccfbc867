"""Records as sheets: one with a row for each record, and one for each list with a row for each item."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path as File
from typing import Any, NamedTuple

import tokenloom
from tokenloom_batch import Record

from ..parts import parts_of
from ..records import Keys, key_for, keyed, name_of, read_records
from ..shapes import Node, Path

Way = tuple[Any, ...]
"""The way to a field through objects, without the indexes of lists."""
Column = tuple[Any, ...]
"""A group, and the way to a cell in it."""

KEY = ("extraction", "key")
NOTES = ("extraction", "notes")
MARK = ("extraction", "reviewed")
PLACE = (("source", "file"), ("source", "line"), ("source", "item"))
_SOURCE = (*PLACE[:2], ("source", "id"))
_GROUPS = ("source", "row", "value", "extraction")
_QUOTED_CHARACTERS = 200


@dataclass
class Sheet:
    name: str
    """Empty for the main sheet."""
    columns: dict[str, str]
    """Each column's name, and the kind of its values."""
    key: str
    place: list[str]
    """The columns that tell a row where the key's column is missing."""
    mark: str | None
    """The column that says whether a document is reviewed."""
    source: list[str]
    """The columns that name a row's document."""
    way: Way | None
    """To the list whose items it has."""
    values: dict[str, Way]
    """For each column that holds a value, the way to that from the row's own."""

    def header(self, texts: Iterable[str]) -> list[str]:
        """The columns that these texts name, whatever their case and their blanks."""
        names = {_plain(name): name for name in self.columns}
        return [text if text in self.columns else names.get(_plain(text), text) for text in texts]


@dataclass
class Row:
    sheet: str = ""
    key: str = ""
    alias: str = ""
    cells: dict[str, Any] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """The reason for each cell to check."""
    edited: list[str] = field(default_factory=list)
    """The columns in which a person changed it."""
    deleted: bool = False
    owner: str = ""
    """The key of its record."""
    name: str = ""
    path: list[str | int] = field(default_factory=list)
    """To its item in the record's value."""
    value: Any = None
    editions: list[str] = field(default_factory=list)
    """Those of the table that had it just so."""

    def edit(self, name: str, cell: Any) -> None:
        self.cells[name], self.edited = cell, list(dict.fromkeys([*self.edited, name]))


class _Item(NamedTuple):
    keys: Way
    path: Path
    value: Any


class Layout:
    """The columns come from the shape, and from the records, which may have more."""

    def __init__(self, root: Node, records: File | None = None) -> None:
        self._records = records
        kinds: dict[Way | None, dict[Column, str]] = {None: {}}
        _declare(root, None, kinds)
        filled = set()
        for record in read_records(records):
            for keys, _, cells in _parts(record):
                for column, cell in cells.items():
                    kinds.setdefault(keys, {}).setdefault(column, "string")
                    if cell is not None:
                        filled.add((keys, column))
        self.sheets: dict[str, Sheet] = {}
        self._names: dict[Way | None, tuple[str, dict[Column, str]]] = {}
        for keys, seen in kinds.items():
            seen |= {PLACE[1]: "integer", ("extraction", "confidence"): "number"}
            seen |= dict.fromkeys([NOTES, KEY, MARK] if keys is None else [NOTES, KEY], "string")
            # An object that is null in one row has its fields' columns from another.
            parents = {column[:length] for column in seen for length in range(1, len(column))}
            names = _names([each for each in seen if (keys, each) in filled or each not in parents])
            title = "" if keys is None else self._title(keys)
            columns = {name: seen[column] for column, name in names.items()}
            place, source = ([names[each] for each in group if each in names] for group in (PLACE, _SOURCE))
            values = {name: column[1:] for column, name in names.items() if column[0] == "value"}
            self.sheets[title] = Sheet(
                title, columns, names[KEY], place, names.get(MARK), source, keys, values
            )
            self._names[keys] = title, names

    def rows(self) -> Iterator[Row]:
        unique = Keys().new
        for key, alias, record in keyed(read_records(self._records)):
            reasons = {pointer: _reason(record, pointer) for pointer in record.get("doubtful", ())}
            above = {pointer[:at] for pointer in reasons for at, mark in enumerate(pointer) if mark == "/"}
            for keys, item, cells in _parts(record):
                title, names = self._names[keys]
                row = Row(title, key, alias, owner=key, path=list(item.path), value=item.value)
                row.cells = {names[each]: cell for each, cell in cells.items() if each in names}
                if keys is None:
                    row.name, row.cells[names[MARK]] = name_of(record), "yes" * record.get("reviewed", False)
                else:
                    # An item that is read otherwise is another item, whatever its index.
                    row.key, row.alias = (unique(each, keys, item.value, "item") for each in (key, alias))
                row.doubts = dict(_doubts(item, names, reasons, above)) if reasons else {}
                row.cells[names[NOTES]] = " | ".join(f"{name}: {why}" for name, why in row.doubts.items())
                yield row

    def _title(self, keys: Way) -> str:
        """It suits a file's name and a worksheet's."""
        title = re.sub(r"[^\w.-]", "_", ".".join(keys))[:22] or "items"
        taken = {"documents", "history", "unfinished", *map(str.casefold, self.sheets)}
        numbered = (title if number == 1 else f"{title}{number}" for number in range(1, len(taken) + 2))
        return next(each for each in numbered if each.casefold() not in taken)


def item_key(row: Row, sheet: Sheet) -> str:
    """The key that an item will have, once its value is in the records."""
    return key_for(row.owner, sheet.way, row.value, "item")


def _plain(name: str) -> str:
    return "_".join(name.casefold().split())


def _declare(node: Node, keys: Way | None, kinds: dict[Way | None, dict[Column, str]]) -> None:
    for path, part in node.parts():
        kinds.setdefault(keys, {})["value", *path] = part.kind
        if part.item:
            _declare(part.item, (*(keys or ()), *path), kinds)


def _parts(record: Record) -> Iterator[tuple[Way | None, _Item, dict[Column, Any]]]:
    """The record's own row, and then those of its items."""
    source: dict[Column, Any] = {column: record[column[1]] for column in _SOURCE if column[1] in record}
    whole = _Item((), (), record.get("value"))
    cells: dict[Column, Any] = {**source, **parts_of(whole.value, ("value",))}
    cells |= {("row", name): cell for name, cell in record.get("row", {}).items()}
    cells["extraction", "confidence"] = _lowest(record.get("confidence", {}).values())
    cells["extraction", "doubtful"] = " ".join(record.get("doubtful", ()))
    cells["extraction", "error"] = record.get("error")
    yield None, whole, cells
    for item in _items(whole):
        cells = {**source, **parts_of(item.value, ("value",))}
        cells[PLACE[2]] = " ".join(str(step + 1) for step in item.path if isinstance(step, int))
        pointers = [
            tokenloom.kit.json_pointer((*item.path, *each[1:])) for each in cells if each[0] == "value"
        ]
        figures = record.get("confidence", {})
        cells["extraction", "confidence"] = _lowest(figures[each] for each in pointers if each in figures)
        yield item.keys, item, cells


def _items(parent: _Item) -> Iterator[_Item]:
    for steps, cell in parts_of(parent.value).items():
        for index, value in enumerate(cell if isinstance(cell, list) else ()):
            item = _Item((*parent.keys, *steps), (*parent.path, *steps, index), value)
            yield item
            yield from _items(item)


def _lowest(figures: Iterable[float]) -> float | None:
    lowest = min(figures, default=None)
    return lowest and round(lowest, 3)


def _names(columns: list[Column]) -> dict[Column, str]:
    """The class's fields keep their own names, and any other column gives way."""
    names: dict[Column, str] = {}
    for column in sorted(columns, key=lambda column: column[0] != "value"):
        name = ".".join(column[1:] or column) if column[0] == "value" else "_".join(column)
        while name in names.values():
            name = f"_{name}"
        names[column] = name
    order = sorted([*_SOURCE, *columns], key=lambda each: _GROUPS.index(each[0]))
    return {each: names[each] for each in order if each in names}


def _doubts(item: _Item, names: dict[Column, str], reasons: dict[str, str], above: set[str]) -> Iterator[Way]:
    """A doubt about an object marks all its cells. One about an item also marks its list's cell."""
    for column in (column for column in names if column[0] == "value"):
        around = [
            tokenloom.kit.json_pointer((*item.path, *column[1:end])) for end in range(len(column), 0, -1)
        ]
        found = [reasons[pointer] for pointer in around if pointer in reasons]
        if found := found + ["it has doubtful items"] * (around[0] in above):
            yield names[column], "; ".join(found)


def _reason(record: Record, pointer: str) -> str:
    reason = record["notes"].get(pointer) or f"only {record['confidence'].get(pointer, 0):.0%} sure"
    if not (span := record["spans"].get(pointer)):
        return str(reason)
    words = " ".join(record["text"][slice(*span)].split())
    words = words if len(words) <= _QUOTED_CHARACTERS else f"{words[:_QUOTED_CHARACTERS]}…"
    place = record.get("places", {}).get(pointer)
    page = f" on page {place['page']}" if place else ""
    return f'{reason} (from "{words}"{page})'
