"""A whole job, from the input file to the output file."""

import os
import shutil
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from tqdm import tqdm

import tokenloom

from .job import Job, model_identity
from .output import Output
from .pending import Pending
from .ray_cluster import RayOptions
from .ray_job import records_on_ray
from .records import Summary, Written
from .rows import check_format, read_lines
from .worker import Worker

File = str | os.PathLike[str]


def run_job(
    input: File,
    output: File,
    model: File | tokenloom.Model,
    *,
    update: bool = False,
    overwrite: bool = False,
    progress: bool | None = None,
    registry: tokenloom.Registry | None = None,
    **options: Any,
) -> Summary:
    """Writes a record for each row of a JSON Lines file, going on from where an earlier call stopped.

    The keywords are `template`, `chat`, `system_prompt` and `keep`; `ray`, `actors` and `actor_gpus`; and
    those of `load`, `generate` and `chat`. `progress=None` shows a bar if stderr is a terminal.
    """
    began = time.perf_counter()
    on_ray = RayOptions(**RayOptions.take_from(options))
    job = Job.from_keywords(options)
    on_ray.check()
    if isinstance(model, tokenloom.Model):
        if on_ray.ray or job.load:
            raise tokenloom.OptionError(
                f"{next(iter(job.load), 'ray')} needs the model's name, not a loaded model"
            )
        registry = model.registry
    registry = registry or tokenloom.Registry.discover()
    settings = job.settings(registry, model.load_options if isinstance(model, tokenloom.Model) else job.load)
    source = Path("/dev/stdin" if input == "-" else input)
    with _file_errors(f"cannot read {input}"):
        source.stat()
    found = model if isinstance(model, tokenloom.Model) else tokenloom.model_path(model, registry)
    settings["model"] = model_identity(found)

    with _file_errors(f"cannot write {output}"), ExitStack() as stack:
        out = Output(Path(output), settings, update=update, overwrite=overwrite)
        named = [
            source,
            found,
            *(value for name, value in options.items() if name.endswith(("_file", "_model"))),
        ]
        out.refuse_to_replace(Path(name) for name in named if isinstance(name, str | os.PathLike))
        stack.enter_context(out)
        with _file_errors(f"cannot read {input}"):
            source = _as_regular_file(source, out.spool)
            version = _version(source)
            check_format(source, str(input))
            total = sum(1 for _ in read_lines(source))
        if pending := out.pending(source, total):
            if on_ray.ray and not isinstance(model, tokenloom.Model):
                records = records_on_ray(model, job, pending, total, on_ray)
            else:
                records = _records_here(found, job, pending, registry)
            with closing(records):
                _write_all(records, out, total, progress)
            if _version(source) != version:
                raise tokenloom.OptionError(f"{input} changed while the job ran: run it again with --update")
            out.finish()
    out.summary.seconds = time.perf_counter() - began
    return out.summary


def _records_here(
    model: Path | tokenloom.Model, job: Job, pending: Pending, registry: tokenloom.Registry
) -> Generator[Written, None, None]:
    is_loaded = isinstance(model, tokenloom.Model)
    loaded = (
        model if isinstance(model, tokenloom.Model) else tokenloom.load(model, registry=registry, **job.load)
    )
    with nullcontext() if is_loaded else loaded:
        yield from Worker(loaded, job).records(pending.lines(), pending.job_id)


def _write_all(records: Iterator[Written], out: Output, total: int, progress: bool | None) -> None:
    hidden = None if progress is None else not progress
    with tqdm(total=total, initial=out.summary.rows, unit="row", disable=hidden, smoothing=0.02) as bar:
        for data, reused in records:
            out.write(data, reused=reused)
            if out.summary.failed:
                bar.set_postfix(failed=out.summary.failed, refresh=False)
            bar.update()


def _as_regular_file(source: Path, spool: Path) -> Path:
    """A job reads its input several times, which a pipe does not allow."""
    is_stdin = source == Path("/dev/stdin")
    if source.is_file() and not is_stdin:
        return source.resolve()
    with (
        nullcontext(sys.stdin.buffer) if is_stdin else source.open("rb") as pipe,
        _file_errors(f"cannot copy the input to {spool}"),
        spool.open("wb") as copy,
    ):
        shutil.copyfileobj(pipe, copy)
    return spool


def _version(path: Path) -> tuple[int, int] | None:
    status = path.stat() if path.exists() else None
    return status and (status.st_size, status.st_mtime_ns)


@contextmanager
def _file_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise tokenloom.Error(f"{doing}: {error.strerror or error}") from None
