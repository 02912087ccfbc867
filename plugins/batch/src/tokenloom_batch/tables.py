"""A CSV or TSV file with a header, as lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tokenloom

from .rows import MAX_LINE_CHARACTERS, Line, Reading, line_of

_EXCEL_HINT = re.compile(r"sep=.?")


class Table(NamedTuple):
    path: Path
    name: str
    encoding: str
    delimiters: str
    """The one that suits the header best is used, and the first of equals."""
    header_line: int
    quotes: bool

    def lines(self, reading: Reading) -> Iterator[Line]:
        rows = self._rows(max(self.delimiters, key=lambda mark: self._header_fit(mark, reading)))
        number, header = next(rows, (0, None))
        if header is None:
            return
        names = [cell.strip() for cell in header]
        aliases = _aliases(names, reading)
        self._check_header(number, [*names, *aliases], reading)
        for number, cells in rows:
            unnamed = [cell for at, cell in enumerate(cells) if not (at < len(names) and names[at])]
            # pandas writes its index as a first column without a name.
            if any(map(str.strip, unnamed[not names[0] :])):
                fault = "the row has more cells than the header has names: put quotes around its texts"
                yield line_of(number, {"cells": cells})._replace(fault=fault)
                continue
            padded = zip(names, cells + [""] * len(names), strict=False)
            row = {name: cell or reading.empty_cell for name, cell in padded if name}
            row |= {wanted: row[name] for wanted, name in aliases.items()}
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

    def _header_fit(self, delimiter: str, reading: Reading) -> tuple[bool, int]:
        try:
            names = [cell.strip() for cell in next(self._rows(delimiter), (0, list[str]()))[1]]
        except tokenloom.OptionError:
            return False, 0
        return {*names, *_aliases(names, reading)} >= set(reading.columns), len(names)

    def _rows(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with the line where it starts."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        with self.path.open(encoding=self.encoding, errors="surrogateescape", newline="") as file:
            for _ in zip(range(1, self.header_line), file, strict=False):
                pass
            quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
            reader = csv.reader(
                file, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
            )
            start = self.header_line
            try:
                for cells in reader:
                    is_hint = start == 1 and _EXCEL_HINT.fullmatch(delimiter.join(cells))
                    if any(map(str.strip, cells)) and not is_hint:
                        yield start, cells
                    start = self.header_line + reader.line_num
            except csv.Error as error:
                # After a stray quote, nobody can tell where the next row starts.
                raise tokenloom.OptionError(
                    f"{self.name}, line {start}: the row cannot be read ({error!s}): "
                    'a cell that starts with " must end with one, and have each " inside it doubled; '
                    "--no-quotes takes quotes as text"
                ) from None


def _aliases(names: list[str], reading: Reading) -> dict[str, str]:
    """For each column that the job looks for, the one whose name differs from it only in case."""
    missing = [wanted for wanted in ("id", *reading.columns) if wanted not in names]
    alike = {wanted: [name for name in names if name.casefold() == wanted.casefold()] for wanted in missing}
    return {wanted: found[0] for wanted, found in alike.items() if len(found) == 1}
