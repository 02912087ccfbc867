"""OpenAI's Responses API, as a translation onto chat."""

import time
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from fastapi import APIRouter, Request, Response

import tokenloom
from tokenloom import Reply

from .blocks import Block, BlockJob, blocks_of
from .errors import ApiError
from .fields import Fields
from .replies import Json, json_response, timings, token_logprobs, verdict
from .responses_input import ItemPage, ResponsesBody, as_listed
from .service import responses_of

router = APIRouter()

_ID_PREFIXES = {"thoughts": "rs", "text": "msg", "call": "fc"}
_EVENT_NAMES = {"thoughts": "reasoning_text", "text": "output_text", "call": "function_call_arguments"}


@router.post("/v1/responses")
@router.post("/responses")
async def create_response(request: Request) -> Response:
    """OpenAI's Responses API. It also takes the options that `/v1/chat/completions` takes.

    - `input` is text, or a list of messages and of `function_call`, `function_call_output`, `reasoning`
      and `item_reference` items. Parts may be `input_image`, `input_audio` and `input_file`, with their
      data in base64. Other items, URLs, file ids and raw PCM are refused. A result with the `status`
      `failed` reaches the model as `Error: ...`, and an `incomplete` one as `Incomplete: ...`.
    - Function tools are always held to their schemas. Other types, such as `web_search`, are refused.
    - `text.format`, `reasoning.effort` and `max_output_tokens` are `response_format`, `reasoning_effort`
      and `max_tokens`.
    - `top_logprobs`, and `message.output_text.logprobs` in `include`, give the log-probabilities of a
      text's own tokens. The rest of `include` is ignored.
    - Unless `store` is false, a response is kept in memory with its whole conversation. Past 64 MB in all,
      the least recently used are dropped. Only the API key that made one can read, continue or delete it.
    - `previous_response_id` does not carry earlier `instructions` over. An unknown id is a 400 with the
      code `previous_response_not_found`.
    - `prompt_cache_options.prewarm` caches the prompt, and gives no output.
    - `truncation` and `context_management` are ignored: a prompt that does not fit is a 400.
    - `background`, `conversation`, `prompt`, a `reasoning.mode` other than `standard`, `n`,
      `reasoning_format` and `return_events` are refused.

    Thoughts come in full, as the `reasoning_text` of a reasoning item, with no summary. A stream that
    fails ends with `response.failed`.
    """
    return await _ResponsesJob(request).respond()


@router.post("/v1/responses/input_tokens")
async def count_tokens(request: Request) -> Response:
    """Counts the prompt of a Responses request, and generates nothing."""
    job = await _ResponsesJob(request).admitted()
    length = (await job.applied()).prompt_tokens
    return json_response({"object": "response.input_tokens", "input_tokens": length})


@router.get("/v1/responses/{response_id}")
async def retrieve_response(request: Request, response_id: str) -> Response:
    """A stored response. It cannot be streamed again."""
    if request.query_params.get("stream") == "true":
        raise tokenloom.OptionError("a stored response cannot be streamed again", option="stream")
    return json_response(responses_of(request).response(response_id))


@router.get("/v1/responses/{response_id}/input_items")
async def list_input_items(request: Request, response_id: str) -> Response:
    """The conversation that led to a stored response, in pages: it takes `after`, `limit` and `order`."""
    page = ItemPage(**ItemPage.take_from(dict(request.query_params)))
    items = responses_of(request).input_items(response_id)[:: 1 if page.order == "asc" else -1]
    ids = [None, *(item["id"] for item in items)]
    if page.after not in ids:
        raise tokenloom.OptionError(f"this response has no input item {page.after!r:.80}", option="after")
    rest = items[ids.index(page.after) :]
    data = list(map(as_listed, rest[: page.limit]))
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return json_response(
        {
            "object": "list",
            "data": data,
            "first_id": first,
            "last_id": last,
            "has_more": len(rest) > page.limit,
        }
    )


@router.delete("/v1/responses/{response_id}")
async def delete_response(request: Request, response_id: str) -> Response:
    """Forgets a stored response. Those that continued it keep their whole conversation."""
    responses_of(request).delete(response_id)
    return json_response({"id": response_id, "object": "response", "deleted": True})


