"""Carries the edits that are no values into the rows of newer records: other cells, and whole rows."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .edits import Edits
from .layout import Layout, Row


class Merge:
    def __init__(self, layout: Layout, edits: Sequence[Edits]) -> None:
        """It adds their columns to the layout. Where two edits change one cell, the later one holds."""
        self._layout, self._edited, self._added = layout, dict[str, Row](), list[Row]()
        self.losses = [each for found in edits for each in found.unclear]
        """Once `rows` has ended: the edits that found no place."""
        self.counts = Counter[str]()
        for found in edits:
            if (sheet := layout.sheets.get(found.sheet.name)) is None:
                self.losses += [f"there is no list {found.sheet.name} any more"] * bool(found.rows)
                continue
            for row in found.rows:
                if row.key:
                    self._take(row)
                else:
                    self._added.append(Row(sheet.name, cells=row.cells))
                for name in row.edited if row.key else row.cells:
                    sheet.columns.setdefault(name, "string")

    def rows(self) -> Iterator[Row]:
        """The deleted ones too."""
        staying = {row.key for row in self._layout.rows() if row.key in self._edited} if self._edited else ()
        changed = {row.alias: key for key, row in self._edited.items() if key not in staying}
        for row in self._layout.rows():
            key = row.key if row.key in self._edited else changed.get(row.alias, "")
            if edited := self._edited.pop(key, None):
                # A row that had failed, and now has values, comes back.
                is_mended = edited.value is None and row.value is not None
                row.deleted, row.edited = edited.deleted and key == row.key and not is_mended, edited.edited
                row.cells |= {name: edited.cells[name] for name in edited.edited}
                self.counts.update({"other cells": len(row.edited), "deleted rows": row.deleted})
            yield row
        yield from self._added
        self.counts["added rows"] = len(self._added)
        for row in (row for row in self._edited.values() if row.edited):
            place = " ".join(str(row.cells.get(name, "")) for name in self._layout.sheets[row.sheet].place)
            fate = f"in {row.sheet} is gone, or is read otherwise" if row.sheet else "is gone, or has changed"
            self.losses.append(f"the row for {place} {fate}")

    def _take(self, row: Row) -> None:
        known = self._edited.setdefault(row.key, row)
        for name in row.edited:
            if name in known.edited and known.cells[name] != row.cells[name]:
                self.losses.append(f"{name} was changed to both {known.cells[name]} and {row.cells[name]}")
            known.edit(name, row.cells[name])
        known.deleted &= row.deleted
