"""One request on its way through the loop. Each API is a subclass, which reads and writes its own shapes."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Iterable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

from fastapi import Request, Response

import tokenloom
from tokenloom_chat import Applied, apply_template

from .bodies import JobBody
from .errors import ApiError
from .events import EventResponse, Put
from .fields import Fields, as_keywords, parse_body, renamed
from .guard import spawn
from .replies import Json, Outcome, json_bytes, json_response
from .service import model_for, service_of

T = TypeVar("T")
Body = TypeVar("Body", bound=JobBody)

MAX_CHOICES = 128


class Progress(NamedTuple):
    choice: int
    events: list[tokenloom.Event]
    deltas: list[tokenloom.Delta]
    outcome: Outcome | None
    """Set in a choice's last."""


class Job(Generic[Body]):
    """Some choices for each of a request's prompts or conversations."""

    body_type: type[Body]
    chat = True
    names_events = False
    """Whether each event has its chunk's `type` as its name."""
    ping, last_event = b": waiting\n\n", b""

    def __init__(self, request: Request) -> None:
        self._request, self.service = request, service_of(request)
        self.id, self.created = secrets.token_hex(16), int(time.time())
        installed = self.service.catalog.names(chat=True)
        self._fields = renamed(parse_body(request.state.body), installed, self.body_type.harmless)
        self.body = self.body_type(**self.body_type.take_from(self._fields))
        self.inputs = self.read(self._fields)

    def read(self, fields: Fields) -> Sequence[Any]:
        """The prompts or conversations. Adds to `fields` the options that the body stands for."""
        raise NotImplementedError

    def whole(self, outcomes: list[Any]) -> Any:
        """A response that is not streamed."""
        raise NotImplementedError

    async def prepare(self) -> None:
        """Runs before the choices do."""

    def opening(self) -> Iterable[Json]:
        return ()

    def chunks(self, progress: Progress) -> Iterable[Json]:
        raise NotImplementedError

    def closing(self, outcomes: list[Outcome]) -> Iterable[Json]:
        return ()

    def failure(self, error: ApiError) -> Json:
        return error.body

    async def admitted(self) -> Self:
        """Takes places in the model's queue, and joins the request's options to the server's."""
        catalog, count = self.service.catalog, self.body.choices * len(self.inputs)
        if count > MAX_CHOICES:
            raise tokenloom.OptionError(
                f"a request may ask for at most {MAX_CHOICES} choices in all", option="n"
            )
        asked = as_keywords(self._fields, catalog.registry, catalog.names(chat=self.chat))
        catalog.check_names(asked, chat=self.chat)
        breadth = await asyncio.to_thread(catalog.breadth, asked) if catalog.searches(asked) else 1
        self.model = await model_for(self._request, self.body.model, count * breadth)
        self.model_name = self.service.models.find(self.body.model).name
        self.keywords = await asyncio.to_thread(catalog.keywords, self.model, asked, chat=self.chat)
        return self

    async def applied(self) -> Applied:
        return await asyncio.to_thread(apply_template, self.model, self.inputs[0], **self.keywords)

    async def respond(self) -> Response:
        await self.admitted()
        await self.prepare()
        seed = tokenloom.kit.GenerateOptions(seed=self.keywords.get("seed")).seed
        seeds = [
            None if seed is None or seed < 0 else (seed + index) % 2**64 for index in range(self.body.choices)
        ]
        choices = [(given, {**self.keywords, "seed": seed}) for given in self.inputs for seed in seeds]
        if not self.body.stream:
            run = self.model.achat if self.chat else self.model.agenerate
            outcomes = await _all(run(given, **keywords) for given, keywords in choices)
            return json_response(self.whole(list(map(self._recorded, outcomes))))
        self.streams = self.service.streams[self.id] = await _all(self._open(*each) for each in choices)
        self._request.state.cleanup.callback(self.service.streams.pop, self.id)
        return EventResponse(self._write, lambda error: self._event(self.failure(error)), self.ping)

    async def _open(self, given: Any, keywords: Fields) -> Any:
        start: Any = partial(self.model.achat, stream=True) if self.chat else self.model.astream
        stream = await start(given, **keywords)
        self._request.state.cleanup.callback(stream.close)
        return stream

    async def _write(self, put: Put) -> None:
        async def follow(choice: int, stream: Any) -> Outcome:
            outcome = None
            while outcome is None:
                events, deltas = await stream.read() if self.chat else (await stream.read(), [])
                if not events:
                    outcome = self._recorded(await (stream.reply() if self.chat else stream.result()))
                await put(map(self._event, self.chunks(Progress(choice, events, deltas, outcome))))
            return outcome

        await put(map(self._event, self.opening()))
        outcomes = await _all(follow(*each) for each in enumerate(self.streams))
        await put([*map(self._event, self.closing(outcomes)), self.last_event])

    def _event(self, chunk: Json) -> bytes:
        name = b"event: %b\n" % chunk["type"].encode() if self.names_events else b""
        return b"%bdata: %b\n\n" % (name, json_bytes(chunk))

    def _recorded(self, outcome: Outcome) -> Outcome:
        self.service.metrics.record(self.model_name, outcome.stats)
        return outcome


async def _all(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but one failure cancels the rest."""
    tasks = list(map(spawn, work))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
