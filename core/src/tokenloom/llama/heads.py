from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import tokenloom_native

from ..api.native import native_errors

Floats = NDArray[np.float32]


class DraftHead:
    """An MTP or EAGLE3 head, for a drafter with `read_hidden`. Use it only from that drafter's methods."""

    def __init__(self, native: "tokenloom_native.DraftHead", columns: Sequence[int], n_slots: int) -> None:
        self._native, self._columns = native, list(columns)
        self.n_slots, self.width, self.depth = n_slots, native.width, native.depth

    def states(self, hidden: Floats) -> Floats:
        """What `run` takes, from the rows that `read_hidden` got."""
        with native_errors():
            return self._native.states(hidden[:, self._columns])

    def run(
        self, slot: int, index: int, tokens: Sequence[int], states: Floats
    ) -> tuple[Floats, Floats] | None:
        """Feeds a text's tokens from `index` on, each with the state before it, in place of any there.

        Returns the next token's logits and a guess at the last one's state, or None if the cache is full.
        """
        with native_errors():
            try:
                return self._native.run(slot, index, tokens, states)
            except tokenloom_native.CacheFullError:
                return None

    def clear(self, slot: int) -> None:
        """Empties the head's KV cache for that slot."""
        self._native.clear(slot)
