"""What long steps share: a lock, a folder for unfinished work, and a child process with a progress bar."""

import os
import re
import shutil
import subprocess
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout
from tqdm import tqdm

import tokenloom

# A line of pip's raw progress, or of the bar of llama.cpp's converter.
_PROGRESS = re.compile(r"Progress (?P<done>\d+) of (?P<total>\d+)|Writing: +(?P<percent>\d+)%")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        with tqdm(
            desc=folder.name, bar_format="Waiting for another process: {desc}", leave=False, disable=None
        ):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """The caller holds the folder's lock, so any earlier scratch folder is a killed process's."""
    for stale in folder.glob("work-*.partial"):
        shutil.rmtree(stale, ignore_errors=True)
    with TemporaryDirectory(prefix="work-", suffix=".partial", dir=folder) as name:
        yield Path(name)


def run(title: str, command: Sequence[str | Path], *, failure: str) -> None:
    """If the command fails, the error is `failure` and the last that the command said."""
    said: deque[str] = deque(maxlen=8)
    with (
        tqdm(desc=title, total=100, bar_format="{l_bar}{bar}| {elapsed}", leave=False, disable=None) as bar,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            # The converter writes a set in its order, and the same checkpoint must give the same bytes.
            env={**os.environ, "PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"},
        ) as child,
    ):
        try:
            for line in child.stdout or ():
                if found := _PROGRESS.match(line):
                    done, total = int(found["percent"] or found["done"]), int(found["total"] or 100)
                    bar.update(100 * done // max(total, done, 1) - bar.n)
                elif line.strip():
                    said.append(line.rstrip())
        except BaseException:
            child.kill()
            raise
    if child.returncode < 0:
        raise tokenloom.ModelError(f"{failure}: it was killed by signal {-child.returncode}")
    if child.returncode:
        raise tokenloom.ModelError("\n  ".join([f"{failure}:", *said]))
