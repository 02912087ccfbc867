"""One HTTP server on loopback, in a process of its own.

`serving` starts this file, as `server_worker.py ENGINE MODEL PORT SLOTS THREADS CELLS`.
"""

import argparse
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

CELLS_PER_SLOT = 512
PROJECTOR = "BENCH_PROJECTOR"


@contextmanager
def serving(
    engine: str,
    model: Path,
    slots: int,
    threads: int,
    cells: int | None = None,
    projector: Path | None = None,
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    settings = model, port, slots, threads, cells or slots * CELLS_PER_SLOT
    command = [sys.executable, __file__, engine, *map(str, settings)]
    environment = {**os.environ, PROJECTOR: str(projector or "")}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/health", trust_env=False).is_success:
                        break
                time.sleep(0.1)
            else:
                sys.exit(f"{engine} did not start")
            yield url, process
        finally:
            process.kill()


def serve_tokenloom(variant: str, model: str, port: int, slots: int, threads: int, cells: int) -> None:
    """`tokenloom serve`, with one more sampler for the soak. The variant is the drafter."""
    import logging

    import tokenloom
    from tokenloom_server import command

    class Raises(tokenloom.Sampler):
        def apply(self, candidates: tokenloom.Candidates) -> None:
            raise ZeroDivisionError("on purpose")

    class Plugin:
        @tokenloom.hookimpl
        def tokenloom_samplers(self) -> dict[str, type[tokenloom.Sampler]]:
            return {"raises": Raises}

    logging.basicConfig()
    logging.disable(logging.WARNING)
    registry = tokenloom.Registry.discover()
    registry.register(Plugin(), "soak")
    parser = argparse.ArgumentParser()
    command.add_arguments(parser, registry)
    flags = f"--port {port} -np {slots} -c {cells} -t {threads} --drafter {variant or 'auto'}"
    seeing = ["--mmproj", projector] if (projector := os.environ.get(PROJECTOR)) else []
    command.run(parser.parse_args(["-m", model, *seeing, *flags.split()]), registry)


def serve_xllamacpp(variant: str, model: str, port: int, slots: int, threads: int, cells: int) -> None:
    """The variant `unified` gives the slots one cache, as ours have."""
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.hostnames, params.port = model, ["127.0.0.1"], port
    params.n_ctx, params.n_parallel, params.verbosity = cells, slots, 0
    params.use_jinja, params.mmproj.path = True, os.environ.get(PROJECTOR, "")
    params.kv_unified = variant == "unified"
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    _server = xllamacpp.Server(params)
    threading.Event().wait()


if __name__ == "__main__":
    name, _, variant = sys.argv[1].partition(":")
    serve = {"tokenloom": serve_tokenloom, "xllamacpp": serve_xllamacpp}[name]
    serve(variant, sys.argv[2], *map(int, sys.argv[3:]))