class _ResponsesJob(BlockJob[ResponsesBody]):
    body_type = ResponsesBody

    def read(self, fields: Fields) -> Sequence[Any]:
        self.body.add_options(fields)
        self._items = self.body.items(responses_of(self._request))
        self._output: list[Json] = []
        self._numbers = count()
        return [self.body.conversation(self._items)]

    def whole(self, outcomes: list[Any]) -> Json:
        self._output = list(map(self._item, blocks_of(outcomes[0], self.model.vocab)))
        return self._finished(*outcomes)

    def opening(self) -> list[Json]:
        return [
            self._chunk(name, response=self._response("in_progress")) for name in ("created", "in_progress")
        ]

    def opened(self, block: Block) -> Iterator[Json]:
        item = self._item(block)
        parts = item.get("content", [])
        empty: Json = item | {"status": "in_progress"} | ({"content": []} if parts else {})
        yield self._chunk("output_item.added", output_index=block.index, item=empty)
        yield from (self._inside(block, "content_part.added", part=part) for part in parts)

    def grew(self, block: Block, piece: str, events: Sequence[tokenloom.Event]) -> Json:
        name = _EVENT_NAMES[block.kind]
        return self._inside(block, f"{name}.delta", delta=piece, **self._logprobs(block, events))

    def closed(self, block: Block) -> Iterator[Json]:
        item, name = self._item(block), _EVENT_NAMES[block.kind]
        parts = item.get("content", [])
        whole = {"text": block.text} if parts else {"arguments": block.text, "name": block.name}
        yield self._inside(block, f"{name}.done", **whole, **self._logprobs(block, block.events))
        yield from (self._inside(block, "content_part.done", part=part) for part in parts)
        self._output.append(item)
        yield self._chunk("output_item.done", output_index=block.index, item=item)

    def closing(self, outcomes: list[Any]) -> Iterator[Json]:
        response = self._finished(*outcomes)
        yield self._chunk(response["status"], response=response)

    def _inside(self, block: Block, name: str, /, **fields: object) -> Json:
        place = {} if block.kind == "call" else {"content_index": 0}
        return self._chunk(name, output_index=block.index, item_id=self._id(block), **place, **fields)

    def _chunk(self, name: str, /, **fields: object) -> Json:
        return {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}

    def failure(self, error: ApiError) -> Json:
        """OpenAI's SDK raises for any event that has an `error`, and would pass over a failed response."""
        problem = {"code": "server_error", "message": error.body["error"]["message"]}
        return self._chunk("failed", response=self._response("failed") | {"error": problem}) | error.body

    def _id(self, block: Block) -> str:
        return f"{_ID_PREFIXES[block.kind]}_{self.id}_{block.index}"

    def _item(self, block: Block) -> Json:
        item: Json = {"id": self._id(block), "status": "completed" if block.is_whole else "incomplete"}
        if block.kind == "call":
            call = {"call_id": block.call_id, "name": block.name, "arguments": block.text}
            return item | {"type": "function_call", **call}
        if block.kind == "thoughts":
            part: Json = {"type": "reasoning_text", "text": block.text}
            return item | {"type": "reasoning", "summary": [], "content": [part]}
        part = {"type": "output_text", "text": block.text, "annotations": []}
        part |= self._logprobs(block, block.events)
        return item | {"type": "message", "role": "assistant", "content": [part]}

    def _logprobs(self, block: Block, events: Sequence[tokenloom.Event]) -> Json:
        if block.kind != "text":
            return {}
        wanted = self.body.alternatives
        return {"logprobs": [] if wanted is None else token_logprobs(self.model.vocab, events, wanted)}

    def _response(self, status: str) -> Json:
        body = self.body
        echoed = ("instructions", "max_output_tokens", "metadata", "previous_response_id", "store", "tools")
        return {
            "id": f"resp_{self.id}",
            "object": "response",
            "created_at": self.created,
            "model": self.model_name,
            "status": status,
            "output": self._output,
            **dict.fromkeys(("error", "incomplete_details", "usage")),
            **{name: getattr(body, name) for name in echoed},
            **{name: self.keywords.get(name) for name in ("temperature", "top_p")},
            "parallel_tool_calls": self.keywords.get("parallel_tool_calls", True),
            "tool_choice": body.tool_choice or "auto",
            "text": {"format": {"type": "text"}, **body.text},
            "reasoning": body.reasoning,
            "truncation": "disabled",
        }

    def _finished(self, reply: Reply) -> Json:
        stats, is_cut = reply.stats, reply.finish_reason == "length" and not self.body.prewarms
        is_whole = not is_cut and reply.unfinished_call is None
        response = self._response("completed" if is_whole else "incomplete") | {
            "completed_at": int(time.time()) if is_whole else None,
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "usage": {
                "input_tokens": stats.prompt_tokens,
                "input_tokens_details": {"cached_tokens": stats.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": stats.output_tokens,
                "output_tokens_details": {"reasoning_tokens": stats.channel_tokens.get("reasoning", 0)},
                "total_tokens": stats.prompt_tokens + stats.output_tokens,
            },
            **verdict(reply),
            "timings": timings(stats),
        }
        response["store"] = self.body.store and responses_of(self._request).add(response, self._items)
        return response
