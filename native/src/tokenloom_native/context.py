import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._runtime import after_long_call, failure, ffi, keeping, lib, owned
from .errors import CacheFullError, NativeError
from .model import Model
from .settings import ContextSettings

# llama.cpp cannot be asked which graphs offer them, and aborts on the others. See its src/models.
_WITH_LAYER_INPUTS = (
    "bailingmoe3 clover_moe deepseek4 deepseek41 flint gemma4 gpt-oss granite granite_swa granitehybrid "
    "granitemoe graniteswitch hunyuan-dense hunyuan_vl k2-horizon lfm2 lfm2moe lfm3 llama maion-coder mimo2 "
    "minicpm minimax-01 minimax-m2 minimax-m3 mistral-large4 muse-glimmer muse-spark nanbeige nemotron_h "
    "nemotron_h_moe qwen3 qwen35 qwen35moe qwen3moe qwen3next qwen3vl qwen4exp ricursive sensenova_u1 zaya1"
)


class Threads:
    """OpenMP's threads do not survive a fork, and it would wait for them for ever."""

    have_run = are_lost = False

    @classmethod
    def require(cls, count: int) -> None:
        if count > 1 and cls.are_lost:
            raise NativeError(
                "this process was forked after a model had run on several threads, which hangs llama.cpp: "
                'start processes with multiprocessing.get_context("spawn"), or load with n_threads=1'
            )
        cls.have_run |= count > 1


os.register_at_fork(after_in_child=lambda: setattr(Threads, "are_lost", Threads.have_run))


