"""A workbook as one text, or its sheets as tables."""

import datetime
import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl
from openpyxl.utils.escape import unescape

from . import limits
from .archives import check_unpacked_size
from .document import Document
from .errors import parsing
from .joining import row_of, tidy

UNCALCULATED = "#UNCALCULATED"
_CURRENCY = re.compile(r'\[\$([^\]-]+)|"\s*([A-Z]{3})\s*"|(?<!\[)([$€£¥₹])')
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')


def read_excel(data: bytes) -> Document:
    """Each sheet's name, then its rows."""
    lines = []
    filled = cells = characters = 0
    # openpyxl gives either a formula or its value, and both are needed to see that a value is missing.
    with _sheets(io.BytesIO(data)) as values, _sheets(io.BytesIO(data), formulas=True) as formulas:
        for sheet, written in zip(values, formulas, strict=True):
            lines.append(f"\nSheet: {sheet.title}")
            for row, written_row in zip(sheet.rows, written.rows, strict=True):
                cells += len(row) or 1
                filled += sum(cell.value is not None for cell in written_row)
                limits.check(filled, limits.MAX_CELLS, "cells")
                limits.check(cells, limits.MAX_GRID_CELLS, "cells, with the empty ones")
                lines.append(row_of(map(_text, row, written_row)))
                # Any number of cells can share one long string.
                characters += len(lines[-1])
                limits.check(characters, limits.MAX_CHARACTERS, "characters")
    return Document(tidy("\n".join(lines)))


def sheets_of(path: Path) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Each sheet's title and its rows, from the first. They are read lazily, and before the next sheet.

    Cells are texts without units. Of a document's limits, only those on the unpacked size and the members
    apply.
    """
    with parsing("Excel file"), path.open("rb") as file, _sheets(file, is_streamed=True) as sheets:
        yield from ((sheet.title, _rows(sheet)) for sheet in sheets)


@contextmanager
def _sheets(file: BinaryIO, *, formulas: bool = False, is_streamed: bool = False) -> Iterator[list[Any]]:
    with parsing("Excel file"):
        check_unpacked_size(file, is_streamed=is_streamed)
        book: Any = openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)
        with closing(book):
            for sheet in book.worksheets:
                # Many programs state a size that is too small, and the rest would be cut off.
                sheet.reset_dimensions()
            yield book.worksheets


def _rows(sheet: Any) -> Iterator[list[str]]:
    with parsing("Excel file"):
        yield from (list(map(_as_data, row)) for row in sheet.rows)


def _as_data(cell: Any) -> str:
    """For a program to read, so without a unit."""
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() if set(cell.number_format) == {"0"}:
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"
        case datetime.datetime():
            return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return unescape(str(value))


def _text(cell: Any, written: Any) -> str:
    """For a reader."""
    match value := cell.value:
        case None:
            # A formula whose value is the empty string has the type "str".
            return UNCALCULATED if written.data_type == "f" and cell.data_type != "str" else ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime.datetime():
            return _as_data(cell)
        case datetime.time():
            return value.isoformat("seconds")
        case datetime.timedelta():
            minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _number(value: float, number_format: str) -> str:
    """Never rounded to what the cell shows, but with its zeros, percent sign and currency."""
    positive = number_format.partition(";")[0]
    pattern = _LITERALS.sub("", positive)
    # A spreadsheet keeps 15 digits, and a difference of two amounts loses some of those.
    number = Decimal(value if isinstance(value, int) else f"{round(value, 10) + 0.0:.15g}")
    whole, _, fraction = f"{number.scaleb(2) if '%' in pattern else number:f}".partition(".")
    zeros = re.search(r"\.(0+)", pattern)
    fraction = fraction.rstrip("0").ljust(len(zeros[1]) if zeros else 0, "0")
    if len(fraction) == 3 and 0 < abs(int(whole)) < 1000:
        # In much of Europe 1.250 is a thousand and more. 1.2500 is not.
        fraction += "0"
    if set(pattern) == {"0"} and number >= 0:
        whole = whole.zfill(len(pattern))
    currency = _CURRENCY.search(positive)
    unit = "%" if "%" in positive else f" {''.join(currency.groups(''))}" if currency else ""
    return f"{whole}.{fraction}{unit}" if fraction else f"{whole}{unit}"
