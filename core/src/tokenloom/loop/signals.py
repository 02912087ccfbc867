"""Keeps what a signal handler raises, such as a timeout, from being taken for a plugin's failure."""

# The public module turns each handler into an enum, which would cost a stream 100 µs a token.
import _signal  # type: ignore[import-not-found]
import signal
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType, TracebackType
from typing import Any

_NUMBERS = [int(number) for number in signal.valid_signals()]


class _Carried(BaseException):
    """It passes every `except Exception` on its way out."""


class Signals:
    """Inside it, a handler's exception reaches the end unchanged. While `must_wait`, it waits there."""

    def __init__(self, must_wait: Callable[[], bool] = bool) -> None:
        self.raised: BaseException | None = None
        self._must_wait = must_wait
        self._replaced: list[tuple[int, Any, Any]] = []

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            handlers = list(map(_signal.getsignal, _NUMBERS))
            # KeyboardInterrupt passes by itself.
            if sum(map(callable, handlers)) > (signal.default_int_handler in handlers):
                self._replace(handlers)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._must_wait = lambda: True
        while self._replaced:
            number, own, stand_in = self._replaced.pop()
            if _signal.getsignal(number) is stand_in:
                signal.signal(number, own)
        raised, self.raised = self.raised, None
        if raised is not None:
            raise raised from None

    def _replace(self, handlers: list[Any]) -> None:
        for number, own in zip(_NUMBERS, handlers, strict=True):
            if callable(own) and own is not signal.default_int_handler:
                self._replaced.append((number, own, stand_in := partial(self._handle, own)))
                signal.signal(number, stand_in)

    def _handle(self, own: Callable[..., object], number: int, frame: FrameType | None) -> None:
        try:
            own(number, frame)
        except _Carried:
            raise
        except BaseException as error:
            # A second one does not wait, as a plugin may be stuck.
            is_first, self.raised = self.raised is None, error
            if not (is_first and self._must_wait()):
                raise _Carried from error
