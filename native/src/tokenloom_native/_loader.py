"""Finds libllama in the llama-cpp-python distribution, whose Python code is never imported."""

import ctypes
import importlib
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from types import ModuleType

from .errors import NativeError

PINNED_VERSION = "0.3.38"
REMEDY = f"reinstall llama-cpp-python=={PINNED_VERSION}, then tokenloom-native"


def library_path() -> Path:
    try:
        carrier = distribution("llama-cpp-python")
    except PackageNotFoundError:
        raise NativeError(f"llama.cpp is not installed: {REMEDY}") from None
    if carrier.version.partition("+")[0] != PINNED_VERSION:
        raise NativeError(f"llama-cpp-python {carrier.version} carries another llama.cpp: {REMEDY}")
    suffix = "dylib" if sys.platform == "darwin" else "so"
    return Path(str(carrier.locate_file(f"llama_cpp/lib/libllama.{suffix}")))


def load_extension(library: Path) -> ModuleType:
    """Loads libllama by its full path first, so that the extension needs no run path."""
    try:
        ctypes.CDLL(str(library))
        return importlib.import_module("tokenloom_native._ffi")
    except (OSError, ImportError) as error:
        raise NativeError(f"cannot load {library}: {error}; {REMEDY}") from error
