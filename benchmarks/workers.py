"""An engine in a process of its own, so that its memory and threads are its own."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Answer = dict[str, Any]


class Worker:
    def __init__(self, script: str, engine: str, model: Path, python: str | Path = sys.executable) -> None:
        command = [python, str(Path(__file__).with_name(script)), engine, str(model)]
        self.engine = engine
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, request: dict[str, Any]) -> Answer:
        # Threads that have just worked spin for a while, and would slow the next engine.
        time.sleep(0.05)
        print(json.dumps(request), file=self._process.stdin, flush=True)
        # An engine may print while it starts.
        while not (line := self._process.stdout.readline()).startswith("{"):
            if not line:
                sys.exit(f"{self.engine} stopped")
        return json.loads(line)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def serve(answer: Callable[[dict[str, Any]], Answer]) -> None:
    """The worker's side: it reads a request a line, and answers with a line of JSON."""
    # The peers print to stdout, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        reply = answer(json.loads(line))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
            2**20 if sys.platform == "darwin" else 2**10
        )
        print(json.dumps({**reply, "peak_mb": peak}), file=answers, flush=True)
