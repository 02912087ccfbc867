"""What surrounds every route: who sent the request, how large it is, and whether it is still wanted."""

import asyncio
import ipaddress
import re
import secrets
from collections.abc import Awaitable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import ApiError, api_error, logger
from .options import ServerOptions
from .uploads import Uploads

T = TypeVar("T")

_FAREWELL_SECONDS = 1
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d+)?")
_OPEN_PATHS = re.compile(r"/|/static/.*|(/v1)?/health")
_SAFE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class _Stalled(Exception):
    """The client has stopped reading."""


class Guard:
    """Routes find the body in `request.state.body`, and leave what must be undone in `state.cleanup`.

    A stream leaves in `state.last_event` the function that writes an error in its own form.
    """

    def __init__(self, app: ASGIApp, options: ServerOptions) -> None:
        self._app, self._options = app, options
        self._names = {"localhost", *map(_host_name, options.allow_hosts)} - {""}
        self._uploads = Uploads(options)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = False

        async def send_safely(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message).update(_SAFE_HEADERS)
            try:
                async with asyncio.timeout(self._options.reader_seconds):
                    await send(message)
            except TimeoutError:
                raise _Stalled from None

        try:
            headers = Headers(scope=scope)
            self._check_site(scope, headers)
            scope["state"] = {**scope.get("state", {}), "api_key": self._checked_key(scope, headers)}
            with ExitStack() as cleanup:
                if (body := await self._uploads.read(headers, receive, cleanup)) is not None:
                    scope["state"] = {**scope.get("state", {}), "body": body, "cleanup": cleanup}
                    # A connection that is kept open keeps its last scope.
                    cleanup.callback(scope["state"].update, body=b"")
                    await self._run_while_connected(scope, receive, send_safely)
        except _Stalled:
            logger.warning(
                "a client read nothing for %g seconds, and was dropped", self._options.reader_seconds
            )
        except asyncio.CancelledError:
            # Only the server cancels a whole request, when its time for draining is over.
            closing = ApiError(503, "the server is shutting down", "shutting_down")
            with suppress(TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    if not started:
                        await closing.response(scope)(scope, receive, send_safely)
                    elif last_event := scope.get("state", {}).get("last_event"):
                        await send({"type": "http.response.body", "body": last_event(closing)})
        except Exception as error:
            if started:
                raise
            refusal = _out_of_memory() if isinstance(error, MemoryError) else api_error(error)
            await refusal.response(scope)(scope, receive, send_safely)

    def _check_site(self, scope: Scope, headers: Headers) -> None:
        """Any web page can make a browser call loopback, directly or through a name of its own."""
        host = headers.get("host", "").lower()
        if not self._is_ours(_host_name(host), scope):
            raise ApiError(403, f"the host {host!r:.80} is not allowed: see --allow-host", "foreign_host")
        origin = headers.get("origin", f"http://{host}").lower()
        if {origin, "*"}.isdisjoint(self._options.cors_origins) and origin.partition("://")[2] != host:
            raise ApiError(
                403, f"the origin {origin!r:.80} is not allowed: see --cors-origin", "foreign_origin"
            )

    def _is_ours(self, name: str, scope: Scope) -> bool:
        if name in self._names:
            return True
        try:
            # Behind a port mapping the client knows another address than the socket does.
            return _is_loopback(name) or not _is_loopback((scope.get("server") or [""])[0])
        except ValueError:
            return False

    def _checked_key(self, scope: Scope, headers: Headers) -> str:
        """Empty where none is needed."""
        keys = self._options.api_keys
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if not keys or (scope["method"] in ("GET", "HEAD") and _OPEN_PATHS.fullmatch(path)):
            return ""
        scheme, _, given = headers.get("authorization", "").partition(" ")
        given = given.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")
        if not any(secrets.compare_digest(given.encode("latin-1"), key.encode()) for key in keys):
            raise ApiError(401, "the API key is missing or wrong", "invalid_api_key")
        return given

    async def _run_while_connected(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": scope["state"]["body"]}]

        async def body_once() -> Message:
            return unread.pop() if unread else await asyncio.Future[Message]()

        answered = False

        async def send_noting_end(message: Message) -> None:
            nonlocal answered
            answered = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        route = spawn(self._app(scope, body_once, send_noting_end))
        # With the body read, the only message left is the disconnect.
        gone: asyncio.Future[Any] = spawn(receive())
        try:
            await asyncio.wait([route, gone], return_when=asyncio.FIRST_COMPLETED)
            if answered or route.done():
                await route
        finally:
            gone.cancel()
            route.cancel()


def spawn(work: Awaitable[T]) -> asyncio.Future[T]:
    """A task that may be abandoned: asyncio does not log a failure that no one waited for."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


def _host_name(host: str) -> str:
    match = _HOST.fullmatch(host.lower())
    return match[1] or match[2] if match else ""


def _is_loopback(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return parsed.is_loopback or parsed.is_unspecified


def _out_of_memory() -> ApiError:
    logger.warning("a request ran out of memory")
    return ApiError(503, "the server is short of memory: try again later", "out_of_memory")
