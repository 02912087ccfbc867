"""`tokenloom serve`.

Environment:
    TOKENLOOM_API_KEY: Keys that requests to `tokenloom serve` must bring, separated by whitespace, beside
        those of `--api-key`. The code that the playground writes reads its key from here too.
"""

import asyncio
import gc
import ipaddress
import logging
import os
import re
import signal
import socket
import sys
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI

import tokenloom
from tokenloom import option
from tokenloom.cli import arguments as shared
from tokenloom_chat import Chat, TemplateOptions, template_of

from .app import create_app
from .errors import logger
from .options import ServerOptions
from .service import Service

KEY_VARIABLE = "TOKENLOOM_API_KEY"

_PREFIXED = re.compile(r"[A-Za-z][\w-]+:")
# Enough that a few slow grammars leave threads for the other requests.
_PREPARING_THREADS = 32
# The loop gives up the GIL at each native call, and waits this long for it while a grammar compiles.
_SWITCH_SECONDS = 0.0002


class _Listening(tokenloom.Options):
    host: str = option("127.0.0.1", "the address to listen on", min_length=1)
    port: int = option(8080, "0 picks a free one; the address is printed on stderr", ge=0, le=65535)
    drain_seconds: int = option(
        60, "how long running requests get after SIGTERM closes the port; the rest get a 503", ge=1
    )


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.add_argument(
        "-m",
        "--model",
        action="append",
        required=True,
        help="a GGUF file, or hf:owner/repo[@revision][:quant]; may be repeated",
    )
    parser.add_argument(
        "-a",
        "--alias",
        action="append",
        help="the model's name in the API, one for each -m (its file's or hf: name)",
    )
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="log each request, and llama.cpp's messages"
    )
    parser.add_argument(
        "--api-key-file",
        metavar="F",
        help=f"keys, one a line, and # comments; {KEY_VARIABLE} may hold one too",
    )
    shared.add_options(parser, "address", _Listening)
    shared.add_options(parser, "server", ServerOptions)
    shared.add_options(parser, "model", tokenloom.LoadOptions)
    shared.add_request_arguments(parser, registry)
    for title, group in {**Chat.option_groups, **_route_options(registry)}.items():
        shared.add_options(parser, title, group)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    listening = _Listening(**shared.given_options(arguments, _Listening))
    logger.setLevel(logging.INFO)
    if arguments.verbose:
        for name in ("tokenloom.llama", "uvicorn.access"):
            logging.getLogger(name).setLevel(logging.INFO)
    options = _server_options(arguments, listening.host)
    defaults = shared.request_from(arguments, registry)
    defaults |= shared.given_options(arguments, *Chat.option_groups.values())
    app = create_app(_loaders(arguments, registry), defaults=defaults, registry=registry, **options)
    for group in _route_options(registry).values():
        for name, value in group(**shared.given_options(arguments, group)):
            setattr(app.state, name, value)
    with _listener(listening) as listener:
        if not options["api_keys"] and not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            logger.warning("anyone who can reach this address can use the server: consider --api-key")
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            # Closing a connection waits for its last bytes to be read, which a stalled client never does.
            patience = round(2000 * ServerOptions(**options).reader_seconds)
            with suppress(OSError):
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, patience)
        sys.setswitchinterval(_SWITCH_SECONDS)
        # A full collection stops every stream, and need not walk all that was imported.
        gc.freeze()
        asyncio.run(_serve(app, listener, listening))
    return 0


async def _serve(app: FastAPI, listener: socket.socket, listening: _Listening) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_PREPARING_THREADS))
    await _try_first_model(app.state.service)
    config = uvicorn.Config(
        app,
        log_config=None,
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=listening.drain_seconds,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again after draining, which would otherwise make a clean stop a kill.
    signal.signal(signal.SIGTERM, server.handle_exit)
    host, port = listener.getsockname()[:2]
    logger.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    await server.serve([listener])


async def _try_first_model(service: Service) -> None:
    """Bad defaults should stop the start, and not fail every request."""
    model = await service.models.load(service.models.find(None))
    catalog = service.catalog
    template_of(model, **TemplateOptions.take_from(catalog.keywords(model, {}, chat=True)))
    model.stream("Is it on?", **catalog.keywords(model, {}, chat=False)).close()


def _route_options(registry: tokenloom.Registry) -> dict[str, type[tokenloom.Options]]:
    """What the operator may tell a plugin's routes. They find each field in `app.state`."""
    routers = registry.all("routes").items()
    return {name: each.operator_options for name, each in routers if hasattr(each, "operator_options")}


def _server_options(arguments: Namespace, host: str) -> dict[str, Any]:
    options = shared.given_options(arguments, ServerOptions)
    keys = [*options.get("api_keys", ()), *os.environ.get(KEY_VARIABLE, "").split()]
    if arguments.api_key_file is not None:
        lines = map(str.strip, shared.read_text(arguments.api_key_file).splitlines())
        if not (listed := [line for line in lines if line and not line.startswith("#")]):
            raise tokenloom.OptionError(f"{arguments.api_key_file} holds no key")
        keys += listed
    return options | {
        "api_keys": keys,
        "allow_hosts": [host, *options.get("allow_hosts", ())],
        "any_model_name": len(arguments.model) == 1 and not arguments.alias,
    }


def _loaders(arguments: Namespace, registry: tokenloom.Registry) -> dict[str, Any]:
    options = shared.given_options(arguments, tokenloom.LoadOptions)
    tokenloom.LoadOptions(**options)
    sources: list[str] = arguments.model
    if arguments.alias and len(arguments.alias) != len(sources):
        raise tokenloom.OptionError("give one --alias for each -m, or none")
    loaders = {}
    for source, name in zip(sources, arguments.alias or map(_name, sources), strict=True):
        if name in loaders:
            raise tokenloom.OptionError(f"two models are named {name!r}: tell them apart with --alias")
        if not _PREFIXED.match(source) and not os.path.isfile(tokenloom.model_path(source, registry)):  # noqa: PTH113
            raise tokenloom.ModelError(f"no model file at {source}")
        loaders[name] = partial(tokenloom.load, source, registry=registry, **options)
    return loaders


def _name(source: str) -> str:
    """A file's folder is no business of the clients."""
    return source if _PREFIXED.match(source) else Path(source).name


def _listener(listening: _Listening) -> socket.socket:
    """Bound before the model loads, so that a taken port is reported at once."""
    host, port = listening.host, listening.port
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        takes_both = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
        listener = socket.create_server(address, family=family, dualstack_ipv6=takes_both)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", error)
        raise tokenloom.OptionError(f"cannot listen on {host} port {port}: {reason}") from None
    # Connections inherit this. asyncio sets it only on sockets that were made with TCP's own number.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
