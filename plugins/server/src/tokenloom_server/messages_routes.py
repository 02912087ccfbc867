"""Anthropic's Messages API, as a translation onto chat."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from fastapi import APIRouter, Request, Response
from pydantic_core import from_json

from tokenloom import Event, Reply
from tokenloom_chat import TemplateOptions

from .blocks import Block, BlockJob, blocks_of
from .errors import ApiError
from .fields import Fields
from .job import Progress
from .messages_input import MessagesBody
from .replies import Json, json_response, stopping_word, timings, verdict

router = APIRouter()

_DELTAS = {
    "thoughts": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


@router.post("/v1/messages")
async def create_message(request: Request) -> Response:
    """Anthropic's Messages API. It also takes the options that `/v1/chat/completions` takes.

    - Blocks may be text, images with a `base64` source, documents with a `base64`, `text` or `content`
      source, thinking, tool use and tool results. Others, URLs and file ids are refused. A result with
      `is_error` reaches the model as `Error: ...`.
    - A last assistant message is continued, unless `continue_final_message` is false.
    - Tools need an `input_schema`. Anthropic's own tool types are refused.
    - `thinking.budget_tokens` is the reasoning budget. Thoughts are off unless the request or the server's
      flags ask for them, and `between_tools` does not. They are always shown, with an empty signature.
    - In `output_config`, `format` is the grammar and `effort` is `reasoning_effort`.
    - `max_tokens: 0` caches the prompt, and gives no output.
    - `cache_control` and `context_management` are ignored. Prefixes are always cached, and counted in
      `cache_read_input_tokens`.
    - `thread` is refused, with a code that makes the SDK's tool runner send the whole conversation.

    A reply that ends with an unfinished call of its own accord stops with `max_tokens`, so that clients do
    not run it. Errors have Anthropic's shape.
    """
    return await _MessagesJob(request).respond()


@router.post("/v1/messages/count_tokens")
async def count_tokens(request: Request) -> Response:
    """Counts the prompt of a Messages request. One that is many times longer than the context is refused."""
    job = await _MessagesJob(request).admitted()
    return json_response({"input_tokens": (await job.applied()).prompt_tokens})


class _MessagesJob(BlockJob[MessagesBody]):
    body_type, ping = MessagesBody, b'event: ping\ndata: {"type":"ping"}\n\n'

    def read(self, fields: Fields) -> Sequence[Any]:
        if "thread" in fields:
            # On this code Anthropic's SDK sends the whole conversation instead.
            details = {"error_code": "thread_unsupported_request"}
            raise ApiError(400, "thread: the server keeps no threads", param="thread", details=details)
        self._has_started, self._held = False, list[Json]()
        conversation = self.body.conversation()
        self.body.add_options(fields)
        fields.setdefault("continue_final_message", conversation[-1]["role"] == "assistant")
        return [conversation]

    async def admitted(self) -> Self:
        keywords = (await super().admitted()).keywords
        wishes = TemplateOptions(**TemplateOptions.take_from(dict(keywords)))
        is_resumed = keywords.get("continue_final_message") and self.inputs[0][-1].get("reasoning_content")
        if wishes.wants_thoughts is None and not wishes.reasoning_effort and not is_resumed:
            # In this API thoughts must be asked for, and its clients take the first block for the answer.
            keywords["enable_thinking"] = False
        return self

    def whole(self, outcomes: list[Any]) -> Json:
        (reply,) = outcomes
        content = list(map(_content, blocks_of(reply, self.model.vocab)))
        return self._head() | {"content": content} | self._stop(reply) | _totals(reply)

    def chunks(self, progress: Progress) -> Iterator[Json]:
        """The first event has the prompt's counts, so all wait until it is known how much is cached."""
        (stream,) = self.streams
        self._held += super().chunks(progress)
        if not self._has_started and (stream.cached_tokens is not None or progress.outcome):
            self._has_started, usage = True, _usage(stream.prompt_tokens, stream.cached_tokens or 0, 0)
            yield {"type": "message_start", "message": self._head() | {"usage": usage}}
        if self._has_started:
            yield from self._held
            self._held = []

    def opened(self, block: Block) -> Iterator[Json]:
        yield {"index": block.index, "type": "content_block_start", "content_block": _content(block)}

    def grew(self, block: Block, piece: str, events: Sequence[Event]) -> Json:
        kind, field = _DELTAS[block.kind]
        return {"index": block.index, "type": "content_block_delta", "delta": {"type": kind, field: piece}}

    def closed(self, block: Block) -> Iterator[Json]:
        yield {"index": block.index, "type": "content_block_stop"}

    def closing(self, outcomes: list[Any]) -> Iterator[Json]:
        yield {"type": "message_delta", "delta": self._stop(*outcomes), **_totals(*outcomes)}
        yield {"type": "message_stop"}

    def failure(self, error: ApiError) -> Json:
        return error.anthropic_body

    def _head(self) -> Json:
        head = {"id": f"msg_{self.id}", "type": "message", "role": "assistant", "model": self.model_name}
        return {**head, "content": [], "stop_reason": None, "stop_sequence": None}

    def _stop(self, reply: Reply) -> Json:
        word = None
        if reply.finish_reason == "tool_calls":
            reason = "tool_use"
        elif reply.finish_reason == "length":
            is_full = reply.stats.output_tokens != self.keywords.get("max_tokens")
            reason = "model_context_window_exceeded" if is_full else "max_tokens"
        else:
            word = stopping_word(self.model.vocab, reply.result, self.keywords.get("stop")) or None
            # This is the reason on which clients do not run the last call.
            unstopped = "max_tokens" if reply.unfinished_call else "end_turn"
            reason = "stop_sequence" if word else unstopped
        return {"stop_reason": reason, "stop_sequence": word}


def _content(block: Block) -> Json:
    if block.kind == "thoughts":
        return {"type": "thinking", "thinking": block.text, "signature": ""}
    if block.kind == "text":
        return {"type": "text", "text": block.text}
    arguments = from_json(block.text.strip() or "{}", allow_partial=not block.is_whole)
    return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": arguments}


def _totals(reply: Reply) -> Json:
    stats = reply.stats
    usage = _usage(stats.prompt_tokens, stats.cached_tokens, stats.output_tokens)
    return {"usage": usage, **verdict(reply), "timings": timings(stats)}


def _usage(prompt: int, cached: int, output: int) -> Json:
    return {
        "input_tokens": prompt - cached,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": output,
    }
