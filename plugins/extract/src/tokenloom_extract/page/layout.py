"""A text as lines of cells, each with its extent from left to right."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

import regex

from tokenloom_documents import Document

Span = tuple[int, int]
Parts = tuple[Span, ...]
"""The runs of a text that make one value. There are several only where it goes on down a column."""

_LINE = regex.compile(r"[^\n\r\f]+")
# A tab, two spaces or a bar that stands alone is between two cells.
_WORD = r"(?:[^\s|]|\|(?=\S))\S*"
_CELL = regex.compile(rf"{_WORD}(?:[^\S\t]{_WORD})*")
_BREAK = regex.compile(r"\r\n|[\n\r\f]")
_TAB_WIDTH = 1000
_LEAST_FORM_LINES = 3


@dataclass(eq=False)
class Cell:
    start: int
    end: int
    line: int
    left: float
    right: float
    above: "Cell | None" = field(default=None, repr=False)
    below: "Cell | None" = field(default=None, repr=False)

    @property
    def span(self) -> Span:
        return self.start, self.end

    def stack(self, most: int) -> list["Cell"]:
        """Itself and the cells below."""
        return [self, *(self.below.stack(most - 1) if self.below and most > 1 else ())]

    def shares_column(self, other: "Cell") -> bool:
        return self.left < other.right and other.left < self.right


class Layout:
    def __init__(self, document: Document) -> None:
        self.document, self.text = document, document.text
        self.lines: list[list[Cell]] = []
        """Those that are not blank."""
        self.after_blank: set[int] = set()
        for line in _LINE.finditer(self.text):
            if cells := list(self._cells_in(*line.span())):
                self._add(cells)
        self.cells = [cell for line in self.lines for cell in line]
        self.is_form = len(self.lines) >= _LEAST_FORM_LINES
        self._starts = [cell.start for cell in self.cells]

    def _cells_in(self, start: int, end: int) -> Iterator[Cell]:
        """Extents are in points on a page. Elsewhere they are in characters, with far-apart tab stops."""
        origin, at, stop = start, start, 0
        for match in _CELL.finditer(self.text, start, end):
            if tabs := self.text.count("\t", at, match.start()):
                origin, stop = match.start(), stop + tabs * _TAB_WIDTH
            at, place = match.end(), self.document.place(*match.span())
            extent = (
                (place.box.left, place.box.right)
                if place
                else (stop + each - origin for each in match.span())
            )
            yield Cell(*match.span(), len(self.lines), *extent)

    def _add(self, cells: list[Cell]) -> None:
        above = self.lines[-1] if self.lines else []
        if above and len(_BREAK.findall(self.text, above[-1].end, cells[0].start)) > 1:
            self.after_blank.add(len(self.lines))
            above = []
        at = 0
        for cell in above:
            while at < len(cells) and cells[at].right <= cell.left:
                at += 1
            if at < len(cells) and cells[at].shares_column(cell):
                cell.below, cells[at].above = cells[at], cells[at].above or cell
        if above and len(cells) == 1 and not self.document.words:
            # A wrapped line has often lost its indent.
            widest = max(above, key=lambda cell: cell.end - cell.start)
            widest.below = widest.below or cells[0]
        self.lines.append(cells)

    def column(self, span: Span) -> float:
        """Where a number ends across the page. Those of one column are within a few units."""
        if place := self.document.place(*span):
            return place.box.right
        cell = self.cell_at(span[0])
        return cell.left if cell.left >= _TAB_WIDTH else 3 * (cell.left + span[1] - cell.start)

    def line_span(self, line: int) -> Span:
        return self.lines[line][0].start, self.lines[line][-1].end

    def cell_at(self, place: int) -> Cell:
        return self.cells[max(bisect_right(self._starts, place) - 1, 0)]

    def line_at(self, place: int) -> int:
        return self.cell_at(place).line

    def parts_of(self, cells: list[Cell]) -> Parts:
        """Cells that follow each other in the text make one part."""
        parts = [cells[0].span]
        for cell in cells[1:]:
            if self.text[parts[-1][1] : cell.start].strip():
                parts.append(cell.span)
            else:
                parts[-1] = parts[-1][0], cell.end
        return tuple(parts)

    def within(self, span: Span) -> list[Cell]:
        first, last = (max(bisect_right(self._starts, place) - 1, 0) for place in (span[0], span[1] - 1))
        return [cell for cell in self.cells[first : last + 1] if cell.end > span[0] and cell.start < span[1]]

    def is_a_rate(self, parts: Parts) -> bool:
        return "%" in self.text[parts[-1][1] : parts[-1][1] + 2]

    def quote(self, parts: Parts) -> str:
        return "\n".join(self.text[start:end] for start, end in parts)

    def phrase(self, *parts: Span) -> str:
        """On one line, as the model would write it."""
        return " ".join(self.quote(parts).split())


def overlap(first: Parts, second: Parts) -> bool:
    return any(start < after and before < end for start, end in first for before, after in second)
