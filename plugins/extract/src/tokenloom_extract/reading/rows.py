"""A table's rows, each read as a small text of its own, side by side.

A row comes with up to four wrapped lines, and each cell after its column's name. An item's values come only
from its row, and a field keeps to the column that it has in the other rows. Several rows share each forward
pass, so the context does not limit their number.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import regex

from ..asking.asker import Asker, Steps, together
from ..asking.prompting import keys_of
from ..page.layout import Cell, Layout, Span
from ..page.source import Source
from ..shapes import Node
from ..weighing.weights import Candidate
from .brief import Brief
from .choosing import choose
from .claims import Claim, claim
from .describing import describe
from .findings import Found, is_an_item, is_whole, nested
from .passage import Passage
from .suggestions import widen

_MOST_WRAPPED_LINES, _LONGEST_WRAPPED_LINE = 4, 200
_LABELLED = regex.compile(r"\p{L}[^:\d]{,24}:")
_WORD = regex.compile(r"\p{L}{4}|\p{Han}")


@dataclass
class _Row:
    line: int
    passage: Passage
    headers: dict[Span, str]
    """Of each cell that has one."""
    text: str
    """What the model reads."""


def read_rows(
    brief: Brief,
    source: Source,
    asker: Asker,
    item: Node,
    chances: Mapping[int, float],
    headers: Sequence[int | None],
) -> Steps[list[Found]]:
    """`chances` and `headers` go by line."""
    layout, keys = source.layout, keys_of(item)
    rows = [
        _row(Passage(source, bounds, brief.model.vocab), line, headers[line])
        for line, bounds in _extents(source, sorted(chances))
    ]

    def read(row: _Row) -> Steps[dict[Node, Claim]]:
        own = replace(asker, prompt=brief.prompter.prompt(row.text, is_form=True))
        found = yield from together(claim(brief, own, row.passage, *each, rounds=2) for each in keys.items())
        claims = dict(zip(keys, found, strict=True))
        for member in (member for member in keys if member.kind == "string"):
            yield from widen(own, row.passage, member, brief.roles.get(member), claims[member])
        describe(brief, source, claims, row.headers)
        return claims

    # More rows at once would push each other's prompts out of the cache.
    claims = yield from together(map(read, rows), most=math.ceil(brief.model.backend.n_slots / len(keys)))
    for member in keys:
        _compare_columns(source, rows, [each[member] for each in claims])
    items, has_a_whole_one = [], False
    for row, each in zip(rows, claims, strict=True):
        chance, chosen = chances[row.line], choose(brief, layout, each, layout.line_span(row.line))
        has_a_whole_one |= is_whole(chosen)
        if is_an_item(chosen, chance):
            lowered = {
                node: replace(found, confidence=found.confidence * chance) for node, found in chosen.items()
            }
            items.append(nested(item, lowered))
    return items if has_a_whole_one else []


def _extents(source: Source, lines: list[int]) -> Iterator[tuple[int, Span]]:
    """A row goes on over wrapped lines. One of figures alone may have its name on the line above."""
    layout, rows = source.layout, set(lines)

    def has_words(line: int) -> bool:
        return bool(_WORD.search(layout.text, *layout.line_span(line)))

    def is_apart(line: int) -> bool:
        start, end = layout.line_span(line)
        is_a_sum = has_words(line) and bool(source.sums.amounts_in(line))
        return line in rows or end - start > _LONGEST_WRAPPED_LINE or is_a_sum

    def names_the_next(line: int) -> bool:
        is_nameless = line + 1 in rows and not has_words(line + 1) and len(layout.lines[line + 1]) < 3
        return line >= 0 and is_nameless and has_words(line) and not is_apart(line)

    for line in lines:
        last = line
        for below in range(line + 1, min(line + 1 + _MOST_WRAPPED_LINES, len(layout.lines))):
            if below in layout.after_blank or is_apart(below) or names_the_next(below):
                break
            last = below
        yield line, (layout.line_span(line - names_the_next(line - 1))[0], layout.line_span(last)[1])


def _row(passage: Passage, line: int, header: int | None) -> _Row:
    """Under a header, each cell is shown after its column's name, with its wrapped lines."""
    layout = passage.source.layout
    cells, heads = layout.lines[line], [] if header is None or header == line else layout.lines[header]
    if len(cells) < 2 or 2 * len(heads) < len(cells):
        return _Row(line, passage, {}, layout.quote((passage.bounds,)))
    columns: dict[Cell, list[Cell]] = defaultdict(list)
    for cell in passage.cells:
        is_a_note = cell.line != line and _LABELLED.match(layout.text, *cell.span)
        columns[cell if is_a_note else _head_of(cell, cells, heads) or cell].append(cell)
    names = {head: layout.phrase(head.span).rstrip(":") for head in heads}
    shown = [_shown(layout, names.get(head), column) for head, column in columns.items()]
    headers = {cell.span: names[head] for head, column in columns.items() if head in names for cell in column}
    return _Row(line, passage, headers, "\n".join(shown))


def _head_of(cell: Cell, row: list[Cell], heads: list[Cell]) -> Cell | None:
    """A note that runs under several columns has none."""
    if cell in row and len(row) == len(heads):
        return heads[row.index(cell)]
    over = [head for head in heads if head.shares_column(cell)]
    if cell not in row and len(over) > 1:
        return None
    return max(over, key=lambda head: min(head.right, cell.right) - max(head.left, cell.left), default=None)


def _shown(layout: Layout, name: str | None, cells: list[Cell]) -> str:
    text = layout.phrase(*(cell.span for cell in cells))
    return text if name is None else f"{name}: {text}"


def _compare_columns(source: Source, rows: list[_Row], claims: list[Claim]) -> None:
    """A field keeps to its column, so each candidate learns what the other rows made of that column."""
    ballots = [
        {each: _columns(source, row, each) for each in found.candidates if each.places}
        for row, found in zip(rows, claims, strict=True)
    ]
    own: list[dict[object, float]] = [defaultdict(float) for _ in rows]
    votes: Counter[object] = Counter()
    for ballot, mine in zip(ballots, own, strict=True):
        for each, (headed, ranked) in ballot.items():
            for column in {*headed, *ranked}:
                mine[column] += each.cues.get("probability", 0)
        votes.update(mine)
    for row, ballot, mine in zip(rows, ballots, own, strict=True):
        for each, columns in ballot.items():
            for name, keys in zip(("same column", "same rank"), columns, strict=True):
                others = max(max(votes[key] - mine[key] for key in keys), 0)
                each.cues[name] = math.log((others + 0.2) / len(rows))
            each.cues["on its line"] = any(
                source.layout.line_at(parts[0][0]) == row.line for parts in each.places
            )
        best = max((each.cues["same column"] for each in ballot), default=0)
        for each in ballot:
            each.cues["under the best column"] = each.cues["same column"] - best


def _columns(source: Source, row: _Row, candidate: Candidate) -> tuple[list[object], list[object]]:
    """By its header, and by how many cells or numbers stand to its right."""
    headed: list[object] = []
    ranked: list[object] = []
    for (start, _), *_ in candidate.places:
        cell = source.layout.cell_at(start)
        starts = [each.start for each in source.layout.lines[cell.line]]
        if len(starts) == 1 and candidate.mentions:
            starts = [number.span[0] for number in source.sums.lines.get(cell.line, ())]
        headed += [row.headers[cell.span]] if cell.span in row.headers else []
        ranked.append((cell.line - row.line, sum(each > start for each in starts)))
    return headed or ranked, ranked
