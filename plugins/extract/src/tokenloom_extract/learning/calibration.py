"""Fits chances to one job, on its held-out answers: how far to trust the tagger and the model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..weighing.weights import Candidate, Cues, logit
from .proposing import Slot

_LEAST_CHANCE = 0.01
# A few reviewed rows should move the shipped weights only a little.
_ANCHOR_VALUES, _ODDS_SCALE, _INVERSE_PENALTY = 30, 10.0, 0.25


class Calibration(NamedTuple):
    weights: Mapping[str, float] = {}

    @classmethod
    def fit(cls, slots: Sequence[tuple[Slot, Callable[[Slot, Candidate], bool]]]) -> "Calibration":
        """Each slot comes with what tells a right candidate."""
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression

        cases = [(slot, each, is_right(slot, each)) for slot, is_right in slots for each in _worth_it(slot)]
        if not cases:
            return cls()
        vectorizer = DictVectorizer(sparse=False)
        cues = vectorizer.fit_transform([_cues(slot, each) for slot, each, _ in cases])
        chances = np.array([each.chance for _, each, _ in cases])
        # Each case also counts a little as right by its present chance, and as wrong by the rest.
        anchor = _ANCHOR_VALUES / max(chances.sum(), 1)
        outcomes = np.r_[[is_right for *_, is_right in cases], np.ones(len(cases)), np.zeros(len(cases))]
        sizes = np.r_[np.ones(len(cases)), anchor * chances, anchor * (1 - chances)]
        fitted = LogisticRegression(C=_INVERSE_PENALTY, fit_intercept=False, solver="newton-cholesky")
        fitted.fit(np.tile(cues, (3, 1)), outcomes, sample_weight=sizes)
        return cls(dict(zip(vectorizer.feature_names_, fitted.coef_[0].tolist(), strict=True)))

    def of(self, slot: Slot) -> Slot:
        if not self.weights:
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
    cues = {"odds": _ODDS_SCALE * logit(candidate.chance), "value": 2.0, f"field {slot.field.name}": 1.0}
    cues["tagger"] = 2 * candidate.cues["inside"] - 1
    if slot.is_asked:
        cues["model"] = cues[f"model on {slot.field.name}"] = 2 * candidate.cues.get("model's chance", 0) - 1
    return cues
