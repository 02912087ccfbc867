"""What a field's reviewed values were like, and how well the model did on them by itself."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields

import regex

from .evidence import Example
from .fields import Field
from .grouping import joins_in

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

    def odds(self, name: str, among: str) -> float:
        return math.log((self.tally[name] + 1) / (max(self.tally[among] - self.tally[name], 0) + 1))


def habits_in(example: Example, of: Field, *, keeps_text: bool) -> Habits:
    habits, dues, words = Habits(), example.dues_of(of), example.words
    said, due_keys = example.compared(of, example.opinions[of.top].found)
    habits.tally.update(
        documents=1, having=bool(dues), due=len(dues), items=len([*of.values_in(example.data)])
    )
    habits.tally.update(said=said.total(), right=(said & due_keys).total())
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
        habits.joins += Counter(joins_in(example, of))
    return habits


def form_of(text: str) -> str:
    """`INV-2041` is `A-0`."""
    for pattern, mark in _FORMS:
        text = pattern.sub(mark, text)
    return regex.sub(r"\b(\w+)( \1\b)+", r"\1 \1", text)[:_LONGEST_FORM]
