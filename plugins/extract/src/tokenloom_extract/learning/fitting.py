"""Fits all that is learned, and tries it on each example with that example held out."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ..page.layout import Parts
from ..reading.findings import Found
from ..shapes import Node
from ..weighing.weights import Candidate, Weights
from .calibration import Calibration, cases_of
from .deciding import Decision, Knowledge
from .examples import Example
from .fields import Field, key_of
from .habits import Habits, findings_of, habits_in
from .tagger import Training

T = TypeVar("T")

_FOLDS, _FOLDS_OF_MANY_WORDS, _MANY_WORDS = 10, 4, 2500
# In standard errors, over the documents.
_CLEARLY_WORSE = 1.5


class Fit(NamedTuple):
    knowledge: Knowledge
    calibration: Calibration
    unlearned: set[Node]
    """Those that the model reads better by itself."""
    held_out: list[dict[Node, Found]]


class Folds:
    """The examples in groups, each of which can be left out."""

    def __init__(
        self, fields: Sequence[Field], examples: Sequence[Example], weights: Weights, *, keeps_text: bool
    ) -> None:
        self._training, self._weights = Training(fields, examples), weights
        has_many = sum(len(each.words) for each in examples) > _MANY_WORDS
        self._size, self._count = (
            len(examples),
            min(len(examples), _FOLDS_OF_MANY_WORDS if has_many else _FOLDS),
        )
        if self._count > 1 and any(len(due.places) > 1 for each in examples for due in each.dues):
            taggers = self.for_each(self._training.fit, 2 if has_many else self._count)
            self._training.settle(
                [tagger.tag(each.evidence) for tagger, each in zip(taggers, examples, strict=True)]
            )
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
        return Knowledge(habits, self._training.fit(without), self._weights)


def fit(fields: Sequence[Field], examples: Sequence[Example], weights: Weights, *, keeps_text: bool) -> Fit:
    folds, decisions, cases = Folds(fields, examples, weights, keeps_text=keeps_text), [], []
    for example, knowledge in zip(examples, folds.for_each(folds.knowledge), strict=True):
        decisions.append(decision := Decision(knowledge, example.evidence))
        decision.hear({top: example.evidence.opinions[top] for top in decision.tops})
        cases.append(cases_of([*decision.alone, *decision.slots], judge_of(example)))

    def calibration(without: Collection[int]) -> Calibration:
        return Calibration.fit([each for at, own in enumerate(cases) if at not in without for each in own])

    found = []
    for example, decision, calibrated in zip(examples, decisions, folds.for_each(calibration), strict=True):
        unsure = decision.unsure(calibrated)
        decision.hear({top: each for top, each in example.evidence.opinions.items() if top in unsure})
        found.append(decision.found(calibrated))
    unlearned = {top for top in found[0] if _is_worse(top, fields, examples, found)}
    held_out = [
        {
            top: opinion.found if top in unlearned else own.get(top, opinion.found)
            for top, opinion in each.evidence.opinions.items()
        }
        for each, own in zip(examples, found, strict=True)
    ]
    return Fit(folds.knowledge(()), calibration(()), unlearned, held_out)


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


def _is_worse(
    top: Node, fields: Sequence[Field], examples: Sequence[Example], found: Sequence[Mapping[Node, Found]]
) -> bool:
    members = [field for field in fields if field.top is top]
    losses = [
        sum(
            _mistakes(field, each, own[top]) - _mistakes(field, each, each.evidence.opinions[top].found)
            for field in members
        )
        for each, own in zip(examples, found, strict=True)
    ]
    return sum(losses) > _CLEARLY_WORSE * math.sqrt(sum(loss**2 for loss in losses))


def _mistakes(field: Field, example: Example, found: Found) -> int:
    said = Counter(
        key_of(field.node, each.value) for each in findings_of(field, found) if each.value is not None
    )
    said.subtract(key_of(field.node, due.value) for due in example.dues_of(field))
    return sum(map(abs, said.values()))
