"""From words scattered over pages to lines of text."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, median_low
from typing import NamedTuple

from .document import Box, Document, Place, Word, around

# Gaps in ems. A space is about 0.28 wide, and 0.6 on a typewriter.
WORD_GAP = 0.12
KERNING = 0.25
CELL_GAP = 0.75
# PDFium reports a run of spaces as one, so this stays below two of a typewriter's.
STRETCHED_SPACE = 1.1
# From one baseline to the next.
PARAGRAPH_GAP = 2.2
_DIRECTIONS = 24


@dataclass(slots=True)
class Piece:
    """A word or a part of one. Its baseline starts at `x`, `y`, and runs for `width` at `angle`."""

    text: str
    box: Box
    x: float
    y: float
    width: float
    size: float
    angle: float = 0.0
    ends_word: bool = False
    continues_run: bool = False
    """One space of the same string stands before it, which justification may have stretched."""

    def seen_along(self, angle: float) -> "_Level":
        cos, sin = math.cos(angle), math.sin(angle)
        left = self.x * cos + self.y * sin
        return _Level(left, left + self.width, self.y * cos - self.x * sin, self)


class _Level(NamedTuple):
    """A piece on a page that is turned so that its lines are level."""

    left: float
    right: float
    baseline: float
    piece: Piece


def page_document(pieces: Iterable[Piece], page: int) -> Document:
    parts: list[str] = []
    words: list[Word] = []
    end = 0
    for gap, piece in _in_reading_order(pieces):
        gap = gap if words else ""
        start, box = end + len(gap), piece.box
        end = start + len(piece.text)
        if words and not gap:
            first_part = words.pop()
            start, box = first_part.start, around([first_part.place.box, box])
        parts += gap, piece.text
        words.append(Word(start, end, Place(page, Box(*(round(side, 2) for side in box)))))
    return Document("".join(parts), tuple(words))


def _in_reading_order(pieces: Iterable[Piece]) -> Iterator[tuple[str, Piece]]:
    """Each piece, with the blanks before it. Text in a margin or a watermark follows the main direction's."""
    directions = defaultdict(list)
    for piece in pieces:
        directions[round(piece.angle / math.tau * _DIRECTIONS) % _DIRECTIONS].append(piece)
    for parallel in sorted(directions.values(), key=len, reverse=True):
        angle = median_low(piece.angle for piece in parallel)
        above: list[_Level] = []
        rows = list(_rows([piece.seen_along(angle) for piece in parallel]))
        space = _typed_space(rows)
        for row in rows:
            near = above and _baseline(row) - _baseline(above) < PARAGRAPH_GAP * max(_size(row), _size(above))
            yield "\n" if near else "\n\n", row[0].piece
            for before, after in pairwise(row):
                yield _gap(before, after, space), after.piece
            above = row


def _rows(levels: list[_Level]) -> Iterator[list[_Level]]:
    # Whole baselines join a row or stay out, so that a neighbouring column cannot cut a line in two.
    baselines: list[list[_Level]] = []
    for each in sorted(levels, key=lambda level: level.baseline):
        if baselines and each.baseline - baselines[-1][-1].baseline < 0.08 * each.piece.size:
            baselines[-1].append(each)
        else:
            baselines.append([each])
    rows: list[list[_Level]] = []
    for line in map(_once, baselines):
        if rows and _side_by_side(rows[-1], line):
            rows[-1] += line
        else:
            rows.append(line)
    return map(_once, rows)


def _once(row: list[_Level]) -> list[_Level]:
    """From left to right, without the copies that make a word look bold."""
    kept: list[_Level] = []
    for each in sorted(row, key=lambda level: level.left):
        near = min(0.2 * each.piece.size, 0.5 * each.piece.width)
        if not (kept and kept[-1].piece.text == each.piece.text and each.left - kept[-1].left < near):
            kept.append(each)
    return kept


def _side_by_side(row: list[_Level], line: list[_Level]) -> bool:
    small, large = sorted((_size(row), _size(line)))
    if _baseline(line) - _baseline(row) > min(0.48 * large, 0.8 * small):
        return False
    return not any(
        before.right - after.left > small and before.baseline != after.baseline
        for before, after in pairwise(_once(row + line))
    )


def _ems(before: _Level, after: _Level) -> float:
    return 2 * (after.left - before.right) / (before.piece.size + after.piece.size)


def _typed_space(rows: list[list[_Level]]) -> float | None:
    """The width of a space, on a page that mostly types its spaces. TeX, for one, only leaves gaps."""
    gaps = [(_ems(before, after), before.piece.ends_word) for row in rows for before, after in pairwise(row)]
    narrow = [(ems, is_typed) for ems, is_typed in gaps if WORD_GAP < ems < CELL_GAP]
    typed = [ems for ems, is_typed in narrow if is_typed]
    return median(typed) if len(typed) > len(narrow) / 2 else None


def _gap(before: _Level, after: _Level, space: float | None) -> str:
    ems = _ems(before, after)
    if ems > (STRETCHED_SPACE if after.piece.continues_run else CELL_GAP):
        return "\t"
    # Where spaces are typed, a gap without one and of another width is the padding of a tight cell.
    if space and not before.piece.ends_word and ems > 0.3 and abs(ems - space) > 0.15:
        return "\t"
    # A raised footnote mark or raised cents would otherwise become further digits of the number.
    shifted = abs(after.baseline - before.baseline) > 0.2 * max(before.piece.size, after.piece.size)
    return " " if before.piece.ends_word or shifted or not -KERNING < ems < WORD_GAP else ""


def _baseline(row: list[_Level]) -> float:
    return median(each.baseline for each in row)


def _size(row: list[_Level]) -> float:
    return median(each.piece.size for each in row)
