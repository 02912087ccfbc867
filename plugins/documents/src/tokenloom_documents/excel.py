"""A workbook as text: each sheet's name, then its rows."""

import datetime
import io
import re
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from typing import Any

import openpyxl

from . import limits
from .archives import check_unpacked_size
from .document import Document
from .errors import parsing
from .joining import row_of, tidy

UNCALCULATED = "#UNCALCULATED"
_CURRENCY = re.compile(r'\[\$([^\]-]+)|"\s*([A-Z]{3})\s*"|(?<!\[)([$€£¥₹])')
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')


def read_excel(data: bytes) -> Document:
    lines = []
    characters = 0
    with parsing("Excel file"):
        check_unpacked_size(data)
        for line in _lines(data):
            # Any number of cells can share one long string.
            characters += len(line)
            limits.check(characters, limits.MAX_CHARACTERS, "characters")
            lines.append(line)
    return Document(tidy("\n".join(lines)))


def _lines(data: bytes) -> Iterator[str]:
    # openpyxl gives either a formula or its value, and both are needed to see that a value is missing.
    values, formulas = (
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=cached, keep_links=False)
        for cached in (True, False)
    )
    filled = cells = 0
    with closing(values), closing(formulas):
        for sheet, written in zip(values.worksheets, formulas.worksheets, strict=True):
            yield f"\nSheet: {sheet.title}"
            for row, written_row in zip(_rows(sheet), _rows(written), strict=True):
                cells += len(row) or 1
                filled += sum(cell.value is not None for cell in written_row)
                limits.check(filled, limits.MAX_CELLS, "cells")
                limits.check(cells, limits.MAX_GRID_CELLS, "cells, with the empty ones")
                yield row_of(map(_text, row, written_row))


def _rows(sheet: Any) -> Any:
    # Many programs state a size that is too small, and the rest would be cut off.
    sheet.reset_dimensions()
    return sheet.iter_rows()


def _text(cell: Any, written: Any) -> str:
    match value := cell.value:
        case None:
            # A formula whose value is the empty string has the type "str".
            return UNCALCULATED if written.data_type == "f" and cell.data_type != "str" else ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime.datetime():
            return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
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
