"""What a field's reviewed values were like, and how well the model did on them by itself."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise

import regex

from ..reading.findings import Finding, Found
from ..shapes import Path
from .examples import Example
from .fields import Field, key_of

_FORMS = [
    (regex.compile(kind), mark) for kind, mark in [(r"\p{Lu}+", "A"), (r"[^\W\dA]+", "a"), (r"\d+", "0")]
]
_LONGEST_FORM = 12


@dataclass
class Habits:
    """Each is a count, so that those of several documents add up."""

    tally: Counter[str] = field(default_factory=Counter)
    lengths: Counter[int] = field(default_factory=Counter)
    forms: Counter[str] = field(default_factory=Counter)
    joins: Counter[str] = field(default_factory=Counter)
    """In a list: what came before its value, and whether that was in the same item."""
    values: Counter[str] = field(default_factory=Counter)
    before: Counter[str] = field(default_factory=Counter)
    after: Counter[str] = field(default_factory=Counter)

    @classmethod
    def sum(cls, many: Iterable["Habits"]) -> "Habits":
        whole = cls()
        for each in many:
            for part in fields(cls):
                getattr(whole, part.name).update(getattr(each, part.name))
        return whole

    @property
    def holds_text(self) -> bool:
        return bool(self.values or self.before or self.after)

    def odds(self, name: str, among: str) -> float:
        return math.log((self.tally[name] + 1) / (max(self.tally[among] - self.tally[name], 0) + 1))


def habits_in(example: Example, of: Field, *, keeps_text: bool) -> Habits:
    habits, dues, words = Habits(), example.dues_of(of), example.words
    due_keys = Counter(key_of(of.node, due.value) for due in dues)
    said = [
        each for each in findings_of(of, example.evidence.opinions[of.top].found) if each.value is not None
    ]
    right = Counter(key_of(of.node, each.value) for each in said) & due_keys
    items = len(list(of.values_in(example.data)))
    habits.tally.update(
        documents=1, having=bool(dues), due=len(dues), items=items, said=len(said), right=right.total()
    )
    if not of.node.is_copied:
        habits.forms += due_keys
    elif keeps_text:
        habits.values += Counter(due_keys.keys())
    for parts in (due.places[0] for due in dues if due.places):
        own = words.within(parts)
        habits.lengths[len(own)] += 1
        habits.forms[form_of(words.source.layout.phrase(*parts))] += 1
        for counts, word in zip((habits.before, habits.after), words.beside(own), strict=True):
            counts.update([word] * keeps_text)
    if of.path:
        habits.joins += Counter(_joins(example, of))
    return habits


def form_of(text: str) -> str:
    """`INV-2041` is `A-0`."""
    for pattern, mark in _FORMS:
        text = pattern.sub(mark, text)
    return regex.sub(r"\b(\w+)( \1\b)+", r"\1 \1", text)[:_LONGEST_FORM]


def joins_of(earlier: Field, lines_between: int) -> Sequence[str]:
    return f"after {earlier.name}", f"lines {min(lines_between, 2)}"


def findings_of(of: Field, found: Found) -> list[Finding]:
    items = found if isinstance(found, list) else [] if of.is_in_a_list else [found]
    return [each for item in items if isinstance(each := _at(item, of.path), Finding)]


def _at(found: Found, path: Path) -> Found:
    return _at(found[str(path[0])], path[1:]) if path and isinstance(found, dict) else found


def _joins(example: Example, of: Field) -> Iterable[str]:
    line_at, item = example.words.source.layout.line_at, len(of.top_path)
    placed = [due for due in example.dues if due.field.top is of.top and due.places]
    for earlier, due in pairwise(sorted(placed, key=lambda due: due.places[0])):
        if due.field is of:
            lines = line_at(due.places[0][0][0]) - line_at(earlier.places[0][0][0])
            for name in joins_of(earlier.field, lines):
                yield f"{'joins' if earlier.path[item] == due.path[item] else 'parts'} {name}"
