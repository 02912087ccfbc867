"""Fits chances to one job, on its held-out answers: how far to trust the tagger and the model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..weighing.weights import Candidate, Cues, logit
from .fields import Field
from .proposing import Slot

_LEAST_CHANCE = 0.01
# A few reviewed rows should move the shipped weights only a little.
_ANCHOR_VALUES, _ODDS_SCALE, _INVERSE_PENALTY = 30, 10.0, 0.25


class Case(NamedTuple):
    cues: Cues
    chance: float
    is_right: bool


def cases_of(slots: Sequence[Slot], is_right: Callable[[Field, Candidate], bool]) -> list[Case]:
    candidates = [(slot, each) for slot in slots if not slot.is_new for each in _worth_it(slot)]
    return [Case(_cues(slot, each), each.chance, is_right(slot.field, each)) for slot, each in candidates]


class Calibration(NamedTuple):
    weights: Mapping[str, float] = {}

    @classmethod
    def fit(cls, cases: Sequence[Case]) -> "Calibration":
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression

        if not cases:
            return cls()
        vectorizer = DictVectorizer(sparse=False)
        cues = vectorizer.fit_transform([each.cues for each in cases])
        chances = np.array([each.chance for each in cases])
        # Each case also counts a little as right by its present chance, and as wrong by the rest.
        anchor = _ANCHOR_VALUES / max(chances.sum(), 1)
        outcomes = np.r_[[each.is_right for each in cases], np.ones(len(cases)), np.zeros(len(cases))]
        sizes = np.r_[np.ones(len(cases)), anchor * chances, anchor * (1 - chances)]
        fitted = LogisticRegression(C=_INVERSE_PENALTY, fit_intercept=False, solver="newton-cholesky")
        fitted.fit(np.tile(cues, (3, 1)), outcomes, sample_weight=sizes)
        return cls(dict(zip(vectorizer.feature_names_, fitted.coef_[0].tolist(), strict=True)))

    def of(self, slot: Slot) -> Slot:
        if not self.weights or slot.is_new:
            return slot
        chances = {each: self._chance(slot, each) for each in _worth_it(slot)}
        rest = max(1 - sum(each.chance for each in chances), 1e-4)
        # The rest keeps its odds against the likeliest.
        top = max(chances.values(), default=0)
        total = max(sum(chances.values()) + rest * (1 - top), 1)
        left = (1 - sum(chances.values()) / total) / rest
        candidates = [
            replace(each, chance=chances[each] / total if each in chances else each.chance * min(left, 1))
            for each in slot.candidates
        ]
        return replace(slot, candidates=candidates, absent=min(slot.absent * left, 1))

    def _chance(self, slot: Slot, candidate: Candidate) -> float:
        score = sum(size * self.weights.get(name, 0) for name, size in _cues(slot, candidate).items())
        return 1 / (1 + math.exp(-score))


def _worth_it(slot: Slot) -> list[Candidate]:
    return [each for each in slot.candidates if each.value is not None and each.chance > _LEAST_CHANCE]


def _cues(slot: Slot, candidate: Candidate) -> Cues:
    """The odds are scaled up, so that the penalty spares them."""
    odds, name, mode = logit(candidate.chance), slot.field.name, "asked" if slot.is_asked else "alone"
    cues = {"odds": _ODDS_SCALE * odds, f"odds {mode}": odds / 2, f"odds {mode} of {name}": odds / 4}
    cues |= {mode: 1.5, f"field {name}": 1, "tagger": 2 * candidate.cues["inside"] - 1}
    if slot.is_asked:
        chance = candidate.cues.get("model's chance", 0)
        cues["model"] = cues[f"model on {name}"] = 2 * (chance - candidate.chance)
    return cues
