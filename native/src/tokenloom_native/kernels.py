"""Our CPU kernels, from `csrc/kernels`: which build this CPU gets, and which models are loaded for them."""

import ctypes
from pathlib import Path

from ._loader import LIBRARY, back_end_modules, open_library
from .build import describe_build
from .devices import has_gpu
from .errors import NativeError

# Best first, with what each needs of ggml's CPU back end. That was itself built or chosen for this CPU.
_AVX2 = {"AVX2", "FMA", "F16C"}
_NEEDS = {
    "avx512-vnni": _AVX2 | {"AVX512", "AVX512_VNNI"},
    "avx-vnni": _AVX2 | {"AVX_VNNI"},
    "avx2": _AVX2,
    "neon-dotprod": {"NEON", "DOTPROD"},
}


def runnable_builds() -> dict[str, Path]:
    """Best first. A llama.cpp that the user brought has none."""
    features = set(describe_build().features.get("CPU", ()))
    files = {name: LIBRARY.with_name(f"libtokenloom-kernels-{name}.so") for name in _NEEDS}
    return {name: path for name, path in files.items() if _NEEDS[name] <= features and path.exists()}


def install(build: Path) -> tuple[ctypes.CDLL, int]:
    """Adds a build to ggml's CPU back end. Returns it, and the address of its buffer type."""
    back_end = open_library(cpu_back_end())
    library = open_library(build)
    library.tl_kernels_install.restype = ctypes.c_void_p
    if not (buffer_type := library.tl_kernels_install(ctypes.c_void_p(back_end._handle))):
        raise NativeError(f"{build} does not fit the llama.cpp beside it")
    return library, buffer_type


def cpu_back_end() -> Path:
    """The only one, or the one that was chosen among several."""
    return next(LIBRARY.parent.glob("libtokenloom-ggml-cpu.*"), None) or back_end_modules()[-1]


def cpu_kernels() -> str | None:
    """The name of the build in use, if there is one."""
    return _name


def prepare_load(kernels: str, load_mode: str) -> str:
    """Says how this thread's next model wants its weights. Returns the load mode to give to llama.cpp."""
    if _library is None:
        return load_mode
    packs = kernels == "auto"
    # A GPU may hold the output head, and then a packed embedding would only be a copy more.
    packs_embedding = not has_gpu()
    # A locked file would stay in memory beside the packed weights.
    load_mode = "mlock" if packs and load_mode == "mmap_mlock" else load_mode
    _library.tl_kernels_prepare(packs, packs_embedding, load_mode == "mlock")
    return load_mode


# llama.cpp lists the buffer types once, at its first load.
_name, _file = next(iter(runnable_builds().items()), (None, None))
_library = install(_file)[0] if _file else None
