"""Loads the extensions, and with them the llama.cpp that `llama_build` recorded beside them."""

import ctypes
import hashlib
import importlib
import json
from pathlib import Path
from types import ModuleType

from .errors import NativeError

REMEDY = "install tokenloom-native again (docs/installing.md says how)"
_FOLDER = Path(__file__).with_name("llama.cpp")

try:
    _RECORD = json.loads((_FOLDER / "build.json").read_bytes())
except (OSError, ValueError) as error:
    raise NativeError(f"llama.cpp is not installed ({error}): {REMEDY}") from error

ORIGIN: str = _RECORD["origin"]
LIBRARY: Path = _FOLDER / _RECORD["llama"]
MODULES: Path = _FOLDER / _RECORD["modules"]


def load_llama() -> ModuleType:
    for header, digest in _RECORD.get("headers", {}).items():
        if not Path(header).is_file() or hashlib.sha256(Path(header).read_bytes()).hexdigest() != digest:
            raise NativeError(f"{header} has changed or gone since tokenloom was built against it: {REMEDY}")
    extension = load_extension("_ffi")
    # A copy that was loaded globally, or under the same file name, takes the place of ours.
    for path, name in ((LIBRARY, "llama_version"), (_FOLDER / _RECORD["ggml"], "ggml_commit")):
        ours = ctypes.CFUNCTYPE(ctypes.c_char_p)((name, open_library(path)))()
        if (found := extension.ffi.string(getattr(extension.lib, name)())) != ours:
            raise NativeError(
                f"the process has loaded llama.cpp {found.decode()}, but tokenloom was built for "
                f"{ours.decode()}: keep other copies of libllama out of the process"
            )
    return extension


def load_extension(name: str) -> ModuleType:
    if fault := _RECORD["missing"].get(f"tokenloom_native.{name}"):
        job = {"_fit": "fit a model to memory", "_media": "read pictures or sound"}[name]
        raise NativeError(f"the llama.cpp from {ORIGIN} cannot {job} for tokenloom: {fault}")
    try:
        return importlib.import_module(f"tokenloom_native.{name}")
    except ImportError as error:
        raise _load_failure(error) from error


def back_end_modules() -> list[Path]:
    """For a llama.cpp that loads its back ends at run time.

    Its own search includes the working directory and `GGML_BACKEND_PATH`, and ours takes neither.
    """
    variants = sorted(MODULES.glob("lib*ggml-cpu-*.so"))
    others = [path for path in sorted(MODULES.glob("lib*ggml-*.so")) if path not in variants]
    scores = {path: score for path in variants if (score := open_library(path).ggml_backend_score())}
    best = sorted(scores, key=scores.__getitem__)[-1:]
    return [path for path in others if not path.stem.endswith("ggml-base")] + best


def open_library(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise _load_failure(error) from error


def _load_failure(error: Exception) -> NativeError:
    return NativeError(
        f"cannot load the llama.cpp from {ORIGIN}: {error}; "
        f"install any system library named there, or {REMEDY}"
    )
