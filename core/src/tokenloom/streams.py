"""A running request as its caller sees it, from a thread or from a coroutine."""

from collections.abc import AsyncIterator, Iterator
from typing import Generic, Self

from .api.errors import Error
from .api.results import Event, Result, Value
from .loop.driver import Driver
from .loop.running import Running


class _Events:
    def __init__(self, request: Running, driver: Driver) -> None:
        self._request, self._driver, self._events = request, driver, request.events
        self._closed = False
        self.controls = request.controls
        """Live objects of the request's plugins, by name."""

    @property
    def cached_tokens(self) -> int | None:
        """Of the prompt's tokens, those that need no pass. None until the request has a slot."""
        return self._request.cached_tokens

    def close(self) -> None:
        """Cancels the request."""
        self._closed = True
        self._request.cancel()
        self._driver.tidy()

    def __del__(self) -> None:
        self.close()

    def _has_event(self) -> bool:
        """Called after waiting. At the end of a failed request it raises, once."""
        if not self._events and not self._closed:
            # A search picks its winner as it settles, and only then has its last events.
            outcome = self._request.settle()
            if not self._events:
                self._closed = True
                result_of(outcome)
        return not self._closed


class Stream(_Events, Iterator[Event], Generic[Value]):
    """The events of one request. Closing it, or dropping it, cancels the request."""

    def __next__(self) -> Event:
        self._driver.run_until(lambda: bool(self._events) or self._request.outcome is not None)
        if not self._has_event():
            raise StopIteration
        return self._events.popleft()

    @property
    def result(self) -> Result[Value]:
        """The whole result, after generating what is left of it."""
        self._driver.run_until(lambda: self._request.outcome is not None)
        return result_of(self._request.settle())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncStream(_Events, AsyncIterator[Event], Generic[Value]):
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

    async def result(self) -> Result[Value]:
        """The whole result, once the request has ended."""

        await self._wait(for_events=False)
        return result_of(self._request.settle())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def _wait(self, *, for_events: bool) -> None:
        import asyncio

        request = self._request
        try:
            await self._driver.wait(request, for_events=for_events)
            if (
                request.finishers
                and isinstance(request.outcome, Result)
                and not (for_events and self._events)
            ):
                # A slow validator must not hold up the event loop either.
                await asyncio.to_thread(request.settle)
        except BaseException:
            self.close()
            raise


def result_of(outcome: Result | Error) -> Result:
    if isinstance(outcome, Error):
        raise outcome
    return outcome
