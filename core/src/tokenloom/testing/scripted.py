import copy
import weakref
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from ..api import backend
from ..api.backend import Cell, Checkpoint, Logits, SlotState
from ..api.errors import ModelError
from ..api.vocab import Vocab
from ..model import Model
from ..request.registry import Registry

Script = Callable[[Sequence[int]], ArrayLike]
"""A fake model: from a sequence's tokens so far, with the prompt's, to the next logits."""


class Batch(NamedTuple):
    tokens: list[int]
    slots: list[int]
    wanted: list[bool]


@dataclass(eq=False, slots=True)
class _Cell:
    position: int
    span: int = 0
    """The positions of its item, if it is part of one."""

    @property
    def end(self) -> int:
        return self.position + (self.span or 1)


class ScriptedBackend:
    """A backend whose logits come from a function. It keeps a real cache of tokens and is as strict
    as llama.cpp about positions and room, so a loop that mishandles the cache gets wrong logits.

    To the script, the cell of a `PromptItem` is the token that its embedding starts with. An entry's
    hidden state, in every layer, is what `state` makes of its token and its position.
    """

    takes_items = True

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
        rollback_depth: int = 0,
        has_checkpoints: bool = False,
        state: Callable[[int, int], ArrayLike] = lambda token, position: (token, position),
    ) -> None:
        """`rollback_depth` and `has_checkpoints` count only with a `trim_obstacle`."""
        self.vocab, self.script, self._state = vocab, script, state
        self.n_ctx, self.n_batch, self.n_slots = n_ctx, n_batch, n_slots
        self.cache_ram, self.trim_obstacle = cache_ram, trim_obstacle
        self.metadata: Mapping[str, str] = metadata or {}
        self.batches: list[Batch] = []
        """Every pass so far."""
        self.last_batch = backend.Batch()
        self.has_checkpoints, self._depth = has_checkpoints, rollback_depth
        self.n_spare_slots = 0 if trim_obstacle else max(64 - n_slots, 0)
        n_slots += self.n_spare_slots
        self._removable = [0] * n_slots
        self._held: list[list[int]] = [[] for _ in range(n_slots)]
        self._saved_cells: dict[int, list[_Cell]] = {}
        self._cells: list[list[_Cell]] = [[] for _ in range(n_slots)]

    @property
    def rollback_depth(self) -> int | None:
        return self._depth if self.trim_obstacle else None

    def run_batch(self, batch: backend.Batch) -> list[Logits] | None:
        self.last_batch, tokens = batch, cast(list[int], batch.entries)
        spans = [entry.item.positions if isinstance(entry, Cell) else 0 for entry in batch.entries]
        if any(spans):
            tokens = [e if isinstance(e, int) else int(e.item.embeddings()[e.row, 0]) for e in batch.entries]
        if batch.wants_hidden or batch.hidden_layers:
            states = np.array(list(map(self._state, tokens, batch.positions)), np.float32)
            batch.hidden = np.tile(states, len(batch.hidden_layers) or 1)
        return self.decode(tokens, batch.slots, batch.positions, batch.wanted, spans)

    def decode(
        self,
        tokens: Sequence[int],
        slots: Sequence[int],
        positions: Sequence[int],
        wanted: Sequence[bool],
        spans: Sequence[int] = (),
    ) -> list[Logits] | None:
        if not 0 < len(tokens) <= self.n_batch:
            raise ModelError(f"a batch of {len(tokens)} tokens, with n_batch {self.n_batch}")
        if not self._has_room(len(tokens)):
            return None
        self.batches.append(Batch(list(tokens), list(slots), list(wanted)))
        rows = []
        each = zip(tokens, slots, positions, wanted, spans or [0] * len(tokens), strict=True)
        for token, slot, position, flag, span in each:
            held, cells = self._held[slot], self._cells[slot]
            last = cells[-1] if cells else _Cell(-1)
            if position != last.end and not (span and last.span and position == last.position):
                raise ModelError(f"position {position} does not continue slot {slot} at {last.end}")
            held.append(token)
            cells.append(_Cell(position, span))
            if flag:
                rows.append(np.array(self.script(held), np.float32))
        for slot, fed in Counter(slots).items() if self._depth else ():
            self._removable[slot] = fed - 1 if fed <= self._depth + 1 else 0
        return rows

    def truncate(self, slot: int, length: int) -> int:
        return self.share(slot, slot, length)

    def share(self, source: int, slot: int, length: int, checkpoint: Checkpoint | None = None) -> int:
        (kept, state), held, cells = (
            checkpoint or (0, self._digest([])),
            self._held[source],
            self._cells[source],
        )
        length, kept = (bisect_left(cells, at, key=lambda cell: cell.position) for at in (length, kept))
        if kept > length or not np.array_equal(state, self._digest(held[:kept])):
            raise ModelError(f"a checkpoint of other tokens was given for slot {slot}")
        removable, self._removable[slot] = self._removable[slot] * (slot == source), 0
        if self.trim_obstacle and not 0 <= len(held) - length <= removable:
            length = kept
        self._held[slot], self._cells[slot] = held[:length], cells[:length]
        return cells[length - 1].end if length else 0

    def save(self, slot: int, most_bytes: int, *, checkpoint: bool = False) -> SlotState | None:
        held = self._held[slot]
        state = self._digest(held) if checkpoint else np.array(held, np.int32).view(np.uint8)
        if not checkpoint:
            self._saved_cells[id(state)] = self._cells[slot].copy()
            weakref.finalize(state, self._saved_cells.pop, id(state))
        return state if len(state) <= most_bytes else None

    @staticmethod
    def _digest(tokens: list[int]) -> SlotState:
        return np.array([hash(tuple(tokens))], np.int64).view(np.uint8)

    def restore(self, slot: int, state: SlotState) -> bool:
        self.truncate(slot, 0)
        tokens = state.view(np.int32).tolist()
        if self._has_room(len(tokens)):
            self._held[slot], self._cells[slot] = tokens, list(map(copy.copy, self._saved_cells[id(state)]))
        return bool(self._held[slot])

    def _has_room(self, count: int) -> bool:
        unshared = sum(map(len, self._cells)) + count <= self.n_ctx
        return unshared or len(set[object]().union(*self._cells)) + count <= self.n_ctx

    def close(self) -> None:
        self._held, self._cells = [[] for _ in self._held], [[] for _ in self._held]


def scripted_model(
    vocab: Vocab, script: Script, *, registry: Registry | None = None, **settings: Any
) -> Model:
    """A `Model` over a `ScriptedBackend`. With `n_batch=1` it is the plain loop: one token a pass."""
    return Model(
        ScriptedBackend(vocab, script, **settings), registry or vocab.memo(Registry, Registry.discover)
    )
