"""Extraction from files, as a job that resumes and can run on Ray."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom_batch import (
    Summary,
    file_errors,
    is_job_output,
    run_task,
    take_job_options,
    unfinished_records,
)

from .records import read_records
from .report import PAGE_START, write_report
from .shapes import Shape
from .sheets.table import SUFFIXES, Table
from .task import ExtractTask, FileOptions

File = str | os.PathLike[str]

_log = logging.getLogger("tokenloom")


def extract_files(
    input: File | Iterable[File],
    output: File,
    model: File | tokenloom.Model,
    shape: Any,
    *,
    html: File | None = None,
    update: bool = False,
    overwrite: bool = False,
    progress: bool | None = None,
    registry: tokenloom.Registry | None = None,
    **options: Any,
) -> Summary:
    """Extracts from each text and document of the inputs, going on from where an earlier call stopped.

    The keywords are `text_field` and `doubtful_below`, and those of `extract` and `tokenloom_batch.run_task`.
    """
    shared = take_job_options(options)
    task = ExtractTask(shape, FileOptions(**FileOptions.take_from(options)), options)
    records, page = _records_of(output), None if html is None else Path(html)
    table = None if records == Path(output) else Table(Path(output), Shape(shape).root)
    interim = table and _interim_table(output, shape)
    views = [path for each in (table, interim) if each for path in (*each.files(), each.memory_path)]
    if page:
        _check_page(page, [records, *views], overwrite=overwrite)
    if table:
        with file_errors(f"cannot write {output}"):
            _move_records(table.path, records)
            is_ours = overwrite or records.exists() or table.memory_path.exists()
            for path in table.files():
                _check_view(path, is_ours=is_ours)
            table.remember(records)
    try:
        summary = run_task(
            task,
            input,
            records,
            model,
            update=update,
            overwrite=overwrite,
            progress=progress,
            registry=registry,
            also_writes=[*views, *filter(None, [page])],
            **shared,
        )
    except KeyboardInterrupt:
        if table and unfinished_records(records).exists():
            write_finished_rows(output, shape)
        raise
    if table and interim:
        has_ended = interim.memory_path.exists() and not unfinished_records(records).exists()
        if update or overwrite or has_ended or not table.shows(records):
            table.write(records, afresh=overwrite, forerunner=interim if has_ended else None)
    if page:
        write_report(records, page)
    return summary


def write_finished_rows(output: File, shape: Any) -> Path:
    """Writes a table of the rows that a stopped or running job has finished, and gives its path."""
    records, table = unfinished_records(_records_of(output)), _interim_table(output, shape)
    if not records.exists():
        raise tokenloom.OptionError(f"{output} has no unfinished job with a finished row")
    with file_errors(f"cannot write {table.path}"), tempfile.TemporaryDirectory() as folder:
        # A running job goes on writing, and a table reads its records several times.
        so_far = Path(shutil.copy(records, folder))
        table.write(so_far)
        _log.warning("%s has the %d rows that are finished", table.path, sum(1 for _ in read_records(so_far)))
    return table.path


def _records_of(output: File) -> Path:
    """A table cannot hold spans or fingerprints, so the records stay beside it."""
    return Path(f"{output}.jsonl" if Path(output).suffix.lower() in SUFFIXES else output)


def _interim_table(output: File, shape: Any) -> Table:
    path = Path(output)
    suffix = path.suffix if path.suffix.lower() in SUFFIXES else ".csv"
    return Table(path.with_name(f"{path.stem}.unfinished{suffix}"), Shape(shape).root)


def _move_records(table: Path, records: Path) -> None:
    """The first release kept the records themselves under a name that ends in `.xlsx`."""
    if table.suffix.lower() != ".xlsx" or records.exists():
        return
    begun, place = (unfinished_records(path).parent for path in (table, records))
    if begun.is_dir() and not place.exists():
        begun.rename(place)
    if is_job_output(table):
        table.rename(records)
        _log.warning("%s held JSON Lines, which are now in %s", table, records)


def _check_page(page: Path, outputs: list[Path], *, overwrite: bool) -> None:
    if os.path.realpath(page) in map(os.path.realpath, outputs):
        raise tokenloom.OptionError(f"{page} is the output itself", option="html")
    with file_errors(f"cannot write {page}"):
        if page.is_file() and not overwrite:
            with page.open("rb") as file:
                overwrite = file.read(200).startswith(PAGE_START.encode())
        _check_view(page, is_ours=overwrite)


def _check_view(path: Path, *, is_ours: bool) -> None:
    """Tables and pages are written last, so what would stop that is refused first."""
    if str(path) == "-" or not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise tokenloom.OptionError(
            f"cannot write {path}: it must be a regular file, in a folder that exists"
        )
    if not is_ours and path.exists() and path.stat().st_size:
        raise tokenloom.OptionError(
            f"{path} exists, and is no job's output: name another file, or use --overwrite"
        )
