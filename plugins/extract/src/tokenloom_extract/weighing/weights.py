"""From cues to chances. Each question is a multinomial logit, fitted by `benchmarks/extraction_fit.py`."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from operator import mul
from typing import Any

from tokenloom_values import Mention

from ..asking.probing import Score
from ..page.layout import Parts, Span
from ..shapes import Node

Cues = dict[str, float]


@dataclass(eq=False)
class Candidate:
    """What a field may be."""

    value: Any
    """As JSON data."""
    places: list[Parts] = field(default_factory=list)
    """Where it stands, the likeliest first."""
    score: Score | None = None
    """None if the model did not come to it."""
    mentions: dict[Parts, Mention] = field(default_factory=dict)
    cues: Cues = field(default_factory=dict)
    chance: float = 0.0

    @property
    def logprob(self) -> float:
        return self.score.logprob if self.score else -math.inf

    def add_logprob(self, change: float) -> None:
        self.score = self.score and self.score._replace(start=self.score.start + change)


def missed(cues: Cues) -> Candidate:
    """Stands for a value that the text has, and that is none of the other candidates."""
    return Candidate(None, cues={"missed": 1, **{f"missed {name}": size for name, size in cues.items()}})


class Weights:
    def __init__(self, table: Mapping[str, Mapping[str, float]]) -> None:
        self._table = table
        self._sums: dict[tuple[str, ...], dict[str, float]] = {}

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self._table).encode()).hexdigest()

    def weigh(
        self,
        groups: tuple[str, ...],
        nodes: Sequence[Node],
        rivals: Sequence[Candidate],
        row: Span | None = None,
    ) -> float:
        """Gives each of the rivals its chance, and returns the chance that none is right.

        A cue's weight is the sum of its weights in the `groups`. Fitting finds the right answer by `nodes`,
        the field of all or of each, and for a part of an item by `row`: its line, or else its first value.
        """
        if (weights := self._sums.get(groups)) is None:
            weights = defaultdict(float)
            for group in groups:
                for name, weight in self._table.get(group, {}).items():
                    weights[name] += weight
            self._sums[groups] = weights
        scores = [sum(map(mul, each.cues.values(), map(weights.__getitem__, each.cues))) for each in rivals]
        top = max([0.0, *scores])
        total = math.exp(-top) + sum(math.exp(score - top) for score in scores)
        for candidate, score in zip(rivals, scores, strict=True):
            candidate.chance = math.exp(score - top) / total
        return math.exp(-top) / total


@cache
def fitted_weights(package: str = __package__) -> Weights:
    return Weights(json.loads(files(package).joinpath("weights.json").read_bytes()))


def clipped(value: float, bound: float = 10.0) -> float:
    """Models differ most in how sure they sound when they are sure."""
    return max(-bound, min(value, bound))


def logit(chance: float) -> float:
    return clipped(math.log(max(chance, 1e-9) / max(1 - chance, 1e-9)))
