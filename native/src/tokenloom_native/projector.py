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
from .settings import ContextSettings

_extension = load_extension("_media")
_ffi, _mtmd = _extension.ffi, _extension.lib

# As in llama.cpp's llm_arch_supports_mixed_batch.
_TOKENS_APART = {"cogvlm", "deepseek4", "deepseek41", "graniteswitch", "limite", "inkling2", "inkling2_loop"}
_FEWEST_CELLS = 256


class Chunk(NamedTuple):
    """A tile of a picture or a stretch of sound, ready for the encoder."""

    cells: int
    positions: int
    is_causal: bool
    pointer: Any
    owner: Any


class Projector:
    """libmtmd's encoder, which turns pictures and sound into a model's input embeddings."""

    def __init__(self, path: Path, model: Model, settings: ContextSettings, *, use_gpu: bool) -> None:
        weights, n_threads = model.hold(), settings.n_threads
        free = keeping(weights, _mtmd.mtmd_free)
        Threads.require(n_threads)
        fields = {"n_threads": n_threads, "use_gpu": use_gpu, "most_cells": _most_cells(path, settings)}
        job = _on_file("tl_media_load", path, model=weights, **fields)
        self._pointer = _ffi.gc(job.projector, free)
        self._width, self._n_threads, self._lock = job.width, n_threads, threading.Lock()
        architecture = model.metadata.get("general.architecture")
        self.sees: bool = _mtmd.mtmd_support_vision(self._pointer)
        self.sample_rate: int | None = max(_mtmd.mtmd_get_audio_sample_rate(self._pointer), 0) or None
        if architecture in _TOKENS_APART:
            raise NativeError(
                f"pictures and sound for architecture {architecture!r} need passes without tokens, "
                "which tokenloom does not support. The model still takes text"
            )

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
            elif count:
                is_causal = not _mtmd.mtmd_decode_use_non_causal(self._pointer, chunk)
                parts.append(Chunk(count, _mtmd.mtmd_input_chunk_get_n_pos(chunk), is_causal, chunk, chunks))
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

    def coordinates(self, chunk: Chunk, start: int) -> NDArray[np.int32] | None:
        """For M-RoPE, each cell's four, if the chunk stands at the position `start`."""
        if not _mtmd.mtmd_decode_use_mrope(self._pointer):
            return None
        if not (picture := _mtmd.mtmd_input_chunk_get_tokens_image(chunk.pointer)):
            return np.arange(start, start + chunk.cells, dtype=np.int32)[:, None].repeat(4, axis=1)
        places = (
            _mtmd.mtmd_image_tokens_get_decoder_pos(picture, start, cell) for cell in range(chunk.cells)
        )
        return np.array([(place.t, place.y, place.x, place.z) for place in places], np.int32)


def estimate_projector(path: Path, settings: ContextSettings, *, use_gpu: bool) -> tuple[int, int]:
    """The bytes that loading would take on the host and on the GPU."""
    job = _estimate(path, use_gpu=use_gpu, most_cells=_most_cells(path, settings))
    return job.host_bytes, job.gpu_bytes


def _most_cells(path: Path, settings: ContextSettings) -> int:
    """Qwen-VL would make a photo fill a context of 4,096, and a non-causal picture must fit in a pass."""
    own = _estimate(path)
    room = max(settings.n_ctx // 4, _FEWEST_CELLS)
    room = min(room, settings.n_batch) if own.non_causal else room
    return room if own.most_cells > room else 0


def _estimate(path: Path, **fields: Any) -> Any:
    return _on_file("tl_media_estimate", path, alone=True, n_threads=1, **fields)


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
