"""A running request as its caller sees it, from a thread or from a coroutine."""

from collections.abc import AsyncIterator, Iterator
from typing import Self

from .driver import Driver
from .errors import Error, GenerationError
from .results import Event, Result
from .sequence import Sequence


class _Running:
    def __init__(self, sequence: Sequence, driver: Driver) -> None:
        self._sequence, self._driver = sequence, driver
        self._events = sequence.output.events
        self._closed = False
        self.controls = sequence.context.controls
        """Live objects of the request's plugins, by name."""

    def close(self) -> None:
        self._closed = True
        cancel(self._sequence)

    def __del__(self) -> None:
        self.close()

    def _has_event(self) -> bool:
        """Called after waiting. At the end of a failed request it raises, once."""
        if not self._events and not self._closed:
            self._closed = True
            result_of(cancel(self._sequence))
        return not self._closed


class Stream(_Running, Iterator[Event]):
    """The events of one request. Closing it, or dropping it, cancels the request."""

    def __next__(self) -> Event:
        self._driver.run_until(lambda: bool(self._events) or self._sequence.outcome is not None)
        if not self._has_event():
            raise StopIteration
        return self._events.popleft()

    @property
    def result(self) -> Result:
        """The whole result, after generating what is left of it."""
        self._driver.run_until(lambda: self._sequence.outcome is not None)
        return result_of(cancel(self._sequence))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncStream(_Running, AsyncIterator[Event]):
    """Like `Stream`, but it runs ahead of its reader. Cancelling a task that waits on it cancels it too."""

    async def __anext__(self) -> Event:
        await self._wait(for_events=True)
        if not self._has_event():
            raise StopAsyncIteration
        return self._events.popleft()

    async def read(self) -> list[Event]:
        """All events that are ready, after waiting for one. Empty at the end."""
        await self._wait(for_events=True)
        return [self._events.popleft() for _ in range(len(self._events))] if self._has_event() else []

    async def result(self) -> Result:
        await self._wait(for_events=False)
        return result_of(cancel(self._sequence))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def _wait(self, *, for_events: bool) -> None:
        try:
            await self._driver.wait(self._sequence, for_events=for_events)
        except BaseException:
            self.close()
            raise


def cancel(sequence: Sequence) -> Result | Error:
    """Ends a sequence if it still runs, and returns its outcome. The next step frees its slot."""
    if sequence.outcome is None:
        sequence.outcome = GenerationError("the request was cancelled")
    return sequence.outcome


def result_of(outcome: Result | Error) -> Result:
    if isinstance(outcome, Error):
        raise outcome
    return outcome
