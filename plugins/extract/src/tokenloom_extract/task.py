"""Extraction as a kind of batch job: from each row or document to its record."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom_batch import Answerer, DocumentFile, Reading, Record, Row
from tokenloom_documents import Document, NeedsOcrError, format_of

from .extraction import extract_many
from .learning.learned import Learned
from .options import ExtractOptions
from .records import fields_of
from .results import AmbiguousValueError, Extraction, ExtractionError

Source = str | Document | Path | bytes
Outcome = Extraction[Any] | tokenloom.Error

_log = logging.getLogger("tokenloom")


class FileOptions(tokenloom.Options):
    text_field: str = tokenloom.option("text", "the column or field that holds the text", min_length=1)
    doubtful_below: float = tokenloom.option(0.5, "a value with less confidence is doubtful", ge=0, le=1)


def source_in(file: DocumentFile) -> Source:
    """A picture that no OCR can read is left to the model's own eyes."""
    try:
        return file.read()
    except NeedsOcrError:
        if format_of(file.content, file.name) != "picture":
            raise
        return file.content


@dataclass(frozen=True)
class ExtractTask:
    shape: Any
    rows: FileOptions
    options: dict[str, Any]
    learned: Learned | None = None
    """Named by the user, and so a part of the job's identity."""
    teach: Callable[[tokenloom.Model], Learned] | None = None
    """Gives what the job's corrections teach. That changes with each of them, and the job stays the same."""
    reads: tuple[Any, ...] = ()

    @property
    def reading(self) -> Reading:
        name = self.rows.text_field
        return Reading(name, (name,), "Name the texts' column with --text-field", reads_documents=True)

    def settings(self, registry: tokenloom.Registry) -> dict[str, Any]:
        checked = ExtractOptions(**self.options)
        given = {name: getattr(checked, name) for name in self.options if name != "cache"}
        given |= {"learned": self.learned.digest} if self.learned else {}
        return {"extract": self.shape, **self.rows.model_dump(exclude_defaults=True), **given}

    def files(self, registry: tokenloom.Registry) -> list[Any]:
        return list(self.reads)

    def start(self, model: tokenloom.Model) -> Answerer:
        learned = self.learned
        try:
            learned = self.teach(model) if self.teach else learned
        except tokenloom.Error as error:
            _log.warning("the rows are read without what the corrections teach: %s", error)
        # A shape that cannot be extracted is one error now, and not one for each row.
        list(self._extract(model, learned, []))
        return lambda rows: self.records(model, learned, map(self._source, rows))

    def records(
        self, model: tokenloom.Model, learned: Learned | None, sources: Iterator[Source | tokenloom.Error]
    ) -> Generator[Record | tokenloom.Error, None, None]:
        begun: deque[Source | tokenloom.Error] = deque()

        def taken() -> Iterator[Source | tokenloom.Error]:
            try:
                for source in sources:
                    begun.append(source)
                    yield source
            except Exception:
                begun.clear()
                raise

        while True:
            try:
                for outcome in self._extract(model, learned, taken()):
                    yield self._record(begun.popleft(), outcome, learned)
                return
            except Exception as error:
                if isinstance(error, tokenloom.Error) or not begun:
                    raise
            # A fault, as in a user's validator, ended them all. One by one, it spoils only its own row.
            while begun:
                yield self._record(begun[0], self._alone(model, learned, begun.popleft()), learned)

    def _extract(
        self, model: tokenloom.Model, learned: Learned | None, sources: Iterable[Source | tokenloom.Error]
    ) -> Iterator[Outcome]:
        return extract_many(model, sources, self.shape, **self.options, learned=learned)

    def _alone(
        self, model: tokenloom.Model, learned: Learned | None, source: Source | tokenloom.Error
    ) -> Outcome:
        try:
            return next(self._extract(model, learned, [source]))
        except tokenloom.Error:
            raise
        except Exception as error:
            return _failure("the extraction", error)

    def _source(self, row: Row | tokenloom.Error) -> Source | tokenloom.Error:
        name = self.rows.text_field
        if isinstance(row, tokenloom.Error):
            return row
        if name not in row:
            unknown = tokenloom.unknown_name("field", name, list(row)[:50])
            return tokenloom.OptionError(f"{unknown}. Name the text's field with --text-field")
        if isinstance(text := row[name], str):
            return text
        if not isinstance(text, DocumentFile):
            return tokenloom.OptionError(f"{name}: expected text (got {text!r:.80})")
        try:
            return source_in(text)
        except Exception as error:
            return error if isinstance(error, tokenloom.Error) else _failure(f"reading {text.name}", error)

    def _record(
        self, source: Source | tokenloom.Error, outcome: Outcome, learned: Learned | None
    ) -> Record | tokenloom.Error:
        if isinstance(source, tokenloom.Error):
            return source
        found = outcome.found if isinstance(outcome, ExtractionError) else outcome
        try:
            if isinstance(found, tokenloom.Error):
                raise found
            fields = fields_of(found)
        except tokenloom.Error as error:
            text = source.text if isinstance(source, Document) else source if isinstance(source, str) else ""
            return {"error": str(error), "text": text}
        unsure = [
            pointer for pointer, figure in found.confidence.items() if figure < self.rows.doubtful_below
        ]
        fields["doubtful"] = list(dict.fromkeys([*unsure, *found.notes]))
        fields |= {"learned": learned.digest} if learned else {}
        # A value with two readings is an empty cell to fill in, and running the row again would not fill it.
        is_refused = isinstance(outcome, ExtractionError) and not isinstance(outcome, AmbiguousValueError)
        return ({"error": str(outcome)} if is_refused else {}) | fields


def _failure(doing: str, error: Exception) -> tokenloom.Error:
    return tokenloom.GenerationError(f"{doing} failed with {type(error).__name__}: {error}")
