"""Pictures and sound as the items of a prompt."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Hashable
from functools import cache, partial

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

import tokenloom_native

from ..api.backend import PromptItem
from ..api.errors import OptionError
from ..api.native import native_errors

_KEPT_BYTES = 2**28


class Projector:
    """Turns pictures and sound into parts of a prompt. `load_projector` gives a model's.

    Nothing is encoded until a request needs it, and 256 MiB of recent embeddings are kept by their content.
    """

    def __init__(self, native: tokenloom_native.Projector) -> None:
        self._native = native
        self._kept: LRUCache[Hashable, NDArray[np.float32]] = LRUCache(_KEPT_BYTES, lambda rows: rows.nbytes)
        self._lock, self._encoding = threading.Lock(), threading.Lock()
        self.sees = native.sees
        """Whether it takes pictures."""
        self.sample_rate = native.sample_rate
        """None if it takes no sound."""

    def picture(self, pixels: NDArray[np.uint8]) -> list[int | PromptItem]:
        """A part of a prompt, from RGB bytes of the shape (height, width, 3)."""
        if not self.sees:
            raise OptionError("this model's projector takes no pictures")
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise OptionError("expected bytes of the shape (height, width, 3)", option="pixels")
        return self._items(pixels)

    def sound(self, samples: NDArray[np.float32]) -> list[int | PromptItem]:
        """A part of a prompt, from one channel at `sample_rate`."""
        if self.sample_rate is None:
            raise OptionError("this model's projector takes no sound")
        if samples.ndim != 1 or not samples.size or not np.isfinite(samples).all():
            raise OptionError("expected one channel of finite samples", option="samples")
        return self._items(samples.astype(np.float32))

    def forget(self) -> None:
        """Drops the kept embeddings."""
        with self._lock:
            self._kept.clear()

    def _items(self, data: NDArray[np.uint8] | NDArray[np.float32]) -> list[int | PromptItem]:
        content = data.shape, hashlib.sha256(np.ascontiguousarray(data).data).digest()
        with native_errors():
            parts = self._native.split(data)
        return [
            part if isinstance(part, int) else self._item((content, index), part)
            for index, part in enumerate(parts)
        ]

    def _item(self, key: Hashable, chunk: tokenloom_native.Chunk) -> PromptItem:
        # The item outlives its request in the cache's records, and must not keep the pixels.
        embeddings = cache(partial(self._encoded, key, [chunk]))
        coordinates = None
        if (at_start := self._native.coordinates(chunk, 0)) is not None:
            # Some coordinates move with the item's position, and the others stay.
            moves = np.subtract(self._native.coordinates(chunk, 1), at_start)  # type: ignore[arg-type]
            coordinates = partial(_moved, at_start, moves)
        return PromptItem(key, chunk.cells, chunk.positions, embeddings, True, coordinates, chunk.is_causal)

    def _encoded(self, key: Hashable, pending: list[tokenloom_native.Chunk]) -> NDArray[np.float32]:
        # Another thread may finish first, and the cache may drop its rows at once.
        chunks = pending.copy()
        if (rows := self._known(key)) is None:
            with self._encoding, native_errors():
                if (rows := self._known(key)) is None:
                    rows = self._native.encode(chunks[0])
                    with self._lock:
                        if rows.nbytes <= _KEPT_BYTES:
                            self._kept[key] = rows
        pending.clear()
        return rows

    def _known(self, key: Hashable) -> NDArray[np.float32] | None:
        with self._lock:
            return self._kept.get(key)


def _moved(at_start: NDArray[np.int32], moves: NDArray[np.int32], position: int) -> NDArray[np.int32]:
    return at_start + moves * np.int32(position)
