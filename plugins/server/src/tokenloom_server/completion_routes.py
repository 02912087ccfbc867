"""Raw prompts: OpenAI's `/v1/completions` and llama-server's `/completion`."""

import asyncio
import codecs
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import accumulate
from typing import Any

from fastapi import APIRouter, Request, Response

import tokenloom

from .bodies import CompletionBody
from .events import EventResponse
from .fields import merge
from .openai_shapes import Responder
from .replies import (
    Json,
    json_response,
    result_of,
    stopping_word,
    timings,
    token_logprobs,
    verdict,
    with_pieces,
)
from .service import Job, Outcome, Progress, fields_of, service_of
from .tokenizing import tokens_of

router = APIRouter()


@router.post("/v1/completions")
async def completions(request: Request) -> Response:
    job, body, shows_events = await _job(request)
    responder = _ScoringResponder if body.echo and body.alternatives is not None else _TextResponder
    return await responder(job, body, shows_events=shows_events).respond()


@router.post("/completion")
@router.post("/completions")
async def llama_completion(request: Request) -> Response:
    job, body, shows_events = await _job(request)
    if body.echo:
        raise tokenloom.OptionError("only /v1/completions supports it", option="echo")
    return await _LlamaResponder(job, body, shows_events=shows_events).respond()


async def _job(request: Request) -> tuple[Job, CompletionBody, bool]:
    fields = fields_of(request)
    body = CompletionBody(**CompletionBody.take_from(fields))
    if body.best_of not in (1, body.n):
        raise tokenloom.OptionError(
            "not supported; ask for n choices with logprobs, and pick one", option="best_of"
        )
    if body.echo and body.alternatives is not None:
        merge(fields, prompt_logprobs=body.alternatives)
    shows_events = body.ask_for_events(fields)
    job = await service_of(request).job(request, body.model, fields, body.prompt, chat=False, n=body.n)
    if not all(isinstance(prompt, str) for prompt in body.prompt):
        job.inputs = await asyncio.to_thread(lambda: [_prompt(job.model, each) for each in body.prompt])
    return job, body, shows_events


def _prompt(model: tokenloom.Model, prompt: str | list[str | int]) -> str | list[int]:
    if isinstance(prompt, str):
        return prompt
    model.vocab.refuse_far_too_long("".join(part for part in prompt if isinstance(part, str)), model.n_ctx)
    return tokens_of(model.vocab, prompt, add_bos=True)


