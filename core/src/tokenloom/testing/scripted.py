from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..backend import Logits, SlotState
from ..errors import ModelError
from ..model import Model
from ..registry import Registry
from ..vocab import Vocab

Script = Callable[[Sequence[int]], ArrayLike]
"""From a sequence's tokens, prompt included, to the logits of the next."""


class Batch(NamedTuple):
    tokens: list[int]
    slots: list[int]
    wanted: list[bool]


class ScriptedBackend:
    """A backend whose logits come from a function. It keeps a real cache of tokens and is as strict
    as llama.cpp about positions and room, so a loop that mishandles the cache gets wrong logits."""

    def __init__(
        self,
        vocab: Vocab,
        script: Script,
        *,
        n_ctx: int = 4096,
        n_batch: int = 512,
        n_slots: int = 4,
        cache_ram: int | None = None,
        trim_obstacle: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        self.vocab, self.script = vocab, script
        self.n_ctx, self.n_batch, self.n_slots = n_ctx, n_batch, n_slots
        self.cache_ram, self.trim_obstacle = cache_ram, trim_obstacle
        self.metadata: Mapping[str, str] = metadata or {}
        self.batches: list[Batch] = []
        """Every pass so far."""
        self._held: list[list[int]] = [[] for _ in range(n_slots)]
        self._cells: list[list[object]] = [[] for _ in range(n_slots)]

    def decode(
        self, tokens: Sequence[int], slots: Sequence[int], positions: Sequence[int], wanted: Sequence[bool]
    ) -> list[Logits] | None:
        if not 0 < len(tokens) <= self.n_batch:
            raise ModelError(f"a batch of {len(tokens)} tokens, with n_batch {self.n_batch}")
        if not self._has_room(len(tokens)):
            return None
        self.batches.append(Batch(list(tokens), list(slots), list(wanted)))
        rows = []
        for token, slot, position, flag in zip(tokens, slots, positions, wanted, strict=True):
            held = self._held[slot]
            if position != len(held):
                raise ModelError(f"position {position} does not continue slot {slot} at {len(held)}")
            held.append(token)
            self._cells[slot].append(object())
            if flag:
                rows.append(np.array(self.script(held), np.float32))
        return rows

    def truncate(self, slot: int, length: int) -> int:
        return self.share(slot, slot, length)

    def share(self, source: int, slot: int, length: int) -> int:
        if self.trim_obstacle and length != len(self._held[source]):
            length = 0
        self._held[slot] = self._held[source][:length]
        self._cells[slot] = self._cells[source][:length]
        return len(self._held[slot])

    def save(self, slot: int, most_bytes: int) -> SlotState | None:
        state = np.array(self._held[slot], np.int32).view(np.uint8)
        return state if len(state) <= most_bytes else None

    def restore(self, slot: int, state: SlotState) -> bool:
        self.truncate(slot, 0)
        tokens = state.view(np.int32).tolist()
        if self._has_room(len(tokens)):
            self._held[slot], self._cells[slot] = tokens, [object() for _ in tokens]
        return bool(self._held[slot])

    def _has_room(self, count: int) -> bool:
        unshared = sum(map(len, self._cells)) + count <= self.n_ctx
        return unshared or len(set[object]().union(*self._cells)) + count <= self.n_ctx

    def close(self) -> None:
        self._held = [[] for _ in range(self.n_slots)]


def scripted_model(
    vocab: Vocab, script: Script, *, registry: Registry | None = None, **backend: Any
) -> Model:
    """A `Model` over a `ScriptedBackend`. With `n_batch=1` it is the plain loop: one token a pass."""
    return Model(
        ScriptedBackend(vocab, script, **backend), registry or vocab.memo(Registry, Registry.discover)
    )
