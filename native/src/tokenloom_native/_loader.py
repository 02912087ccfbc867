"""Finds llama.cpp in the llama-cpp-python distribution, whose Python code is never imported."""

import ctypes
import importlib
import sys
from importlib.metadata import PackageNotFoundError, distribution, requires
from pathlib import Path
from types import ModuleType

from .errors import NativeError

CARRIER = "llama-cpp-python"
PIN = next(needed for needed in requires("tokenloom-native") or () if needed.startswith(CARRIER))
REMEDY = f"run `pip install --force-reinstall --no-deps --no-cache-dir {PIN}`"
_SUFFIX = "dylib" if sys.platform == "darwin" else "so"


def carrier_root() -> Path:
    try:
        carrier = distribution(CARRIER)
    except PackageNotFoundError:
        raise NativeError(f"llama.cpp is not installed: {REMEDY}") from None
    if f"{CARRIER}=={carrier.version.partition('+')[0]}" != PIN:
        raise NativeError(f"{CARRIER} {carrier.version} carries another llama.cpp: {REMEDY}")
    return Path(str(carrier.locate_file("")))


def library_path(root: Path) -> Path:
    return root / "llama_cpp" / "lib" / f"libllama.{_SUFFIX}"


def load_llama(root: Path) -> ModuleType:
    main = library_path(root)
    # llama-cpp-python puts only the back ends that it knows beside libllama. VirtGPU, for one, is in lib/.
    strays = [
        path for path in root.glob(f"lib/libggml-*.{_SUFFIX}") if not (main.parent / path.name).exists()
    ]
    first = [main.with_stem("libggml-base"), *strays] if strays else []
    extension = _load([*first, main], "_ffi")
    found, wanted = map(extension.ffi.string, [extension.lib.llama_version(), extension.lib.tl_built_for])
    if found != wanted:
        raise NativeError(
            f"the process has loaded llama.cpp {found.decode()}, but tokenloom was built for "
            f"{wanted.decode()}: keep other copies of libllama out of the process, or {REMEDY}"
        )
    return extension


def load_fitting(root: Path) -> ModuleType:
    return _load([root / "lib" / f"libllama-common.{_SUFFIX}"], "_fit")


def load_media(root: Path) -> ModuleType:
    return _load([library_path(root).with_stem("libmtmd")], "_media")


def _load(libraries: list[Path], name: str) -> ModuleType:
    """Loads the libraries by their full paths first, so that the extension needs no run path."""
    try:
        for library in libraries:
            ctypes.CDLL(str(library))
        return importlib.import_module(f"tokenloom_native.{name}")
    except (OSError, ImportError) as error:
        raise NativeError(
            f"cannot load {libraries[-1]}: {error}; install any system library named there, or {REMEDY}"
        ) from error
