"""Fits all that is learned, and tries it on each example with that example held out."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from ..page.layout import Parts
from ..reading.findings import Found
from ..shapes import Node
from ..weighing.weights import Candidate
from .calibration import Calibration, cases_of
from .deciding import Decision, Knowledge
from .evidence import Example
from .fields import Field, key_of
from .habits import Habits, habits_in
from .tagger import Training

T = TypeVar("T")
Answer = dict[Node, Found]

_FOLDS, _FOLDS_OF_MANY_WORDS, _MANY_WORDS = 10, 4, 2500
# In standard errors, over the documents.
_CLEARLY_WORSE = 1.5


class Folds:
    """The examples in groups, each of which can be left out."""

    def __init__(self, fields: Sequence[Field], examples: Sequence[Example], *, keeps_text: bool) -> None:
        self._training, self._size = Training(fields, examples), len(examples)
        has_many = sum(len(each.words) for each in examples) > _MANY_WORDS
        self._count = min(len(examples), _FOLDS_OF_MANY_WORDS if has_many else _FOLDS)
        if self._count > 1 and any(len(due.places) > 1 for each in examples for due in each.dues):
            taggers = self.for_each(self._training.fit, 2 if has_many else self._count)
            self._training.settle([tagger.tag(each) for tagger, each in zip(taggers, examples, strict=True)])
        self._habits = {
            field: [habits_in(each, field, keeps_text=keeps_text) for each in examples] for field in fields
        }

    def for_each(self, make: Callable[[Collection[int]], T], count: int = 0) -> list[T]:
        """For each example, what is made without its group."""
        count = count or self._count
        made = [make(range(first, self._size, count)) for first in range(count)]
        return [made[number % count] for number in range(self._size)]

    def knowledge(self, without: Collection[int]) -> Knowledge:
        habits = {
            field: Habits.sum(each for at, each in enumerate(own) if at not in without)
            for field, own in self._habits.items()
        }
        return Knowledge(habits, self._training.fit(without))


def fit(
    fields: Sequence[Field], examples: Sequence[Example], *, keeps_text: bool
) -> tuple[Knowledge, list[Answer]]:
    """Also gives what is found in each example when it is held out."""
    folds, decisions, cases = Folds(fields, examples, keeps_text=keeps_text), [], []
    for example, knowledge in zip(examples, folds.for_each(folds.knowledge), strict=True):
        decisions.append(decision := Decision(knowledge, example))
        decision.hear(example.opinions, decision.tops)
        cases.append(cases_of([*decision.alone, *decision.slots], judge_of(example)))

    def calibration(without: Collection[int]) -> Calibration:
        return Calibration.fit([each for at, own in enumerate(cases) if at not in without for each in own])

    found = {}
    for example, decision, calibrated in zip(examples, decisions, folds.for_each(calibration), strict=True):
        decision.hear(example.opinions, decision.unsure(calibrated))
        found[example] = decision.found(calibrated)
    unlearned = {top for top in decision.tops if _is_worse([it for it in fields if it.top is top], found)}
    held_out = [
        {top: it.found if top in unlearned else own.get(top, it.found) for top, it in each.opinions.items()}
        for each, own in found.items()
    ]
    return folds.knowledge(())._replace(calibration=calibration(()), unlearned=unlearned), held_out


def judge_of(example: Example) -> Callable[[Field, Candidate], bool]:
    places: dict[tuple[Field, str], set[Parts]] = defaultdict(set)
    for due in example.dues:
        places[due.field, key_of(due.field.node, due.value)].update(due.places)

    def is_right(field: Field, candidate: Candidate) -> bool:
        """In a table, the same value in another row's place is wrong."""
        readings = [candidate.value, *(each.rival for each in candidate.mentions.values())]
        keys = places.keys() & {(field, key_of(field.node, each)) for each in readings if each is not None}
        return any(not field.path or not places[key].isdisjoint(candidate.places) for key in keys)

    return is_right


def _is_worse(members: Sequence[Field], found: dict[Example, Answer]) -> bool:
    """Than the model alone, on the fields of one single value or list."""

    def mistakes(example: Example, answer: Found) -> int:
        pairs = (example.compared(field, answer) for field in members)
        return sum((said - due).total() + (due - said).total() for said, due in pairs)

    top = members[0].top
    losses = [mistakes(it, own[top]) - mistakes(it, it.opinions[top].found) for it, own in found.items()]
    return sum(losses) > _CLEARLY_WORSE * math.hypot(*losses)
