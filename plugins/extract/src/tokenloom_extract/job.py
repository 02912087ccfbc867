"""Extraction from files, as a job that resumes and can run on Ray."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom_batch import Answerer, Reading, Record, Row, Summary, file_errors, run_task, take_job_options

from .extraction import extract_many
from .options import ExtractOptions
from .records import fields_of
from .report import PAGE_START, write_report
from .results import Extraction
from .spreadsheet import DELIMITERS, write_table

File = str | os.PathLike[str]


class FileOptions(tokenloom.Options):
    text_field: str = tokenloom.option("text", "the column or field that holds the text", min_length=1)
    doubtful_below: float = tokenloom.option(0.5, "a value with less confidence is doubtful", ge=0, le=1)


@dataclass(frozen=True)
class ExtractTask:
    shape: Any
    rows: FileOptions
    options: dict[str, Any]

    @property
    def reading(self) -> Reading:
        return Reading(
            self.rows.text_field, (self.rows.text_field,), "Name the texts' column with --text-field"
        )

    def settings(self, registry: tokenloom.Registry) -> dict[str, Any]:
        checked = ExtractOptions(**self.options)
        given = {name: getattr(checked, name) for name in self.options}
        return {"extract": self.shape, **self.rows.model_dump(exclude_defaults=True), **given}

    def files(self, registry: tokenloom.Registry) -> list[Any]:
        return [self.options.get(name) for name in ExtractOptions.local_fields()]

    def start(self, model: tokenloom.Model) -> Answerer:
        # A shape that cannot be extracted is one error now, and not one for each row.
        list(extract_many(model, [], self.shape, **self.options))
        return partial(self._answers, model)

    def _answers(
        self, model: tokenloom.Model, rows: Iterable[Row | tokenloom.Error]
    ) -> Iterator[Record | tokenloom.Error]:
        ahead, texts = tee(map(self._text, rows))
        for found, text in zip(extract_many(model, ahead, self.shape, **self.options), texts, strict=True):
            yield self._record(text, found) if isinstance(text, str) else text

    def _text(self, row: Row | tokenloom.Error) -> str | tokenloom.Error:
        name = self.rows.text_field
        if isinstance(row, tokenloom.Error):
            return row
        if name not in row:
            unknown = tokenloom.unknown_name("field", name, list(row)[:50])
            return tokenloom.OptionError(f"{unknown}. Name the text's field with --text-field")
        text = row[name]
        return (
            text
            if isinstance(text, str)
            else tokenloom.OptionError(f"{name}: expected text (got {text!r:.80})")
        )

    def _record(self, text: str, found: Extraction[Any] | tokenloom.Error) -> Record:
        try:
            if isinstance(found, tokenloom.Error):
                raise found
            fields = fields_of(found)
        except tokenloom.Error as error:
            return {"error": str(error).encode(errors="backslashreplace").decode(), "text": text}
        unsure = [
            pointer for pointer, figure in found.confidence.items() if figure < self.rows.doubtful_below
        ]
        doubtful = list(dict.fromkeys([*unsure, *found.notes]))
        return {**fields, "doubtful": doubtful, "text": text}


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
    """Extracts from each text of the inputs, going on from where an earlier call stopped.

    The keywords are `text_field` and `doubtful_below`, and those of `extract` and `tokenloom_batch.run_task`.
    """
    shared = take_job_options(options)
    task = ExtractTask(shape, FileOptions(**FileOptions.take_from(options)), options)
    table = Path(output) if Path(output).suffix.lower() in DELIMITERS else None
    # A table cannot hold spans or fingerprints, so the records stay beside it.
    records = Path(output if table is None else f"{output}.jsonl")
    page = None if html is None else Path(html)
    views = [path for path in (table, page) if path is not None]
    _check_views(records, table, page, overwrite=overwrite)
    summary = run_task(
        task,
        input,
        records,
        model,
        update=update,
        overwrite=overwrite,
        progress=progress,
        registry=registry,
        also_writes=views,
        **shared,
    )
    # A table that is newer than its records may hold the user's corrections.
    if table and (overwrite or not table.exists() or table.stat().st_mtime_ns < records.stat().st_mtime_ns):
        write_table(records, table)
    if page:
        write_report(records, page)
    return summary


def _check_views(records: Path, table: Path | None, page: Path | None, *, overwrite: bool) -> None:
    """They are written last, so what would stop that is refused first."""
    if page and os.path.realpath(page) in [os.path.realpath(path) for path in (records, table) if path]:
        raise tokenloom.OptionError(f"{page} is the output itself", option="html")
    for path in filter(None, (table, page)):
        with file_errors(f"cannot write {path}"):
            if str(path) == "-" or not path.parent.is_dir() or (path.exists() and not path.is_file()):
                raise tokenloom.OptionError(
                    f"cannot write {path}: it must be a regular file, in a folder that exists"
                )
            if overwrite or not path.exists() or not path.stat().st_size:
                continue
            with path.open("rb") as file:
                is_ours = (
                    records.exists() if path is table else file.read(200).startswith(PAGE_START.encode())
                )
        if not is_ours:
            raise tokenloom.OptionError(
                f"{path} exists, and is no job's output: name another file, or use --overwrite"
            )
