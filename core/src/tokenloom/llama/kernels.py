"""Whether a model gets our CPU kernels, and how much of it they run."""

import os
from contextlib import suppress
from pathlib import Path

import tokenloom_native

from .host import available_memory
from .load_options import LoadOptions
from .split import SplitGguf

_NO_BUILD = "ggml: ours need AVX2 or NEON with dot products, and tokenloom's own build of llama.cpp"


def with_kernels_that_fit(path: Path, options: LoadOptions) -> LoadOptions:
    """Ours hold the weights in memory of their own, while ggml's can page a larger file in and out."""
    is_mapped = options.load_mode in ("auto", "mmap")
    if is_mapped and _bytes_in_all_parts(path) > available_memory():
        return options.model_copy(update={"kernels": "ggml"})
    return options


def describe_kernels(context: "tokenloom_native.Context | None" = None) -> str:
    """Those of this installation, or those that a loaded model runs on."""
    if (build := tokenloom_native.cpu_kernels()) is None:
        return _NO_BUILD
    if context is None:
        return f"tokenloom's, for {build}"
    if context.model.placement.kernels == "ggml":
        return "ggml: ours are turned off, or the model is larger than the free memory"
    buffers = tokenloom_native.measure_memory(context)
    packed = sum(row.model for row in buffers if row.name == "CPU_TOKENLOOM")
    if not packed and any(row.is_gpu and row.model for row in buffers):
        return "ggml: beside a GPU, llama.cpp keeps the CPU's layers where the GPU can take them for a prompt"
    if not packed:
        return "ggml: no weights on the CPU have a type that ours take"
    return f"tokenloom's, for {build}, on {packed / sum(row.model for row in buffers):.0%} of the weights"


def _bytes_in_all_parts(path: Path) -> int:
    parts = split.files if (split := SplitGguf.of(str(path))) else [str(path)]
    # Loading says what is wrong with a file.
    with suppress(OSError, ValueError):
        return sum(map(os.path.getsize, parts))
    return 0
