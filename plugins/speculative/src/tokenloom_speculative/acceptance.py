"""How likely a guess is to be right: a logistic model of its traits, which learns as it runs."""

import json
import math
from importlib.resources import files

Traits = tuple[str, ...]
"""The first names the source of the guess."""

_SHARED_RATE, _OWN_RATE = 0.03, 0.15
# Set by hand, as one request's prompts cannot show them. A prediction is trusted until it proves wrong.
_OUTSIDE_PRIORS = {
    **{"recalled": -1.0, "recalled.ambiguous": -1.5, "recalled.opens": -2.0},
    **{"recalled.3": -1.0, "recalled.4": 0.0, "recalled.5": 1.0, "recalled.6": 2.0, "recalled.7": 3.5},
    **{"head.0": -1.5, "head.1": -0.7, "head.2": 0.0, "head.3": 0.7, "head.4": 2.0},
    **{"hinted": 1.0, "hinted.begun": 2.0},
    **{"predicted": 1.5, "predicted.ambiguous": -1.5},
    **{"predicted.3": -0.5, "predicted.4": 0.5, "predicted.5": 1.5, "predicted.6": 2.0, "predicted.7": 2.5},
}
PRIORS: dict[str, float] = json.loads((files(__package__) / "priors.json").read_bytes()) | _OUTSIDE_PRIORS
"""The log-odds that each trait adds to a guess. `benchmarks/draft_priors.py` prints the file."""


class Acceptance:
    def __init__(self, weights: dict[str, float]) -> None:
        self._weights = weights
        # One text copies much and the next hardly at all, so each sequence also learns its own bias.
        self._biases: dict[str, float] = {}

    def probability(self, traits: Traits) -> float:
        score = self._biases.get(traits[0], 0.0) + sum(self._weights.get(trait, 0.0) for trait in traits)
        return 0.5 + 0.5 * math.tanh(score / 2)

    def learn(self, traits: Traits, right: bool) -> None:
        error = right - self.probability(traits)
        self._biases[traits[0]] = self._biases.get(traits[0], 0.0) + _OWN_RATE * error
        for trait in traits:
            self._weights[trait] = self._weights.get(trait, 0.0) + _SHARED_RATE * error
