import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ._loader import ORIGIN
from ._runtime import after_long_call, failure, failure_text, ffi, keeping, lib, llama_version, text_of
from .errors import NativeError
from .settings import ModelParams, Placement


@dataclass(frozen=True)
class TokenTable:
    """A vocabulary's pieces by token id, and its special tokens."""

    pieces: list[bytes]
    control_tokens: list[int]
    end_tokens: list[int]
    suppressed_tokens: list[int]
    bos: int | None
    eos: int | None
    add_bos: bool


class Model:
    """A GGUF file's weights, metadata and tokenizer."""

    def __init__(self, path: Path, placement: Placement | None = None, *, vocab_only: bool = False) -> None:
        require_gguf(path)
        self.path, self.placement = path, placement or Placement()
        params = ModelParams(self.placement)
        params.struct.vocab_only = vocab_only
        free = keeping(params, lib.tl_model_free)
        pointer = lib.tl_model_load(os.fsencode(path), params.struct)
        self._pointer = ffi.gc(pointer, free) if pointer else None
        after_long_call()
        if not pointer:
            raise load_failure(path)
        self.vocab_pointer = lib.llama_model_get_vocab(pointer)
        if lib.llama_vocab_type(self.vocab_pointer) == lib.LLAMA_VOCAB_TYPE_NONE:
            raise NativeError(f"{path} has no vocabulary, so it cannot write text")
        self.n_vocab: int = lib.llama_vocab_n_tokens(self.vocab_pointer)
        self.n_ctx_train: int = lib.llama_model_n_ctx_train(pointer)
        self.metadata = {
            self._read(lib.llama_model_meta_key_by_index, index): self._read(
                lib.llama_model_meta_val_str_by_index, index
            )
            for index in range(lib.llama_model_meta_count(pointer))
        }

    @classmethod
    def from_pieces(cls, pieces: Sequence[bytes], controls: Sequence[str]) -> "Model":
        """A vocabulary alone: `pieces`, then `controls`, of which the first ends generation."""
        escaped = [b"".join(b"\\x%02x" % byte for byte in piece) for piece in pieces]
        texts = [ffi.new("char[]", text) for text in [*escaped, *map(str.encode, controls)]]
        types = [lib.LLAMA_TOKEN_TYPE_NORMAL] * len(pieces)
        types += [lib.LLAMA_TOKEN_TYPE_CONTROL] * len(controls)
        # llama.cpp reads vocabularies only from files, and asserts that no token is listed twice.
        if len({*pieces, *map(str.encode, controls)}) < len(texts) or not all(pieces):
            raise NativeError("the tokens of a vocabulary must be distinct and not empty")
        with TemporaryDirectory() as folder:
            path = Path(folder, "vocab.gguf")
            if not lib.tl_write_vocab(os.fsencode(path), texts, types, len(texts), len(pieces)):
                raise failure("write a vocabulary")
            return cls(path, vocab_only=True)

    def hold(self) -> Any:
        """The model's pointer. While it is referenced, `vocab_pointer` is valid too."""
        pointer = self._pointer
        if pointer is None:
            raise NativeError("the model is closed")
        return pointer

    def close(self) -> None:
        self._pointer = None

    @property
    def has_recurrent_state(self) -> bool:
        return bool(lib.llama_model_is_recurrent(self.hold()) or lib.llama_model_is_hybrid(self.hold()))

    def has_tensor(self, name: str) -> bool:
        return bool(lib.tl_file_has_tensor(os.fsencode(self.path), name.encode()))

    def token_table(self) -> TokenTable:
        vocab = lib.llama_model_get_vocab(_held := self.hold())
        ends, flags = ffi.new("int64_t[]", self.n_vocab), ffi.new("uint8_t[]", self.n_vocab)
        size = lib.tl_vocab_table(vocab, ffi.new("char[1]"), 0, ends, flags)
        if size < 0:
            raise failure("read the vocabulary")
        buffer = ffi.new("char[]", size + 1)
        lib.tl_vocab_table(vocab, buffer, size, ends, flags)
        joined = ffi.unpack(buffer, size)
        flagged = [(token, flag) for token, flag in enumerate(flags) if flag]
        count = ffi.new("int32_t *")
        suppressed = lib.llama_vocab_get_suppress_tokens(vocab, count)
        bos, eos = lib.llama_vocab_bos(vocab), lib.llama_vocab_eos(vocab)
        return TokenTable(
            pieces=[joined[start:end] for start, end in pairwise([0, *ends])],
            control_tokens=[token for token, flag in flagged if flag & lib.TL_TOKEN_CONTROL],
            end_tokens=[token for token, flag in flagged if flag & lib.TL_TOKEN_END],
            suppressed_tokens=[suppressed[i] for i in range(count[0])],
            bos=bos if bos >= 0 else None,
            eos=eos if eos >= 0 else None,
            add_bos=lib.llama_vocab_get_add_bos(vocab),
        )

    def tokenize(self, text: bytes, special: bool) -> list[int]:
        """llama.cpp's tokenization without BOS. With `special`, a control token's text is that token."""
        _held = self.hold()
        capacity = len(text) + 8
        while True:
            buffer = ffi.new("llama_token[]", capacity)
            count = lib.tl_tokenize(self.vocab_pointer, text, len(text), buffer, capacity, special)
            if count < 0:
                raise failure("tokenize the text")
            if count <= capacity:
                tokens: list[int] = ffi.unpack(buffer, count)
                return tokens
            capacity = count

    def _read(self, getter: Callable[..., int], index: int) -> str:
        size = getter(self.hold(), index, ffi.NULL, 0) + 1
        buffer = ffi.new("char[]", size)
        getter(self.hold(), index, buffer, size)
        return text_of(buffer)


def require_gguf(path: Path) -> None:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise NativeError(f"cannot read the model file {path}: {reason}") from error
    if magic != b"GGUF":
        raise NativeError(f"{path} is not a GGUF file: it starts with {magic!r}")


def load_failure(path: Path) -> NativeError:
    return NativeError(f"cannot load {path}: {_explain(failure_text())}")


def _explain(log: str) -> str:
    if unknown := re.search(r"unknown model architecture: ('.*?')", log):
        return (
            f"unknown architecture {unknown[1]}. This is llama.cpp {llama_version()}, from "
            f"{ORIGIN}; a newer model needs a newer one, named in TOKENLOOM_LLAMA_CPP "
            "(docs/installing.md says how)"
        )
    if re.search(r"file bounds|failed to read|remaining|failed to seek", log):
        return f"the file is truncated or corrupt ({log})"
    return log
