"""What people changed in a sheet since it was written."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .formats import Grid, Unreadable
from .layout import Row, Sheet
from .resaved import Verdict, change_in, date_orders, text_of


@dataclass
class Edits:
    rows: list[Row] = field(default_factory=list)
    """Those that were deleted or have `corrected` cells, now or before an earlier rewrite."""
    added: list[dict[str, Any]] = field(default_factory=list)
    """The cells of each row that a person added."""
    unclear: list[str] = field(default_factory=list)
    """Changes that cannot be understood, each with its place."""

    def __bool__(self) -> bool:
        return bool(self.rows or self.added or self.unclear)


def edits_in(grid: Grid | None, sheet: Sheet, written: list[Row], shown: Callable[[Any, str], Any]) -> Edits:
    """Rows and columns may have moved. The rows of `written` are changed to what the sheet now says."""
    found = _named_rows(grid, sheet) if grid else None
    if grid is None or found is None:
        unread = f"{sheet.name or 'the table'} cannot be read, or has lost the columns that tell its rows"
        return Edits([row for row in written if row.corrected or row.deleted], unclear=[unread])
    dates = [name for name, kind in sheet.columns.items() if kind == "date"]
    orders = date_orders(cells.get(name) for _, cells in found for name in dates)
    by_key = {row.key: row for row in written}
    by_place = {_place(row.cells, sheet): row.key for row in written}
    edits, met, editions = Edits(), set(), []
    for number, cells in found:
        stamp = (
            text_of(cells.pop(sheet.key)) if sheet.key in cells else by_place.get(_place(cells, sheet), "")
        )
        key, _, edition = stamp.partition(".")
        editions += [int(edition)] if edition.isdecimal() else []
        where = f"row {number}" + (f" of {sheet.name}" if sheet.name else "")
        # A table that stayed open while the job ran is saved over the newer one.
        if key and (key not in by_key or (edition.isdecimal() and int(edition) < by_key[key].since)):
            edits.unclear.append(f"{where} is from another edition of the table")
            met.add(key)
            continue
        # A second row with one key is a copy, which a person made to add a row.
        row = by_key[key] if key and key not in met else Row()
        met.add(key)
        for name, cell in cells.items():
            if row.key and name in sheet.place:
                continue
            kind = sheet.columns.get(name, "string")
            change = change_in(cell, shown(row.cells.get(name), kind), kind, grid, orders)
            if isinstance(change, Unreadable):
                edits.unclear.append(f"{name} in {where}: {change.reason}")
            elif change is not Verdict.UNCHANGED:
                row.cells[name], row.corrected[name] = change, False
        if not row.key and row.cells:
            edits.added.append(row.cells)
    latest = max(editions, default=math.inf)
    for row in written:
        row.deleted = row.key not in met and row.since <= latest
    edits.rows = [row for row in written if row.corrected or row.deleted]
    return edits


def _place(cells: dict[str, Any], sheet: Sheet) -> tuple[str, ...]:
    return tuple(text_of(cells.get(name)) for name in sheet.place)


def _named_rows(grid: Grid, sheet: Sheet) -> list[tuple[int, dict[str, Any]]] | None:
    """The rows under the header that are not blank, each with its number."""
    texts = ([text_of(cell) for cell in row] for row in grid.rows)
    headers = ((at, row) for at, row in enumerate(texts) if sheet.key in row or {*sheet.place} <= {*row})
    if (first := next(headers, None)) is None:
        return None
    start, header = first
    names: list[str] = []
    spelled = {name.strip(): name for name in sheet.columns}
    for at in range(max(map(len, grid.rows))):
        name = spelled.get(header[at], header[at]) if at < len(header) else ""
        names.append(name if name and name not in names else f"{name or 'column'}_{at + 1}")
    return [
        (number, dict(zip(names, [*row, *[None] * len(names)], strict=False)))
        for number, row in enumerate(grid.rows[start + 1 :], start=start + 2)
        # A sheet that goes on in another worksheet has its header there again.
        if any(map(text_of, row)) and row != grid.rows[start]
    ]
