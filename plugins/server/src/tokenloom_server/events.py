"""Server-sent events, for a client that may read slowly or not at all."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from .errors import ApiError, api_error, logger
from .replies import Json, json_bytes

MAX_UNREAD_BYTES = 8 * 2**20
_SEND_BYTES = 2**16


class EventResponse(StreamingResponse):
    """A chunk of None keeps the connection alive. A stream that fails ends with `failure`, never `[DONE]`.

    With `named`, each event has its chunk's `type` as its name.
    """

    def __init__(
        self,
        chunks: AsyncIterator[Json | None],
        *,
        done: bool = False,
        named: bool = False,
        failure: Callable[[ApiError], Json] = lambda error: error.body,
    ) -> None:
        super().__init__((), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
        self._chunks, self._done, self._named, self._failure = chunks, done, named, failure
        self._unread: deque[bytes] = deque()
        self._size = 0
        self._changed = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        scope["state"]["last_event"] = self._error_event
        filling = asyncio.create_task(self._fill(scope["state"]["cleanup"]))
        try:
            while self._unread or not filling.done():
                if not self._unread:
                    self._changed.clear()
                    await self._changed.wait()
                else:
                    await send({"type": "http.response.body", "body": self._take(), "more_body": True})
        finally:
            filling.cancel()
        await send({"type": "http.response.body"})

    async def _fill(self, cleanup: ExitStack) -> None:
        """The model does not wait for the reader, so a finished request gives up its places at once."""
        try:
            async for chunk in self._chunks:
                if self._size > MAX_UNREAD_BYTES:
                    # A reader that keeps up may only have had no turn yet.
                    await asyncio.sleep(0)
                if self._size > MAX_UNREAD_BYTES:
                    logger.warning("a stream was ended, as its client fell too far behind")
                    limit = f"{MAX_UNREAD_BYTES >> 20} MB"
                    raise ApiError(408, f"more than {limit} of the stream were not read", "slow_reader")
                self._put(b": waiting\n\n" if chunk is None else self._event(chunk))
            if self._done:
                self._put(b"data: [DONE]\n\n")
        except Exception as error:
            self._put(self._error_event(api_error(error)))
        finally:
            self._changed.set()
            cleanup.close()

    def _event(self, chunk: Json) -> bytes:
        name = b"event: %b\n" % chunk["type"].encode() if self._named else b""
        return b"%bdata: %b\n\n" % (name, json_bytes(chunk))

    def _error_event(self, error: ApiError) -> bytes:
        return self._event(self._failure(error))

    def _put(self, event: bytes) -> None:
        self._unread.append(event)
        self._size += len(event)
        self._changed.set()

    def _take(self) -> bytes:
        """Whole events only, so that an error can follow at any time."""
        data = bytearray()
        while self._unread and len(data) < _SEND_BYTES:
            data += self._unread.popleft()
        self._size -= len(data)
        return bytes(data)
