"""Draft heads: one small layer that predicts from a token and the model's hidden state before it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._runtime import after_long_call, failure, ffi, keeping, lib, owned
from .context import Context, has_layer_inputs
from .errors import CacheFullError, NativeError
from .model import Model

Floats = NDArray[np.float32]

# llama.cpp cannot be asked which graphs offer this, and aborts on the others. See its src/models.
_WITH_MTP = (
    "bailingmoe3 cohere2moe deepseek2 deepseek32 deepseek4 deepseek41 glm-dsa glm4moe glm5-next hy_v3 mellum "
    "mimo2 nemotron_h_moe qwen35 qwen35moe qwen3next qwen4exp step35 xing4_0"
)


class DraftHead:
    """The target's own MTP head, or the EAGLE3 head in a file. It has a cache with the target's slots."""

    def __init__(self, target: Context, path: Path | None) -> None:
        self._is_mtp = path is None
        model = target.model if path is None else Model(path, target.model.placement)
        self.layers = _mtp_layers(model) if path is None else _eagle_layers(model, target.model)
        """The target's hidden states that it reads."""
        held = model.hold(), target.model.hold(), target.hold()
        params = replace(target.settings, n_rollback=0, swa_full=True).params()
        params.ctx_other = target.hold()
        if path is None:
            params.ctx_type = lib.LLAMA_CONTEXT_TYPE_MTP
        free = keeping(held, lib.tl_context_free)
        try:
            self._pointer = owned(
                lib.tl_context_new(held[0], params), free, "create the draft head's context"
            )
        finally:
            after_long_call()
        lib.tl_hidden_enable(self._pointer, lib.TL_LAST_STATE, True)
        self._batch = owned(lib.tl_batch_new(self._pointer), lib.llama_batch_ext_free, "create a batch")
        self._n_vocab, self._n_batch = model.n_vocab, lib.llama_n_batch(self._pointer)
        self.width: int = lib.llama_model_n_embd_out(held[0])
        self.depth = 1 if self._is_mtp and lib.llama_model_n_layer_nextn(held[0]) > 1 else None
        """How many tokens it can draft. The first of several heads is trained for one."""

    def states(self, hidden: Floats) -> Floats:
        """What `run` takes, from one pass's rows of `layers` side by side."""
        if self._is_mtp:
            return hidden.copy()
        rows = ffi.from_buffer("float[]", np.ascontiguousarray(hidden))
        encoded = lib.tl_head_encode(self._pointer, self._batch, len(hidden), rows, hidden.shape[1])
        after_long_call()
        if not encoded:
            raise failure("run the draft head's encoder")
        return _copied(encoded, len(hidden) * self.width).reshape(-1, self.width)

    def run(self, slot: int, index: int, tokens: Sequence[int], states: Floats) -> tuple[Floats, Floats]:
        """Feeds a text's tokens from `index` on, which is at least 1, each with the state before it.

        Returns the logits of the next token, and the head's own guess at the last one's state.
        """
        if not 0 < len(tokens) == len(states) or states.shape[1:] != (self.width,) or index < 1:
            raise NativeError("a draft head needs one state for each token")
        outputs = ffi.new("float *[2]")
        # An EAGLE3 head is trained with the position of the state, and an MTP head with that of the token.
        position = index - (not self._is_mtp)
        # A head's graph does not pick the wanted rows out of a batch, so the last token goes alone.
        for start, stop in pairwise(
            [*range(0, len(tokens) - 1, self._n_batch), len(tokens) - 1, len(tokens)]
        ):
            rows = ffi.from_buffer("float[]", np.ascontiguousarray(states[start:stop], np.float32))
            where = self._pointer, self._batch, self._is_mtp, slot, position + start
            wanted = outputs if stop == len(tokens) else ffi.NULL
            status = lib.tl_head_decode(
                *where, stop - start, list(tokens[start:stop]), rows, self.width, wanted
            )
            after_long_call()
            if status == lib.TL_CACHE_FULL:
                raise CacheFullError("the draft head's context is full")
            if status != lib.TL_OK:
                raise failure("run the draft head")
        return _copied(outputs[0], self._n_vocab), _copied(outputs[1], self.width)

    def clear(self, slot: int) -> None:
        lib.tl_cache_cut(self._pointer, slot, slot, 0, 0, ffi.NULL, 0)


def _copied(pointer: Any, count: int) -> Floats:
    return np.frombuffer(ffi.buffer(pointer, 4 * count), np.float32).copy()


def _architecture(model: Model) -> str:
    return model.metadata.get("general.architecture", "")


def _mtp_layers(model: Model) -> list[int]:
    weights = model.hold()
    name = f"blk.{lib.llama_model_n_layer(weights)}.nextn.eh_proj.weight"
    if not lib.llama_model_n_layer_nextn(weights) or not model.has_tensor(name):
        raise NativeError("the model has no MTP head")
    if _architecture(model) not in _WITH_MTP.split():
        raise NativeError(f"llama.cpp cannot run the MTP head of the architecture {_architecture(model)!r}")
    if not model.placement.load_mtp:
        raise NativeError("the model was loaded without its MTP head: see load_mtp")
    return [lib.TL_LAST_STATE]


def _eagle_layers(head: Model, target: Model) -> list[int]:
    ours, theirs, kind = head.hold(), target.hold(), _architecture(target)
    if _architecture(head) != "eagle3" or lib.llama_model_n_layer(ours) != 1:
        raise NativeError(f"{head.path} is no EAGLE3 head: its architecture is {_architecture(head)!r}")
    if not has_layer_inputs(target):
        raise NativeError(f"llama.cpp gives a draft head no hidden states for the architecture {kind!r}")
    layers = list(lib.llama_model_target_layer_ids(ours)[0 : lib.llama_model_target_layer_ids_n(ours)])
    n_layers, width = lib.llama_model_n_layer(theirs), lib.llama_model_n_embd(theirs)
    borrows = not all(map(head.has_tensor, ("token_embd.weight", "output.weight")))
    if (
        head.metadata.get("eagle3.target_hidden_size") != str(width)
        or head.n_vocab != target.n_vocab
        or (borrows and lib.llama_model_n_embd(ours) != width)
        or not all(0 <= layer < n_layers + (kind in _WITH_MTP.split()) for layer in layers)
    ):
        raise NativeError(f"{head.path} was made for another model: its width, vocabulary or layers differ")
    return [lib.TL_LAST_STATE if layer == n_layers else layer for layer in layers]