class Context:
    """One cache of `n_ctx` cells, shared by `n_slots` sequences. One thread uses it at a time."""

    def __init__(self, model: Model, settings: ContextSettings) -> None:
        weights = model.hold()
        params, self._tap = settings.params(), None
        if not has_layer_inputs(model):
            self._tap = ffi.gc(lib.tl_tap_new(), lib.tl_tap_free)
            lib.tl_tap_attach(self._tap, ffi.addressof(params))
        free = keeping((weights, self._tap), lib.tl_context_free)
        if lib.llama_model_has_encoder(weights) or lib.llama_model_is_diffusion(weights):
            raise _not_generative(model)
        try:
            context = owned(lib.tl_context_new(weights, params), free, "create a context")
        finally:
            after_long_call()
        if not lib.llama_get_memory(context):
            raise _not_generative(model)
        self._pointer, self.model, self.settings = context, model, settings
        self._hidden_layers: set[int] = set()
        self._batch = owned(lib.tl_batch_new(context), lib.llama_batch_ext_free, "create a batch")
        self._row_bytes = 4 * model.n_vocab
        self.n_ctx: int = min(settings.n_ctx, lib.llama_n_ctx_seq(context))
        self.n_batch: int = lib.llama_n_batch(context)
        self.n_slots, self.n_spare_slots = settings.n_slots, settings.n_spare_slots
        self.n_rollback: int = lib.llama_n_rs_seq(context)
        """How many tokens of a short pass the cache can take back, if it has a `trim_obstacle`."""
        self.trim_obstacle: str | None = None
        """Why the cache cannot be cut at any length, if it cannot."""
        if model.has_recurrent_state:
            self.trim_obstacle = "the model's recurrent state cannot be taken back"
        elif lib.llama_model_n_swa(weights) > 0 and not settings.swa_full:
            self.trim_obstacle = "a sliding-window cache forgets old tokens unless swa_full is set"
            # A pass overwrites only cells that were already outside the window of its first token.
            self.n_rollback = self.n_batch - 1

    def decode(
        self,
        tokens: Sequence[int],
        slots: Sequence[int],
        positions: Sequence[int],
        wanted: Sequence[bool],
        embeddings: Mapping[int, NDArray[np.float32]] | None = None,
        coordinates: Mapping[int, NDArray[np.int32]] | None = None,
        is_causal: bool = True,
    ) -> list[NDArray[np.float32]]:
        """Runs one batch and returns the wanted logits, as views that last until the next call.

        `embeddings` stand in place of the tokens at their indices, and M-RoPE's four `coordinates`
        in place of the positions.
        """
        context = self.hold()
        Threads.require(self.settings.n_threads)
        if not len(tokens) == len(slots) == len(positions) == len(wanted):
            raise NativeError("a batch needs one slot, position and flag for each token")
        rows = ffi.new("float *[]", sum(wanted))
        # Each array is held in its dict for as long as its pointer is in use.
        inputs = {index: np.ascontiguousarray(row, np.float32) for index, row in (embeddings or {}).items()}
        places = {index: np.ascontiguousarray(row, np.int32) for index, row in (coordinates or {}).items()}
        widths = set(map(len, inputs.values())) or {0}
        if len(widths) > 1 or any(len(place) != 4 for place in places.values()):
            raise NativeError("a batch's embeddings need one width, and its coordinates four numbers each")
        cells = len(tokens), tokens, slots, positions, wanted
        given = (
            _pointers("float", inputs, len(tokens)),
            widths.pop(),
            _pointers("int32_t", places, len(tokens)),
        )
        status = lib.tl_decode(context, self._batch, *cells, *given, is_causal, rows)
        after_long_call()
        if status == lib.TL_CACHE_FULL:
            raise CacheFullError("the context is full")
        if status != lib.TL_OK:
            raise failure("run the model")
        return [np.frombuffer(ffi.buffer(row, self._row_bytes), np.float32) for row in rows]

    def keep_hidden(self, layers: Sequence[int]) -> None:
        """Has the next pass keep these layers' inputs. The first layer's may be missing."""
        if self._tap is not None:
            tapped = [layer for layer in layers if layer != lib.TL_LAST_STATE]
            lib.tl_tap_select(self._tap, tapped, len(tapped))
            layers = [layer for layer in layers if layer not in tapped]
        for layer in set(layers) - self._hidden_layers:
            if not lib.tl_hidden_enable(self.hold(), layer, False):
                raise failure("keep hidden states")
            self._hidden_layers.add(layer)

    def hidden_width(self, layer: int) -> int:
        of = lib.llama_model_n_embd_out if layer == lib.TL_LAST_STATE else lib.llama_model_n_embd
        return int(of(self.model.hold()))

    def hidden(self, layer: int, count: int) -> NDArray[np.float32] | None:
        """A view of a kept layer's state for each of the last pass's `count` tokens, if the graph has it."""
        width = self.hidden_width(layer)
        if layer in self._hidden_layers:
            if not (rows := lib.tl_hidden_rows(self.hold(), layer)):
                raise failure("read hidden states")
        elif self._tap is None or not (rows := lib.tl_tap_rows(self._tap, layer, count * width)):
            return None
        return np.frombuffer(ffi.buffer(rows, 4 * count * width), np.float32).reshape(count, width)

    def truncate(self, slot: int, length: int) -> int:
        """Keeps a slot's first `length` positions, or none where that is impossible. Returns the count."""
        return self.share(slot, slot, length)

    def share(
        self, source: int, slot: int, length: int, checkpoint: tuple[int, NDArray[np.uint8]] | None = None
    ) -> int:
        """Like `truncate`, but the tokens come from `source`, whose cells are then shared.

        Where they cannot be cut there, it keeps those of `checkpoint`: a length and a state from `save`.
        """
        kept, state = checkpoint or (0, b"")
        data = ffi.from_buffer("uint8_t[]", state)
        count: int = lib.tl_cache_cut(self.hold(), source, slot, length, kept, data, len(state))
        if count < 0:
            raise failure("cut the cache")
        return count

    def save(self, slot: int, most_bytes: int, *, checkpoint: bool = False) -> NDArray[np.uint8] | None:
        """A copy of a slot's state, or of the part that cannot be cut, unless it is over `most_bytes`."""
        size = lib.tl_cache_save(self.hold(), slot, ffi.NULL, 0, checkpoint)
        if not 0 < size <= most_bytes:
            return None
        state = np.empty(size, np.uint8)
        saved = lib.tl_cache_save(self.hold(), slot, ffi.from_buffer("uint8_t[]", state), size, checkpoint)
        return state if saved else None

    def restore(self, slot: int, state: NDArray[np.uint8]) -> bool:
        """Replaces a slot with what `save` gave. Without room for it, empties the slot and returns False."""
        return bool(lib.tl_cache_restore(self.hold(), slot, ffi.from_buffer("uint8_t[]", state), len(state)))

    def close(self) -> None:
        self._pointer = None

    def hold(self) -> Any:
        pointer = self._pointer
        if pointer is None:
            raise NativeError("the model is closed")
        return pointer


def _pointers(kind: str, rows: Mapping[int, NDArray[Any]], count: int) -> Any:
    pointers = ffi.new(f"{kind} *[]", count) if rows else ffi.NULL
    for index, row in rows.items():
        pointers[index] = ffi.from_buffer(f"{kind}[]", row)
    return pointers


def has_layer_inputs(model: Model) -> bool:
    return model.metadata.get("general.architecture") in _WITH_LAYER_INPUTS.split()


def _not_generative(model: Model) -> NativeError:
    architecture = model.metadata.get("general.architecture")
    return NativeError(f"architecture {architecture!r} is not a decoder that writes token by token")