def _prompt_text(job: Job, index: int) -> str:
    prompt = job.inputs[index // job.n]
    return prompt if isinstance(prompt, str) else job.model.vocab.detokenize(prompt).decode(errors="replace")


def _texts(name: str, parts: Sequence[tokenloom.Event | tokenloom.Result]) -> Json:
    thoughts = "".join(part.channels.get("reasoning", "") for part in parts)
    return {
        name: "".join(part.text for part in parts),
        **({"reasoning_content": thoughts} if thoughts else {}),
    }


class _TextResponder(Responder):
    id_prefix, object, chunk_object = "cmpl-", "text_completion", "text_completion"

    def __init__(self, job: Job, body: CompletionBody, *, shows_events: bool) -> None:
        super().__init__(job, body, shows_events=shows_events)
        self._echo = body.echo
        self._written: Counter[int] = Counter()

    def whole(self, index: int, outcome: tokenloom.Result) -> Json:
        texts = _texts("text", [outcome])
        return texts | {"text": _prompt_text(self.job, index) + outcome.text} if self._echo else texts

    def opening(self, index: int) -> Iterator[Json]:
        if self._echo:
            yield {"text": _prompt_text(self.job, index)}

    def part(self, progress: Progress) -> Json:
        return _texts("text", progress.events)

    def logprobs(self, index: int, events: Sequence[tokenloom.Event], entries: list[Json]) -> Json:
        """OpenAI's four lists, and the `content` that llama-server gives in their place."""
        offsets = []
        start = len(_prompt_text(self.job, index))
        for event in events:
            offsets.append(start + self._written[index])
            self._written[index] += len(event.text)
        plain = token_logprobs(self.job.model.vocab, events, self.job.keywords["logprobs"])
        return _four_lists(plain, offsets) | {"content": entries}


def _four_lists(entries: Sequence[Json], offsets: list[int]) -> Json:
    def top(entry: Json) -> Json | None:
        if entry["logprob"] is None:
            return None
        return {each["token"]: each["logprob"] for each in (*entry["top_logprobs"], entry)}

    return {
        "tokens": [entry["token"] for entry in entries],
        "token_logprobs": [entry["logprob"] for entry in entries],
        "top_logprobs": list(map(top, entries)),
        "text_offset": offsets,
    }


class _ScoringResponder(_TextResponder):
    """`echo` with `logprobs`. The prompt's come with the result, so a streamed choice is one chunk."""

    async def updates(self) -> AsyncIterator[Progress | None]:
        return self._whole_choices(await super().updates())

    async def _whole_choices(self, updates: AsyncIterator[Progress | None]) -> AsyncIterator[Progress | None]:
        async for progress in updates:
            if progress is None or progress.outcome is None:
                yield None
            else:
                yield progress._replace(events=result_of(progress.outcome).events or [])

    def opening(self, index: int) -> Iterator[Json]:
        return iter(())

    def part(self, progress: Progress) -> Json:
        assert progress.outcome is not None
        return self.whole(progress.choice, result_of(progress.outcome))

    def verdict(self, outcome: Outcome) -> Json:
        return {name: value for name, value in verdict(outcome).items() if name != "prompt_logprobs"}

    def choice(
        self, index: int, own: Json, events: Sequence[tokenloom.Event], outcome: Outcome | None
    ) -> Json:
        assert isinstance(outcome, tokenloom.Result)
        choice = super().choice(index, own, events, outcome)
        written = choice["logprobs"] or self.logprobs(index, [], [])
        length = len(_prompt_text(self.job, index))
        lists = self._prompt_lists(outcome.prompt_logprobs or [], length)
        if not outcome.tokens and outcome.finish_reason == "stop":
            # Harnesses ask for one token and cut the last entry off, so an end token must have one too.
            written |= _four_lists([{"token": "", "logprob": None}], [length])
        return choice | {"logprobs": written | {name: lists[name] + written[name] for name in lists}}

    def _prompt_lists(self, events: Sequence[tokenloom.Event], length: int) -> Json:
        vocab = self.job.model.vocab
        entries = token_logprobs(vocab, events, self.job.keywords["logprobs"])
        entries[0]["logprob"] = None
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        *starts, end = accumulate((len(decode(vocab.pieces[event.token])) for event in events), initial=0)
        # The tokenizer may have put a start token or a space before the text.
        added = max(end - length, 0)
        return _four_lists(entries, [max(start - added, 0) for start in starts])


class _LlamaResponder:
    def __init__(self, job: Job, body: CompletionBody, *, shows_events: bool) -> None:
        self._job, self._body, self._shows_events = job, body, shows_events
        self._vocab = job.model.vocab
        self._settings: Json = {}

    async def respond(self) -> Response:
        job = self._job
        self._settings = await asyncio.to_thread(job.service.catalog.settings, job.model, job.keywords)
        if self._body.stream:
            return EventResponse(self._chunks(await self._job.start()))
        replies = []
        for index, result in enumerate(await self._job.outcomes()):
            written: Json = _texts("content", [result]) | {
                "tokens": result.tokens if self._body.return_tokens else []
            }
            replies.append(self._final(index, result, written | self._details(result.events or [])))
        return json_response(replies if len(replies) > 1 else replies[0])

    async def _chunks(self, updates: AsyncIterator[Progress | None]) -> AsyncIterator[Json | None]:
        counts: Counter[int] = Counter()
        async for progress in updates:
            if progress is None:
                yield None
            elif isinstance(progress.outcome, tokenloom.Result):
                yield self._final(progress.choice, progress.outcome, {"content": "", "tokens": []})
            else:
                events = progress.events
                counts[progress.choice] += len(events)
                yield {
                    "index": progress.choice,
                    **_texts("content", events),
                    "tokens": [event.token for event in events],
                    "stop": False,
                    "id_slot": -1,
                    "tokens_predicted": counts[progress.choice],
                    **self._details(events),
                }

    def _details(self, events: Sequence[tokenloom.Event]) -> Json:
        body, details = self._body, {}
        if body.alternatives:
            details["completion_probabilities"] = token_logprobs(
                self._vocab, events, body.alternatives, after_chain=body.post_sampling_probs
            )
        if self._shows_events:
            details["events"] = with_pieces(self._vocab, events)
        return details

    def _final(self, index: int, result: tokenloom.Result, written: Json) -> Json:
        job, stats = self._job, result.stats
        word, at_limit = stopping_word(job, result), result.finish_reason == "length"
        used = stats.prompt_tokens + stats.output_tokens
        reply = {
            "index": index,
            **written,
            "id_slot": -1,
            "stop": True,
            "model": job.model_name,
            "tokens_predicted": stats.output_tokens,
            "tokens_evaluated": stats.prompt_tokens,
            "generation_settings": self._settings | {"seed": result.seed},
            "prompt": _prompt_text(job, index),
            "has_new_line": "\n" in result.text,
            "truncated": at_limit and used >= job.model.n_ctx,
            "stop_type": "limit" if at_limit else "word" if word else "eos",
            "stopping_word": word,
            "tokens_cached": used,
            "timings": timings(stats),
            **verdict(result),
        }
        return _selected(reply, self._body.response_fields) if self._body.response_fields else reply


def _selected(reply: Json, paths: Sequence[str]) -> Json:
    """Paths such as `timings/predicted_n`. One that leads nowhere is left out."""
    found = {}
    for path in paths:
        value: Any = reply
        for key in path.split("/"):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            found[path] = value
    return found
