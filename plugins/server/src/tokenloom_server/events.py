"""Server-sent events, for a client that may read slowly or not at all."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from .errors import ApiError, api_error, logger

Put = Callable[[Iterable[bytes]], Awaitable[None]]

MAX_UNREAD_BYTES = 8 * 2**20
PING_SECONDS = 15.0
_SEND_BYTES = 2**16


class EventResponse(StreamingResponse):
    """`write` puts the events. If it fails, `failure` gives the last. `ping` keeps a silent stream alive."""

    def __init__(
        self, write: Callable[[Put], Awaitable[None]], failure: Callable[[ApiError], bytes], ping: bytes
    ) -> None:
        super().__init__((), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
        self._write, self._failure, self._ping = write, failure, ping
        self._unread: deque[bytes] = deque()
        self._size = 0
        self._changed = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        scope["state"]["last_event"] = self._failure
        filling = asyncio.create_task(self._fill(scope["state"]["cleanup"]))
        try:
            while self._unread or not filling.done():
                await send({"type": "http.response.body", "body": await self._take(), "more_body": True})
        finally:
            filling.cancel()
        await send({"type": "http.response.body"})

    async def _fill(self, cleanup: ExitStack) -> None:
        """The model does not wait for the reader, so a finished request gives up its places at once."""
        try:
            await self._write(self._put)
        except Exception as error:
            self._unread.append(self._failure(api_error(error)))
        finally:
            self._changed.set()
            cleanup.close()

    async def _put(self, events: Iterable[bytes]) -> None:
        for event in events:
            if self._size > MAX_UNREAD_BYTES:
                # A reader that keeps up may only have had no turn yet.
                await asyncio.sleep(0)
            if self._size > MAX_UNREAD_BYTES:
                logger.warning("a stream was ended, as its client fell too far behind")
                limit = f"{MAX_UNREAD_BYTES >> 20} MB"
                raise ApiError(408, f"more than {limit} of the stream were not read", "slow_reader")
            self._unread.append(event)
            self._size += len(event)
            self._changed.set()

    async def _take(self) -> bytes:
        """Whole events only, so that an error can follow at any time."""
        if not self._unread:
            self._changed.clear()
            try:
                async with asyncio.timeout(PING_SECONDS):
                    await self._changed.wait()
            except TimeoutError:
                return self._ping
        data = bytearray()
        while self._unread and len(data) < _SEND_BYTES:
            data += self._unread.popleft()
        self._size -= len(data)
        return bytes(data)
