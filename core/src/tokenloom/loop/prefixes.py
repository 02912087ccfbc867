import sys
from typing import NamedTuple

from ..api.backend import BatchBackend, Entry, SlotState
from ..api.tokens import common_prefix


class Prefix(NamedTuple):
    entries: list[Entry]
    state: SlotState


class SavedPrefixes:
    """The states of earlier prompts, kept outside the cache, where they would slow attention down."""

    def __init__(self, backend: BatchBackend) -> None:
        self._backend = backend
        self._saved: list[Prefix] = []
        """The least recently used first."""

    def save(self, slot: int, entries: list[Entry]) -> None:
        if any(prefix.entries[: len(entries)] == entries for prefix in self._saved):
            return
        limit = self._backend.cache_ram
        state = self._backend.save(slot, sys.maxsize if limit is None else limit)
        if state is not None:
            self._saved = [
                prefix for prefix in self._saved if entries[: len(prefix.entries)] != prefix.entries
            ]
            self._saved.append(Prefix(entries.copy(), state))
            while self._is_over_limit():
                del self._saved[0]

    def find(self, entries: list[Entry], least: int) -> Prefix | None:
        """The one that gives the most of `entries`, if that is at least `least`."""

        def gives(index: int) -> int:
            saved = self._saved[index].entries
            length = common_prefix(saved, entries)
            return 0 if self._backend.trim_obstacle and length < len(saved) else length

        best = max(range(len(self._saved)), key=gives, default=None)
        if best is None or gives(best) < least:
            return None
        self._saved.append(self._saved.pop(best))
        return self._saved[-1]

    def clear(self) -> None:
        self._saved.clear()

    def _is_over_limit(self) -> bool:
        if self._backend.cache_ram is None:
            return sum(len(prefix.entries) for prefix in self._saved) > self._backend.n_ctx
        return sum(len(prefix.state) for prefix in self._saved) > self._backend.cache_ram
