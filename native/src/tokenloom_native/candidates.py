from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._runtime import ffi, lib, owned

_ENTRY = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
_PROBLEMS = {lib.TL_HEALTHY: None, lib.TL_EMPTY: "empty", lib.TL_NOT_FINITE: "not_finite"}


class Candidates:
    """The tokens that may come next, in the buffer that llama.cpp's samplers work on too.

    `ids`, `logits` and `probs` are views in no fixed order, which last until the next cut.
    A logit of -inf removes its token. Cuts made before any view is read never list the vocabulary.
    """

    def __init__(self, n_vocab: int) -> None:
        if n_vocab < 1:
            raise ValueError("a vocabulary has at least one token")
        self.n_vocab = n_vocab
        entries = np.zeros(n_vocab, _ENTRY)
        self._ids, self._logits, self._probs = entries["id"], entries["logit"], entries["p"]
        self._ids.flags.writeable = self._probs.flags.writeable = False
        self._entries = ffi.from_buffer("llama_token_data[]", entries)
        pointer = lib.tl_candidates_new(n_vocab, self._entries)
        self._pointer = owned(pointer, lib.tl_candidates_free, "allocate the candidates")
        self._borrowed: tuple[Any, Any] | None = None
        self.selected: int | None = None
        """The token that a stage picked, in place of the draw."""

    @classmethod
    def from_logits(cls, logits: ArrayLike, mask: NDArray[np.uint32] | None = None) -> "Candidates":
        """Candidates whose ids are the indices of `logits`."""
        row = np.ascontiguousarray(logits, np.float32)
        candidates = cls(len(row))
        candidates.reset(row, mask)
        return candidates

    def reset(self, logits: NDArray[np.float32], mask: NDArray[np.uint32] | None = None) -> str | None:
        """Starts over from a row of logits, which is never written to. Returns as `settle` does."""
        if logits.dtype != np.float32 or logits.shape != (self.n_vocab,):
            raise ValueError(f"logits must be {self.n_vocab} float32 values")
        if mask is not None and (mask.dtype != np.uint32 or mask.size * 32 < self.n_vocab):
            raise ValueError(f"a mask must be uint32 words with {self.n_vocab} bits")
        words = ffi.NULL if mask is None else ffi.from_buffer("uint32_t[]", mask)
        self._borrowed = ffi.from_buffer("float[]", logits), words
        self.selected = None
        return _PROBLEMS[lib.tl_candidates_reset(self._pointer, *self._borrowed)]

    def __len__(self) -> int:
        size: int = self.llama_array().size
        return size

    @property
    def ids(self) -> NDArray[np.int32]:
        """The token ids, read-only."""
        return self._ids[: len(self)]

    @property
    def logits(self) -> NDArray[np.float32]:
        """The scores, in the order of `ids`. Write to them to reweigh tokens."""
        array = self.llama_array()
        array.sorted = False
        return self._logits[: array.size]

    @logits.setter
    def logits(self, values: ArrayLike) -> None:
        self.logits[:] = values

    @property
    def probs(self) -> NDArray[np.float32]:
        """The softmax of `logits` as they are now."""
        return self._probs[: lib.tl_candidates_softmax(self._pointer)]

    def mask_allows(self, token: int) -> bool:
        """Whether the token was among the candidates before any stage ran."""
        words = self._borrowed and self._borrowed[1]
        return not words or bool(words[token >> 5] >> (token & 31) & 1)

    def keep(self, wanted: ArrayLike) -> None:
        """Keeps the candidates picked by one boolean for each, or by an array of their indices."""
        flags = np.ascontiguousarray(wanted)
        if flags.dtype != np.bool_:
            indices, flags = flags, np.zeros(len(self), np.bool_)
            flags[indices if indices.size else slice(0)] = True
        if flags.shape != (len(self),):
            raise ValueError(f"keep() got {flags.size} flags for {len(self)} candidates")
        lib.tl_candidates_keep(self._pointer, ffi.from_buffer("uint8_t[]", flags))

    def ban(self, tokens: Sequence[int]) -> None:
        """Removes these token ids."""
        if len(tokens):
            lib.tl_candidates_ban(self._pointer, list(tokens), len(tokens))

    def keep_top_k(self, k: int) -> None:
        """Keeps the k best, best first. Equal logits rank by token id."""
        if k < 1:
            raise ValueError("k must be at least 1")
        lib.tl_candidates_top_k(self._pointer, min(k, self.n_vocab))

    def keep_top_p(self, p: float, min_keep: int = 1) -> None:
        """Keeps the fewest best candidates whose probabilities reach p."""
        if p < 1:
            lib.tl_candidates_top_p(self._pointer, max(p, 0), self._at_least_one(min_keep))

    def keep_min_p(self, p: float, min_keep: int = 1) -> None:
        """Keeps the candidates at least p times as likely as the best."""
        if p > 0:
            lib.tl_candidates_min_p(self._pointer, p, self._at_least_one(min_keep))

    def sort(self) -> None:
        """Puts the best first."""
        self.keep_top_k(self.n_vocab)

    def divide_logits(self, divisor: float) -> None:
        """Applies a temperature, which must be positive."""
        if not divisor > 0:
            raise ValueError("the divisor must be positive")
        lib.tl_candidates_divide(self._pointer, divisor)

    def log_total(self) -> float:
        """What to subtract from a logit to get its log-probability."""
        total: float = lib.tl_candidates_log_total(self._pointer)
        return total

    def settle(self) -> str | None:
        """Drops the candidates at -inf. Returns "empty", "not_finite", or None if a draw can be made."""
        return _PROBLEMS[lib.tl_candidates_settle(self._pointer)]

    def draw(self, seed: int, position: int, attempt: int = 0) -> int:
        """Samples from the softmax. The result depends on the arguments, not on the list's order."""
        if self.selected is not None:
            return self.selected
        token: int = lib.tl_candidates_draw(self._pointer, seed, position, attempt)
        return token

    def llama_array(self) -> Any:
        """The `llama_token_data_array *` over the buffer."""
        return lib.tl_candidates_list(self._pointer)

    def _at_least_one(self, count: int) -> int:
        return min(max(count, 1), self.n_vocab)


def select_kernels(*, portable: bool = False) -> str:
    """Switches the whole process between the CPU's widest kernels and the portable ones."""
    name: bytes = ffi.string(lib.tl_select_kernels(portable))
    return name.decode()
