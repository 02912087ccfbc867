"""llama.cpp's own samplers, over `Candidates`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._runtime import failure, ffi, lib, owned
from .candidates import Candidates
from .errors import NativeError
from .model import Model

_PLAIN = frozenset(
    {"dist", "top_k", "top_p", "min_p", "typical", "temp_ext", "xtc", "top_n_sigma"}
    | {"mirostat", "mirostat_v2", "adaptive_p"}
)


class LlamaSampler:
    """One of llama.cpp's samplers. The class methods make them."""

    def __init__(self, pointer: Any, n_vocab: int, model: Model | None = None) -> None:
        self._pointer = owned(pointer, lib.llama_sampler_free, "create a sampler")
        self._n_vocab = n_vocab
        self._model = model

    @classmethod
    def named(cls, name: str, n_vocab: int, *arguments: float) -> Self:
        """Calls `llama_sampler_init_NAME`, for the samplers that take only numbers."""
        if name not in _PLAIN:
            raise NativeError(f"llama.cpp has no plain sampler named {name!r}")
        return cls(getattr(lib, f"llama_sampler_init_{name}")(*arguments), n_vocab)

    @classmethod
    def penalties(cls, n_vocab: int, last_n: int, repeat: float, frequency: float, presence: float) -> Self:
        return cls(lib.tl_sampler_init_penalties(n_vocab, last_n, repeat, frequency, presence), n_vocab)

    @classmethod
    def logit_bias(cls, n_vocab: int, biases: Mapping[int, float]) -> Self:
        return cls(lib.llama_sampler_init_logit_bias(n_vocab, len(biases), list(biases.items())), n_vocab)

    @classmethod
    def dry(
        cls,
        model: Model,
        multiplier: float,
        base: float,
        allowed_length: int,
        last_n: int,
        breakers: Sequence[str],
    ) -> Self:
        _held = model.hold()
        texts = [ffi.new("char[]", breaker.encode()) for breaker in breakers]
        pointer = lib.tl_sampler_init_dry(
            model.vocab_pointer, multiplier, base, allowed_length, last_n, texts, len(texts)
        )
        return cls(pointer, model.n_vocab)

    @classmethod
    def infill(cls, model: Model) -> Self:
        _held = model.hold()
        return cls(lib.llama_sampler_init_infill(model.vocab_pointer), model.n_vocab, model)

    @staticmethod
    def sample(chain: Sequence["LlamaSampler"], logits: NDArray[np.float32], room: Candidates) -> int:
        """Chooses a token as llama.cpp itself would, listing the whole row in `room`'s buffer."""
        _held = [sampler._model.hold() for sampler in chain if sampler._model]
        pointers = [sampler._pointer for sampler in chain]
        row = ffi.from_buffer(f"float[{room.n_vocab}]", logits)
        token: int = lib.tl_sampler_sample(pointers, len(chain), row, room.n_vocab, room.llama_array().data)
        if token < 0:
            raise failure("sample")
        return token

    def apply(self, candidates: Candidates) -> None:
        _held = self._model and self._model.hold()
        array = candidates.llama_array()
        if not lib.tl_sampler_apply(self._pointer, array):
            raise failure("apply a sampler")
        # Several samplers edit logits and leave this flag set.
        array.sorted = False
        if array.selected >= 0:
            candidates.selected = array.data[array.selected].id
            array.selected = -1

    def accept(self, *tokens: int) -> None:
        if not lib.tl_sampler_accept(self._pointer, self._n_vocab, tokens, len(tokens)):
            raise failure("give a token to a sampler")

    def copy(self) -> Self:
        return type(self)(lib.tl_sampler_clone(self._pointer), self._n_vocab, self._model)
