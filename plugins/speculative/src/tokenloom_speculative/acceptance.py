"""How likely a guess is to be right: a logistic model of its traits, which learns as it runs."""

import math

from .priors import OUTSIDE_PRIORS, PRIORS

Traits = tuple[str, ...]
"""The first names the source of the guess."""

_SHARED_RATE, _OWN_RATE = 0.03, 0.15


class Acceptance:
    def __init__(self, weights: dict[str, float]) -> None:
        self._weights = weights
        # One text copies much and the next hardly at all, so each sequence also learns its own bias.
        self._biases: dict[str, float] = {}

    @staticmethod
    def prior_weights() -> dict[str, float]:
        return PRIORS | OUTSIDE_PRIORS

    def probability(self, traits: Traits) -> float:
        score = self._biases.get(traits[0], 0.0) + sum(self._weights.get(trait, 0.0) for trait in traits)
        return 0.5 + 0.5 * math.tanh(score / 2)

    def learn(self, traits: Traits, right: bool) -> None:
        error = right - self.probability(traits)
        self._biases[traits[0]] = self._biases.get(traits[0], 0.0) + _OWN_RATE * error
        for trait in traits:
            self._weights[trait] = self._weights.get(trait, 0.0) + _SHARED_RATE * error
