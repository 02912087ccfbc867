"""The front door: texts and a shape in, extractions out."""

import asyncio
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

from typing_extensions import TypeForm, TypeVar

import tokenloom
from tokenloom_documents import Document

from .learning.study import Course
from .reading.pictures import File, Picture
from .results import Extraction

T = TypeVar("T", default=Any)
Source = str | Document | File | Picture


def extract(
    model: tokenloom.Model, text: Source, shape: "TypeForm[T] | Mapping[str, Any]", **options: Any
) -> Extraction[T]:
    """Fills a class or a JSON Schema with values that are copied from a text or a document.

    A `str` is a text. A path, bytes or a Pillow image is read as a document. The keywords are
    `ExtractOptions`.

    It raises `ExtractionError` if a required value is missing or one is refused, and `GrammarError` for a
    shape that cannot be extracted.
    """
    (outcome,) = outcomes_of(Course(model, shape, options), [text])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def extract_many(
    model: tokenloom.Model,
    texts: Iterable[Source | tokenloom.Error],
    shape: "TypeForm[T] | Mapping[str, Any]",
    **options: Any,
) -> Iterator[Extraction[T] | tokenloom.Error]:
    """An extraction or an error for each text, lazily and in order. An `Error` is passed on in its place."""
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise tokenloom.OptionError("expected an iterable of texts", option="texts")
    return _until_a_fault(outcomes_of(Course(model, shape, options), texts))


async def aextract(
    model: tokenloom.Model, text: Source, shape: "TypeForm[T] | Mapping[str, Any]", **options: Any
) -> Extraction[T]:
    """`extract` for asyncio. Cancelling the task cancels the work."""
    study = await asyncio.to_thread(lambda: Course(model, shape, options, shelves=False).study(text))
    return await study.afinish()


def outcomes_of(course: Course, sources: Iterable[Any]) -> Generator[Extraction[Any] | Exception]:
    """A fault, as in a user's validator, spoils only its own text."""
    with closing(course.side_by_side(sources)) as studies:
        for study in studies:
            try:
                outcome = study if isinstance(study, Exception) else study.finish()
            except Exception as error:
                outcome = error
            yield outcome


def _until_a_fault(outcomes: Generator[Any]) -> Iterator[Any]:
    with closing(outcomes):
        for outcome in outcomes:
            if not isinstance(outcome, Extraction | tokenloom.Error):
                raise outcome
            yield outcome
