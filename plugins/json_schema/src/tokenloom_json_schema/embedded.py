"""The guard for values inside other text, such as the arguments of tool calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import tokenloom

from .cursor import Cursor, Reader
from .guard import Guard
from .transform import SchemaGrammar

Extractor = Callable[[bytes], Iterable[tuple[int, str, str]]]
"""Takes the output in pieces, and gives what each adds: a value's number, its schema's name, and JSON."""


def guard_embedded(
    grammar: tokenloom.Grammar, schemas: Mapping[str, SchemaGrammar], new_extractor: Callable[[], Extractor]
) -> tokenloom.Grammar:
    """`grammar`, with each value that the extractor finds also held to what its schema's mask leaves out."""
    readers = {name: schema.reader for name, schema in schemas.items() if schema.reader is not None}
    if not readers:
        return grammar
    return replace(grammar, new_matcher=lambda: Guard(grammar.matcher(), _Follower(readers, new_extractor)))


@dataclass(eq=False)
class _Place:
    earlier: _Place | None = None
    piece: bytes = b""
    number: int = -1
    reader: Reader | None = None
    cursor: Cursor | None = None
    next: dict[bytes, _Place] = field(default_factory=dict)
    """Drafts and forced tokens are tried before they are consumed."""


class _Follower:
    """An extractor cannot be copied or rolled back, so it reads again wherever the text has branched."""

    def __init__(self, readers: Mapping[str, Reader], new_extractor: Callable[[], Extractor]) -> None:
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
            for number, name, text in self._extract(data):
                if number != place.number:
                    place.number, place.reader, place.cursor = number, self._readers.get(name), None
                if place.reader is not None:
                    place.cursor = place.reader.feed(place.cursor or place.reader.first, text.encode(), index)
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
