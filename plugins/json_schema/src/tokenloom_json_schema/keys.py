"""Which keys may still come in an object. A set of declared keys is the bits of an integer."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Callable
from itertools import chain

from .rewriting import Schema
from .shapes import Shape

# A model that was not told the keys makes up its own without end, and the object can never close.
MAX_EARLY_UNDECLARED_KEYS = 2

MayBegin = Callable[[str, bytes], bool]
"""Whether a JSON string that starts with these bytes can still match this pattern."""

_quoted = json.JSONEncoder(ensure_ascii=False).encode


def spelt(value: object) -> bytes:
    """As JSON writes it. A lone surrogate can only be an escape."""
    return _quoted(value).encode(errors="backslashreplace")


def starting(texts: list[bytes], start: bytes) -> range:
    """The places of the sorted texts that have this start."""
    return range(bisect_left(texts, start), bisect_left(texts, start + b"\xff"))


class Declared:
    """What a shape says of keys. They are numbered in the order of their spellings."""

    def __init__(self, shape: Shape, schema: Schema, may_begin: MayBegin, steers: bool) -> None:
        self.shape, self.may_begin = shape, may_begin
        names = [name for name, value in schema.get("properties", {}).items() if value is not False]
        spellings = {spelt(name): name for name in (*names, *shape.required)}
        self.texts = sorted(spellings)
        self.numbers = {spellings[text]: number for number, text in enumerate(self.texts)}
        self.order = [self.numbers[name] for name in names]
        self.places = {number: place for place, number in enumerate(self.order)}
        self.allowed = sum(1 << number for number in self.order)
        self.required = sum(1 << self.numbers[name] for name in shape.required)
        self.patterns = [p for p, value in schema.get("patternProperties", {}).items() if value is not False]
        self.is_open = schema.get("additionalProperties") is not False
        # A schema that speaks of undeclared keys wants them.
        self.steers = steers and "additionalProperties" not in schema and "patternProperties" not in schema

    def starting(self, start: bytes) -> int:
        numbers = starting(self.texts, start)
        return (1 << numbers.stop) - (1 << numbers.start)


class Keys:
    """An object of one shape, after some of its keys."""

    __slots__ = (
        "_count",
        "_last",
        "_strays",
        "_used",
        "declared",
        "free",
        "is_listed",
        "is_open",
        "may_close",
    )

    def __init__(
        self, declared: Declared, used: int = 0, count: int = 0, strays: int = 0, last: int | None = None
    ) -> None:
        self.declared, self._used, self._count, self._strays, self._last = declared, used, count, strays, last
        missing, shape = declared.required & ~used, declared.shape
        has_room = shape.most - count > missing.bit_count()
        must_wait = declared.steers and missing and strays >= MAX_EARLY_UNDECLARED_KEYS
        self.may_close = not missing and count >= shape.least
        self.free = declared.allowed & ~used if has_room else missing
        """The declared keys that may come."""
        self.is_open = declared.is_open and has_room and not must_wait
        """Whether any new key may."""
        self.is_listed = not (self.is_open or (has_room and declared.patterns))
        """Whether only the free ones may."""

    def after(self, name: str) -> Keys | None:
        """None if this key must leave the room to others."""
        number = self.declared.numbers.get(name)
        bit = 0 if number is None else 1 << number
        if self.is_listed and not bit & self.free:
            return None
        return Keys(self.declared, self._used | bit, self._count + 1, self._strays + (not bit), number)

    def missing(self) -> list[str]:
        numbers = self.declared.numbers
        return [name for name in self.declared.shape.required if not self._used >> numbers[name] & 1]

    def may_begin(self, start: bytes) -> bool:
        """Whether a key that may come is spelt with this start, its opening quote included."""
        declared = self.declared
        if self.is_open or self.free & declared.starting(start):
            return True
        patterns = () if self.is_listed else declared.patterns
        return any(len(start) < 2 or declared.may_begin(pattern, start) for pattern in patterns)

    def first_and_last(self, start: bytes) -> list[bytes]:
        """Of the free keys with this start. What those two share, all do."""
        bits, texts = self.free & self.declared.starting(start), self.declared.texts
        return [texts[(bits & -bits).bit_length() - 1], texts[bits.bit_length() - 1]] if bits else []

    def next_listed(self, start: bytes) -> bytes:
        """What follows `start` in the first unused key after the last one written, without its quote."""
        declared = self.declared
        place = 0 if self._last is None else declared.places.get(self._last, 0)
        if unused := declared.starting(start) & ~self._used:
            for number in chain(declared.order[place:], declared.order[:place]):
                if unused >> number & 1:
                    return declared.texts[number][len(start) : -1]
        return b""
