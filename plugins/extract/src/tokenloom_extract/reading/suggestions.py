"""Candidates that a form's layout suggests. A small model stops too soon, and overlooks much."""

from typing import Literal

import regex

from ..asking.asker import Asker, Steps, together
from ..page.layout import Cell, Layout, Parts
from ..shapes import Node
from ..weighing.traits import LEGAL_FORM, heads_an_address
from .claims import Claim
from .passage import Passage

_LEAST_ADDRESS_LOGPROB = -4.5
_MOST_ADDRESS_LINES = 7
_LONGEST_NAME = 60
_CODE = regex.compile(r"(?<![\w/.,-])(?=[\w/.-]{,40}\d)\w[\w/.-]{1,40}\w(?!\w|[.,:]\d)")


def widen(asker: Asker, passage: Passage, node: Node, role: str | None, found: Claim) -> Steps[None]:
    layout, best = passage.source.layout, [each.places[0] for each in found.candidates[:3]]
    more = [whole for parts in best[:2] for whole in _completions(layout, parts)]
    if role in ("issuer", "recipient"):
        more += _parties(passage)
    elif role == "number":
        more += _codes(passage)
    elif role == "address":
        for parts in best:
            seed = layout.cell_at(parts[0][0])
            above, below = yield from together(_address(asker, layout, seed, way, found) for way in _WAYS)
            block = [*reversed(above[1:]), *below]
            more += [
                layout.parts_of(block[first:end]) for end in range(len(block) + 1) for first in range(end)
            ]
    found.suggest(node, passage, more)


def _completions(layout: Layout, parts: Parts) -> list[Parts]:
    """To the end of its cell, from the cell's start, and with the cells below."""
    cell = layout.cell_at(parts[0][0])
    if len(parts) > 1 or cell.end < parts[0][1]:
        return []
    stack = cell.stack(3)
    wholes = [layout.parts_of(stack[: count + 1]) for count in range(len(stack))]
    return [((start, first[1]), *rest) for start in (cell.start, parts[0][0]) for first, *rest in wholes]


def _parties(passage: Passage) -> list[Parts]:
    """A party stands at the top, has a legal form, or heads an address."""
    layout = passage.source.layout
    short = [cell for cell in passage.cells if cell.end - cell.start < _LONGEST_NAME]
    firms = [cell for cell in short if LEGAL_FORM.search(layout.text, *cell.span)]
    heads = [cell for cell in short if heads_an_address(layout, cell)]
    cells = [cell for cell in short if cell.line < 3][:3] + firms[:3] + heads[:4]
    wrapped = [layout.parts_of([cell.above, cell]) for cell in firms[:1] if cell.above]
    return [*((cell.span,) for cell in cells), *wrapped]


def _codes(passage: Passage) -> list[Parts]:
    """A document's number stands near its date."""
    source = passage.source
    dates = source.values.find("date")[:8]
    codes = [found.span() for found in _CODE.finditer(source.text, *passage.bounds)] if dates else []
    codes = [span for span in codes if not any(each.start <= span[0] < each.end for each in dates)]
    return [(span,) for span in sorted(codes, key=lambda span: source.lines_from_a_date(span[0]))[:6]]


_Way = Literal["above", "below"]
_WAYS: tuple[_Way, _Way] = ("above", "below")


def _address(asker: Asker, layout: Layout, seed: Cell, way: _Way, found: Claim) -> Steps[list[Cell]]:
    """The cells from one up or down, while the model calls them an address or a comma joins them."""
    cells: list[Cell] = []
    cell: Cell | None = seed
    while cell is not None and len(cells) < _MOST_ADDRESS_LINES:
        if (cell.span,) not in found.kinds and (cells or way == "below"):
            (found.kinds[(cell.span,)],) = yield from asker.kinds(layout.phrase(cell.span), [["address"]])
        is_joined = not cells or layout.text[(cell if way == "above" else cells[-1]).end - 1] == ","
        if not is_joined and found.kinds[(cell.span,)].own_logprob < _LEAST_ADDRESS_LOGPROB:
            break
        cells.append(cell)
        cell = cell.above if way == "above" else cell.below
    return cells
