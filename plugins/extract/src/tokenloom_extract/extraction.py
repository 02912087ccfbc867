"""The front door: texts and a shape in, extractions out."""

import asyncio
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

import tokenloom
from tokenloom_documents import Document, NeedsOcrError, format_of

from .learning.study import Course, Study
from .reading.brief import Brief
from .reading.pictures import File, PictureReading, is_file
from .results import Extraction
from .weighing.weights import fitted_weights

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
Begun = TypeVar("Begun", bound=Study | PictureReading)
Source = str | Document | File

# Short texts share their passes. A longer one fills them by itself, and would only hold the others up.
_MOST_CHARACTERS_AT_ONCE = 1000


@overload
def extract(
    model: tokenloom.Model, text: Source, shape: Mapping[str, Any], **options: Any
) -> Extraction[Any]: ...
@overload
def extract(model: tokenloom.Model, text: Source, shape: "TypeForm[T]", **options: Any) -> Extraction[T]: ...
def extract(model: tokenloom.Model, text: Source, shape: Any, **options: Any) -> Extraction[Any]:
    """Fills a class or a JSON Schema from a text, or from a file's path or bytes.

    The keywords are `ExtractOptions`.
    """
    (outcome,) = _each_of(Course(Brief(model, shape, options, fitted_weights())), [text])
    if isinstance(outcome, tokenloom.Error):
        raise outcome
    return outcome


@overload
def extract_many(
    model: tokenloom.Model,
    texts: Iterable[Source | tokenloom.Error],
    shape: Mapping[str, Any],
    **options: Any,
) -> Iterator[Extraction[Any] | tokenloom.Error]: ...
@overload
def extract_many(
    model: tokenloom.Model, texts: Iterable[Source | tokenloom.Error], shape: "TypeForm[T]", **options: Any
) -> Iterator[Extraction[T] | tokenloom.Error]: ...
def extract_many(
    model: tokenloom.Model, texts: Iterable[Source | tokenloom.Error], shape: Any, **options: Any
) -> Iterator[Extraction[Any] | tokenloom.Error]:
    """An extraction or an error for each text, lazily and in order. An `Error` is passed on in its place."""
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise tokenloom.OptionError("expected an iterable of texts", option="texts")
    return _each_of(Course(Brief(model, shape, options, fitted_weights())), texts)


@overload
async def aextract(
    model: tokenloom.Model, text: Source, shape: Mapping[str, Any], **options: Any
) -> Extraction[Any]: ...
@overload
async def aextract(
    model: tokenloom.Model, text: Source, shape: "TypeForm[T]", **options: Any
) -> Extraction[T]: ...
async def aextract(model: tokenloom.Model, text: Source, shape: Any, **options: Any) -> Extraction[Any]:
    """`extract` for asyncio. Cancelling the task cancels the work."""
    course = await asyncio.to_thread(
        lambda: Course(Brief(model, shape, options, fitted_weights()), shelves=False)
    )
    study = await asyncio.to_thread(_study_of, course, text)
    if isinstance(study, PictureReading):
        return await asyncio.to_thread(study.finish, await model.achat(study.messages, **study.request))
    if study.prompt:
        await model.agenerate(study.prompt, **study.request)
    return await asyncio.to_thread(study.finish)


def side_by_side(
    brief: Brief, sources: Iterable[T], begin: Callable[[T], Begun]
) -> Generator[Begun | tokenloom.Error, None, None]:
    """What `begin` makes of each source, in order, once the model has answered its questions."""
    # More texts than the slots can serve would push each other's prompts out of the cache.
    width = brief.model.backend.n_slots // len(brief.keys) + 1
    window: deque[_Running[Begun]] = deque()
    try:
        for source in sources:
            window.append(_Running(brief.model, partial(begin, source)))
            while len(window) >= width or sum(each.size for each in window) > _MOST_CHARACTERS_AT_ONCE:
                yield window.popleft().answered()
        while window:
            yield window.popleft().answered()
    finally:
        for each in window:
            each.close()


def _each_of(course: Course, sources: Iterable[Any]) -> Iterator[Extraction[Any] | tokenloom.Error]:
    model = course.brief.model
    with closing(side_by_side(course.brief, sources, partial(_study_of, course))) as studies:
        for study in studies:
            outcome: Extraction[Any] | tokenloom.Error
            try:
                if isinstance(study, PictureReading):
                    outcome = study.finish(model.chat(study.messages, **study.request))
                else:
                    outcome = study if isinstance(study, tokenloom.Error) else study.finish()
            except tokenloom.Error as error:
                outcome = error
            yield outcome


class _Running(Generic[Begun]):
    def __init__(self, model: tokenloom.Model, begin: Callable[[], Begun]) -> None:
        self.size = 0
        self._stream: tokenloom.Stream[Any] | None = None
        self._study: Begun | tokenloom.Error
        try:
            self._study = study = begin()
            if isinstance(study, Study):
                self._stream = model.stream(study.prompt, **study.request) if study.prompt else None
                self.size = len(study.source.text)
        except tokenloom.Error as error:
            self._study = error

    def answered(self) -> Begun | tokenloom.Error:
        try:
            if self._stream is not None:
                with self._stream as stream:
                    _ = stream.result
        except tokenloom.Error as error:
            return error
        return self._study

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()


def _study_of(course: Course, source: Any) -> Study | PictureReading:
    brief = course.brief
    if isinstance(source, tokenloom.Error):
        raise source
    if isinstance(source, str | Document):
        return Study(course, Document(source) if isinstance(source, str) else source)
    if not is_file(source):
        raise tokenloom.OptionError(f"expected a text or a file, got {type(source).__name__}", option="text")
    try:
        document = course.document(source)
    except NeedsOcrError:
        if not _can_look_at(brief.model, source):
            raise
        return PictureReading(brief, source)
    if not document.text and _can_look_at(brief.model, source):
        return PictureReading(brief, source)
    return Study(course, document)


def _can_look_at(model: tokenloom.Model, source: Any) -> bool:
    try:
        return format_of(source) == "picture" and tokenloom.load_projector(model).sees
    except tokenloom.OptionError:
        return False
