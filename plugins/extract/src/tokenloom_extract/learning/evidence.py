"""All that the model made of one document. It depends on no reviewed value, so it is computed once."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..page.layout import Parts
from ..reading.claims import Claim
from ..reading.findings import Found
from ..shapes import Node
from ..weighing.weights import Cues, clipped
from .states import States
from .words import Words

_MOST_PLACES, _LEAST_CHANCE, _LEAST_LOGPROB = 8, 0.003, -5.0


class Guess(NamedTuple):
    value: Any
    places: Iterable[Parts]
    chance: float
    logprob: float


class Opinion(NamedTuple):
    """The model's answer for one of the shape's single values or lists."""

    found: Found
    guesses: list[Guess]
    """All that it weighed, except in lists of objects."""
    null_logit: float

    @classmethod
    def of(cls, found: Found, claim: Claim | None) -> "Opinion":
        guesses = [
            Guess(each.value, each.places[:_MOST_PLACES], each.chance, max(each.logprob, -20))
            for each in (claim.candidates if claim else ())
            if each.value is not None
            if not each.places or each.chance > _LEAST_CHANCE or each.logprob > _LEAST_LOGPROB
        ]
        return cls(found, guesses, clipped(claim.null_logit) if claim and claim.null_logit < math.inf else 0)


@dataclass(eq=False)
class Evidence:
    words: Words
    states: States
    opinions: Mapping[Node, Opinion]
    """Of those that the model was asked for."""
    looks: dict[tuple[Node, Parts], Cues] = field(default_factory=dict)
    """The cues of each run's place, once they are known."""
