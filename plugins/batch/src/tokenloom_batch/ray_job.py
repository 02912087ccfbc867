"""A job's pending lines on Ray: this process reads them, and actors anywhere answer them in chunks."""

import math
import os
import pickle
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

import tokenloom

from .options import RayOptions
from .ray_cluster import connected, is_connected
from .records import Written
from .rows import Line
from .task import Answerer, Work

# An actor's slots drain at the end of each chunk, so it should fill them several times.
_ROWS_PER_SLOT = 8
_CHUNKS_PER_ACTOR = 4
# A chunk is saved only when all of it is answered, so it holds few documents.
_CHUNK_DOCUMENT_BYTES = 256 << 10
_MAX_SENT_BYTES = 256 << 20
# A chunk that kills each actor that takes it must end the job, and not go round for ever.
_RETRIES = 5


def records_on_ray(
    model: str | os.PathLike[str], work: Work, lines: Iterable[Line], count: int, options: RayOptions
) -> Generator[Written, None, None]:
    load = tokenloom.LoadOptions(**work.load)
    wanted = (options.actors or 1) * (load.n_threads or 1)
    # Where the user asks for more threads than there are cores, a local Ray lets them share.
    shares = wanted > 1 and (load.n_threads or wanted > (os.cpu_count() or 1))
    is_callers = is_connected()
    with connected(options.ray, cpus=wanted if shares else None), ExitStack() as stack:
        ray = import_module("ray")
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        n_actors, cpus = _pool(nodes, options, load.n_threads)
        share = math.ceil(count / (n_actors * _CHUNKS_PER_ACTOR))
        chunks = _chunks(lines, max(min(share, _ROWS_PER_SLOT * load.n_parallel), load.n_parallel))
        # Links stay: the parts of a split model are found by its name, which a cache's blob lacks.
        name = str(Path(model).absolute()) if Path(model).exists() else str(model)
        try:
            setup = ray.cloudpickle.dumps((name, work))
        except (pickle.PicklingError, TypeError) as error:
            raise tokenloom.OptionError(f"the job cannot be sent to Ray: {error}") from None
        needs = {"num_cpus": cpus, "num_gpus": options.actor_gpus}
        remote = ray.remote(**needs, max_restarts=-1, max_task_retries=_RETRIES)(_Actor)
        actors = [remote.remote(setup, cpus) for _ in range(n_actors)]
        # Any other Ray ends the actors when we leave it, and does so in silence.
        for actor in actors if is_callers else ():
            stack.callback(ray.kill, actor)
        try:
            for records in map(ray.get, _handed_out(chunks, actors)):
                if isinstance(records, str):
                    raise tokenloom.Error(records)
                yield from records
        except ray.exceptions.RayError as error:
            raise tokenloom.Error(f"Ray stopped the job: {getattr(error, 'cause', error)}") from error


def _pool(nodes: list[dict[str, float]], options: RayOptions, threads: int | None) -> tuple[int, int]:
    """How many actors, and the CPUs of each: they share the cores of the nodes that can hold one."""
    gpus = options.actor_gpus
    able = [node for node in nodes if node.get("CPU", 0) >= (threads or 1) and node.get("GPU", 0) >= gpus]
    if not able:
        raise tokenloom.OptionError(f"no node of Ray has {threads or 1} CPUs and {gpus:g} GPUs for an actor")
    if gpus:
        fitting = sum(int(node["GPU"] / gpus) for node in able)
    else:
        fitting = sum(int(node["CPU"] // threads) for node in able) if threads else len(able)
    actors = options.actors or fitting
    smallest = min(node["CPU"] for node in able)
    return actors, threads or max(int(smallest // math.ceil(actors / len(able))), 1)


def _chunks(lines: Iterable[Line], size: int) -> Iterator[list[Line]]:
    chunk: list[Line] = []
    weight = 0
    for line in lines:
        if line.document and not line.kept and isinstance(path := line.document.content, Path):
            # Only this node has the files. For one that cannot be sent, the actor's reader gives the error.
            with suppress(OSError):
                if path.stat().st_size <= _MAX_SENT_BYTES:
                    weight += len(content := path.read_bytes())
                    line = line._replace(document=line.document._replace(content=content))
        chunk.append(line)
        if len(chunk) == size or weight > _CHUNK_DOCUMENT_BYTES:
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk


def _handed_out(chunks: Iterable[list[Line]], actors: list[Any]) -> Iterator[Any]:
    """Gives each chunk to an idle actor, and yields the calls in order. Only a few run ahead of the first."""
    # An empty chunk loads the model. An actor that the cluster has no room for never gets past it.
    busy = {actor.answer.remote([]): actor for actor in actors}
    calls: deque[Any] = deque()
    for chunk in chunks:
        (finished,), _ = import_module("ray").wait(list(busy))
        actor = busy.pop(finished)
        calls.append(actor.answer.remote(chunk))
        busy[calls[-1]] = actor
        while calls[0] not in busy or len(calls) > _CHUNKS_PER_ACTOR * len(actors):
            yield calls.popleft()
    yield from calls


class _Actor:
    def __init__(self, setup: bytes, cpus: int) -> None:
        self._setup, self._threads = setup, min(cpus, psutil.cpu_count(logical=False) or cpus)
        self._started: tuple[Work, Answerer] | str | None = None

    def answer(self, chunk: list[Line]) -> list[Written] | str:
        """A fault in the job travels back as text, as Ray would bury it in its own tracebacks."""
        # Here and not in the constructor, the limit on retries also covers a model whose loading kills.
        self._started = self._started or self._start()
        if isinstance(self._started, str):
            return self._started
        work, answers = self._started
        return list(work.records(answers, chunk))

    def _start(self) -> tuple[Work, Answerer] | str:
        try:
            model, work = pickle.loads(self._setup)
            return work, work.task.start(tokenloom.load(model, **{"n_threads": self._threads, **work.load}))
        except (ImportError, AttributeError) as error:
            return f"a Ray actor cannot import what the job needs: {error}"
        except tokenloom.Error as error:
            return str(error)
