"""Extraction as a kind of batch job: from each row or document to its record."""

import logging
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import tee
from typing import Any

import tokenloom
from tokenloom_batch import Answerer, DocumentFile, Reading, Record, Row

from .extraction import Source, outcomes_of
from .learning.learned import Learned
from .learning.study import Course
from .options import ExtractOptions
from .reading.pictures import text_or_picture
from .records import fields_of
from .results import AmbiguousValueError, Extraction, ExtractionError

_log = logging.getLogger("tokenloom")


class FileOptions(tokenloom.Options):
    text_field: str = tokenloom.option("text", "the column or field that holds the text", min_length=1)
    doubtful_below: float = tokenloom.option(
        0.5, "a value with less confidence is doubtful, as is one with a note", ge=0, le=1
    )


@dataclass
class ExtractTask:
    shape: Any
    rows: FileOptions
    options: dict[str, Any]
    learned: Learned | None = None
    """Named by the user, and so a part of the job's identity."""
    teach: Callable[[tokenloom.Model], Learned] | None = None
    """Gives what the job's corrections teach. That changes with each of them, and the job stays the same."""

    @property
    def reading(self) -> Reading:
        name = self.rows.text_field
        return Reading(name, (name,), "Name the texts' column with --text-field", reads_documents=True)

    def settings(self, registry: tokenloom.Registry) -> dict[str, Any]:
        checked = ExtractOptions(**self.options)
        given = {name: getattr(checked, name) for name in self.options if name not in ("cache", "learned")}
        given |= {"learned": self.learned.digest} if self.learned else {}
        return {"extract": self.shape, **self.rows.model_dump(exclude_defaults=True), **given}

    def files(self, registry: tokenloom.Registry) -> list[Any]:
        return [self.options.get("learned")]

    def start(self, model: tokenloom.Model) -> Answerer:
        learned = self.learned
        try:
            learned = self.teach(model) if self.teach else learned
        except tokenloom.Error as error:
            _log.warning("the rows are read without what the corrections teach: %s", error)
        course = Course(model, self.shape, self.options | {"learned": learned})
        return lambda rows: records_of(course, map(self._source, rows), self.rows.doubtful_below)

    def _source(self, row: Row | tokenloom.Error) -> Source | tokenloom.Error:
        name = self.rows.text_field
        if isinstance(row, tokenloom.Error):
            return row
        if name not in row:
            unknown = tokenloom.kit.unknown_name("field", name, list(row)[:50])
            return tokenloom.OptionError(f"{unknown}. Name the text's field with --text-field")
        if isinstance(text := row[name], str):
            return text
        if not isinstance(text, DocumentFile):
            return tokenloom.OptionError(f"{name}: expected text (got {text!r:.80})")
        try:
            return text_or_picture(text.content, text.read)
        except Exception as error:
            return _ours(error, f"reading {text.name}")


def records_of(
    course: Course, sources: Iterable[Source | tokenloom.Error], doubtful_below: float
) -> Generator[Record | tokenloom.Error]:
    ahead, behind = tee(sources)
    with closing(outcomes_of(course, ahead)) as outcomes:
        for outcome, source in zip(outcomes, behind, strict=True):
            try:
                record = _record(outcome, doubtful_below)
                record |= {"learned": course.learned.digest} if course.learned else {}
            except tokenloom.Error as error:
                text = source if isinstance(source, str) else getattr(source, "text", "")
                record = {"error": str(error), "text": text}
            yield source if isinstance(source, tokenloom.Error) else record


def _record(outcome: Extraction[Any] | Exception, doubtful_below: float) -> Record:
    found = outcome.found if isinstance(outcome, ExtractionError) else outcome
    if isinstance(found, Exception):
        raise _ours(found, "the extraction")
    unsure = [pointer for pointer, figure in found.confidence.items() if figure < doubtful_below]
    fields = fields_of(found) | {"doubtful": list(dict.fromkeys([*unsure, *found.notes]))}
    # A value with two readings is an empty cell to fill in, and running the row again would not fill it.
    is_refused = isinstance(outcome, ExtractionError) and not isinstance(outcome, AmbiguousValueError)
    return ({"error": str(outcome)} if is_refused else {}) | fields


def _ours(error: Exception, doing: str) -> tokenloom.Error:
    if isinstance(error, tokenloom.Error):
        return error
    return tokenloom.GenerationError(f"{doing} failed with {type(error).__name__}: {error}")
