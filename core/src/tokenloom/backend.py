from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .vocab import Vocab

Logits = NDArray[np.float32]
SlotState = NDArray[np.uint8]


class Backend(Protocol):
    """What the decode loop needs of a model: a cache of `n_ctx` cells shared by `n_slots` sequences."""

    vocab: Vocab
    metadata: Mapping[str, str]
    n_ctx: int
    n_batch: int
    n_slots: int
    cache_ram: int | None
    """Bytes for the states of earlier prompts. None allows `n_ctx` tokens' worth."""
    trim_obstacle: str | None
    """Why the cache cannot be cut at any length, if it cannot. Drafts are then declined."""

    def decode(
        self, tokens: Sequence[int], slots: Sequence[int], positions: Sequence[int], wanted: Sequence[bool]
    ) -> list[Logits] | None:
        """Runs one batch. Returns logits for the wanted tokens, good until the next call, or None
        if the cache has no room, in which case nothing was changed."""

    def truncate(self, slot: int, length: int) -> int:
        """Keeps a slot's first `length` tokens, or none where that is impossible. Returns the count."""

    def share(self, source: int, slot: int, length: int) -> int:
        """Like `truncate`, with the tokens taken from another slot."""

    def save(self, slot: int, most_bytes: int) -> SlotState | None:
        """A copy of a slot's state, unless it would be larger than `most_bytes`."""

    def restore(self, slot: int, state: SlotState) -> bool:
        """Replaces a slot with a saved state. Without room for it, empties the slot and returns False."""

    def close(self) -> None: ...
