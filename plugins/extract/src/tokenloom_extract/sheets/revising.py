"""Takes the values out of a table's edits, and gives them as they stand for each document."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from ..parts import part_of, parts_of, with_parts
from ..shapes import Path
from .edits import Edits
from .layout import Row, Sheet, item_key
from .memory import Memory
from .resaved import text_of

_UNMARKED = ("", "no", "n", "false", "0", "-")


class Revised(NamedTuple):
    row: Row
    """The document's, with the value that it showed."""
    edition: str
    parts: dict[Path, Any]
    """The single values and lists that may have changed."""
    is_marked: bool


@dataclass
class _Changes:
    cells: dict[Path, Any] = field(default_factory=dict)
    deleted: set[Path] = field(default_factory=set)
    added: dict[Path, list[Any]] = field(default_factory=lambda: defaultdict(list))
    """Items, under the path of the item that they precede, or of the list that they end."""
    is_marked: bool = False

    def applied(self, value: Any) -> Any:
        value = with_parts(value, dict(sorted(self.cells.items(), key=lambda each: -len(each[0]))))
        # A list that is absent has no place yet for its first item.
        lists = [path for path in self.added if not any(isinstance(step, int) for step in path)]
        return self._with_items(with_parts(value, {at: [] for at in lists if not part_of(value, at)}), ())

    def _with_items(self, value: Any, path: Path) -> Any:
        if isinstance(value, dict):
            return {name: self._with_items(each, (*path, name)) for name, each in value.items()}
        if not isinstance(value, list) or (path in self.cells and value):
            return value
        items = []
        for index, item in enumerate(value):
            items += self.added.get(at := (*path, index), [])
            items += [] if at in self.deleted else [self._with_items(item, at)]
        return items + self.added.get(path, [])


class Revision:
    """It leaves in the edits only what is no value, for the next edition to carry."""

    def __init__(self, memory: Memory, edits: Mapping[str, Edits]) -> None:
        self._memory, self._edits = memory, edits
        self._documents_of = cache(lambda edition: {it.key: it for it in memory.rows("", edition) if it.key})
        self._changes: dict[tuple[str, str], _Changes] = defaultdict(_Changes)
        self._hidden = {row.key for row in edits[""].rows if row.deleted} if "" in edits else set()
        for found in edits.values():
            if found.sheet.way is not None:
                self._take_added(found)
            found.rows = [row for row in found.rows if not row.key or self._take(row, found)]

    def documents(self, watched: Collection[str]) -> Iterator[Revised]:
        """`watched` rows were edited in the latest edition before, and an edit may have been taken back."""
        latest, edits = self._memory.latest, self._edits.values()
        is_clear = "" in self._edits and all(each.edition == latest and not each.unclear for each in edits)
        saved = [each.sheet.way for each in edits if each.has_values and is_clear]
        lists = [sheet.way for sheet in self._memory.sheets.values()]
        ways = self._memory.sheets[""].values.values() if saved else ()
        legible = [way for way in ways if (way if way in lists else None) in saved]
        for key in watched if legible else ():
            if key not in self._hidden and key in self._documents_of(latest):
                self._changes.setdefault((latest, key), _Changes())
        for (edition, key), changes in self._changes.items():
            row = self._documents_of(edition)[key]
            before, after = parts_of(row.value), parts_of(changes.applied(row.value))
            parts = {path: part for path, part in after.items() if part != before.get(path)}
            if edition == latest and key in watched:
                parts |= {path: after.get(path) for path in legible}
            yield Revised(row, edition, parts, changes.is_marked)

    def _take(self, row: Row, found: Edits) -> bool:
        """Whether anything is left of the row's edits."""
        sheet, at = found.sheet, (found.edition, row.owner)
        # To leave a document out of the table, with its items, says nothing about its values.
        if row.deleted and row.owner not in self._hidden and sheet.way is not None:
            self._changes[at].deleted.add(tuple(row.path))
            return False
        if sheet.mark in row.edited and text_of(row.cells[sheet.mark]).casefold() not in _UNMARKED:
            self._changes[at].is_marked = True
        for name in (name for name in row.edited if name in sheet.values):
            self._changes[at].cells[(*row.path, *sheet.values[name])] = row.cells[name]
            if sheet.way is not None:
                row.value = with_parts(row.value, {sheet.values[name]: row.cells[name]})
                row.key, row.alias = item_key(row, sheet), ""
        row.edited = [name for name in row.edited if name not in sheet.values and name != sheet.mark]
        return bool(row.edited or row.deleted)

    def _take_added(self, found: Edits) -> None:
        sheet, rows = found.sheet, [row for row in found.rows if not row.deleted]
        for index, row in enumerate(rows):
            if row.key or not (values := sheet.values.keys() & row.edited):
                continue
            sides = rows[:index][::-1], rows[index:]
            above, below = (next((each for each in side if each.path), Row()) for side in sides)
            owner = self._owner(row, found) or (above.owner if above.owner == below.owner else "")
            if not owner:
                found.unclear.append(f"a row was added to {sheet.name}, but not to one document's list")
                row.edited = []
                continue
            for name, way in sheet.values.items():
                cell = row.cells[name] if name in values else None
                is_count = sheet.columns[name] == "array" and not isinstance(cell, list)
                row.value = with_parts(row.value, {way: None if is_count else cell})
            path = _place_for(owner, above, below, sheet)
            self._changes[found.edition, owner].added[path].append(row.value)
            row.owner, row.edited = owner, [name for name in row.edited if name not in sheet.columns]
            row.key = item_key(row, sheet)

    def _owner(self, row: Row, found: Edits) -> str:
        """The one document that an added row's cells name."""
        names = zip(found.sheet.source, self._memory.sheets[""].source, strict=False)
        given = {there: text_of(row.cells[here]) for here, there in names if here in row.cells}
        owners = [
            key
            for key, document in self._documents_of(found.edition).items()
            if given and all(text_of(document.cells.get(name)) == text for name, text in given.items())
        ]
        return owners[0] if len(owners) == 1 else ""


def _place_for(owner: str, above: Row, below: Row, sheet: Sheet) -> Path:
    if above.owner == owner and (below.owner, below.path[:-1]) != (owner, above.path[:-1]):
        return tuple(above.path[:-1])
    return tuple(below.path) if below.owner == owner else tuple(sheet.way or ())
