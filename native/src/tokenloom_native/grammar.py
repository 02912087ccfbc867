from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._runtime import after_long_call, failure, ffi, lib, owned
from .model import Model


class LlamaGrammar:
    """llama.cpp's GBNF matcher, which here refuses a wrong token instead of aborting."""

    def __init__(self, model: Model, pointer: Any) -> None:
        self._model = model
        self._pointer = owned(pointer, lib.llama_sampler_free, "build the grammar")

    @classmethod
    def parse(cls, model: Model, text: str, root: str = "root") -> Self:
        _held = model.hold()
        pointer = lib.tl_grammar_new(model.vocab_pointer, text.encode(), root.encode())
        try:
            return cls(model, pointer)
        finally:
            after_long_call()

    def mask(self) -> NDArray[np.uint32]:
        """One bit for each token, set if it may come next."""
        _held, n_vocab = self._model.hold(), self._model.n_vocab
        words = np.zeros((n_vocab + 31) // 32, np.uint32)
        if not lib.tl_grammar_mask(self._pointer, n_vocab, ffi.from_buffer("uint32_t[]", words)):
            raise failure("compute the grammar's mask")
        return words

    def allows(self, token: int) -> bool:
        return self._try(token, consume=False)

    def consume(self, token: int) -> bool:
        """Returns False for a token that the grammar refuses."""
        return self._try(token, consume=True)

    def copy(self) -> Self:
        _held = self._model.hold()
        return type(self)(self._model, lib.tl_sampler_clone(self._pointer))

    def _try(self, token: int, consume: bool) -> bool:
        _held = self._model.hold()
        verdict = lib.tl_grammar_try(self._pointer, self._model.n_vocab, token, consume)
        if verdict < 0:
            raise failure("match a token")
        return bool(verdict)
