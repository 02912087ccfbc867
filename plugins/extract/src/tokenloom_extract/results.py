"""What an extraction gives, also when it is refused."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pydantic_core import to_json

import tokenloom
from tokenloom_documents import Place

T = TypeVar("T")


@dataclass(frozen=True)
class Extraction(Generic[T]):
    """What `extract` gives. The keys are JSON pointers, such as `/city` or `/items/0/price`."""

    value: T
    """An instance of the class, after its validators. For a JSON Schema, plain JSON data."""
    spans: dict[str, tuple[int, int]]
    """`text[start:end]` is what the value was read from. Labels and ungrounded fields have no span.

    A string that goes on down a column has its lines joined, and its span covers the cells between them too.
    """
    confidence: dict[str, float]
    """The chance that the value is right, or that an absent one is rightly absent."""
    notes: dict[str, str]
    """What a value assumes, or why it was refused. For a picture that the model saw, `""` says so."""
    text: str = field(default="", repr=False)
    """What the spans count in."""
    places: dict[str, Place] = field(default_factory=dict)
    """The page and box of each span, in a PDF or a picture."""


class ExtractionError(tokenloom.InvalidValueError):
    """The text lacks a required value, or the shape refuses one. `pointer` names the first.

    `found` has all that was read, as JSON data, with None for what is missing.
    Its `notes` have the reason under each of `pointers`. `missing` has those that the text lacks.
    The pointer `""` is the whole value, as for a model validator.
    """

    missing: tuple[str, ...] = ()

    def __init__(self, found: Extraction[Any], pointers: list[str]) -> None:
        super().__init__(found.notes[pointers[0]], text=to_json(found.value).decode(), pointer=pointers[0])
        self.found, self.pointers = found, pointers
        self.args = ("; ".join(f"{each or 'the value'}: {found.notes[each]}" for each in pointers[:10]),)


class AmbiguousValueError(ExtractionError):
    """A value has two `readings`, and nothing in the text decides. `option` would.

    It is raised only if the value has no other fault. `option` is "date_order" or "decimal_mark".
    """

    def __init__(
        self, found: Extraction[Any], pointers: list[str], readings: tuple[Any, Any], option: str
    ) -> None:
        super().__init__(found, pointers)
        self.readings, self.option = readings, option
