"""Carries the edits that are no values into the rows of newer records: other cells, and whole rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..records import read_records
from .edits import Edits
from .layout import Layout, Row


class Merge:
    def __init__(self, layout: Layout, records: Path, edits: Sequence[Edits]) -> None:
        """Where two edits change one cell, the later one holds."""
        self._layout, self._records = layout, records
        self.sheets = {name: replace(each, columns={**each.columns}) for name, each in layout.sheets.items()}
        self._edited: dict[str, tuple[str, Row]] = {}
        self._added: list[tuple[str, Row]] = []
        self._unclear = [each for found in edits for each in found.unclear]
        self.cells = self.deleted = 0
        for found in edits:
            if (sheet := found.sheet.name) not in self.sheets:
                self._unclear += [f"there is no list {sheet} any more"] * bool(found.rows)
                continue
            for row in found.rows:
                if row.key:
                    self._take(sheet, row)
                else:
                    self._added.append((sheet, Row(cells=row.cells)))
                for name in row.edited if row.key else row.cells:
                    self.sheets[sheet].columns.setdefault(name, "string")

    @property
    def added(self) -> int:
        return len(self._added)

    def rows(self) -> Iterator[tuple[str, Row]]:
        """Each row with its sheet's name, the deleted ones too."""
        fresh = self._layout.rows(read_records(self._records) if self._edited else ())
        staying = {row.key for _, row in fresh if row.key in self._edited}
        changed = {row.alias: key for key, (_, row) in self._edited.items() if key not in staying}
        for sheet, row in self._layout.rows(read_records(self._records)):
            row.cells[self.sheets[sheet].notes] = " | ".join(
                f"{name}: {why}" for name, why in row.doubts.items()
            )
            if met := self._edited.pop(row.key, None) or self._edited.pop(changed.get(row.alias, ""), None):
                edited = met[1]
                # A row that had failed, and now has values, comes back.
                is_mended = edited.value is None and row.value is not None
                row.deleted, row.edited = (
                    edited.deleted and edited.key == row.key and not is_mended,
                    edited.edited,
                )
                row.cells |= {name: edited.cells[name] for name in edited.edited}
                self.deleted, self.cells = self.deleted + row.deleted, self.cells + len(row.edited)
            yield sheet, row
        yield from self._added

    def losses(self) -> list[str]:
        """Once `rows` has ended: the edits that found no place."""
        return self._unclear + [
            f"the row for {' '.join(str(row.cells.get(name, '')) for name in self.sheets[sheet].place)} "
            + (f"in {sheet} is gone, or is read otherwise" if sheet else "is gone, or has changed")
            for sheet, row in self._edited.values()
            if row.edited
        ]

    def _take(self, sheet: str, row: Row) -> None:
        _, known = self._edited.setdefault(row.key, (sheet, row))
        for name in row.edited:
            if name in known.edited and known.cells[name] != row.cells[name]:
                self._unclear.append(f"{name} was changed to both {known.cells[name]} and {row.cells[name]}")
            known.cells[name] = row.cells[name]
        known.edited = list(dict.fromkeys([*known.edited, *row.edited]))
        known.deleted &= row.deleted
