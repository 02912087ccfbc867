"""What people changed in a sheet since it was written."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from .layout import Row, Sheet
from .memory import EDITION_LENGTH, Memory
from .resaved import UNCHANGED, Grid, Unreadable, change_in, date_orders, text_of

Found = list[tuple[int, dict[str, Any]]]


@dataclass
class Edits:
    sheet: Sheet
    edition: str
    rows: list[Row]
    """As they now stand, and then the deleted ones. One that a person added has no key."""
    unclear: list[str] = field(default_factory=list)
    """Changes that cannot be understood, each with its place."""
    has_values: bool = False
    """Whether the sheet was saved, with all of its values' columns."""

    @classmethod
    def none(cls, sheet: Sheet, memory: Memory, edition: str, *unclear: str) -> "Edits":
        """Only those that an earlier rewrite carried over."""
        rows = [row for row in memory.rows(sheet.name, edition) if row.edited or row.deleted or not row.key]
        return cls(sheet, edition, rows, list(unclear))

    def count(self) -> int:
        return len(self.unclear) + sum(len(row.edited) + row.deleted for row in self.rows)


def edits_in(grid: Grid | None, sheet: Sheet, memory: Memory) -> Edits:
    """Rows and columns may have moved."""
    title = sheet.name or "the table"
    if grid is None or (found := _named_rows(grid, sheet)) is None:
        unread = f"{title} cannot be read, or has lost the columns that tell its rows"
        return Edits.none(sheet, memory, memory.latest, unread)
    stamps = Counter(text_of(cells.get(sheet.key)).partition(".")[2] for _, cells in found)
    named = [edition for edition, _ in stamps.most_common() if len(edition) == EDITION_LENGTH][:1]
    if named and named[0] not in memory.editions:
        unknown = f"{title} is from an edition that is not remembered"
        return replace(Edits.none(sheet, memory, memory.latest, unknown), edition=named[0])
    # A sheet without keys is of the edition that it is most like.
    each = (_compared(found, grid, sheet, memory, edition) for edition in named or [*memory.editions][::-1])
    return min(each, key=Edits.count)


def _compared(found: Found, grid: Grid, sheet: Sheet, memory: Memory, of: str) -> Edits:
    edits = Edits(sheet, of, [])
    dates = [name for name, kind in sheet.columns.items() if kind == "date"]
    orders = date_orders(cells.get(name) for _, cells in found for name in dates)
    written = {row.key: row for row in memory.rows(sheet.name, edits.edition) if row.key}
    by_place = {_place(row.cells, sheet): row.key for row in written.values()}
    unmet, has_strangers = dict(written), False
    for number, cells in found:
        stamp = text_of(cells[sheet.key]) if sheet.key in cells else by_place.get(_place(cells, sheet), "")
        key, _, edition = stamp.partition(".")
        where = f"row {number}" + (f" of {sheet.name}" if sheet.name else "")
        if key and (key not in written or (len(edition) == EDITION_LENGTH and edition != edits.edition)):
            edits.unclear.append(f"{where} is from another edition of the table")
            has_strangers = True
            continue
        # A second row with one key is a copy, which a person made to add a row.
        row = unmet.pop(key, Row(sheet.name))
        row.deleted = False
        for name, cell in cells.items():
            if name == sheet.key or (row.key and name in sheet.place):
                continue
            kind = sheet.columns.get(name, "string")
            if (change := change_in(cell, row.cells.get(name), kind, grid, orders)) is UNCHANGED:
                continue
            if row.key and kind == "array" and not isinstance(change, list | Unreadable | None):
                change = Unreadable("it is no list: change the items in their own sheet")
            if isinstance(change, Unreadable):
                edits.unclear.append(f"{name} in {where}: {change.reason}")
            else:
                row.edit(name, change)
        edits.rows += [row] * bool(row.cells)
    for row in unmet.values():
        row.deleted |= not has_strangers
        edits.rows.append(row)
    edits.has_values = all(sheet.values.keys() <= cells.keys() for _, cells in found[:1])
    return edits


def _place(cells: dict[str, Any], sheet: Sheet) -> tuple[str, ...]:
    return tuple(text_of(cells.get(name)) for name in sheet.place)


def _named_rows(grid: Grid, sheet: Sheet) -> Found | None:
    """The rows under the header that are not blank, each with its number."""
    texts = (sheet.header(map(text_of, row)) for row in grid.rows)
    headers = ((at, row) for at, row in enumerate(texts) if sheet.key in row or {*sheet.place} <= {*row})
    if (first := next(headers, None)) is None:
        return None
    start, header = first
    names: list[str] = []
    for at in range(max(map(len, grid.rows))):
        name = header[at] if at < len(header) else ""
        names.append(name if name and name not in names else f"{name or 'column'}_{at + 1}")
    return [
        (number, dict(zip(names, [*row, *[None] * len(names)], strict=False)))
        for number, row in enumerate(grid.rows[start + 1 :], start=start + 2)
        # A sheet that goes on in another worksheet has its header there again.
        if any(map(text_of, row)) and row != grid.rows[start]
    ]
