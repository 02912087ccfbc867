"""Load options for the free memory, from llama.cpp's trial loads that allocate nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import psutil

import tokenloom_native

from .host import available_memory
from .load_options import DEFAULT_N_CTX, LoadOptions, context_settings, context_size, placement_of

HOST = "Host"


@dataclass(frozen=True)
class MemoryUse:
    """Bytes on one GPU, or on the `Host`, which is main memory."""

    device: str
    model: int
    """The weights."""
    context: int
    """The KV cache and any recurrent states."""
    compute: int
    """The working memory of a forward pass."""
    free: int
    """What the device has free at this moment."""

    @property
    def total(self) -> int:
        return self.model + self.context + self.compute


@dataclass(frozen=True)
class Fit:
    """The load options that fitting chose, and the memory that they take."""

    status: Literal["fits", "does_not_fit"]
    n_ctx: int
    n_gpu_layers: int
    """-1 is all. It is 0 without a GPU."""
    tensor_split: tuple[float, ...] | None
    override_tensor: tuple[str, ...] | None
    """The experts that stay in main memory."""
    cache_ram: int
    """MiB for prefix caching: the given value, or else what main memory can spare."""
    memory: list[MemoryUse]
    """The estimate for each GPU, and last for the `Host`."""
    problem: str | None = None
    """If it does not fit: the figures, and what to change."""

    @property
    def options(self) -> dict[str, Any]:
        """The chosen values as keywords of `load`."""
        return {name: value for name, value in vars(self).items() if name in LoadOptions.model_fields}


def memory_table(buffers: list[tokenloom_native.Buffers]) -> list[MemoryUse]:
    free = {device.name: device.free_bytes for device in tokenloom_native.list_devices()}
    gpus = [MemoryUse(b.name, b.model, b.context, b.compute, free[b.name]) for b in buffers if b.is_gpu]
    model, context, compute = map(sum, zip(*(b[2:] for b in buffers if not b.is_gpu), strict=True))
    return [*gpus, MemoryUse(HOST, model, context, compute, available_memory())]


def estimate(path: Path, options: LoadOptions) -> list[MemoryUse]:
    header = tokenloom_native.Model(path, vocab_only=True)
    settings = context_settings(options, context_size(options, _trained_context(header)), header)
    table = memory_table(tokenloom_native.estimate_memory(path, placement_of(options), settings))
    return _with_projector(table, *_projector_bytes(options, settings))


def fit_options(path: Path, options: LoadOptions) -> Fit:
    header = tokenloom_native.Model(path, vocab_only=True)
    largest = options.n_ctx or _trained_context(header)
    placement, settings = placement_of(options), context_settings(options, largest, header)
    buffers = tokenloom_native.estimate_memory(path, placement, settings)
    has_gpu = any(row.is_gpu for row in buffers)
    margin, (on_host, on_gpu) = options.fit_margin << 20, _projector_bytes(options, settings)
    fitted = tokenloom_native.fit_memory(
        path,
        placement,
        # llama.cpp changes only a context size of 0.
        replace(settings, n_ctx=0) if options.n_ctx is None else settings,
        margin + on_gpu if has_gpu else margin + on_host + _overlooked_on_host(buffers),
        options.fit_min_ctx,
    )
    settings = replace(settings, n_ctx=fitted.n_ctx)
    memory = memory_table(tokenloom_native.estimate_memory(path, fitted.placement, settings))
    memory = _with_projector(memory, on_host, on_gpu)
    host = memory[-1]
    # Saved prompts may otherwise grow to the size of the whole context, on top of what was fitted.
    spare = max(0, min(host.free - host.total - margin, sum(row.context for row in memory)))
    # llama.cpp calls it a fit once no layer is left to move, even if a GPU is still overdrawn.
    fits = fitted.fits and all(row.total <= row.free for row in memory[:-1])
    return Fit(
        status="fits" if fits else "does_not_fit",
        n_ctx=fitted.n_ctx,
        n_gpu_layers=fitted.placement.n_gpu_layers if has_gpu else 0,
        tensor_split=fitted.placement.tensor_split,
        override_tensor=fitted.placement.override_tensor,
        cache_ram=spare >> 20 if options.cache_ram is None else options.cache_ram,
        memory=memory,
        problem=None if fits else _explain(memory[:-1] or memory, fitted.n_ctx, options),
    )


def _projector_bytes(options: LoadOptions, settings: tokenloom_native.ContextSettings) -> tuple[int, int]:
    if options.mmproj is None:
        return 0, 0
    return tokenloom_native.estimate_projector(
        Path(options.mmproj), settings, use_gpu=options.n_gpu_layers != 0
    )


def _with_projector(table: list[MemoryUse], on_host: int, on_gpu: int) -> list[MemoryUse]:
    """libmtmd takes the first GPU."""
    for index, size in ((-1, on_host), (0, on_gpu)):
        table[index] = replace(table[index], model=table[index].model + size)
    return table


def _trained_context(header: tokenloom_native.Model) -> int:
    # A vocabulary-only load leaves llama.cpp's own field unset.
    metadata = header.metadata
    length = metadata.get(f"{metadata.get('general.architecture')}.context_length", "")
    return (int(length) if length.isdecimal() else 0) or DEFAULT_N_CTX


def _overlooked_on_host(buffers: list[tokenloom_native.Buffers]) -> int:
    """Without a GPU, llama.cpp fits to all of main memory, and does not count repacked weights."""
    out_of_reach: int = psutil.virtual_memory().total - available_memory()
    return out_of_reach + sum(row.model for row in buffers if row.name != HOST)


def _explain(rows: list[MemoryUse], n_ctx: int, options: LoadOptions) -> str:
    needs = ", ".join(
        f"{row.total >> 20} MiB on {row.device}, where {row.free >> 20} are free" for row in rows
    )
    placed = ["n_gpu_layers", "tensor_split", "override_tensor"] if rows[0].device != HOST else []
    fixed = [name for name in ["n_ctx", *placed] if getattr(options, name) not in (None, -1)]
    advice = f"leave {' and '.join(fixed)} to fitting" if fixed else "lower fit_min_ctx"
    return (
        f"with a context of {n_ctx} it needs {needs}, beside a margin of {options.fit_margin} MiB; "
        f"{advice}, lower fit_margin, or take a smaller quantization"
    )
