"""A whole job, from the input files to the output file."""

import os
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any

import tokenloom

from .errors import file_errors
from .folders import files_of
from .generation import Generation
from .identity import described, model_identity
from .inputs import Inputs
from .job import KeepOptions, given
from .output import Output, refuse_to_replace
from .pending import Pending
from .progress import progress_of
from .ray_cluster import RayOptions
from .ray_job import records_on_ray
from .records import Summary, Written
from .sources import InputOptions
from .task import Task
from .worker import Work, Worker

File = str | os.PathLike[str]

JOB_OPTIONS = (InputOptions, KeepOptions, RayOptions, tokenloom.LoadOptions)
"""The groups of keywords that every kind of job takes."""


def run_job(
    input: File | Iterable[File],
    output: File,
    model: File | tokenloom.Model,
    *,
    update: bool = False,
    overwrite: bool = False,
    progress: bool | None = None,
    registry: tokenloom.Registry | None = None,
    **options: Any,
) -> Summary:
    """Writes a record for each row of the inputs, going on from where an earlier call stopped.

    The keywords are `template`, `chat` and `system_prompt`, and those of `run_task`, `generate` and `chat`.
    """
    shared = take_job_options(options)
    task = Generation.from_keywords({**options, "keep": shared.get("keep")})
    return run_task(
        task,
        input,
        output,
        model,
        update=update,
        overwrite=overwrite,
        progress=progress,
        registry=registry,
        **shared,
    )


def take_job_options(keywords: dict[str, Any]) -> dict[str, Any]:
    """Removes the options of `run_task` from `keywords`, and returns them."""
    return given({name: value for group in JOB_OPTIONS for name, value in group.take_from(keywords).items()})


def run_task(
    task: Task,
    input: File | Iterable[File],
    output: File,
    model: File | tokenloom.Model,
    *,
    update: bool = False,
    overwrite: bool = False,
    progress: bool | None = None,
    registry: tokenloom.Registry | None = None,
    also_writes: Iterable[File] = (),
    **options: Any,
) -> Summary:
    """Runs any kind of job. `also_writes` names files that the caller will write, which no input may be.

    The keywords are `input_format`, `encoding`, `delimiter`, `header_line`, `quotes` and `drop_rows`;
    `keep`; `ray`, `actors` and `actor_gpus`; and those of `load`. `progress=None` shows a bar if stderr is a
    terminal, and otherwise a line now and then.
    """
    began = time.perf_counter()
    on_ray = RayOptions(**RayOptions.take_from(options))
    reading = InputOptions(**InputOptions.take_from(options))
    kept = KeepOptions(**KeepOptions.take_from(options))
    tokenloom.LoadOptions(**options)
    work = Work(task, kept.keep, options)
    on_ray.check()
    if isinstance(model, tokenloom.Model):
        if on_ray.ray or work.load:
            raise tokenloom.OptionError(
                f"{next(iter(work.load), 'ray')} needs the model's name, not a loaded model"
            )
        registry = model.registry
    registry = registry or tokenloom.Registry.discover()
    settings = described(
        task.settings(registry) | kept.model_dump(exclude_defaults=True),
        model.load_options if isinstance(model, tokenloom.Model) else work.load,
    )
    names = _input_names(input)
    read = [*(path for name in names for path in files_of(name)), *map(Path, names)]
    found = model if isinstance(model, tokenloom.Model) else tokenloom.model_path(model, registry)
    settings["model"] = model_identity(found)
    read += [Path(name) for name in (found, *task.files(registry)) if isinstance(name, str | os.PathLike)]

    with file_errors(f"cannot write {output}"), ExitStack() as stack:
        out = Output(Path(output), settings, update=update, overwrite=overwrite)
        out.refuse_to_replace(read)
        refuse_to_replace(map(Path, also_writes), read)
        stack.enter_context(out)
        inputs = Inputs.of(names, out.spool, reading, task.reading)
        versions = inputs.versions()
        total = inputs.row_count()
        if pending := out.pending(inputs, total):
            if on_ray.ray and not isinstance(model, tokenloom.Model):
                records = records_on_ray(model, work, pending, total, on_ray)
            else:
                records = _records_here(model, work, pending, registry)
            with closing(records), progress_of(out.summary, total - pending.done, progress) as advance:
                for data, reused in records:
                    out.write(data, reused=reused)
                    advance()
            for name, version in inputs.versions().items():
                if version != versions[name]:
                    raise tokenloom.OptionError(
                        f"{name} changed while the job ran: run it again with --update"
                    )
            out.finish()
    out.summary.seconds = time.perf_counter() - began
    return out.summary


def _input_names(input: File | Iterable[File]) -> list[str]:
    names = [os.fspath(name) for name in ([input] if isinstance(input, str | os.PathLike) else input)]
    if not names or not all(names):
        raise tokenloom.OptionError("give a file or a folder", option="input")
    if names.count("-") > 1:
        raise tokenloom.OptionError("only one file can come from stdin")
    return names


def _records_here(
    model: File | tokenloom.Model, work: Work, pending: Pending, registry: tokenloom.Registry
) -> Generator[Written, None, None]:
    is_loaded = isinstance(model, tokenloom.Model)
    loaded = (
        model if isinstance(model, tokenloom.Model) else tokenloom.load(model, registry=registry, **work.load)
    )
    with nullcontext() if is_loaded else loaded:
        yield from Worker(loaded, work).records(pending.lines(), pending.job_id)
