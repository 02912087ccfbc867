"""An Excel file whose sheets are tables of rows, as lines."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import tokenloom
import tokenloom_documents as documents

from .options import InputOptions
from .rows import Line, Reading
from .tables import SAMPLED_ROWS, Cells, header_among, table_lines, warn_of_header

_log = logging.getLogger("tokenloom")


def tables_in(path: Path, name: str, options: InputOptions, reading: Reading) -> list[str]:
    """The sheets that are tables. A workbook without one is a document, and so is a broken one."""
    try:
        starts = {title: list(islice(rows, SAMPLED_ROWS)) for title, rows in _sheets(path, options)}
    except documents.DocumentError:
        return []
    headers = {title: header_among(rows, reading) for title, rows in starts.items() if rows}
    tables = [title for title, at in headers.items() if at == 0]
    for title, at in headers.items():
        if tables and at != 0:
            _log.warning("%s: the sheet %s is skipped, as its header lacks the job's columns", name, title)
        elif at:
            warn_of_header(name, starts[title][at])
    return tables


def workbook_lines(
    path: Path, name: str, tables: list[str], options: InputOptions, reading: Reading
) -> Iterator[Line]:
    """The rows of a table after the first have `FILE#SHEET` as their file."""
    for title, rows in _sheets(path, options):
        file, number = name if title == tables[0] else f"{name}#{title}", 0
        try:
            for line in table_lines(rows, file, reading) if title in tables else ():
                number = line.number
                yield line._replace(file=file)
        except tokenloom.OptionError as error:
            fault = f"the sheet {title} is not read{' further' * bool(number)}: {error}"
            yield Line(number + 1, fault.encode(), fault, file=file)


def _sheets(path: Path, options: InputOptions) -> Iterator[tuple[str, Iterator[Cells]]]:
    for title, rows in documents.sheets_of(path):
        numbered = islice(enumerate(rows, start=1), options.header_line - 1, None)
        yield title, (Cells(number, texts) for number, texts in numbered if any(map(str.strip, texts)))
