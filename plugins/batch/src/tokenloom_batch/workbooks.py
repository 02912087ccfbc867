"""An Excel file whose sheets are tables of rows, as lines."""

import datetime
import logging
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import tokenloom

from .rows import Line, Reading
from .tables import SAMPLED_ROWS, Cells, header_among, table_lines, warn_of_header

MAX_UNPACKED_BYTES = 512 << 20

_log = logging.getLogger("tokenloom")


def tables_in(path: Path, name: str, header_line: int, reading: Reading) -> tuple[str, ...]:
    """The sheets that are tables. A workbook without one is a document, and so is a broken one."""
    try:
        with _sheets(path) as sheets:
            starts = {each.title: list(islice(_rows(each, header_line), SAMPLED_ROWS)) for each in sheets}
    except tokenloom.OptionError:
        return ()
    headers = {title: header_among(rows, reading) for title, rows in starts.items() if rows}
    tables = tuple(title for title, at in headers.items() if at == 0)
    for title, at in headers.items():
        if tables and at != 0:
            _log.warning("%s: the sheet %s is skipped, as its header lacks the job's columns", name, title)
        elif at:
            warn_of_header(name, starts[title][at])
    return tables


def workbook_lines(
    path: Path, name: str, tables: tuple[str, ...], header_line: int, reading: Reading
) -> Iterator[Line]:
    """The rows of a table after the first have `FILE#SHEET` as their file."""
    with _sheets(path) as sheets:
        for index, sheet in enumerate(each for each in sheets if each.title in tables):
            file, number = f"{name}#{sheet.title}" if index else name, 0
            try:
                with _parsing():
                    for line in table_lines(_rows(sheet, header_line), file, reading):
                        number = line.number
                        yield line._replace(file=file)
            except tokenloom.OptionError as error:
                fault = f"the sheet {sheet.title} is not read{' further' * bool(number)}: {error}"
                yield Line(number + 1, fault.encode(), fault, file=file)


@contextmanager
def _parsing() -> Iterator[None]:
    """On a damaged file, openpyxl raises anything from `KeyError` to `zlib.error`."""
    try:
        yield
    except tokenloom.Error:
        raise
    except Exception as error:
        raise tokenloom.OptionError(f"the Excel file is broken: {error}") from error


@contextmanager
def _sheets(path: Path) -> Iterator[list[Any]]:
    import openpyxl

    with _parsing(), path.open("rb") as file:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise tokenloom.OptionError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES} bytes")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
            yield book.worksheets


def _rows(sheet: Any, header_line: int) -> Iterator[Cells]:
    # Many programs state a size that is too small, and the rest would be cut off.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(min_row=header_line), start=header_line):
        texts = [_text(cell) for cell in row]
        if any(map(str.strip, texts)):
            yield Cells(number, texts)


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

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
