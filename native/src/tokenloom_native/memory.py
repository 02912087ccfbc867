"""llama.cpp's memory estimates and fitting. Importing this loads libllama-common."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ._loader import load_extension
from ._runtime import after_long_call, failure, ffi, lib, text_of
from .context import Context
from .model import load_failure, require_gguf
from .settings import ContextSettings, ModelParams, Placement

_extension = load_extension("_fit")


class Buffers(NamedTuple):
    """Bytes on a GPU, on the `Host`, or in another kind of main memory such as `CPU_REPACK`."""

    name: str
    is_gpu: bool
    model: int
    context: int
    compute: int


class Fitted(NamedTuple):
    fits: bool
    placement: Placement
    n_ctx: int


def estimate_memory(path: Path, placement: Placement, settings: ContextSettings) -> list[Buffers]:
    """What loading would allocate. No weights are read."""
    return _buffers(_try_out("tl_estimate", path, ModelParams(placement), settings.params()))


def measure_memory(context: Context) -> list[Buffers]:
    """What a loaded context and its model hold."""
    job = _extension.ffi.new("struct tl_fit_job *", {"loaded_context": (_held := context.hold())})
    if not _run("tl_measure_loaded", job):
        raise failure("measure the context")
    return _buffers(job)


def fit_memory(
    path: Path, placement: Placement, settings: ContextSettings, margin: int, min_ctx: int
) -> Fitted:
    """Shrinks a context of 0 cells, then moves layers off the GPUs, until each has `margin` bytes free."""
    model, context = ModelParams(placement), settings.params()
    job = _try_out("tl_fit", path, model, context, margin=margin, min_ctx=min_ctx)
    shares = list(model.shares)
    while shares and not shares[-1]:
        shares.pop()
    placement = replace(
        placement,
        n_gpu_layers=model.struct.n_gpu_layers,
        tensor_split=tuple(shares) or None,
        override_tensor=model.override_texts() or None,
    )
    return Fitted(job.status == _extension.lib.TL_FITS, placement, context.n_ctx)


def _try_out(function: str, path: Path, model: ModelParams, context: Any, **fields: int) -> Any:
    require_gguf(path)
    pointers = {
        "path": ffi.new("char[]", os.fsencode(path)),
        "model_params": ffi.addressof(model.struct),
        "context_params": ffi.addressof(context),
        "tensor_split": model.shares,
        "overrides": model.overrides,
    }
    job = _extension.ffi.new("struct tl_fit_job *", pointers | fields)
    if not _run(function, job):
        raise load_failure(path)
    return job


def _run(function: str, job: Any) -> bool:
    done: bool = lib.tl_run_alone(_extension.ffi.addressof(_extension.lib, function), job)
    after_long_call()
    return done


def _buffers(job: Any) -> list[Buffers]:
    rows = job.rows[0 : job.n_rows]
    return [Buffers(text_of(row.name), row.is_gpu, row.model, row.context, row.compute) for row in rows]
