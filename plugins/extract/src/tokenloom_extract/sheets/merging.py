"""Carries a table's edits into the rows of newer records."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..records import read_records
from .edits import Edits
from .layout import Layout, Row

_STALE = "it was corrected before its source changed"


class Merge:
    def __init__(self, layout: Layout, records: Path, edits: Sequence[tuple[str, Edits]]) -> None:
        """`edits` has each with its sheet's name. Where two change one cell, the later one holds."""
        self._layout, self._records = layout, records
        self.sheets = {name: replace(each, columns={**each.columns}) for name, each in layout.sheets.items()}
        self._edited: dict[str, tuple[str, Row]] = {}
        self._added: list[tuple[str, Row]] = []
        self._unclear = [each for _, found in edits for each in found.unclear]
        self.cells = self.deleted = 0
        for sheet, found in edits:
            if sheet not in self.sheets:
                self._unclear += [f"there is no list {sheet} any more"] * bool(found)
                continue
            self._added += [(sheet, Row(cells=cells)) for cells in found.added]
            for row in found.rows:
                self._take(sheet, row)
            for names in [*(row.corrected for row in found.rows), *found.added]:
                for name in names:
                    self.sheets[sheet].columns.setdefault(name, "string")

    @property
    def added(self) -> int:
        return len(self._added)

    def rows(self, edition: int, earlier: Iterable[Row] = ()) -> Iterator[tuple[str, Row]]:
        """Each row with its sheet's name, the deleted ones too. `earlier` are those of the last edition."""
        since = {row.key + row.digest: row.since for row in earlier}
        fresh = self._layout.rows(read_records(self._records) if self._edited else ())
        staying = {row.key for _, row in fresh if row.key in self._edited}
        changed = {row.alias: key for key, (_, row) in self._edited.items() if key not in staying}
        for sheet, row in self._layout.rows(read_records(self._records)):
            if met := self._edited.pop(row.key, None) or self._edited.pop(changed.get(row.alias, ""), None):
                self._apply(met[1], row)
            if (notes := self.sheets[sheet].notes) not in row.corrected:
                row.cells[notes] = " | ".join(f"{name}: {why}" for name, why in row.doubts.items())
            row.cells[self.sheets[sheet].key] = f"{row.key}.{edition}"
            row.since = since.get(row.key + row.digest, edition)
            yield sheet, row
        yield from self._added

    def losses(self) -> list[str]:
        """Once `rows` has ended: the edits that found no place."""
        return self._unclear + [
            f"the row for {' '.join(str(row.cells.get(name, '')) for name in self.sheets[sheet].place)} "
            + (f"in {sheet} is gone, or is read otherwise" if sheet else "is gone, or has changed")
            for sheet, row in self._edited.values()
            if row.corrected
        ]

    def _take(self, sheet: str, row: Row) -> None:
        _, known = self._edited.setdefault(row.key, (sheet, row))
        for name in row.corrected:
            if name in known.corrected and known.cells[name] != row.cells[name]:
                self._unclear.append(
                    f"{name} was corrected to both {known.cells[name]} and {row.cells[name]}"
                )
            known.cells[name] = row.cells[name]
        known.corrected |= row.corrected
        known.deleted &= row.deleted

    def _apply(self, edited: Row, row: Row) -> None:
        has_changed = edited.key != row.key
        # A row that had failed, and now has values, comes back.
        row.deleted = edited.deleted and not has_changed and edited.digest == row.digest
        self.deleted += row.deleted
        for name, was_stale in edited.corrected.items():
            row.cells[name], row.corrected[name] = edited.cells[name], was_stale or has_changed
            row.doubts.pop(name, None)
            if row.corrected[name]:
                row.doubts[name] = _STALE
            self.cells += 1
