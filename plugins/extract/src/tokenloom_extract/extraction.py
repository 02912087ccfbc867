"""The front door: texts and a shape in, extractions out."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any, TypeVar, overload

import tokenloom

from .assembling import Assembly
from .options import ExtractOptions
from .parsing import check_languages
from .pictures import Picture, PictureReading, is_picture
from .pieces import pieces_of
from .prompting import Prompter
from .reading import Reading
from .results import Extraction
from .shapes import Node, Shape
from .writing import value_grammar

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
Source = str | Picture

_ANSWER_TOKENS, _LEAST_PIECE_TOKENS = 128, 32
# A list of objects repeats its keys, so its JSON is several times as long as its text.
_LIST_GROWTH = 4


@overload
def extract(
    model: tokenloom.Model, text: Source, shape: Mapping[str, Any], **options: Any
) -> Extraction[Any]: ...
@overload
def extract(model: tokenloom.Model, text: Source, shape: "TypeForm[T]", **options: Any) -> Extraction[T]: ...
def extract(model: tokenloom.Model, text: Source, shape: Any, **options: Any) -> Extraction[Any]:
    """Fills a class or a JSON Schema from a text or a picture. The keywords are `ExtractOptions`."""
    (outcome,) = _Extractor(model, shape, options).each([text])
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
    return _Extractor(model, shape, options).each(texts)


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
    extractor = await asyncio.to_thread(_Extractor, model, shape, options)
    if is_picture(text):
        looking = extractor.looking(text)
        reply = await model.achat(looking.messages, **looking.request)
        return await asyncio.to_thread(looking.finish, reply)
    assembly, readings = extractor.assembly(), extractor.readings(text)
    while reading := await asyncio.to_thread(lambda: next(readings, None)):
        await model.agenerate(reading.prompt, **reading.request)
        assembly.add(reading)
    return await asyncio.to_thread(assembly.finish)


@dataclass
class _Begun:
    reading: Reading
    stream: tokenloom.Stream[Any]


class _Extractor:
    def __init__(self, model: tokenloom.Model, shape: Any, options: Mapping[str, Any]) -> None:
        self._model, self._options, self._shape = model, ExtractOptions(**options), Shape(shape)
        check_languages(self._options)
        self._prompter = Prompter(model, self._shape.root, self._options)
        self._grammars = dict(self._free_grammars(self._shape.root))
        parts = [node for _, node in self._shape.root.parts()]
        # More texts than the slots can serve would push each other's prompts out of the cache.
        self._width = model.backend.n_slots // len(parts) + 1
        fixed = max(len(self._prompter.prompt(text)) for text in ("", "a\nb"))
        room = (model.n_ctx - fixed - _ANSWER_TOKENS) // (
            _LIST_GROWTH if any(node.item for node in parts) else 1
        )
        if room < _LEAST_PIECE_TOKENS:
            raise tokenloom.OptionError(
                f"the instructions, fields and examples take {fixed} tokens, which leaves no room for "
                f"a text in a context of {model.n_ctx}: raise n_ctx"
            )
        self._piece_tokens = min(self._options.piece_tokens, room)

    def assembly(self) -> Assembly:
        return Assembly(self._shape, self._options.min_confidence)

    def readings(self, text: Any) -> Iterator[Reading]:
        if isinstance(text, tokenloom.Error):
            raise text
        if not isinstance(text, str):
            raise tokenloom.OptionError(
                f"expected text or a picture, got {type(text).__name__}", option="text"
            )
        model, root = self._model, self._shape.root
        for start, end in pieces_of(text, model.vocab, self._piece_tokens):
            if (piece := text[start:end]).strip():
                yield Reading(model, root, self._prompter, self._grammars, self._options, piece, start)

    def looking(self, picture: Any) -> PictureReading:
        return PictureReading(self._shape, self._options, picture)

    def each(self, sources: Iterable[Any]) -> Iterator[Extraction[Any] | tokenloom.Error]:
        for are_pictures, run in groupby(sources, is_picture):
            yield from (partial(map, self._from_picture) if are_pictures else self._from_texts)(run)

    def _from_picture(self, picture: Any) -> Extraction[Any] | tokenloom.Error:
        try:
            looking = self.looking(picture)
            return looking.finish(self._model.chat(looking.messages, **looking.request))
        except tokenloom.Error as error:
            return error

    def _from_texts(self, texts: Iterable[Any]) -> Iterator[Extraction[Any] | tokenloom.Error]:
        steps = self._begin(texts)
        window: deque[_Begun | tokenloom.Error | None] = deque()
        assembly, failure = self.assembly(), None
        outcome: Extraction[Any] | tokenloom.Error | None
        try:
            while True:
                while sum(step is not None for step in window) < self._width and (
                    more := [*islice(steps, 1)]
                ):
                    window += more
                    if len(window) > 2 * self._width:
                        break
                if not window:
                    return
                step, outcome = window.popleft(), None
                try:
                    if isinstance(step, _Begun):
                        with step.stream as stream:
                            if failure is None and stream.result:
                                assembly.add(step.reading)
                    elif step is None:
                        outcome = failure or assembly.finish()
                    else:
                        raise step
                except tokenloom.Error as error:
                    outcome = failure = failure or error
                if step is None and outcome is not None:
                    yield outcome
                    assembly, failure = self.assembly(), None
        finally:
            for step in window:
                if isinstance(step, _Begun):
                    step.stream.close()

    def _begin(self, texts: Iterable[Any]) -> Iterator[_Begun | tokenloom.Error | None]:
        """Starts each piece of each text. None marks a text's end."""
        for text in texts:
            try:
                for reading in self.readings(text):
                    yield _Begun(reading, self._model.stream(reading.prompt, **reading.request))
            except tokenloom.Error as error:
                yield error
            yield None

    def _free_grammars(self, parent: Node) -> Iterator[tuple[Node, tokenloom.Grammar[Any]]]:
        for _, node in parent.parts():
            if node.item:
                yield from self._free_grammars(node.item)
            elif node.kind == "free":
                yield node, value_grammar(self._model, node.schema)
