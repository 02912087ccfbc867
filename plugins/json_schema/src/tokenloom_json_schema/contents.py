from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable
from typing import Any

_NO_KEY = object()


class Contents:
    """The values so far of an open array or object. Each version shares the earlier ones, since a
    matcher keeps them all to roll back to, and copies would grow with the square of their number."""

    __slots__ = ("_by_key", "_earlier", "_length", "_value", "last_key", "spellings")

    def __init__(self, earlier: Contents | None = None, value: Any = None, key: Hashable = _NO_KEY) -> None:
        self._earlier, self._value, self.last_key = earlier, value, key
        self._length: int = 0 if earlier is None else earlier._length + 1
        # The least length at which any version, on any branch, has had each key.
        self._by_key: dict[Hashable, int] = {} if earlier is None else earlier._by_key
        self.spellings: list[bytes] = [] if earlier is None else earlier.spellings
        """The keys that any version has had, as they are written, sorted."""
        if key is not _NO_KEY:
            self._by_key[key] = min(self._by_key.get(key, self._length), self._length)

    def __len__(self) -> int:
        return self._length

    def __contains__(self, key: Hashable) -> bool:
        version, least = self, self._by_key.get(key, self._length + 1)
        while version._earlier is not None and version._length >= least:
            if version.last_key == key:
                return True
            version = version._earlier
        return False

    def note_spelling(self, text: bytes) -> None:
        place = bisect_left(self.spellings, text)
        if self.spellings[place : place + 1] != [text]:
            self.spellings.insert(place, text)

    def pairs(self) -> list[tuple[Any, Any]]:
        """Each key and value, in order."""
        version, found = self, []
        while version._earlier is not None:
            found.append((version.last_key, version._value))
            version = version._earlier
        return found[::-1]
