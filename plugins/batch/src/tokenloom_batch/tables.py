"""A CSV or TSV file with a header, as lines."""

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import tokenloom

from .rows import MAX_LINE_CHARACTERS, Line, Reading, line_of

_DELIMITERS = ",;\t|"


class Table(NamedTuple):
    path: Path
    name: str
    encoding: str
    delimiter: str | None
    """If None, the one that splits the header into most columns."""
    header_line: int

    def lines(self, reading: Reading) -> Iterator[Line]:
        rows = self._rows(self.delimiter or max(_DELIMITERS, key=self._header_width))
        number, header = next(rows, (0, None))
        if header is None:
            return
        names = [cell.strip() for cell in header]
        self._check_header(number, names, reading)
        for number, cells in rows:
            unnamed = [cell for at, cell in enumerate(cells) if not (at < len(names) and names[at])]
            # pandas writes its index as a first column without a name.
            if any(map(str.strip, unnamed[not names[0] :])):
                fault = "the row has more cells than the header has names: put quotes around its texts"
                yield line_of(number, {"cells": cells})._replace(fault=fault)
                continue
            padded = zip(names, cells + [""] * len(names), strict=False)
            row = {name: cell or reading.empty_cell for name, cell in padded if name}
            yield line_of(number, row | ({"": cells[0]} if not names[0] else {}))

    def _check_header(self, number: int, names: list[str], reading: Reading) -> None:
        place = f"{self.name}, line {number}"
        if any("\0" in name for name in names):
            raise tokenloom.OptionError(f"{self.name} is not UTF-8 text: save it so, or give --encoding")
        if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
            raise tokenloom.OptionError(f"{place}: the header has two columns named {twice[0]!r:.80}")
        for column in reading.columns:
            if column not in names:
                known = [name[:40] for name in names[:50] if name]
                raise tokenloom.OptionError(
                    f"{place}: {tokenloom.unknown_name('column', column, known)}. "
                    f"{reading.advice}, or give --header-line if the header is further down"
                )

    def _header_width(self, delimiter: str) -> int:
        try:
            return len(next(self._rows(delimiter), (0, []))[1])
        except tokenloom.OptionError:
            return 0

    def _rows(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with the line where it starts."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        with self.path.open(encoding=self.encoding, errors="surrogateescape", newline="") as file:
            for _ in zip(range(1, self.header_line), file, strict=False):
                pass
            reader = csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=True)
            start = self.header_line
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
                        yield start, cells
                    start = self.header_line + reader.line_num
            except csv.Error as error:
                # After a stray quote, nobody can tell where the next row starts.
                raise tokenloom.OptionError(
                    f"{self.name}, line {start}: the row cannot be read ({error!s}): "
                    'a cell that starts with " must end with one, and have each " inside it doubled'
                ) from None
