"""The guard for values inside other text, such as the arguments of tool calls."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import tokenloom

from .cursor import Cursor, Frame, KeyRefusal, Refusal
from .guard import Guard
from .reader import Reader
from .shapes import BARE, NOTHING, Shape
from .transform import SchemaGrammar

Extractor = Callable[[bytes], Iterable[tuple[int, str, str]]]
"""Takes the output in pieces, and gives what each adds: a value's number, its schema's name, and JSON.

A `tokenloom.Error` from it refuses the piece.
"""


def guard_embedded(
    grammar: tokenloom.Grammar,
    schemas: Mapping[str, SchemaGrammar],
    new_extractor: Callable[[], Extractor],
    *,
    not_json: Collection[str] = (),
) -> tokenloom.Grammar:
    """`grammar`, with each value that the extractor finds also held to what its schema's mask leaves out.

    The values named in `not_json` are in a notation whose grammar has only their types and keys.
    """
    readers = {name: schema.reader.without_steering() for name, schema in schemas.items() if schema.reader}
    for name in not_json:
        rewriting = schemas[name].rewriting
        if terms := [term for term, shapes in rewriting.shapes.items() if any(map(_has_limits, shapes))]:
            readers[name] = (readers.get(name) or Reader(rewriting)).with_unmasked(terms)
    if not readers and not not_json:
        return grammar
    return replace(
        grammar, new_matcher=lambda: Guard(grammar.matcher(), _Follower(readers, new_extractor, not_json))
    )


def _has_limits(shape: Shape) -> bool:
    if shape.values is not None or shape.kind == "number":
        return shape.kind in ("object", "array")
    others = [each for each in shape.others if each.patterns or (shape.members and each.rest != NOTHING)]
    free = shape._replace(members={}, order=(), required=(), others=tuple(others), items=None)
    return free != BARE[shape.kind]


@dataclass(eq=False)
class _Place:
    earlier: _Place | None = None
    piece: bytes = b""
    number: int = -1
    reader: Reader | None = None
    cursor: Cursor | None = None
    next: dict[bytes, _Place] = field(default_factory=dict)
    """Drafts and forced tokens are tried before they are consumed."""

    @property
    def is_in_string(self) -> bool:
        return self.cursor is not None and self.cursor.scalar[:1] == b'"'

    def markup(self) -> int | None:
        """How many pieces follow a raw string, if another last digit would mend it: no mask led it there."""
        if not any(self._may_end_in(b"%d" % digit) for digit in range(10)):
            return None
        count, place = 0, self
        while place.earlier is not None and place.earlier.cursor is self.cursor:
            count, place = count + 1, place.earlier
        return count

    def _may_end_in(self, digit: bytes) -> bool:
        assert self.reader is not None and self.cursor is not None
        text = self.cursor.scalar
        try:
            self.reader.feed(self.cursor._replace(scalar=text[:-1]), digit + b'"', 0)
        except Refusal:
            return False
        return text[-1:].isdigit()


class _Follower:
    """An extractor cannot be copied or rolled back, so it reads again wherever the text has branched."""

    def __init__(
        self, readers: Mapping[str, Reader], new_extractor: Callable[[], Extractor], not_json: Collection[str]
    ) -> None:
        self._not_json = not_json
        self._readers, self._new_extractor = readers, new_extractor
        self._extract = new_extractor()
        self.first = _Place()
        self._extracted: _Place | None = self.first

    def feed(self, cursor: _Place, data: bytes, index: int) -> _Place:
        if data not in cursor.next:
            if self._extracted is not cursor:
                self._replay(cursor)
            self._extracted = None
            place = _Place(cursor, data, cursor.number, cursor.reader, cursor.cursor)
            try:
                found = list(self._extract(data))
            except tokenloom.Error as error:
                raise Refusal(Frame(), index, ("the format", str(error))) from None
            for number, name, text in found:
                if number != place.number:
                    place.number, place.reader, place.cursor = number, self._readers.get(name), None
                if place.reader is not None:
                    try:
                        place.cursor = place.reader.feed(
                            place.cursor or place.reader.first, text.encode(), index
                        )
                    except Refusal as refusal:
                        # Raw text ends only after its closing tag, which must not become text.
                        is_held = self.held_from(cursor) is not None and not isinstance(refusal, KeyRefusal)
                        refusal.is_final = name in self._not_json and is_held and cursor.is_in_string
                        refusal.markup = cursor.markup() if refusal.is_final else 0
                        raise
            self._extracted = cursor.next[data] = place
        return cursor.next[data]

    def held_from(self, cursor: _Place) -> int | None:
        return cursor.reader.held_from(cursor.cursor) if cursor.reader and cursor.cursor else None

    def is_open(self, cursor: _Place) -> bool:
        return False

    def finish(self, cursor: _Place) -> None:
        pass

    def forced(self, cursor: _Place) -> bytes:
        return b""

    def _replay(self, place: _Place) -> None:
        pieces = []
        while place.earlier is not None:
            pieces.append(place.piece)
            place = place.earlier
        self._extract = self._new_extractor()
        list(self._extract(b"".join(reversed(pieces))))
