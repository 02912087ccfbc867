"""What OpenAI's two completion routes have in common."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, TypeVar

from .bodies import GenerationBody
from .job import Job, Progress
from .replies import Json, Outcome, result_of, timings, token_logprobs, usage, verdict, with_pieces

Body = TypeVar("Body", bound=GenerationBody)


class OpenAiJob(Job[Body]):
    id_prefix: ClassVar[str]
    kinds: ClassVar[tuple[str, str]]
    """The `object` of a whole response, and of a chunk."""
    last_event = b"data: [DONE]\n\n"

    def message(self, index: int, outcome: Any) -> Json:
        """A choice's own fields in a response that is not streamed."""
        raise NotImplementedError

    def part(self, progress: Progress) -> Json:
        """The same, for one chunk."""
        raise NotImplementedError

    def logprobs(self, progress: Progress, entries: list[Json]) -> Json:
        return {"content": entries, "refusal": None}

    def verdict(self, outcome: Outcome) -> Json:
        return verdict(outcome)

    def whole(self, outcomes: list[Any]) -> Json:
        choices = [
            self.choice(Progress(index, result_of(each).events or [], [], each), self.message(index, each))
            for index, each in enumerate(outcomes)
        ]
        totals = {"usage": usage(outcomes, self.body.n), "timings": timings(outcomes[0].stats)}
        return self._envelope(*choices) | totals

    def first_chunk(self, index: int, own: Json) -> Json:
        return self._envelope(self.choice(Progress(index, [], [], None), own))

    def chunks(self, progress: Progress) -> Iterable[Json]:
        chunk = self._envelope(self.choice(progress, self.part(progress)))
        if progress.outcome is None:
            return [chunk]
        self._ending = {**self.verdict(progress.outcome), "timings": timings(progress.outcome.stats)}
        return [chunk | self._ending]

    def closing(self, outcomes: list[Outcome]) -> Iterator[Json]:
        if self.body.stream_options.get("include_usage"):
            yield self._envelope() | self._ending | {"usage": usage(outcomes, self.body.n)}

    def choice(self, progress: Progress, own: Json) -> Json:
        body, vocab, (index, events, _, outcome) = self.body, self.model.vocab, progress
        choice = {"index": index, **own, "logprobs": None, "finish_reason": outcome and outcome.finish_reason}
        if body.alternatives is not None and (events or not body.stream):
            entries = token_logprobs(vocab, events, body.alternatives, after_chain=body.post_sampling_probs)
            choice["logprobs"] = self.logprobs(progress, entries)
        if body.shows_events(self.keywords):
            choice["events"] = with_pieces(vocab, events)
        if body.return_tokens:
            tokens = [each.token for each in events]
            choice["tokens"] = result_of(outcome).tokens if outcome and not body.stream else tokens
        return choice if outcome is None else choice | self.verdict(outcome)

    def _envelope(self, *choices: Json) -> Json:
        head = {"id": self.id_prefix + self.id, "object": self.kinds[self.body.stream]}
        return {**head, "created": self.created, "model": self.model_name, "choices": choices}
