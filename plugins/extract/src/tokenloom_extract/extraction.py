"""The front door: texts and a shape in, extractions out."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

import tokenloom
from tokenloom_documents import Document, NeedsOcrError, format_of, read_document

from .reading.brief import Brief
from .reading.document import Reading
from .reading.pictures import File, PictureReading, is_file
from .results import Extraction
from .weighing.weights import fitted_weights

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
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
    (outcome,) = _each_of(Brief(model, shape, options, fitted_weights()), [text])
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
    return _each_of(Brief(model, shape, options, fitted_weights()), texts)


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
    brief = await asyncio.to_thread(lambda: Brief(model, shape, options, fitted_weights()))
    reading = await asyncio.to_thread(_reading_of, brief, text)
    if isinstance(reading, PictureReading):
        return await asyncio.to_thread(reading.finish, await model.achat(reading.messages, **reading.request))
    if reading.prompt:
        await model.agenerate(reading.prompt, **reading.request)
    return await asyncio.to_thread(reading.finish)


def _each_of(brief: Brief, sources: Iterable[Any]) -> Iterator[Extraction[Any] | tokenloom.Error]:
    # More texts than the slots can serve would push each other's prompts out of the cache.
    width = brief.model.backend.n_slots // len(brief.keys) + 1
    window: deque[_Begun] = deque()
    try:
        for source in sources:
            window.append(_Begun(brief, source))
            while len(window) >= width or sum(each.size for each in window) > _MOST_CHARACTERS_AT_ONCE:
                yield window.popleft().outcome()
        while window:
            yield window.popleft().outcome()
    finally:
        for each in window:
            each.close()


class _Begun:
    def __init__(self, brief: Brief, source: Any) -> None:
        self._model, self.size = brief.model, 0
        self._stream: tokenloom.Stream[Any] | None = None
        self._reading: Reading | PictureReading | tokenloom.Error
        try:
            self._reading = reading = _reading_of(brief, source)
            if isinstance(reading, Reading) and reading.prompt:
                self._stream = brief.model.stream(reading.prompt, **reading.request)
                self.size = len(reading.source.text)
        except tokenloom.Error as error:
            self._reading = error

    def outcome(self) -> Extraction[Any] | tokenloom.Error:
        reading = self._reading
        try:
            if isinstance(reading, PictureReading):
                return reading.finish(self._model.chat(reading.messages, **reading.request))
            if self._stream is not None:
                with self._stream as stream:
                    _ = stream.result
            return reading if isinstance(reading, tokenloom.Error) else reading.finish()
        except tokenloom.Error as error:
            return error

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()


def _reading_of(brief: Brief, source: Any) -> Reading | PictureReading:
    if isinstance(source, tokenloom.Error):
        raise source
    if isinstance(source, str | Document):
        return Reading(brief, Document(source) if isinstance(source, str) else source)
    if not is_file(source):
        raise tokenloom.OptionError(f"expected a text or a file, got {type(source).__name__}", option="text")
    try:
        document = read_document(source)
    except NeedsOcrError:
        if not _can_look_at(brief.model, source):
            raise
        return PictureReading(brief, source)
    if not document.text and _can_look_at(brief.model, source):
        return PictureReading(brief, source)
    return Reading(brief, document)


def _can_look_at(model: tokenloom.Model, source: Any) -> bool:
    try:
        return format_of(source) == "picture" and tokenloom.load_projector(model).sees
    except tokenloom.OptionError:
        return False
