"""A table with a header, as lines."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

import tokenloom

from .options import InputOptions
from .rows import MAX_LINE_CHARACTERS, Line, Reading, aliases, line_of

_EXCEL_HINT = re.compile(r"sep=.?")
SAMPLED_ROWS = 20

_log = logging.getLogger("tokenloom")


class Cells(NamedTuple):
    number: int
    """The line where the row starts."""
    texts: list[str]
    uncut: str | None = None
    """The row as it stands in the file, if it may be a single cell."""


def has_columns(header: list[str], reading: Reading) -> bool:
    names = [cell.strip() for cell in header]
    return {*names, *aliases(names, reading.columns)} >= set(reading.columns)


def header_among(rows: list[Cells], reading: Reading) -> int | None:
    found = (at for at, row in enumerate(rows) if has_columns(row.texts, reading))
    return next(found, None) if reading.columns else None


def warn_of_header(file: str, header: Cells) -> None:
    """Under a title it may be a table of rows, or an invoice with a column of that name."""
    _log.warning("%s is read as one text; --header-line %d reads it as a table of rows", file, header.number)


def table_lines(rows: Iterator[Cells], file: str, reading: Reading) -> Iterator[Line]:
    if (header := next(rows, None)) is None:
        return
    names = [cell.strip() for cell in header.texts]
    alike = aliases(names, ["id", *reading.columns])
    _check_header(file, header.number, [*names, *alike], reading)

    def named(number: int, cells: list[str]) -> Line:
        padded = zip(names, cells + [""] * len(names), strict=False)
        row = {name: cell or reading.empty_cell for name, cell in padded if name}
        row |= {wanted: row[name] for wanted, name in alike.items()}
        return line_of(number, row | ({"": cells[0]} if not names[0] else {}))._replace(is_of_table=True)

    for number, cells, uncut in rows:
        unnamed = [cell for at, cell in enumerate(cells) if not (at < len(names) and names[at])]
        # pandas writes its index as a first column without a name.
        if not any(map(str.strip, unnamed[not names[0] :])):
            yield named(number, cells)
            continue
        too_wide = line_of(number, {"cells": cells})
        if len(names) == 1 and uncut:
            # One column has no delimiter, and Excel quotes a comma only where that is its delimiter.
            yield named(number, [uncut])._replace(former=too_wide.data)
        else:
            advice = "name each column, and in CSV put quotes around texts"
            yield too_wide._replace(fault=f"the row has more cells than the header has names: {advice}")


def _check_header(file: str, number: int, names: list[str], reading: Reading) -> None:
    place = f"{file}, line {number}"
    if any("\0" in name for name in names):
        raise tokenloom.OptionError(f"{file} is not UTF-8 text: save it so, or give --encoding")
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise tokenloom.OptionError(f"{place}: the header has two columns named {twice[0]!r:.80}")
    for column in reading.columns:
        if column not in names:
            known = [name[:40] for name in names[:50] if name]
            raise tokenloom.OptionError(
                f"{place}: {tokenloom.kit.unknown_name('column', column, known)}. "
                f"{reading.advice}, or give --header-line if the header is further down"
            )


class Table(NamedTuple):
    """A CSV or TSV file."""

    path: Path
    name: str
    encoding: str
    prefers_commas: bool
    options: InputOptions
    reading: Reading

    @property
    def delimiters(self) -> str:
        """The one that suits the header best is used, and the first of equals."""
        return self.options.delimiter or (",;\t|" if self.prefers_commas else "\t,;|")

    def lines(self) -> Iterator[Line]:
        return table_lines(self._rows(max(self.delimiters, key=self._header_fit)), self.name, self.reading)

    def is_plainly_one(self) -> bool:
        """For a file whose name does not say so: the header has the job's columns, and the rows fit it."""
        for delimiter in self.delimiters:
            try:
                rows = list(islice(self._rows(delimiter), SAMPLED_ROWS))
            except (tokenloom.OptionError, UnicodeError):
                continue
            if (at := header_among(rows, self.reading)) is None:
                continue
            widths = [len(row.texts) for row in rows[at:]]
            if widths[0] > 1 and len(widths) > 1 and 2 * widths.count(widths[0]) > len(widths):
                if at:
                    warn_of_header(self.name, rows[at])
                return not at
        return False

    def _header_fit(self, delimiter: str) -> tuple[bool, int]:
        try:
            header = next(self._rows(delimiter), Cells(0, [])).texts
        except tokenloom.OptionError:
            return False, 0
        return has_columns(header, self.reading), len(header)

    def _rows(self, delimiter: str) -> Iterator[Cells]:
        """The rows that are not blank."""
        first, quotes = self.options.header_line, self.options.quotes
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        with self.path.open(encoding=self.encoding, errors="surrogateescape", newline="") as file:
            for _ in zip(range(1, first), file, strict=False):
                pass
            quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
            parsed, raw = tee(file)
            reader = csv.reader(
                parsed, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
            )
            start = first
            try:
                for cells in reader:
                    uncut = "".join(islice(raw, first + reader.line_num - start)).strip()
                    is_hint = start == 1 and _EXCEL_HINT.fullmatch(delimiter.join(cells))
                    if any(map(str.strip, cells)) and not is_hint:
                        yield Cells(start, cells, None if quotes and uncut[0] == '"' else uncut)
                    start = first + reader.line_num
            except csv.Error as error:
                # After a stray quote, nobody can tell where the next row starts.
                raise tokenloom.OptionError(
                    f"{self.name}, line {start}: the row cannot be read ({error!s}): "
                    'a cell that starts with " must end with one, and have each " inside it doubled; '
                    "--no-quotes takes quotes as text"
                ) from None
