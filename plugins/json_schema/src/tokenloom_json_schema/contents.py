from __future__ import annotations

from collections.abc import Hashable
from typing import Any

_NO_KEY = object()


class Contents:
    """The values so far of an open array or object. Each version shares the earlier ones, since a
    matcher keeps them all to roll back to, and copies would grow with the square of their number."""

    __slots__ = ("_by_key", "_earlier", "_key", "_length", "_value")

    def __init__(self, earlier: Contents | None = None, value: Any = None, key: Hashable = _NO_KEY) -> None:
        self._earlier, self._value, self._key = earlier, value, key
        self._length: int = 0 if earlier is None else earlier._length + 1
        # The least length at which any version, on any branch, has had each key.
        self._by_key: dict[Hashable, int] = {} if earlier is None else earlier._by_key
        if key is not _NO_KEY:
            self._by_key[key] = min(self._by_key.get(key, self._length), self._length)

    def __len__(self) -> int:
        return self._length

    def __contains__(self, key: Hashable) -> bool:
        version, least = self, self._by_key.get(key, self._length + 1)
        while version._earlier is not None and version._length >= least:
            if version._key == key:
                return True
            version = version._earlier
        return False

    def pairs(self) -> list[tuple[Any, Any]]:
        """Each key and value, in order."""
        version, found = self, []
        while version._earlier is not None:
            found.append((version._key, version._value))
            version = version._earlier
        return found[::-1]
