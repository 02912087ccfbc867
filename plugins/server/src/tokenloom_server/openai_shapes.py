"""What OpenAI's two completion routes have in common."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, ClassVar

from fastapi import Response

import tokenloom

from .bodies import GenerationBody
from .events import EventResponse
from .replies import (
    Json,
    json_response,
    result_of,
    timings,
    token_logprobs,
    usage,
    verdict,
    with_pieces,
)
from .service import Job, Outcome, Progress


class Responder(ABC):
    id_prefix: ClassVar[str]
    object: ClassVar[str]
    chunk_object: ClassVar[str]

    def __init__(self, job: Job, body: GenerationBody, *, shows_events: bool) -> None:
        self.job, self._body, self._shows_events = job, body, shows_events

    @abstractmethod
    def whole(self, index: int, outcome: Any) -> Json:
        """A choice's own fields in a response that is not streamed."""

    @abstractmethod
    def opening(self, index: int) -> Iterator[Json]:
        """The same, for any chunks that come before the first token."""

    @abstractmethod
    def part(self, progress: Progress) -> Json:
        """The same, for one chunk."""

    def logprobs(self, index: int, events: Sequence[tokenloom.Event], entries: list[Json]) -> Json:
        return {"content": entries, "refusal": None}

    async def updates(self) -> AsyncIterator[Progress | None]:
        return await self.job.start()

    def verdict(self, outcome: Outcome) -> Json:
        return verdict(outcome)

    async def respond(self) -> Response:
        if self._body.stream:
            return EventResponse(self._chunks(await self.updates()), done=True)
        outcomes = await self.job.outcomes()
        choices = [
            self.choice(index, self.whole(index, outcome), result_of(outcome).events or [], outcome)
            for index, outcome in enumerate(outcomes)
        ]
        totals = {"usage": usage(outcomes, self.job.n), "timings": timings(outcomes[0].stats)}
        return json_response(self._envelope(self.object, choices) | totals)

    async def _chunks(self, updates: AsyncIterator[Progress | None]) -> AsyncIterator[Json | None]:
        for index in range(self.job.n * len(self.job.inputs)):
            for own in self.opening(index):
                yield self._envelope(self.chunk_object, [self.choice(index, own, [], None)])
        finished: dict[int, Outcome] = {}
        closing: Json = {}
        async for progress in updates:
            if progress is None:
                yield None
                continue
            index, events, _, outcome = progress
            chunk = self._envelope(
                self.chunk_object, [self.choice(index, self.part(progress), events, outcome)]
            )
            if outcome is not None:
                finished[index] = outcome
                chunk |= (closing := {**self.verdict(outcome), "timings": timings(outcome.stats)})
            yield chunk
        if self._body.stream_options.get("include_usage"):
            counted = usage([finished[index] for index in sorted(finished)], self.job.n)
            yield self._envelope(self.chunk_object, []) | closing | {"usage": counted}

    def choice(
        self, index: int, own: Json, events: Sequence[tokenloom.Event], outcome: Outcome | None
    ) -> Json:
        body, vocab = self._body, self.job.model.vocab
        choice = {"index": index, **own, "logprobs": None, "finish_reason": outcome and outcome.finish_reason}
        if body.alternatives is not None and (events or not body.stream):
            entries = token_logprobs(vocab, events, body.alternatives, after_chain=body.post_sampling_probs)
            choice["logprobs"] = self.logprobs(index, events, entries)
        if self._shows_events:
            choice["events"] = with_pieces(vocab, events)
        if body.return_tokens:
            whole = outcome and not body.stream
            choice["tokens"] = (
                result_of(outcome).tokens if outcome and whole else [each.token for each in events]
            )
        return choice if outcome is None else choice | self.verdict(outcome)

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        job = self.job
        head = {
            "id": self.id_prefix + job.id,
            "object": kind,
            "created": job.created,
            "model": job.model_name,
        }
        return {**head, "choices": choices}
