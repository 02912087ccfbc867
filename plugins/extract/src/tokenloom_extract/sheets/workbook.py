"""Sheets as an Excel file, with typed cells and the doubtful ones marked."""

import json
import logging
import re
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.comments import Comment
from openpyxl.styles import Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape

import tokenloom

from ..forms import MOMENTS
from .layout import Row, Sheet
from .resaved import Grid, Unreadable

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 2**20, 2**14, 32_767
_EXACT_DIGITS = 15
_CUT = "… [cut: the records have the whole text]"
# What XML cannot hold, and text that already looks like Excel's escape for that.
_UNWRITABLE = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_DOUBTFUL = PatternFill("solid", fgColor="FFE699")

_log = logging.getLogger("tokenloom")


class Workbook(NamedTuple):
    path: Path

    def files(self, sheets: Iterable[str]) -> dict[str, Path]:
        return dict.fromkeys(sheets, self.path)

    def write(self, sheets: Iterable[Sheet], rows: Iterable[Row], to: Mapping[str, Path]) -> None:
        book = openpyxl.Workbook(write_only=True)
        writers = {sheet.name: _SheetWriter(book, sheet) for sheet in sheets}
        for row in rows:
            writers[row.sheet].add(row)
        book.save(to[""])
        if cut := sum(writer.cut for writer in writers.values()):
            _log.warning("%s: cells too long for Excel are cut, and say so: %d", self.path, cut)

    def read(self, sheet: Sheet) -> Grid | None:
        title = re.compile(rf"{re.escape(_title(sheet))}( \+\d+)?")
        try:
            with closing(openpyxl.load_workbook(self.path, read_only=True, keep_links=False)) as book:
                parts: list[Any] = [each for each in book.worksheets if title.fullmatch(each.title)]
                for part in parts:
                    part.reset_dimensions()
                rows = [[_found(cell) for cell in row] for part in parts for row in part.iter_rows()]
        except Exception:  # On a damaged file, openpyxl raises anything from `KeyError` to `zlib.error`.
            return None
        return Grid(rows, _shown, is_typed=True) if parts else None


class _SheetWriter:
    """Past Excel's last row, it goes on in another worksheet."""

    def __init__(self, book: Any, sheet: Sheet) -> None:
        if len(sheet.columns) > MAX_COLUMNS:
            raise tokenloom.OptionError(f"an Excel sheet holds {MAX_COLUMNS} columns: --keep fewer fields")
        self._book, self._sheet = book, sheet
        self._parts = self.cut = 0
        self._begin()

    def add(self, row: Row) -> None:
        if self._rows == MAX_ROWS:
            self._begin()
        cells = []
        for name, kind in self._sheet.columns.items():
            cells.append(cell := self._cell(_typed(row.cells.get(name), kind)))
            if doubt := row.doubts.get(name):
                cell.fill = _DOUBTFUL
                cell.comment = Comment(_fitted(doubt), "tokenloom", height=120, width=360)
        self._part.append(cells)
        self._rows += 1

    def _begin(self) -> None:
        self._parts, self._rows = self._parts + 1, 1
        self._part = self._book.create_sheet(_title(self._sheet) + f" +{self._parts}" * (self._parts > 1))
        self._part.freeze_panes = "A2"
        header = [self._cell(name) for name in self._sheet.columns]
        for number, cell in enumerate(header, start=1):
            cell.font = Font(bold=True)
            column = self._part.column_dimensions[get_column_letter(number)]
            column.width = min(max(len(cell.value) + 2, 19), 40)
        self._part.append(header)

    def _cell(self, value: Any) -> Any:
        cell = WriteOnlyCell(self._part, _fitted(value) if isinstance(value, str) else value)
        if isinstance(value, str):
            # So `=1+1` is no formula, and an id that is typed again keeps its zeros.
            cell.data_type, cell.number_format = "s", "@"
            self.cut += str(cell.value).endswith(_CUT)
        elif isinstance(value, Decimal):
            cell.number_format = f"0.{'0' * -int(value.as_tuple().exponent)}".rstrip(".")
        return cell


def _title(sheet: Sheet) -> str:
    return sheet.name or "documents"


def _typed(cell: Any, kind: str) -> Any:
    """A value that Excel would change stays a text."""
    if cell is None or cell == "":
        return None
    if isinstance(cell, list) and kind == "array":
        return len(cell)
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    if isinstance(cell, bool):
        return cell
    with suppress(ValueError, ArithmeticError):
        if kind in ("decimal", "number", "integer") or not isinstance(cell, str):
            number = Decimal(str(cell))
            is_exact = number.is_finite() and Decimal(f"{float(number):.{_EXACT_DIGITS}g}") == number
            if not is_exact or abs(number.adjusted()) >= _EXACT_DIGITS:
                return str(cell)
            return number if isinstance(cell, str) else cell
        if kind in MOMENTS:
            moment = MOMENTS[kind].fromisoformat(cell)
            # Excel has no time zones, and its calendar is wrong before March 1900.
            is_plain = not (getattr(moment, "tzinfo", None) or getattr(moment, "microsecond", 0))
            return moment if is_plain and (kind == "time" or cell >= "1900-03") else cell
    return cell


def _fitted(text: str) -> str:
    escaped = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    units = escaped.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL_CHARACTERS:
        return escaped
    return units[: 2 * (MAX_CELL_CHARACTERS - len(_CUT))].decode("utf-16-le", errors="ignore") + _CUT


def _shown(cell: Any, kind: str) -> Any:
    return unescape(_fitted(value)) if isinstance(value := _typed(cell, kind), str) else value


def _found(cell: Any) -> Any:
    if cell.data_type == "f":
        return Unreadable("it holds a formula")
    return unescape(cell.value) if isinstance(cell.value, str) else cell.value
