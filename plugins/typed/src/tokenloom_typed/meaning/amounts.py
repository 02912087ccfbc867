"""pydantic's schema for a `Decimal` says "a number, or any string", and pydantic then refuses "$18.00"."""

import copy
import re
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import tokenloom
from tokenloom_json_schema import normal

from .place import Place, is_held, logprob, note_conversion, since
from .readings import Reader

_TAIL = 96
_STRING = re.compile(rb'(?<=[:\[,])\s{0,40}"([^"\\]{0,32})("[^"]*)?\Z')
_PLAIN = re.compile(rb"[^0-9]*|-?[0-9]*\.?[0-9]*")


def has_decimal(schema: Any) -> bool:
    """Whether some value has the very form that pydantic gives a `Decimal`."""
    unions = (part["anyOf"] for _, part in normal.subschemas(schema) if isinstance(part.get("anyOf"), list))
    return any(
        union[1:] in ([{"type": "string"}], [{"type": "string"}, {"type": "null"}])
        and isinstance(union[0], dict)
        and union[0].get("type") == "number"
        for union in unions
    )


class PlainAmounts(tokenloom.Sampler):
    """Takes the currency and the separators off an amount in a string, where a number may stand too."""

    def start(self, context: tokenloom.SequenceContext) -> Any:
        return _Stage(context)


class _Stage:
    def __init__(self, context: tokenloom.SequenceContext) -> None:
        self._context, self._reader = context, Reader(context)
        self._tail = b""
        self._open = 0
        """The bytes of a string that may yet be an amount."""
        self._logits: NDArray[np.float32] | None = None
        self._logprobs: tuple[float, ...] = ()
        """Of that string's tokens after its first."""

    def screen(self, logits: NDArray[np.float32]) -> None:
        self._logits = logits

    def accept(self, token: int) -> tokenloom.Rewind | None:
        piece = self._context.vocab.pieces[token]
        self._tail = (self._tail + piece)[-_TAIL:]
        found = _STRING.search(self._tail)
        self._logprobs = (*self._logprobs, logprob(self._logits, token)) if self._open else ()
        self._logits, self._open = None, len(found[0]) if found and not found[2] else 0
        if not (found and found[2]) or len(found[2]) > len(piece) or _PLAIN.fullmatch(found[1]):
            return None
        place, written = Place(self._context, len(found[0])), found[1].decode(errors="replace")
        # What takes any value, or only text, was not meant for an amount.
        if not place.takes_digit(b"") or place.takes(b"true") or not is_held(self._context, len(found[0])):
            return None
        # If the plain form is banned, the model writes its own again.
        tried = self._context.memory.setdefault(PlainAmounts, set())
        if (start := len(self._context.history) - len(place.tokens)) in tried:
            return None
        tried.add(start)
        value = self._reader.amount(written)
        if not (value and (tokens := place.spelling(b'"%s"' % value.encode(), [found[2][1:]]))):
            return None
        kept = tokenloom.kit.common_prefix(place.tokens[:-1], tokens[:-1])
        chance = sum(self._logprobs[kept - len(place.tokens) : -1])
        note_conversion(self._context, written, value, chance)
        return tokenloom.Rewind(len(place.tokens) - kept, tokens[kept:], is_optional=True)

    def held(self) -> int:
        return since(self._context, self._open)

    def copy(self) -> Self:
        return copy.copy(self)
