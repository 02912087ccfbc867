"""Raw prompts: OpenAI's `/v1/completions` and llama-server's `/completion`."""

import asyncio
import codecs
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Self

from fastapi import APIRouter, Request, Response

import tokenloom

from .bodies import CompletionBody
from .fields import Fields, merge
from .job import Job, Progress
from .openai_shapes import OpenAiJob
from .replies import Json, Outcome, result_of, stopping_word, timings, token_logprobs, verdict, with_pieces
from .tokenizing import tokens_of

router = APIRouter()


@router.post("/v1/completions")
async def completions(request: Request) -> Response:
    """OpenAI's raw completion. `prompt` is text, token ids, or a list of those.

    It takes the sampling and grammar fields of `/v1/chat/completions`, and refuses a `best_of` other than
    1 or `n`.

    With `echo: true` and `logprobs` it scores the prompt; add `max_tokens: 0` to generate nothing. The
    prompt's tokens then come first in each list, and the first token's values are null. If the model ends
    at once, one empty token with null values stands for the output, because evaluation harnesses cut off
    the last entry. A streamed choice comes as one chunk, when it is finished.
    """
    return await _TextJob(request).respond()


@router.post("/completion")
@router.post("/completions")
async def llama_completion(request: Request) -> Response:
    """llama-server's raw completion, with `n_probs`, `post_sampling_probs` and `return_tokens`.

    It takes the fields of `/v1/completions`, but refuses `echo`. `response_fields` selects parts of the
    reply by paths such as `timings/predicted_n`.
    """
    return await _LlamaJob(request).respond()


