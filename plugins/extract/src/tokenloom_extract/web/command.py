import os
import secrets
import signal
import socket
import webbrowser
import zlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import tokenloom
from tokenloom.cli import arguments as shared

from ..reviewing.arguments import add_review_arguments, job_from
from ..reviewing.review import Review

_DRAIN_SECONDS = 10


class _Listening(tokenloom.Options):
    port: int | None = tokenloom.option(
        None, "the page's port; by default the same for a job whenever it is free", ge=0, le=65535
    )
    browser: bool = tokenloom.option(True, "open the page in the browser")


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    add_review_arguments(parser)
    shared.add_options(parser, "page", _Listening)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    if find_spec("tokenloom_server") is None:
        raise tokenloom.PluginError("the review page needs the extra tokenloom[server]")
    import uvicorn

    from .app import review_app

    listening = _Listening(**shared.given_options(arguments, _Listening))
    job, secret = zlib.crc32(os.fsencode(os.path.realpath(arguments.output))), secrets.token_urlsafe(24)
    with ExitStack() as stack:
        listener = stack.enter_context(_listener(listening.port, job))
        review = stack.enter_context(Review(job_from(arguments, registry)))
        app = review_app(review, job, secret)
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=_DRAIN_SECONDS)
        )
        # uvicorn raises the signal again when it has stopped, which would end us before the table is written.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/#{secret}"
        print(f"Review {review.job.output.name} at {address}\nPress Ctrl-C to stop.", flush=True)
        if listening.browser:
            stack.enter_context(_opened(address))
        review.loop.start()
        server.run([listener])
        signal.signal(signal.SIGINT, signal.default_int_handler)
    return 0


def _listener(port: int | None, job: int) -> socket.socket:
    """A browser keeps drafts by port, so a job gets the same one each time if it is free."""
    for each in (20_000 + job % 10_000, 0) if port is None else (port,):
        try:
            listener = socket.create_server(("127.0.0.1", each))
        except OSError as error:
            reason = os.strerror(error.errno or 0)
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise tokenloom.OptionError(f"cannot listen on port {each}: {reason}")


@contextmanager
def _opened(address: str) -> Iterator[None]:
    """Through a private file, since every user of the machine can read the browser's command line."""
    # A browser from Snap has a /tmp of its own, and reads nothing hidden.
    parent = Path.home() if Path("/snap").is_dir() and os.access(Path.home(), os.W_OK) else None
    with TemporaryDirectory(prefix="tokenloom-review-", dir=parent) as folder:
        page = Path(folder, "open.html")
        page.write_text(f'<meta http-equiv="refresh" content="0; url={address}">')
        Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
