"""What the routes share: the models, the options, and requests on their way through the loop."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from fastapi import Request

import tokenloom
from tokenloom import Delta, Reply

from .catalog import Catalog
from .fields import Fields, as_keywords, parse_body, renamed
from .metrics import Metrics
from .models import Models

T = TypeVar("T")
Outcome = tokenloom.Result | Reply

MAX_CHOICES = 128
PING_SECONDS = 15.0


@dataclass
class Service:
    models: Models
    catalog: Catalog
    metrics: Metrics
    controls: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """Of the open streams, by their id."""

    async def model_for(self, request: Request, name: str | None, sequences: int = 1) -> tokenloom.Model:
        """Loads the model, and holds it and a place in its queue until the response is over."""
        entry = self.models.find(name)
        request.state.cleanup.enter_context(self.models.admitted(entry, sequences))
        return await self.models.load(entry)

    async def job(
        self,
        request: Request,
        name: str | None,
        fields: Fields,
        inputs: Sequence[Any],
        *,
        chat: bool,
        n: int = 1,
    ) -> Job:
        if n * len(inputs) > MAX_CHOICES:
            raise tokenloom.OptionError(
                f"a request may ask for at most {MAX_CHOICES} choices in all", option="n"
            )
        asked = as_keywords(fields, self.catalog.registry, self.catalog.names(chat=chat))
        self.catalog.check_names(asked, chat=chat)
        breadth = await asyncio.to_thread(self.catalog.breadth, asked) if self.catalog.searches(asked) else 1
        model = await self.model_for(request, name, n * len(inputs) * breadth)
        keywords = await asyncio.to_thread(self.catalog.keywords, model, asked, chat=chat)
        return Job(self, request.state.cleanup, self.models.find(name).name, model, keywords, inputs, n, chat)


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def fields_of(request: Request, ignoring: Collection[str] = ()) -> Fields:
    """The body's fields, under tokenloom's names. An installed option is never ignored."""
    installed = service_of(request).catalog.names(chat=True)
    fields = renamed(parse_body(request.state.body), installed)
    return {name: value for name, value in fields.items() if name in installed or name not in ignoring}


async def model_for(request: Request, name: str | None = None, sequences: int = 1) -> tokenloom.Model:
    """For a plugin's route: the model, with places in its queue until the response is over."""
    return await service_of(request).model_for(request, name, sequences)


class Progress(NamedTuple):
    choice: int
    events: list[tokenloom.Event]
    deltas: list[Delta]
    outcome: Outcome | None
    """Set in a choice's last."""


@dataclass
class Job:
    """One request: `n` choices for each of its prompts or conversations."""

    service: Service
    cleanup: ExitStack
    model_name: str
    model: tokenloom.Model
    keywords: dict[str, Any]
    inputs: Sequence[Any]
    n: int
    chat: bool
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    created: int = field(default_factory=lambda: int(time.time()))
    streams: list[Any] = field(default_factory=list)
    """One for each choice, after `start`."""

    async def outcomes(self) -> list[Any]:
        run = self.model.achat if self.chat else self.model.agenerate
        outcomes = await _all(run(given, **keywords) for given, keywords in self._choices())
        return [self._recorded(outcome) for outcome in outcomes]

    async def start(self) -> AsyncIterator[Progress | None]:
        """Raises for a bad request. In what it returns, None means that nothing has come for a while."""
        self.streams = streams = await _all(
            self._open(given, keywords) for given, keywords in self._choices()
        )
        self.service.controls[self.id] = [stream.controls for stream in streams]
        self.cleanup.callback(self.service.controls.pop, self.id)
        return self._merged(streams)

    def _choices(self) -> list[tuple[Any, dict[str, Any]]]:
        seed = tokenloom.GenerateOptions(seed=self.keywords.get("seed")).seed
        seeds = [None if seed is None or seed < 0 else (seed + index) % 2**64 for index in range(self.n)]
        return [(given, {**self.keywords, "seed": seed}) for given in self.inputs for seed in seeds]

    async def _open(self, given: Any, keywords: dict[str, Any]) -> Any:
        if self.chat:
            stream = await self.model.achat(given, stream=True, **keywords)
        else:
            stream = await self.model.astream(given, **keywords)
        self.cleanup.callback(stream.close)
        return stream

    async def _merged(self, streams: list[Any]) -> AsyncIterator[Progress | None]:
        reading = {spawn(self._read(*each)) for each in enumerate(streams)}
        self.cleanup.callback(_abandon, reading)
        while reading:
            done, _ = await asyncio.wait(reading, timeout=PING_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if not done:
                yield None
            for task in done:
                reading.remove(task)
                yield (progress := task.result())
                if progress.outcome is None:
                    reading.add(spawn(self._read(progress.choice, streams[progress.choice])))

    async def _read(self, choice: int, stream: Any) -> Progress:
        events, deltas = await stream.read() if self.chat else (await stream.read(), [])
        if events:
            return Progress(choice, events, deltas, None)
        return Progress(
            choice, [], deltas, self._recorded(await (stream.reply() if self.chat else stream.result()))
        )

    def _recorded(self, outcome: Outcome) -> Outcome:
        self.service.metrics.record(self.model_name, outcome.stats)
        return outcome


def spawn(work: Awaitable[T]) -> asyncio.Future[T]:
    """A task that may be abandoned: asyncio does not log a failure that no one waited for."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


async def _all(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but one failure cancels the rest."""
    tasks = list(map(spawn, work))
    try:
        return await asyncio.gather(*tasks)
    finally:
        _abandon(tasks)


def _abandon(tasks: Iterable[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
