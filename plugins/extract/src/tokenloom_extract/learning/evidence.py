"""All that the model made of one document, and for a reviewed one also its right values."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..page.layout import Parts
from ..reading.claims import Claim
from ..reading.findings import Finding, Found
from ..shapes import Node
from ..weighing.weights import Cues, clipped
from .fields import Field, key_of
from .locating import Due
from .states import States
from .words import Words

_MOST_PLACES, _LEAST_CHANCE, _LEAST_LOGPROB = 8, 0.003, -5.0


class Guess(NamedTuple):
    value: Any
    places: list[Parts]
    chance: float
    logprob: float

    @classmethod
    def of(cls, found: Finding) -> "Guess":
        return cls(found.value, [found.parts], found.confidence, math.log(found.confidence + 1e-4))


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
    """It depends on no reviewed value, so it is computed once."""

    words: Words
    states: States
    opinions: Mapping[Node, Opinion]
    """Of those that the model was asked for."""
    looks: dict[tuple[Node, Parts], Cues] = field(default_factory=dict)
    """The cues of each run's place, once they are known."""


@dataclass(eq=False, kw_only=True)
class Example(Evidence):
    """A reviewed document, ready to be learned from."""

    number: int
    data: Any
    dues: list[Due]

    def dues_of(self, of: Field) -> list[Due]:
        return [due for due in self.dues if due.field is of]

    def compared(self, of: Field, found: Found) -> tuple[Counter[str], Counter[str]]:
        """The keys of the values that were found, and of those that are due."""
        said = Counter(key_of(of.node, each.value) for each in of.findings_in(found))
        return said, Counter(key_of(of.node, due.value) for due in self.dues_of(of))

    def words_of_item(self, due: Due) -> list[int]:
        """Those of the values that stand in one item with this one."""
        item = due.path[: -len(due.field.path)]
        others = [each for each in self.dues if each.places and each.path[: len(item)] == item]
        return [word for each in others for word in self.words.within(each.places[0])]
