"""A whole job, from the input files to the output file."""

import os
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import tokenloom

from .errors import file_errors
from .generation import Generation
from .identity import described, model_identity
from .inputs import Inputs, files_of
from .job import given
from .options import JobOptions
from .output import Output, refuse_to_replace
from .progress import progress_of
from .ray_cluster import require_ray
from .ray_job import records_on_ray
from .records import Summary, Written
from .rows import Line
from .task import Task, Work

File = str | os.PathLike[str]


def run_job(
    input: File | Iterable[File],
    output: File,
    model: File | tokenloom.Model,
    *,
    registry: tokenloom.Registry | None = None,
    **options: Any,
) -> Summary:
    """Writes a record for each row of the inputs, going on from where an earlier call stopped.

    The keywords are `template`, `chat` and `system_prompt`, and those of `run_task`, `generate` and `chat`.

    `model` is a name or a loaded model. A row has `prompt` (a text or token ids) or `messages`, unless there
    is a template. There `{{ name }}` is the same as `{name}`, and a value that is no string is written as
    JSON. The template itself can write control tokens, except in a chat. In a chat, a row's `system` or
    `system_prompt` replaces the job's.

    A row's settings are the keywords of `generate` and `chat`, and `json_schema` or `schema`, as an object or
    as JSON text. Null or an empty cell means not given. Only the job may set `drafter` and the options that
    name a file or code. Unknown fields are data, and so are `search` and `prediction` outside `settings`.
    These are errors for their row, unless `keep` names them or the template uses them:

    - a near miss or another program's name, such as `temprature` or `response_format`;
    - `image` or `audio` without `media_folder`, and `images` or `image_path` with it;
    - a top-level `temperature` above 2;
    - a table's column whose name is a setting and an everyday word, such as `stop` or `system`;
    - with a template, a top-level grammar, schema or `system`.

    Without a template, a name such as `max_tokens` or `grammar` stays a setting when it is kept. `keep="*"`
    decides nothing. A row's position, the order of its keys and its null fields do not change its seed.
    """
    shared = take_job_options(options)
    task = Generation({**options, "keep": shared.get("keep")})
    return run_task(task, input, output, model, registry=registry, **shared)


def take_job_options(keywords: dict[str, Any]) -> dict[str, Any]:
    """Removes the options of `run_task` from `keywords`, and returns them."""
    return given(JobOptions.take_from(keywords) | tokenloom.LoadOptions.take_from(keywords))


def run_task(
    task: Task,
    input: File | Iterable[File],
    output: File,
    model: File | tokenloom.Model,
    *,
    registry: tokenloom.Registry | None = None,
    also_writes: Iterable[File] = (),
    **options: Any,
) -> Summary:
    """Runs any kind of job. `also_writes` names files that the caller will write, which no input may be.

    The keywords are `update`, `overwrite` and `progress`; `input_format`, `encoding`, `delimiter`,
    `header_line`, `quotes` and `drop_rows`; `keep`; `ray`, `actors` and `actor_gpus`; and those of `load`.
    `progress=None` shows a bar if stderr is a terminal, and otherwise a line now and then.

    Inputs are read in the given order:

    - `.jsonl`, `.ndjson`, `.json`, stdin and pipes are JSON Lines, as is any text file in which at least half
      of the first 20 lines are objects. A pipe is copied to disk before the first row runs.
    - `.csv`, `.tsv` and `.tab` are tables, as are an Excel file and a delimited text file with the job's
      columns in the header. Later sheets have `FILE#SHEET` as their file, and one without those columns is
      skipped with a warning. In a table of one column, a comma is text.
    - `id` and the fields that the job needs are found in upper or lower case. CRLF, a BOM and blank lines are
      fine.
    - A document is known by a digest of its bytes, and read only when its row runs. A plain text loses its
      trailing whitespace.

    A model's file is recognized by its size and a megabyte of samples. A loaded model is recognized only by
    its metadata, and does not count as the same as its file.

    It refuses an output that another job is writing, that is no regular file, that is named like a table,
    that lies in an input folder, or that would replace a file that the job reads, even through a link.
    """
    began = time.perf_counter()
    job = JobOptions(**JobOptions.take_from(options))
    tokenloom.LoadOptions(**options)
    if job.ray:
        require_ray()
    if isinstance(model, tokenloom.Model):
        if job.ray or options:
            raise tokenloom.OptionError(
                f"{next(iter(options), 'ray')} needs the model's name, not a loaded model"
            )
        registry = model.registry
    registry = registry or tokenloom.Registry.discover()
    settings = described(
        task.settings(registry) | job.model_dump(include={"keep"}, exclude_defaults=True),
        model.load_options if isinstance(model, tokenloom.Model) else options,
        registry,
    )
    names = _input_names(input)
    read = [*(path for name in names for path in files_of(name)), *map(Path, names)]
    found = model if isinstance(model, tokenloom.Model) else tokenloom.model_path(model, registry)
    settings["model"] = model_identity(found)
    read += [Path(name) for name in (found, *task.files(registry)) if isinstance(name, str | os.PathLike)]

    with file_errors(f"cannot write {output}"), ExitStack() as stack:
        out = Output(Path(output), settings, job)
        refuse_to_replace([*out.files, *map(Path, also_writes)], read)
        stack.enter_context(out)
        inputs = Inputs(names, out.spool, job, task.reading)
        if pending := out.pending(inputs):
            if not pending.has_history:
                inputs.check_kept(job.keep)
            if isinstance(task, Generation):
                task.begun_leniently = out.begun_leniently
            work, left = Work(task, job.keep, options, out.job_id), inputs.total - pending.done
            if job.ray and not isinstance(model, tokenloom.Model):
                records = records_on_ray(model, work, pending.lines(), left, job)
            else:
                records = _records_here(model, work, pending.lines(), registry)
            with closing(records), progress_of(out.summary, left, job.progress) as advance:
                for data, reused in records:
                    out.write(data, reused=reused)
                    advance()
            inputs.check_unchanged()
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
    model: File | tokenloom.Model, work: Work, lines: Iterable[Line], registry: tokenloom.Registry
) -> Generator[Written, None, None]:
    with ExitStack() as stack:
        if not isinstance(model, tokenloom.Model):
            model = stack.enter_context(tokenloom.load(model, registry=registry, **work.load))
        yield from work.records(work.task.start(model), lines)
