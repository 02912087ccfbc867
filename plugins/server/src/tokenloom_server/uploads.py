"""Reads the requests' bodies within one bound on their memory, and gives it back to the system afterwards."""

import asyncio
import ctypes
import gc
import re
import sys
from contextlib import ExitStack

from starlette.datastructures import Headers
from starlette.types import Message, Receive

from .errors import ApiError
from .options import ServerOptions

MAX_BODY_BYTES = 64 * 2**20
MAX_BYTES_BESIDE_FILES = 16 * 2**20

_SMALL_BYTES, _LARGE_BYTES = 2**18, 2**22
_TIDYING_SECONDS = 1
_FILE = re.compile(rb'(?:;base64,|"(?:file_)?data": ?")[A-Za-z0-9+/\\]{64,}')
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


class Uploads:
    """For use on the event loop only."""

    def __init__(self, options: ServerOptions) -> None:
        self._room, self._seconds = options.body_memory * 2**20, options.reader_seconds
        self._held = 0
        self._tidying_at = 0.0

    async def read(self, headers: Headers, receive: Receive, cleanup: ExitStack) -> bytes | None:
        """None if the client left. Only what has arrived takes room, so a mere header keeps no one out."""
        parts: list[bytes] = []
        size = 0

        @cleanup.callback
        def release() -> None:
            self._held -= size
            if size > _LARGE_BYTES or any(b"base64" in part for part in parts):
                self._tidy_soon()
            parts.clear()

        while max(size, int(headers.get("content-length", 0))) <= MAX_BODY_BYTES:
            message = await self._next_part(receive)
            if message["type"] == "http.disconnect":
                return None
            parts.append(message.get("body", b""))
            size += len(parts[-1])
            self._held += len(parts[-1])
            # A small body always fits, and so does one that is alone.
            if size > _SMALL_BYTES and self._held > max(size, self._room):
                raise ApiError(429, "too many large requests are open: try again later", "bodies_full")
            if not message.get("more_body") and size <= MAX_BODY_BYTES:
                parts[:] = [b"".join(parts)]
                if size <= MAX_BYTES_BESIDE_FILES or _is_mostly_files(parts[0]):
                    return parts[0]
                break
        limit = f"{MAX_BYTES_BESIDE_FILES >> 20} MB, or {MAX_BODY_BYTES >> 20} MB with its files in base64"
        raise ApiError(413, f"the body is larger than the limit of {limit}", "body_too_large")

    async def _next_part(self, receive: Receive) -> Message:
        try:
            async with asyncio.timeout(self._seconds):
                return await receive()
        except TimeoutError:
            problem = f"no more of the body came for {self._seconds:g} seconds"
            raise ApiError(408, problem, "body_stalled") from None

    def _tidy_soon(self) -> None:
        loop = asyncio.get_running_loop()
        if self._tidying_at <= loop.time():
            self._tidying_at = loop.time() + _TIDYING_SECONDS
            loop.call_at(self._tidying_at, _tidy)


def _is_mostly_files(body: bytes) -> bool:
    """Parsed, JSON can take twenty times its size. A file stays one string."""
    in_files = sum(file.end() - file.start() for file in _FILE.finditer(body))
    return len(body) - in_files <= MAX_BYTES_BESIDE_FILES


def _tidy() -> None:
    """A failed request's frames hold its body in a cycle, and glibc keeps what each thread has freed."""
    gc.collect()
    if _TRIM:
        _TRIM(0)
