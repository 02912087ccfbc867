"""Which of a table's values make one item."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise

from ..page.layout import Layout
from ..reading.findings import Finding
from .evidence import Example
from .fields import Field


def joins_in(example: Example, of: Field) -> Iterator[str]:
    """What came before each of a field's values, and whether that was in the same item."""
    line_at, item = example.words.source.layout.line_at, len(of.top_path)
    placed = [due for due in example.dues if due.field.top is of.top and due.places]
    for earlier, due in pairwise(sorted(placed, key=lambda due: due.places[0])):
        if due.field is of:
            lines = line_at(due.places[0][0][0]) - line_at(earlier.places[0][0][0])
            for name in _signs(earlier.field, lines):
                yield f"{'joins' if earlier.path[item] == due.path[item] else 'parts'} {name}"


def grouped(
    taken: list[tuple[Field, Finding]], joins: Mapping[Field, Counter[str]], layout: Layout
) -> list[dict[Field, Finding]]:
    """A value opens a new item where the reviewed ones did, and where its field is already filled."""
    items = [dict(taken[:1])] if taken else []
    for (earlier, before), (field, each) in pairwise(taken):
        lines, seen = layout.line_at(each.parts[0][0]) - layout.line_at(before.parts[0][0]), joins[field]
        signs = _signs(earlier, lines)
        odds = sum(math.log((seen[f"joins {name}"] + 0.5) / (seen[f"parts {name}"] + 0.5)) for name in signs)
        is_one_row = layout.is_form and not lines and seen["parts lines 0"] <= seen["joins lines 0"]
        if not (is_one_row or (odds >= 0 and field not in items[-1])):
            items.append({})
        items[-1][field] = max(each, items[-1].get(field, each), key=lambda each: each.confidence)
    return items


def _signs(earlier: Field, lines_between: int) -> tuple[str, str]:
    return f"after {earlier.name}", f"lines {min(lines_between, 2)}"
