from collections.abc import Collection

from ..api.backend import BatchBackend, Entry, Logits
from ..api.tokens import common_prefix
from .positions import cut_within, positions_of
from .prefixes import SavedPrefixes

# Fewer tokens are quicker to compute again than their slot is to copy.
_WORTH_SAVING = 32


class Slots:
    """What each slot of the model's cache holds, and which of it a new prompt can reuse."""

    def __init__(self, backend: BatchBackend) -> None:
        self._backend = backend
        self.entries: list[list[Entry]] = [[] for _ in range(backend.n_slots + backend.n_spare_slots)]
        self.idle = list(range(len(self.entries)))
        self._saved = SavedPrefixes(backend)
        self._last_prompt: tuple[list[Entry], Logits] | None = None

    def remember_logits(self, prompt: list[Entry], logits: Logits) -> None:
        """A prompt that comes again then needs no pass. With ggml's kernels, one over only its last
        token would also round differently, and a seed would not repeat."""
        self._last_prompt = prompt.copy(), logits.copy()

    def logits_after(self, prompt: list[Entry]) -> Logits | None:
        return self._last_prompt[1] if self._last_prompt and self._last_prompt[0] == prompt else None

    def longest_match(self, entries: list[Entry]) -> int:
        """How much of `entries` any slot or saved state has seen, whether or not it can be cut there."""
        in_slots = max(common_prefix(held, entries) for held in self.entries)
        return max(in_slots, self._saved.longest_match(entries))

    def checkpoint(self, slot: int, *, is_passing: bool = False) -> bool:
        """One that `is_passing` replaces the slot's last such one."""
        held = self.entries[slot]
        is_whole = cut_within(held, len(held)) == len(held)
        return is_whole and self._saved.checkpoint(slot, held, (slot,) if is_passing else None)

    def take(self, entries: list[Entry], *, saves: bool, awaited: Collection[int]) -> int:
        """Claims an idle slot, holding as much of the start of `entries` as is known.

        Without `saves`, what the slot held is not worth keeping, as with a branch that lost.
        The `awaited` slots hold branches that will go on, so they are the last to be overwritten.
        """
        matches = ((slot, held, common_prefix(held, entries)) for slot, held in enumerate(self.entries))
        usable, length, _, lowest = max(
            (self._saved.usable(held, shared), shared, slot in self.idle, -slot)
            for slot, held, shared in matches
        )
        source = -lowest
        if prefix := self._saved.find(entries, least=usable + _WORTH_SAVING):
            self.clear_idle()
            if self._backend.restore(slot := min(self.idle), prefix.state):
                self.idle.remove(slot)
                self.entries[slot] = prefix.entries.copy()
                self.cut(slot, common_prefix(prefix.entries, entries))
                return slot
            # A saved state shares no cells, so there may be room only for those of a running sequence.
            source = max(
                range(len(self.entries)), key=lambda each: common_prefix(self.entries[each], entries)
            )
            length = common_prefix(self.entries[source], entries)
        if source in self.idle and (source not in awaited or length == len(self.entries[source])):
            self.idle.remove(source)
            if saves:
                self._save(source, kept=length)
            self.cut(source, length)
            return source
        slot = min(self.idle, key=lambda each: (each in awaited, each >= self._backend.n_slots))
        self.idle.remove(slot)
        if saves:
            self._save(slot, kept=common_prefix(self.entries[slot], entries))
        self.entries[slot] = entries[: self._go_back(source, slot, length)]
        return slot

    def give_back(self, slot: int) -> None:
        self.idle.append(slot)

    def cut(self, slot: int, length: int) -> int:
        """Keeps at most `length` tokens of a slot, and returns how many that is."""
        held = self.entries[slot]
        if length < len(held):
            del held[self._go_back(slot, slot, length) :]
        return len(held)

    def wipe(self, slot: int) -> None:
        self.entries[slot].clear()
        self._backend.truncate(slot, 0)

    def reset(self, taken: Collection[int]) -> None:
        """Empties every slot, even if `entries` is out of step with the cache, as after a failed pass."""
        self.idle = [slot for slot in range(len(self.entries)) if slot not in taken]
        for slot in range(len(self.entries)):
            self.wipe(slot)

    def clear_idle(self) -> bool:
        """Frees the cells of finished sequences. False if there were none."""
        filled = [slot for slot in self.idle if self.entries[slot]]
        for slot in filled:
            others = (entries for other, entries in enumerate(self.entries) if other != slot)
            self._save(slot, kept=max((common_prefix(self.entries[slot], t) for t in others), default=0))
            self.wipe(slot)
        return bool(filled)

    def forget(self) -> None:
        """Drops all that finished sequences left."""
        for slot in self.idle:
            self.wipe(slot)
        self._saved.clear()

    def _go_back(self, source: int, slot: int, length: int) -> int:
        held = self.entries[source]
        length = cut_within(held, length)
        found = self._saved.checkpoint_within(held, length)
        kept = len(found.entries) if found else 0
        at = positions_of(held) if self._backend.takes_items else range(length + 1)
        checkpoint = (at[kept], self._saved.used(found).state) if found else None
        reached = self._backend.share(source, slot, at[length], checkpoint)
        return length if reached == at[length] else kept if reached else 0

    def _save(self, slot: int, kept: int) -> None:
        """Called before a slot is dropped, of which `kept` tokens stay known anyway."""
        if len(self.entries[slot]) - kept >= _WORTH_SAVING:
            self._saved.save(slot, self.entries[slot])