class _RawJob(Job[CompletionBody]):
    body_type, chat = CompletionBody, False

    def read(self, fields: Fields) -> Sequence[Any]:
        body = self.body
        if body.best_of not in (1, body.n):
            raise tokenloom.OptionError(
                "not supported; ask for n choices with logprobs, and pick one", option="best_of"
            )
        if body.scores_prompt:
            merge(fields, prompt_logprobs=body.alternatives)
        body.ask_for_events(fields)
        self._written: Counter[int] = Counter()
        """How much of each choice was sent."""
        return body.prompt

    async def admitted(self) -> Self:
        await super().admitted()
        if not all(isinstance(prompt, str) for prompt in self.inputs):
            self.inputs = await asyncio.to_thread(lambda: list(map(self._prompt, self.inputs)))
        return self

    def _prompt(self, prompt: str | list[str | int]) -> str | list[int]:
        if isinstance(prompt, str):
            return prompt
        vocab = self.model.vocab
        vocab.refuse_far_too_long("".join(part for part in prompt if isinstance(part, str)), self.model.n_ctx)
        return tokens_of(vocab, prompt, add_bos=True)

    def _prompt_text(self, index: int) -> str:
        prompt = self.inputs[index // self.body.n]
        return (
            prompt
            if isinstance(prompt, str)
            else self.model.vocab.detokenize(prompt).decode(errors="replace")
        )


def _texts(name: str, parts: Sequence[tokenloom.Event | tokenloom.Result], before: str = "") -> Json:
    text = {name: before + "".join(part.text for part in parts)}
    thoughts = "".join(part.channels.get("reasoning", "") for part in parts)
    return text | {"reasoning_content": thoughts} if thoughts else text


class _TextJob(_RawJob, OpenAiJob[CompletionBody]):
    """A prompt's log-probabilities come with the result, so a streamed choice that has them is one chunk."""

    id_prefix, kinds = "cmpl-", ("text_completion", "text_completion")

    def message(self, index: int, outcome: Any) -> Json:
        return _texts("text", [outcome], self._prompt_text(index) if self.body.echo else "")

    def opening(self) -> Iterator[Json]:
        for index in range(len(self.streams) if self.body.echo and not self.body.scores_prompt else 0):
            yield self.first_chunk(index, {"text": self._prompt_text(index)})

    def chunks(self, progress: Progress) -> Iterable[Json]:
        if not self.body.scores_prompt:
            return super().chunks(progress)
        if progress.outcome is None:
            return ()
        return super().chunks(progress._replace(events=result_of(progress.outcome).events or []))

    def part(self, progress: Progress) -> Json:
        if self.body.scores_prompt:
            return self.message(progress.choice, progress.outcome)
        return _texts("text", progress.events)

    def logprobs(self, progress: Progress, entries: list[Json]) -> Json:
        """OpenAI's four lists, and the `content` that llama-server gives in their place."""
        offsets, index = [], progress.choice
        start = len(self._prompt_text(index))
        for event in progress.events:
            offsets.append(start + self._written[index])
            self._written[index] += len(event.text)
        plain = token_logprobs(self.model.vocab, progress.events, self.keywords["logprobs"])
        return _four_lists(plain, offsets) | {"content": entries}

    def verdict(self, outcome: Outcome) -> Json:
        unwanted = "prompt_logprobs" if self.body.scores_prompt else None
        return {name: value for name, value in verdict(outcome).items() if name != unwanted}

    def choice(self, progress: Progress, own: Json) -> Json:
        choice, outcome = super().choice(progress, own), progress.outcome
        if not (self.body.scores_prompt and isinstance(outcome, tokenloom.Result)):
            return choice
        written = choice["logprobs"] or self.logprobs(progress, [])
        length = len(self._prompt_text(progress.choice))
        lists = self._prompt_lists(outcome.prompt_logprobs or [], length)
        if not outcome.tokens and outcome.finish_reason == "stop":
            # Harnesses ask for one token and cut the last entry off, so an end token must have one too.
            written |= _four_lists([{"token": "", "logprob": None}], [length])
        return choice | {"logprobs": written | {name: lists[name] + written[name] for name in lists}}

    def _prompt_lists(self, events: Sequence[tokenloom.Event], length: int) -> Json:
        vocab = self.model.vocab
        entries = token_logprobs(vocab, events, self.keywords["logprobs"])
        entries[0]["logprob"] = None
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        *starts, end = accumulate((len(decode(vocab.pieces[event.token])) for event in events), initial=0)
        # The tokenizer may have put a start token or a space before the text.
        added = max(end - length, 0)
        return _four_lists(entries, [max(start - added, 0) for start in starts])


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


class _LlamaJob(_RawJob):
    async def admitted(self) -> Self:
        if self.body.echo:
            raise tokenloom.OptionError("only /v1/completions supports it", option="echo")
        await super().admitted()
        self._settings = await asyncio.to_thread(self.service.catalog.settings, self.model, self.keywords)
        return self

    def whole(self, outcomes: list[Any]) -> Json | list[Json]:
        replies = []
        for index, result in enumerate(outcomes):
            written: Json = _texts("content", [result]) | {
                "tokens": result.tokens if self.body.return_tokens else []
            }
            replies.append(self._final(index, result, written | self._details(result.events or [])))
        return replies if len(replies) > 1 else replies[0]

    def chunks(self, progress: Progress) -> Iterator[Json]:
        index, events, _, outcome = progress
        if outcome is not None:
            yield self._final(index, result_of(outcome), {"content": "", "tokens": []})
            return
        self._written[index] += len(events)
        yield {
            "index": index,
            **_texts("content", events),
            "tokens": [event.token for event in events],
            "stop": False,
            "id_slot": -1,
            "tokens_predicted": self._written[index],
            **self._details(events),
        }

    def _details(self, events: Sequence[tokenloom.Event]) -> Json:
        body, details = self.body, {}
        if body.alternatives:
            details["completion_probabilities"] = token_logprobs(
                self.model.vocab, events, body.alternatives, after_chain=body.post_sampling_probs
            )
        if body.shows_events(self.keywords):
            details["events"] = with_pieces(self.model.vocab, events)
        return details

    def _final(self, index: int, result: tokenloom.Result, written: Json) -> Json:
        stats, at_limit = result.stats, result.finish_reason == "length"
        word = stopping_word(self.model.vocab, result, self.keywords.get("stop"))
        used = stats.prompt_tokens + stats.output_tokens
        reply = {
            "index": index,
            **written,
            "id_slot": -1,
            "stop": True,
            "model": self.model_name,
            "tokens_predicted": stats.output_tokens,
            "tokens_evaluated": stats.prompt_tokens,
            "generation_settings": self._settings | {"seed": result.seed},
            "prompt": self._prompt_text(index),
            "has_new_line": "\n" in result.text,
            "truncated": at_limit and used >= self.model.n_ctx,
            "stop_type": "limit" if at_limit else "word" if word else "eos",
            "stopping_word": word,
            "tokens_cached": used,
            "timings": timings(stats),
            **verdict(result),
        }
        return _selected(reply, self.body.response_fields) if self.body.response_fields else reply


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
