"""Extraction as a kind of batch job: from each row or document to its record."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom_batch import Answerer, DocumentFile, Reading, Record, Row
from tokenloom_documents import Document, NeedsOcrError, format_of

from .extraction import extract_many
from .options import ExtractOptions
from .records import fields_of
from .results import AmbiguousValueError, Extraction, ExtractionError

Source = str | Document | Path | bytes
Outcome = Extraction[Any] | tokenloom.Error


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

    @property
    def reading(self) -> Reading:
        name = self.rows.text_field
        return Reading(name, (name,), "Name the texts' column with --text-field", reads_documents=True)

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
        sources = map(self._source, rows)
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
                for outcome in extract_many(model, taken(), self.shape, **self.options):
                    yield self._record(begun.popleft(), outcome)
                return
            except Exception as error:
                if isinstance(error, tokenloom.Error) or not begun:
                    raise
            # A fault, as in a user's validator, ended them all. One by one, it spoils only its own row.
            while begun:
                yield self._record(begun[0], self._alone(model, begun.popleft()))

    def _alone(self, model: tokenloom.Model, source: Source | tokenloom.Error) -> Outcome:
        try:
            return next(extract_many(model, [source], self.shape, **self.options))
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

    def _record(self, source: Source | tokenloom.Error, outcome: Outcome) -> Record | tokenloom.Error:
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
        # A value with two readings is an empty cell to fill in, and running the row again would not fill it.
        is_refused = isinstance(outcome, ExtractionError) and not isinstance(outcome, AmbiguousValueError)
        return ({"error": str(outcome)} if is_refused else {}) | fields


def _failure(doing: str, error: Exception) -> tokenloom.Error:
    return tokenloom.GenerationError(f"{doing} failed with {type(error).__name__}: {error}")
