"""A reply as it is written, for a thread or for a coroutine."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

import tokenloom
from tokenloom import Delta, Reply
from tokenloom_json_schema.partial import PartialJsonError, partial_value

from .request import Request

Events = TypeVar("Events", tokenloom.Stream, tokenloom.AsyncStream)


class _Deltas(Generic[Events]):
    def __init__(self, request: Request, events: Events) -> None:
        self._request = request
        self._events: Events = events
        self._deltas: deque[Delta] = deque()
        self._content: list[str] = []
        self._outcome: Reply | tokenloom.Error | None = None
        self.prompt, self.prompt_tokens = request.applied.prompt, request.applied.prompt_tokens
        self.controls = events.controls

    @property
    def partial(self) -> Any:
        """The JSON data in the content so far, or None."""
        try:
            return partial_value("".join(self._content))
        except PartialJsonError:
            return None

    @property
    def cached_tokens(self) -> int | None:
        return self._events.cached_tokens

    def close(self) -> None:
        self._deltas.clear()
        self._outcome = self._outcome or tokenloom.GenerationError("the request was cancelled")
        self._events.close()

    def _take(self, end: type[Exception] = IndexError) -> Delta:
        if not self._deltas:
            raise end
        self._content.append(self._deltas[0].content)
        return self._deltas.popleft()

    def _finish(self, result: tokenloom.Result) -> None:
        self._deltas += self._request.reader.close(cut_short=not result.complete)
        self._outcome = self._request.reply(result)

    def _reply(self) -> Reply:
        if isinstance(self._outcome, Reply):
            return self._outcome
        raise self._outcome or tokenloom.GenerationError("the reply is not finished")

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except tokenloom.Error as error:
            self._outcome = error
            self.close()
            raise


class ChatStream(_Deltas[tokenloom.Stream], Iterator[Delta]):
    """The deltas of one reply. Closing it, or dropping it, cancels the request."""

    def __next__(self) -> Delta:
        while not self._deltas and self._outcome is None:
            self._read_one()
        return self._take(StopIteration)

    @property
    def reply(self) -> Reply:
        """The whole reply, after generating what is left of it."""
        while self._outcome is None:
            self._read_one()
        return self._reply()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read_one(self) -> None:
        with self._failing():
            if (event := next(self._events, None)) is not None:
                self._deltas += self._request.read([event.token], event.text, event.channels)
            else:
                self._finish(self._events.result)


class AsyncChatStream(_Deltas[tokenloom.AsyncStream], AsyncIterator[Delta]):
    """`ChatStream` for asyncio."""

    async def __anext__(self) -> Delta:
        while not self._deltas and self._outcome is None:
            await self._read_some()
        return self._take(StopAsyncIteration)

    async def read(self) -> tuple[list[tokenloom.Event], list[Delta]]:
        """The tokens that are ready, after waiting for one, and their deltas. No tokens means the end."""
        events = await self._read_some() if self._outcome is None else []
        return events, [self._take() for _ in range(len(self._deltas))]

    async def reply(self) -> Reply:
        while self._outcome is None:
            await self._read_some()
        return self._reply()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def _read_some(self) -> list[tokenloom.Event]:
        with self._failing():
            events = await self._events.read()
            for event in events:
                self._deltas += self._request.read([event.token], event.text, event.channels)
            if not events:
                # A class's validators are users' code, which must not hold up the event loop.
                await asyncio.to_thread(self._finish, await self._events.result())
            return events
