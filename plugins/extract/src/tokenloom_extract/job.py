"""Extraction from files, as a job that resumes and can run on Ray."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import replace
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

from .learning.learned import Learned
from .options import ExtractOptions
from .records import keyed, read_records, write_records
from .report import is_report, write_report
from .reviewing.job_files import File, JobFiles
from .reviewing.recipe import Recipe
from .reviewing.teacher import Teacher
from .shapes import Node, Shape
from .task import ExtractTask, FileOptions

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

    An output that ends in `.xlsx`, `.csv` or `.tsv` is a table, and any other is JSON Lines. `html` names a
    page for checking the values.

    A table's edits are taken in by `review`, `learn` and `evaluate`, and before anything rewrites the table.
    To run a finished job again leaves the table as it is, and `update` brings its edits into the records.
    Only one of `extract`, `learn` and `review` can have a job at a time.

    - An item's row has its document's `source_` columns and its number in `source_item`. Put a new item
      between two of its document, or fill in those cells.
    - An added column or document stays, at the end. A deleted document stays out, unless it had failed and is
      now read.
    - To sort, or to save with other delimiters, dates and decimal marks, is no edit. A CSV's cell in which
      `00123` became `123`, or whose date now has two readings, keeps its written value and is reported.
    - Of a table that stayed open while the job rewrote it, only the changed cells count. The last ten
      editions are known. Edits in an unfinished job's table count too.
    - A reviewed row has a confidence of 1. One that leaves the inputs still teaches. If the class gains a
      field, the model reads that, and the row is up for review again. A value whose field is gone stays in
      the file of corrections.

    A job with corrections reads new rows with what they teach. On Ray, which keeps no `OUT.cache`, run
    `learn` first, or each actor learns for itself. To change the file of `learned` later takes `overwrite`.
    In `learn` and `review`, the job's own corrections take its place once they have as many rows. A job that
    was given a loaded model needs `-m` for those commands.
    """
    shared, rows = take_job_options(options), FileOptions(**FileOptions.take_from(options))
    files, root, page = JobFiles(output), Shape(shape).root, None if html is None else Path(html)
    if page:
        _check_page(page, [files.records, *files.beside(root)], overwrite=overwrite)
    earlier, given = Recipe.at(files.recipe_file), ExtractOptions(**options).learned
    is_a_path = isinstance(given, str | os.PathLike)
    recipe = Recipe.of(
        files.recipe_file,
        shape,
        # A loaded model has no name to store, and what was learned in memory no path.
        model=None if isinstance(model, tokenloom.Model) else model,
        options={
            name: it for name, it in options.items() if it is not None and (it is not given or is_a_path)
        },
        load=tokenloom.LoadOptions.take_from({**shared}),
        doubtful_below=rows.doubtful_below,
        encoding=shared.get("encoding", "utf-8"),
        html=page or (earlier.places(earlier.html)[0] if earlier and earlier.html else None),
    )
    options = options if shared.get("ray") else {"cache": files.cache} | options
    task = ExtractTask(shape, rows, options, Learned.load(given) if is_a_path else given)
    with file_errors(f"cannot write {output}"):
        _check_files(files, root, overwrite=overwrite)
    with files.locked():
        if files.table:
            # Only --overwrite can change the class, and the table's edits are of the one that it shows.
            old_root = Shape(earlier.json_schema).root if earlier else None if overwrite else root
            with file_errors(f"cannot write {output}"):
                files.table.remember(files.records, old_root or root)
            if update or overwrite or page or not files.records.exists():
                files.take_in(files.table, files.records, old_root)
        files.take_in(files.interim, files.unfinished if files.unfinished.exists() else files.records, root)
        if not given and (teacher := Teacher(files, recipe, shape, options)).lessons:
            # What was learned under other options does not hold under these.
            if earlier and earlier.options != recipe.options and overwrite:
                files.learned.unlink(missing_ok=True)
                teacher.stored = None
            task.teach, teacher.file = teacher.current, None if shared.get("ray") else teacher.file
        shared |= {"update": update, "overwrite": overwrite, "progress": progress, "registry": registry}
        written = [*files.beside(root), *filter(None, [page])]
        try:
            summary = run_task(task, input, files.records, model, also_writes=written, **shared)
        except KeyboardInterrupt:
            if files.table and files.unfinished.exists():
                write_finished_rows(output, shape)
            raise
        recipe.save()
        files.publish(root, always=update or overwrite)
        if page:
            write_report(files.records, page)
        return _recounted(summary, files) if files.corrections.newest else summary


def write_finished_rows(output: File, shape: Any) -> None:
    """Writes a table of the rows that a stopped or running job has finished."""
    files, root = JobFiles(output), Shape(shape).root
    if not files.unfinished.exists():
        raise tokenloom.OptionError(f"{output} has no unfinished job with a finished row")
    table = files.interim
    with file_errors(f"cannot write {table.path}"), tempfile.TemporaryDirectory() as folder:
        # A running job goes on writing, and a table reads its records several times.
        so_far = Path(shutil.copy(files.unfinished, folder))
        found = files.take_in(table, so_far, root)
        write_records(files.corrected(so_far, root), so_far)
        table.write(so_far, root, [found])
        _log.warning("%s has the %d rows that are finished", table.path, sum(1 for _ in read_records(so_far)))


def _recounted(summary: Summary, files: JobFiles) -> Summary:
    """A row that a person has mended is no longer a failure."""
    counted, met = Summary(seconds=summary.seconds), set()
    present = {row.key for row in keyed(read_records(files.records))}
    for row in keyed(read_records(files.records)):
        counted.count(row.record, reused=False)
        if correction := files.corrections.of(row, present):
            met |= {correction.key, correction.alias}
    if gone := [each.name for each in files.corrections.newest.values() if not met & {each.key, each.alias}]:
        _log.warning("reviewed rows that the job no longer has: %d, such as %s", len(gone), gone[0])
    return replace(counted, reused=summary.reused)


def _check_files(files: JobFiles, root: Node, *, overwrite: bool) -> None:
    if not files.table:
        return
    _move_records(files.output, files.records)
    is_ours = overwrite or files.records.exists() or files.table.memory_path.exists()
    for path in files.table.files(root):
        _check_view(path, is_ours=is_ours)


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
        _check_view(page, is_ours=overwrite or is_report(page))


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
