"""The loaded library, and what surrounds each call into it: logs, signals, failures and lifetimes."""

import logging
import os
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any

from ._loader import MODULES, REMEDY, back_end_modules, load_llama
from .errors import NativeError

_extension = load_llama()
ffi: Any = _extension.ffi
lib: Any = _extension.lib

logger = logging.getLogger("tokenloom.llama")
logger.addHandler(logging.NullHandler())
_LEVELS = {
    lib.GGML_LOG_LEVEL_INFO: logging.INFO,
    lib.GGML_LOG_LEVEL_WARN: logging.WARNING,
    lib.GGML_LOG_LEVEL_ERROR: logging.ERROR,
}
_signalled = threading.local()


def _keep_interrupt(kind: type, error: BaseException, trace: TracebackType | None) -> bool:
    _signalled.error = error
    return True


def _poll_signals() -> bool:
    """Entering Python runs pending signal handlers; one that raises lands in `_keep_interrupt`."""
    return False


ffi.def_extern(name="tl_poll_signals", onerror=_keep_interrupt)(_poll_signals)


def text_of(pointer: Any) -> str:
    raw: bytes = ffi.string(pointer)
    return raw.decode(errors="replace")


def after_long_call() -> None:
    """Forwards llama.cpp's log, and raises what a signal handler raised during the call."""
    level = ffi.new("int *")
    while line := lib.tl_next_log_line(level):
        logger.log(_LEVELS.get(level[0], logging.DEBUG), "%s", text_of(line).rstrip())
    if error := vars(_signalled).pop("error", None):
        raise error


def failure_text() -> str:
    return "; ".join(text_of(lib.tl_failure()).strip().splitlines()) or "no reason was given"


def failure(action: str) -> NativeError:
    return NativeError(f"llama.cpp could not {action}: {failure_text()}")


def owned(pointer: Any, free: Callable[[Any], None], action: str) -> Any:
    """Frees `pointer` with its last reference, so that closing cannot pull it from under a call."""
    if not pointer:
        raise failure(action)
    return ffi.gc(pointer, free)


def keeping(needed: object, free: Callable[[Any], None]) -> Callable[[Any], None]:
    """`free`, with `needed` kept alive until it has run. It reads no global, as Python may be exiting."""

    def free_first(pointer: Any, _needed: object = needed) -> None:
        free(pointer)

    return free_first


def llama_version() -> str:
    """As the loaded library gives it."""
    return text_of(lib.llama_version())


def _start() -> None:
    modules = [ffi.new("char[]", os.fsencode(path)) for path in back_end_modules()]
    if not lib.tl_init(lib.tl_poll_signals, modules, len(modules)):
        raise NativeError(f"llama.cpp cannot start from {MODULES}: {failure_text()}; {REMEDY}")


_start()
