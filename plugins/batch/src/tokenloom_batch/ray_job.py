"""A job's pending lines through Ray Data: one task reads them here, and actors anywhere answer them."""

import logging
import math
import os
import pickle
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import tokenloom

from .pending import Pending
from .ray_cluster import RayOptions, connected
from .records import Written
from .rows import Line
from .worker import Work, Worker

Batch = dict[str, Any]

# An actor's slots drain at the end of each chunk, so it should fill them several times.
_ROWS_PER_SLOT = 8
_CHUNKS_PER_ACTOR = 4
# A chunk is saved only when all of it is answered, so it holds few documents.
_CHUNK_DOCUMENT_BYTES = 256 << 10
_MAX_SENT_BYTES = 256 << 20
# A chunk that kills each actor that takes it must end the job, and not go round for ever.
_RETRIES = 5


class Pool(NamedTuple):
    actors: int
    cpus: int


def records_on_ray(
    model: str | os.PathLike[str], work: Work, pending: Pending, total: int, options: RayOptions
) -> Generator[Written, None, None]:
    load = tokenloom.LoadOptions(**work.load)
    wanted_cpus = (options.actors or 1) * (load.n_threads or 1)
    # Where the user asks for more threads than there are cores, a local Ray lets them share.
    cpus = (
        wanted_cpus if wanted_cpus > 1 and (load.n_threads or wanted_cpus > (os.cpu_count() or 1)) else None
    )
    with connected(options.ray, cpus=cpus), _data_context():
        ray = import_module("ray")
        pool = _pool([node["Resources"] for node in ray.nodes() if node["Alive"]], options, load.n_threads)
        share = math.ceil((total - pending.done) / (pool.actors * _CHUNKS_PER_ACTOR))
        chunk_rows = max(min(share, _ROWS_PER_SLOT * load.n_parallel), load.n_parallel)
        # Links stay: the parts of a split model are found by its name, which a cache's blob lacks.
        name = str(Path(model).absolute()) if Path(model).exists() else str(model)
        try:
            setup = ray.cloudpickle.dumps((name, work))
        except (pickle.PicklingError, TypeError) as error:
            raise tokenloom.OptionError(f"the job cannot be sent to Ray: {error}") from None
        chunks = ray.data.from_items([0]).map_batches(
            _read_chunks,
            fn_args=(pending, chunk_rows),
            num_cpus=0,
            label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()},
        )
        answered = chunks.map_batches(
            _Actor,
            batch_size=1,
            fn_constructor_args=(setup, pending.job_id, pool.cpus),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=pool.actors, initial_size=pool.actors),
            num_cpus=pool.cpus,
            num_gpus=options.actor_gpus,
            max_task_retries=_RETRIES,
        )
        try:
            for batch in answered.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for chunk in batch["chunk"].to_pylist():
                    records = pickle.loads(chunk)
                    if isinstance(records, str):
                        raise tokenloom.Error(records)
                    yield from records
        except ray.exceptions.RayError as error:
            raise tokenloom.Error(f"Ray stopped the job: {getattr(error, 'cause', error)}") from error


def _pool(nodes: list[dict[str, float]], options: RayOptions, threads: int | None) -> Pool:
    """Shares the cores of the nodes that can hold an actor."""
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
    return Pool(actors, threads or max(int(smallest // math.ceil(actors / len(able))), 1))


@contextmanager
def _data_context() -> Iterator[None]:
    from ray.data import DataContext

    context = DataContext.get_current().copy()
    context.execution_options.preserve_order = True
    # Each chunk stays a block of its own, and so a task of its own.
    context.target_max_block_size = 1
    context.enable_progress_bars = context.print_on_execution_start = False
    logger = logging.getLogger("ray.data")
    levels = {handler: handler.level for handler in logger.handlers if handler.name == "console"}
    for handler in levels:
        handler.setLevel(logging.CRITICAL)
    try:
        with DataContext.current(context), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
            yield
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)


def _read_chunks(_: Batch, pending: Pending, size: int) -> Iterator[Batch]:
    chunk: list[Line] = []
    weight = 0
    for line in pending.lines():
        if line.document and not line.kept and isinstance(path := line.document.content, Path):
            # Only this node has the files. For one that cannot be sent, the actor's reader gives the error.
            with suppress(OSError):
                if path.stat().st_size <= _MAX_SENT_BYTES:
                    weight += len(content := path.read_bytes())
                    line = line._replace(document=line.document._replace(content=content))
        chunk.append(line)
        if len(chunk) == size or weight > _CHUNK_DOCUMENT_BYTES:
            yield {"chunk": [pickle.dumps(chunk)]}
            chunk, weight = [], 0
    if chunk:
        yield {"chunk": [pickle.dumps(chunk)]}


class _Actor:
    """A fault in the job travels back as text, as Ray would bury it in its own tracebacks."""

    def __init__(self, setup: bytes, job_id: str, cpus: int) -> None:
        self._job_id = job_id
        self._worker: Worker | str
        try:
            model, work = pickle.loads(setup)
            threads = min(cpus, psutil.cpu_count(logical=False) or cpus)
            self._worker = Worker(tokenloom.load(model, **{"n_threads": threads, **work.load}), work)
        except (ImportError, AttributeError) as error:
            self._worker = f"a Ray actor cannot import what the job needs: {error}"
        except tokenloom.Error as error:
            self._worker = str(error)

    def __call__(self, batch: Batch) -> Batch:
        return {"chunk": [pickle.dumps(self._answer(chunk)) for chunk in batch["chunk"]]}

    def _answer(self, chunk: bytes) -> list[Written] | str:
        if isinstance(self._worker, str):
            return self._worker
        return list(self._worker.records(pickle.loads(chunk), self._job_id))
