"""OpenAI's Responses API, as a translation onto chat."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import count

from fastapi import APIRouter, Request, Response

import tokenloom
from tokenloom import Reply
from tokenloom_chat import Chat

from .blocks import Block, Change, blocks_of, changes_of
from .errors import ApiError
from .events import EventResponse
from .replies import Json, json_response, timings, token_logprobs, verdict
from .response_store import ResponseStore
from .responses_input import HARMLESS, ResponsesBody
from .service import Job, fields_of, service_of

router = APIRouter()

_ID_PREFIXES = {"thoughts": "rs", "text": "msg", "call": "fc"}
_EVENT_NAMES = {"thoughts": "reasoning_text", "text": "output_text", "call": "function_call_arguments"}


@router.post("/v1/responses")
@router.post("/responses")
async def create_response(request: Request) -> Response:
    return await (await _responder(request)).respond()


@router.post("/v1/responses/input_tokens")
async def count_tokens(request: Request) -> Response:
    job = (await _responder(request)).job
    length = await asyncio.to_thread(Chat().prompt_length, job.model, job.inputs[0], **job.keywords)
    return json_response({"object": "response.input_tokens", "input_tokens": length})


@router.get("/v1/responses/{response_id}")
async def retrieve_response(request: Request, response_id: str) -> Response:
    if request.query_params.get("stream") == "true":
        raise tokenloom.OptionError("a stored response cannot be streamed again", option="stream")
    return json_response(_store_of(request).response(response_id))


@router.delete("/v1/responses/{response_id}")
async def delete_response(request: Request, response_id: str) -> Response:
    _store_of(request).delete(response_id)
    return json_response({"id": response_id, "object": "response", "deleted": True})


def _store_of(request: Request) -> ResponseStore:
    store: ResponseStore = request.app.state.responses
    return store


async def _responder(request: Request) -> "_Responder":
    fields, store = fields_of(request, ignoring=HARMLESS), _store_of(request)
    body = ResponsesBody(**ResponsesBody.take_from(fields))
    body.add_options(fields)
    items = body.items(store)
    job = await service_of(request).job(request, body.model, fields, [body.conversation(items)], chat=True)
    return _Responder(job, body, items, store)


class _Responder:
    def __init__(self, job: Job, body: ResponsesBody, items: list[Json], store: ResponseStore) -> None:
        self.job, self._body, self._items, self._store = job, body, items, store
        self._output: list[Json] = []
        self._numbers = count()

    async def respond(self) -> Response:
        if self._body.stream:
            events = self._events(changes_of(await self.job.start()))
            return EventResponse(events, named=True, failure=self._failure)
        (reply,) = await self.job.outcomes()
        self._output = list(map(self._item, blocks_of(reply)))
        return json_response(self._finished(reply))

    async def _events(self, changes: AsyncIterator[Change | Reply | None]) -> AsyncIterator[Json | None]:
        for name in ("created", "in_progress"):
            yield self._event(name, response=self._response("in_progress"))
        async for change in changes:
            if change is None:
                yield None
            elif isinstance(change, Reply):
                response = self._finished(change)
                yield self._event(response["status"], response=response)
            else:
                for event in self._block_events(change):
                    yield event

    def _block_events(self, change: Change) -> Iterator[Json]:
        block = change.block
        name, place = _EVENT_NAMES[block.kind], {"output_index": block.index}
        inside: Json = {**place, "item_id": self._id(block)}
        if block.kind != "call":
            inside["content_index"] = 0
        if change.what == "grew":
            yield self._event(
                f"{name}.delta", **inside, delta=change.piece, **self._logprobs(block, change.events)
            )
            return
        item = self._item(block)
        parts = item.get("content", [])
        if change.what == "opened":
            empty: Json = item | {"status": "in_progress"} | ({"content": []} if parts else {})
            yield self._event("output_item.added", **place, item=empty)
            yield from (self._event("content_part.added", **inside, part=part) for part in parts)
            return
        whole = {"text": block.text} if parts else {"arguments": block.text, "name": block.name}
        yield self._event(f"{name}.done", **inside, **whole, **self._logprobs(block, block.events))
        yield from (self._event("content_part.done", **inside, part=part) for part in parts)
        self._output.append(item)
        yield self._event("output_item.done", **place, item=item)

    def _event(self, name: str, /, **fields: object) -> Json:
        return {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}

    def _failure(self, error: ApiError) -> Json:
        """OpenAI's SDK raises for any event that has an `error`, and would pass over a failed response."""
        problem = {"code": "server_error", "message": error.body["error"]["message"]}
        return self._event("failed", response=self._response("failed") | {"error": problem}) | error.body

    def _id(self, block: Block) -> str:
        return f"{_ID_PREFIXES[block.kind]}_{self.job.id}_{block.index}"

    def _item(self, block: Block) -> Json:
        item: Json = {"id": self._id(block), "status": "completed" if block.is_whole else "incomplete"}
        if block.kind == "call":
            return item | {
                "type": "function_call",
                "call_id": block.call_id,
                "name": block.name,
                "arguments": block.text,
            }
        if block.kind == "thoughts":
            return item | {
                "type": "reasoning",
                "summary": [],
                "content": [{"type": "reasoning_text", "text": block.text}],
            }
        part = {
            "type": "output_text",
            "text": block.text,
            "annotations": [],
            **self._logprobs(block, block.events),
        }
        return item | {"type": "message", "role": "assistant", "content": [part]}

    def _logprobs(self, block: Block, events: Sequence[tokenloom.Event]) -> Json:
        if block.kind != "text":
            return {}
        wanted = self._body.alternatives
        return {"logprobs": [] if wanted is None else token_logprobs(self.job.model.vocab, events, wanted)}

    def _response(self, status: str) -> Json:
        job, body = self.job, self._body
        echoed = ("instructions", "max_output_tokens", "metadata", "previous_response_id", "store", "tools")
        return {
            "id": f"resp_{job.id}",
            "object": "response",
            "created_at": job.created,
            "model": job.model_name,
            "status": status,
            "output": self._output,
            **dict.fromkeys(("error", "incomplete_details", "usage")),
            **{name: getattr(body, name) for name in echoed},
            **{name: job.keywords.get(name) for name in ("temperature", "top_p")},
            "parallel_tool_calls": job.keywords.get("parallel_tool_calls", True),
            "tool_choice": body.tool_choice or "auto",
            "text": {"format": {"type": "text"}, **body.text},
            "reasoning": body.reasoning,
            "truncation": "disabled",
        }

    def _finished(self, reply: Reply) -> Json:
        stats, is_cut = reply.stats, reply.finish_reason == "length"
        response = self._response("incomplete" if is_cut else "completed") | {
            "completed_at": None if is_cut else int(time.time()),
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
        response["store"] = self._body.store and self._store.add(response, self._items)
        return response
