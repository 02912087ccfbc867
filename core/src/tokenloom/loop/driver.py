"""Who steps the loop: a caller that needs a result, or one thread for all coroutines."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..api.errors import GenerationError, ModelError, as_error
from .running import Running
from .scheduler import Scheduler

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
        self._closed = False
        self._watches: dict[Running, _Watch] = {}
        self._serving = False
        # The thread outlives its work, as llama.cpp keeps a pool of threads for each one that calls it.
        self._thread = ThreadPoolExecutor(1, "tokenloom-loop")

    def require_open(self) -> None:
        if self._closed:
            raise ModelError("the model is closed")

    def run_until(self, done: Callable[[], bool], *, serving: bool = False) -> None:
        """Steps the loop for all sequences, or waits while another thread does."""

        def may_step() -> bool:
            return not self._interruptions and (serving or not self._serving)

        while not done():
            with self._holding(when=may_step, gives_up=done) as held:
                if held:
                    self.require_open()
                    self._scheduler.step()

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
                self._closed = True
                self._scheduler.close()
        self._thread.shutdown(wait=False)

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
