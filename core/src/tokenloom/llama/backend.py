import gc
import threading
from collections.abc import Callable, Mapping
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

import numpy as np

import tokenloom_native
from tokenloom_native import CacheFullError

from ..api.backend import Batch, Cell, Logits
from ..api.errors import OptionError
from ..api.native import native_errors
from ..api.vocab import Vocab
from .fitting import MemoryUse, memory_table
from .heads import DraftHead
from .kernels import describe_kernels, with_kernels_that_fit
from .load_options import LoadOptions, context_settings, context_size, placement_of
from .projector import Projector

_WORTH_COLLECTING = 2**25


class LlamaBackend:
    has_checkpoints = True

    def __init__(
        self, path: Path, options: LoadOptions, find_projector: Callable[[], Path | None] = lambda: None
    ) -> None:
        weights = tokenloom_native.Model(path, placement_of(with_kernels_that_fit(path, options)))
        settings = context_settings(options, context_size(options, weights.n_ctx_train), weights)
        self._context = context = tokenloom_native.Context(weights, settings)
        self.vocab = Vocab(weights)
        self.metadata: Mapping[str, str] = weights.metadata
        self.n_ctx, self.n_batch, self.n_slots = context.n_ctx, context.n_batch, context.n_slots
        self.n_spare_slots = context.n_spare_slots
        self.cache_ram = None if options.cache_ram is None else options.cache_ram << 20
        self.rollback_depth = context.n_rollback if context.trim_obstacle else None
        self.truncate, self.share = native_errors()(context.truncate), native_errors()(context.share)
        self.save, self.restore = native_errors()(context.save), native_errors()(context.restore)
        self._hidden_layers: list[int] = []
        """Side by side they make a row of `Batch.hidden`. It only grows, so columns keep their place."""
        self._lock, self._projector_lock = threading.Lock(), threading.Lock()
        self._find_projector, self._uses_gpu = find_projector, options.n_gpu_layers != 0
        self.loaded_projector: Projector | None = None
        self.takes_items = False
        self._is_large = path.stat().st_size > _WORTH_COLLECTING

    def run_batch(self, batch: Batch) -> list[Logits] | None:
        layers = list(batch.hidden_layers or (self._hidden_layers if batch.wants_hidden else ()))
        with native_errors():
            self._context.keep_hidden(layers)
        cells = [*enumerate(batch.entries)] if self.takes_items else []
        if items := {index: cell for index, cell in cells if isinstance(cell, Cell)}:
            rows = self.decode(*_with_items(batch, items), batch.is_causal)
        else:
            rows = self.decode(cast(list[int], batch.entries), batch.slots, batch.positions, batch.wanted)
        if layers and rows is not None:
            with native_errors():
                kept = [self._context.hidden(layer, len(batch.entries)) for layer in layers]
            if all(each is not None for each in kept):
                batch.hidden = np.hstack(cast(list[Logits], kept))
        return rows

    def draft_head(self, path: Path | None) -> DraftHead:
        with native_errors(), self._lock:
            native, context, layers = (
                tokenloom_native.DraftHead(self._context, path),
                self._context,
                self._hidden_layers,
            )
            layers += [layer for layer in dict.fromkeys(native.layers) if layer not in layers]
            starts = dict(zip(layers, accumulate(map(context.hidden_width, layers), initial=0), strict=False))
            columns = [
                starts[layer] + i for layer in native.layers for i in range(context.hidden_width(layer))
            ]
        return DraftHead(native, columns, self.n_slots)

    def projector(self) -> Projector:
        with self._projector_lock, native_errors():
            if self.loaded_projector is None:
                if (path := self._find_projector()) is None:
                    raise OptionError(
                        "this model has no projector, so it takes no pictures or sound: "
                        "load a model that can see or hear, with mmproj if it is a file"
                    )
                model, settings = self._context.model, self._context.settings
                native = tokenloom_native.Projector(path, model, settings, use_gpu=self._uses_gpu)
                self.loaded_projector = Projector(native)
                self.takes_items = True
            return self.loaded_projector

    def decode(self, *batch: Any) -> list[Logits] | None:
        """Takes what the native context's method does."""
        with native_errors():
            try:
                return self._context.decode(*batch)
            except CacheFullError:
                return None

    def memory(self) -> list[MemoryUse]:
        with native_errors():
            return memory_table(tokenloom_native.measure_memory(self._context))

    def describe_kernels(self) -> str:
        with native_errors():
            return describe_kernels(self._context)

    def close(self) -> None:
        self._is_large, self.loaded_projector = False, None
        self._context.close()
        self.vocab.close()

    def __del__(self, collect: Callable[[], int] = gc.collect) -> None:
        # The vocabulary holds the weights, and the tables that plugins keep in it point back at it.
        if "vocab" in vars(self):
            vars(self).pop("vocab").forget()
        if vars(self).get("_is_large"):
            vars(self).clear()
            collect()


def _with_items(batch: Batch, cells: Mapping[int, Cell]) -> tuple[Any, ...]:
    tokens, positions = batch.entries.copy(), batch.positions.copy()
    embeddings, coordinates = {}, {}
    grid_of = cache(lambda item, start: item.coordinates(start))
    for index, (item, row) in cells.items():
        tokens[index], embeddings[index] = 0, item.embeddings()[row]
        if item.coordinates is None:
            positions[index] += row
        else:
            coordinates[index] = grid_of(item, positions[index])[row]
    return tokens, batch.slots, positions, batch.wanted, embeddings, coordinates


def vocab_of(path: Path) -> Vocab:
    with native_errors():
        return Vocab(tokenloom_native.Model(path, vocab_only=True))
