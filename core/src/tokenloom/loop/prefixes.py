import sys
from collections.abc import Hashable
from dataclasses import dataclass

from ..api.backend import BatchBackend, Entry, SlotState
from ..api.tokens import common_prefix

# Where `cache_ram` is not given. A checkpoint's size does not follow its length, as a whole state's does.
_MOST_CHECKPOINT_BYTES = 2**30
_MOST_CHECKPOINTS = 64


@dataclass(eq=False)
class Prefix:
    entries: list[Entry]
    state: SlotState
    is_checkpoint: bool = False
    """Whether it has only the state that cannot be cut, so that a slot must supply the cells."""
    owner: Hashable = None


class SavedPrefixes:
    """The states of earlier prompts, kept outside the cache, where they would slow attention down."""

    def __init__(self, backend: BatchBackend) -> None:
        self._backend = backend
        self._saved: list[Prefix] = []
        """The least recently used first."""

    def save(self, slot: int, entries: list[Entry]) -> None:
        whole = [prefix for prefix in self._saved if not prefix.is_checkpoint]
        if any(prefix.entries[: len(entries)] == entries for prefix in whole):
            return
        limit = self._backend.cache_ram
        if (state := self._backend.save(slot, sys.maxsize if limit is None else limit)) is not None:
            covered = [prefix for prefix in whole if entries[: len(prefix.entries)] == prefix.entries]
            self._add(Prefix(entries.copy(), state), replacing=covered)

    def checkpoint(self, slot: int, entries: list[Entry], owner: Hashable = None) -> bool:
        """Keeps the state after `entries`, in place of the owner's last. False if it cannot be had."""
        if (known := self.checkpoint_within(entries, len(entries))) and len(known.entries) == len(entries):
            known.owner = owner and known.owner
            return True
        limit = self._backend.cache_ram
        state = self._backend.save(slot, _MOST_CHECKPOINT_BYTES if limit is None else limit, checkpoint=True)
        if state is not None:
            earlier = [prefix for prefix in self._saved if owner is not None and prefix.owner == owner]
            self._add(Prefix(entries.copy(), state, True, owner), replacing=earlier)
        return state is not None

    def checkpoint_within(self, entries: list[Entry], length: int) -> Prefix | None:
        """The latest one along the first `length` of `entries`."""
        fitting = (each for each in self._saved if each.is_checkpoint and len(each.entries) <= length)
        latest_first = sorted(fitting, key=lambda each: -len(each.entries))
        return next((each for each in latest_first if entries[: len(each.entries)] == each.entries), None)

    def usable(self, held: list[Entry], shared: int) -> int:
        """How many of the first `shared` of a slot's entries it is sure to keep in a cut."""
        if self._backend.rollback_depth is None or shared == len(held):
            return shared
        return len(found.entries) if (found := self.checkpoint_within(held, shared)) else 0

    def find(self, entries: list[Entry], least: int) -> Prefix | None:
        """The whole state that gives the most of `entries`, if that is at least `least`."""

        def gives(prefix: Prefix) -> int:
            return self.usable(prefix.entries, common_prefix(prefix.entries, entries))

        best = max((prefix for prefix in self._saved if not prefix.is_checkpoint), key=gives, default=None)
        return self.used(best) if best is not None and gives(best) >= least else None

    def longest_match(self, entries: list[Entry]) -> int:
        return max((common_prefix(prefix.entries, entries) for prefix in self._saved), default=0)

    def used(self, prefix: Prefix) -> Prefix:
        self._saved.remove(prefix)
        self._saved.append(prefix)
        return prefix

    def clear(self) -> None:
        self._saved.clear()

    def _add(self, prefix: Prefix, replacing: list[Prefix]) -> None:
        self._saved = [*(other for other in self._saved if other not in replacing), prefix]
        while surplus := self._surplus():
            self._saved.remove(surplus)

    def _surplus(self) -> Prefix | None:
        """The next to go, while a limit is passed."""
        limit, checkpoints = self._backend.cache_ram, [each for each in self._saved if each.is_checkpoint]
        if len(checkpoints) > _MOST_CHECKPOINTS:
            return checkpoints[0]
        if limit is not None:
            return self._saved[0] if sum(len(each.state) for each in self._saved) > limit else None
        if sum(len(each.state) for each in checkpoints) > _MOST_CHECKPOINT_BYTES:
            return checkpoints[0]
        whole = [each for each in self._saved if not each.is_checkpoint]
        return whole[0] if sum(len(each.entries) for each in whole) > self._backend.n_ctx else None
