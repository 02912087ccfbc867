"""libmtmd's encoders for pictures and sound. Importing this loads libmtmd."""

import os
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._loader import load_extension
from ._runtime import after_long_call, failure, keeping, lib
from .context import Threads
from .errors import NativeError
from .model import Model, require_gguf

_extension = load_extension("_media")
_ffi, _mtmd = _extension.ffi, _extension.lib

# As in llama.cpp's llm_arch_supports_mixed_batch.
_TOKENS_APART = {"cogvlm", "deepseek4", "deepseek41", "graniteswitch", "limite", "inkling2", "inkling2_loop"}


class Chunk(NamedTuple):
    """A tile of a picture or a stretch of sound, ready for the encoder."""

    cells: int
    pointer: Any
    owner: Any


class Projector:
    def __init__(self, path: Path, model: Model, *, n_threads: int, use_gpu: bool) -> None:
        weights = model.hold()
        free = keeping(weights, _mtmd.mtmd_free)
        Threads.require(n_threads)
        job = _on_file("tl_media_load", path, model=weights, n_threads=n_threads, use_gpu=use_gpu)
        self._pointer = _ffi.gc(job.projector, free)
        self._width, self._n_threads, self._lock = job.width, n_threads, threading.Lock()
        self._architecture = architecture = model.metadata.get("general.architecture")
        self.sees: bool = _mtmd.mtmd_support_vision(self._pointer)
        self.sample_rate: int | None = max(_mtmd.mtmd_get_audio_sample_rate(self._pointer), 0) or None
        if _mtmd.mtmd_decode_use_mrope(self._pointer):
            raise self._unsupported("M-RoPE positions")
        if architecture in _TOKENS_APART:
            raise self._unsupported("passes without tokens")

    def split(self, data: NDArray[Any]) -> list[int | Chunk]:
        """RGB pixels or mono samples as the chunks, and the tokens around them, that stand in a prompt."""
        data = np.ascontiguousarray(data, np.uint8 if data.ndim == 3 else np.float32)
        height, width = data.shape[:2] if data.ndim == 3 else (0, len(data))
        chunks = _ffi.gc(_mtmd.mtmd_input_chunks_init(), _mtmd.mtmd_input_chunks_free)
        fields = {"data": _ffi.from_buffer(data), "width": width, "height": height, "chunks": chunks}
        _run("tl_media_split", "prepare the picture or sound", projector=self._pointer, **fields)
        parts: list[int | Chunk] = []
        for index in range(_mtmd.mtmd_input_chunks_size(chunks)):
            chunk = _mtmd.mtmd_input_chunks_get(chunks, index)
            count = _mtmd.mtmd_input_chunk_get_n_tokens(chunk)
            if _mtmd.mtmd_input_chunk_get_type(chunk) == _mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                parts.extend(_mtmd.mtmd_input_chunk_get_tokens_text(chunk, _ffi.new("size_t *"))[0:count])
            elif _mtmd.mtmd_decode_use_non_causal(self._pointer, chunk):
                raise self._unsupported("non-causal attention")
            elif count:
                parts.append(Chunk(count, chunk, chunks))
        if -1 in parts:
            raise NativeError("the projector is for another model: this one lacks the tokens that it needs")
        return parts

    def encode(self, chunk: Chunk) -> NDArray[np.float32]:
        """A row for each cell. It may run beside the model's passes."""
        Threads.require(self._n_threads)
        with self._lock:
            job = _run("tl_media_encode", "encode", projector=self._pointer, chunk=chunk.pointer)
            rows = _ffi.buffer(job.embeddings, 4 * chunk.cells * self._width)
            return np.frombuffer(rows, np.float32).reshape(chunk.cells, -1).copy()

    def _unsupported(self, need: str) -> NativeError:
        return NativeError(
            f"pictures and sound for architecture {self._architecture!r} need {need}, "
            "which tokenloom does not support. The model still takes text"
        )


def estimate_projector(path: Path, *, use_gpu: bool) -> tuple[int, int]:
    """The bytes that loading would take on the host and on the GPU."""
    job = _on_file("tl_media_estimate", path, alone=True, n_threads=1, use_gpu=use_gpu)
    return job.host_bytes, job.gpu_bytes


def _on_file(function: str, file: Path, **fields: Any) -> Any:
    require_gguf(file)
    return _run(function, f"load the projector {file}", path=_ffi.new("char[]", os.fsencode(file)), **fields)


def _run(function: str, action: str, *, alone: bool = False, **fields: Any) -> Any:
    job = _ffi.new("struct tl_media_job *", fields)
    done = (lib.tl_run_alone if alone else lib.tl_run)(_ffi.addressof(_mtmd, function), job)
    after_long_call()
    if not done:
        raise failure(action)
    return job
