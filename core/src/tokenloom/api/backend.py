"""What the decode loop needs of a model."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .vocab import Vocab

Logits = NDArray[np.float32]
SlotState = NDArray[np.uint8]
Checkpoint = tuple[int, SlotState]
"""The length of an earlier start of a slot's cells, and the state there."""


@dataclass(frozen=True)
class PromptItem:
    """A part of a prompt that is no token, such as a picture. A token is one cell and one position."""

    key: Hashable
    """Items with equal keys share their cells in the cache."""
    cells: int
    positions: int
    embeddings: Callable[[], NDArray[np.float32]] = field(compare=False)
    """A row for each cell. The loop does not call it for an item that the cache holds."""
    is_slow: bool = field(default=False, compare=False)
    """Whether the caller's thread calls `embeddings` first, so that other requests go on meanwhile."""
    coordinates: Callable[[int], NDArray[np.int32]] | None = field(default=None, compare=False)
    """For M-RoPE: from the item's first position to four coordinates for each cell."""
    is_causal: bool = True
    """If not, its cells all see each other, so it gets a pass of its own."""


class Cell(NamedTuple):
    """One of the cells of the KV cache that a `PromptItem` fills."""

    item: PromptItem
    row: int


Entry = int | Cell
"""What one cell of the cache holds."""


@dataclass(slots=True)
class Batch:
    """One pass. The four lists have an element for each cell."""

    entries: list[Entry] = field(default_factory=list)
    """Token ids, or the cells of an item."""
    slots: list[int] = field(default_factory=list)
    """The sequence that each belongs to."""
    positions: list[int] = field(default_factory=list)
    """All cells of an item have its first position."""
    wanted: list[bool] = field(default_factory=list)
    """Whether logits are needed."""
    is_causal: bool = True
    padding: int = 0
    """How many of the last entries only fill the pass. The loop cuts them off again."""
    wants_hidden: bool = False
    hidden_layers: Sequence[int] = ()
    """Those that are wanted, side by side, in place of the draft heads'. The pass then has one sequence."""
    hidden: NDArray[np.float32] | None = None
    """If they are wanted, a backend that has hidden states sets a row for each entry."""


class BatchBackend(Protocol):
    """A model with a cache of `n_ctx` cells, shared by `n_slots` sequences. Lengths count positions."""

    vocab: Vocab
    metadata: Mapping[str, str]
    n_ctx: int
    n_batch: int
    """The most cells in one forward pass."""
    n_slots: int
    n_spare_slots: int
    """Further ones, in which a search's branches keep their cells while others have their turn."""
    cache_ram: int | None
    """Bytes for the states of earlier prompts. None allows `n_ctx` tokens' worth."""
    takes_items: bool
    """Whether a batch may hold the cells of a `PromptItem`."""
    has_checkpoints: bool
    """Whether it can save and restore the part of a state that cannot be cut."""

    @property
    def rollback_depth(self) -> int | None:
        """How many tokens it can take back, after a pass that gave the slot at most one more. None is all."""

    def run_batch(self, batch: Batch) -> list[Logits] | None:
        """Returns logits for the wanted entries, good until the next call, or None if the cache has
        no room, in which case nothing was changed."""

    def truncate(self, slot: int, length: int) -> int:
        """Keeps a slot's first `length` positions, or fewer where that is impossible. Returns the count."""

    def share(self, source: int, slot: int, length: int, checkpoint: Checkpoint | None = None) -> int:
        """Like `truncate`, with the cells of `source`, which may be the same slot. Where they cannot be
        cut at `length`, it keeps those up to the checkpoint."""

    def save(self, slot: int, most_bytes: int, *, checkpoint: bool = False) -> SlotState | None:
        """A copy of a slot's state, or of the part that cannot be cut, unless it is over `most_bytes`."""

    def restore(self, slot: int, state: SlotState) -> bool:
        """Replaces a slot with a saved state. Without room for it, empties the slot and returns False."""

    def close(self) -> None: ...
