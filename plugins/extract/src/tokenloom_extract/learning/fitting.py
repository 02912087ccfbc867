"""Fits all that is learned, and tries it on each example with that example held out."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from ..reading.findings import Found
from ..shapes import Node
from ..weighing.weights import Candidate, Weights
from .calibration import Calibration
from .deciding import Decision, Knowledge
from .examples import Example
from .fields import Field, key_of
from .habits import Habits, findings_of, habits_in
from .proposing import Slot
from .tagger import Training

_FOLDS, _FOLDS_OF_MANY_WORDS, _MANY_WORDS = 10, 5, 2500
# In standard errors, over the documents.
_CLEARLY_WORSE = 1.5


class Fit(NamedTuple):
    knowledge: Knowledge
    calibration: Calibration
    unlearned: set[Node]
    """Those that the model reads better by itself."""
    held_out: list[dict[Node, Found]]


def fit(fields: Sequence[Field], examples: Sequence[Example], weights: Weights, *, keeps_text: bool) -> Fit:
    training = Training(fields, examples)
    has_many = sum(len(each.words) for each in examples) > _MANY_WORDS
    count = min(len(examples), _FOLDS_OF_MANY_WORDS if has_many else _FOLDS)
    folds = [range(first, len(examples), count) for first in range(count)]
    if count > 1 and any(len(due.places) > 1 for each in examples for due in each.dues):
        taggers = list(map(training.fit, folds))
        training.settle([taggers[number % count].tag(each.evidence) for number, each in enumerate(examples)])
    habits = {field: [habits_in(each, field, keeps_text=keeps_text) for each in examples] for field in fields}

    def knowledge(without: Collection[int]) -> Knowledge:
        kept = {
            field: Habits.sum(each for at, each in enumerate(own) if at not in without)
            for field, own in habits.items()
        }
        return Knowledge(kept, training.fit(without), weights)

    known = list(map(knowledge, folds))
    decisions = [Decision(known[number % count], each.evidence) for number, each in enumerate(examples)]
    for decision, example in zip(decisions, examples, strict=True):
        unsure = decision.unsure()
        decision.hear({top: each for top, each in example.evidence.opinions.items() if top in unsure})

    def calibration(without: Collection[int]) -> Calibration:
        kept = (each for at, each in enumerate(zip(decisions, examples, strict=True)) if at not in without)
        return Calibration.fit(
            [(slot, judge_of(example)) for decision, example in kept for slot in decision.slots]
        )

    calibrations = list(map(calibration, folds))
    found = [each.found(calibrations[number % count]) for number, each in enumerate(decisions)]
    unlearned = {top for top in found[0] if _is_worse(top, fields, examples, found)}
    held_out = [
        {
            top: opinion.found if top in unlearned or top not in own else own[top]
            for top, opinion in each.evidence.opinions.items()
        }
        for each, own in zip(examples, found, strict=True)
    ]
    return Fit(knowledge(()), calibration(()), unlearned, held_out)


def judge_of(example: Example) -> Callable[[Slot, Candidate], bool]:
    def is_right(slot: Slot, candidate: Candidate) -> bool:
        field, readings = slot.field, [candidate.value, *(each.rival for each in candidate.mentions.values())]
        keys = {key_of(field.node, each) for each in readings if each is not None}
        dues = [due for due in example.dues_of(field) if key_of(field.node, due.value) in keys]
        return any(not field.path or candidate.places[0] in due.places for due in dues)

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
