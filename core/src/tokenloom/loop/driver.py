"""Who steps the loop: a caller that needs a result, or one thread for all coroutines."""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..api.errors import GenerationError, ModelError, as_error
from .running import Running
from .scheduler import Scheduler
from .signals import Signals
from .worker import Worker

if TYPE_CHECKING:
    import asyncio


@dataclass
class _Watch:
    loop: asyncio.AbstractEventLoop
    woken: asyncio.Event
    wants_events: bool = False


class Driver:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._turn = threading.Condition()
        self._holder: int | None = None
        self._interruptions = 0
        self._closed: str | None = None
        """Why it takes no more requests."""
        self._watches: dict[Running, _Watch] = {}
        self._serving = False
        self._thread = Worker()
        _DRIVERS.add(self)

    def require_open(self) -> None:
        if self._closed:
            raise ModelError(self._closed)

    def run_until(self, done: Callable[[], bool], *, serving: bool = False) -> None:
        """Steps the loop for all sequences, or waits while another thread does."""

        def may_step() -> bool:
            return not self._interruptions and (serving or not self._serving)

        if done():
            return
        with Signals(self._would_harm_others) as signals:
            while not done() and signals.raised is None:
                with self._holding(when=may_step, gives_up=done) as held:
                    if held:
                        self.require_open()
                        self._scheduler.step()

    def _would_harm_others(self) -> bool:
        scheduler = self._scheduler
        return (
            self._holder == threading.get_ident()
            and not scheduler.is_in_pass
            and sum(scheduler.activity()) > 1
        )

    @contextmanager
    def between_steps(self) -> Iterator[None]:
        with self._turn:
            self._interruptions += 1
        try:
            with self._holding(when=lambda: True, gives_up=bool):
                yield
        finally:
            with self._turn:
                self._interruptions -= 1
                self._turn.notify_all()

    def close(self) -> None:
        with self.between_steps():
            if not self._closed:
                self._closed = "the model is closed"
                self._scheduler.close()
        self._thread = Worker()

    def tidy(self) -> None:
        """Lets go of cancelled requests, which would keep the model alive until the next step."""
        if self._turn.acquire(blocking=False):
            try:
                if self._holder is None:
                    self._scheduler.tidy()
            finally:
                self._turn.release()

    def after_fork(self) -> None:
        """In the child, where no other thread has survived."""
        if self._holder is not None:
            self._closed = "the process was forked while the model was running: start processes with spawn"
        self._turn, self._thread, self._watches = threading.Condition(), Worker(), {}
        self._holder, self._serving, self._interruptions = None, False, 0

    def halt(self) -> None:
        """At exit, where a pass that still ran would meet freed memory."""
        with self._turn:
            self._watches.clear()
            self._turn.wait_for(lambda: not self._serving)

    def watch(self, request: Running) -> _Watch:
        """Has the thread run a request to its end, for as long as the caller's event loop lives."""
        import asyncio

        loop = asyncio.get_running_loop()
        with self._turn:
            watch = self._watches.get(request)
            if watch is None or watch.loop is not loop:
                self.require_open()
                watch = self._watches[request] = _Watch(loop, asyncio.Event())
            if not self._serving:
                self._thread.submit(self._serve)
                self._serving = True
        return watch

    async def wait(self, request: Running, *, for_events: bool = False) -> None:
        """Returns once the request has ended, or with `for_events` once it has any."""
        while request.outcome is None and not (for_events and request.events):
            watch = self.watch(request)
            watch.woken.clear()
            watch.wants_events |= for_events
            if request.outcome is None:
                await watch.woken.wait()

    def _serve(self) -> None:
        while True:
            try:
                self.run_until(lambda: not self._watches, serving=True)
            except BaseException as error:
                # No caller is on this thread to catch it, so each request gets it.
                failure = as_error(error)
                with self._turn:
                    for request in self._watches:
                        request.outcome = request.outcome or failure
                    self._wake()
            with self._turn:
                if not self._watches:
                    self._serving = False
                    self._turn.notify_all()
                    return

    def _wake(self) -> None:
        for request, watch in list(self._watches.items()):
            if over := request.outcome is not None or watch.loop.is_closed():
                del self._watches[request]
            if over or (watch.wants_events and request.events):
                watch.wants_events = False
                with suppress(RuntimeError):  # The loop is closed.
                    watch.loop.call_soon_threadsafe(watch.woken.set)

    @contextmanager
    def _holding(self, when: Callable[[], bool], gives_up: Callable[[], bool]) -> Iterator[bool]:
        thread = threading.get_ident()
        if self._holder == thread:
            raise GenerationError("a plugin cannot use the model from inside the model's own step")
        try:
            with self._turn:
                self._turn.wait_for(lambda: (self._holder is None and when()) or gives_up())
                if not gives_up():
                    self._holder = thread
            yield self._holder == thread
        finally:
            with self._turn:
                if self._holder == thread:
                    self._holder = None
                    self._wake()
                self._turn.notify_all()


def _tell_all(method: Callable[[Driver], None]) -> None:
    for driver in list(_DRIVERS):
        method(driver)


_DRIVERS: weakref.WeakSet[Driver] = weakref.WeakSet()
atexit.register(_tell_all, Driver.halt)
os.register_at_fork(after_in_child=lambda: _tell_all(Driver.after_fork))
