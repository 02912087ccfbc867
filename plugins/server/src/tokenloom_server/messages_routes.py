"""Anthropic's Messages API, as a translation onto chat."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import APIRouter, Request, Response
from pydantic_core import from_json

from tokenloom import Reply
from tokenloom_chat import Chat, TemplateOptions

from .blocks import Block, Change, blocks_of, changes_of
from .catalog import template_options
from .errors import ApiError
from .events import EventResponse
from .messages_input import HARMLESS, MessagesBody
from .replies import Json, json_response, stopping_word, timings, verdict
from .service import Job, fields_of, service_of

router = APIRouter()

_DELTAS = {
    "thoughts": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


@router.post("/v1/messages")
async def create_message(request: Request) -> Response:
    job, body = await _job(request)
    if body.stream:
        events = _events(job, changes_of(await job.start()))
        return EventResponse(events, named=True, failure=lambda error: error.anthropic_body)
    (reply,) = await job.outcomes()
    content = list(map(_content, blocks_of(reply)))
    return json_response(_message(job) | {"content": content} | _stop(job, reply) | _totals(reply))


@router.post("/v1/messages/count_tokens")
async def count_tokens(request: Request) -> Response:
    job, _ = await _job(request)
    count = await asyncio.to_thread(Chat().prompt_length, job.model, job.inputs[0], **job.keywords)
    return json_response({"input_tokens": count})


async def _job(request: Request) -> tuple[Job, MessagesBody]:
    fields = fields_of(request, ignoring=HARMLESS)
    if "thread" in fields:
        # On this code Anthropic's SDK sends the whole conversation instead.
        details = {"error_code": "thread_unsupported_request"}
        raise ApiError(400, "thread: the server keeps no threads", param="thread", details=details)
    body = MessagesBody(**MessagesBody.take_from(fields))
    conversation = body.conversation()
    body.add_options(fields, conversation)
    job = await service_of(request).job(request, body.model, fields, [conversation], chat=True)
    wishes = TemplateOptions(**template_options(job.keywords))
    is_resumed = job.keywords.get("continue_final_message") and conversation[-1].get("reasoning_content")
    if wishes.wants_thoughts is None and not wishes.reasoning_effort and not is_resumed:
        # In this API thoughts must be asked for, and its clients take the first block for the answer.
        job.keywords["enable_thinking"] = False
    return job, body


async def _events(job: Job, changes: AsyncIterator[Change | Reply | None]) -> AsyncIterator[Json]:
    usage = {"input_tokens": job.streams[0].prompt_tokens, "output_tokens": 0}
    yield {"type": "message_start", "message": _message(job) | {"usage": usage}}
    async for change in changes:
        if change is None:
            yield {"type": "ping"}
        elif isinstance(change, Reply):
            yield {"type": "message_delta", "delta": _stop(job, change), **_totals(change)}
            yield {"type": "message_stop"}
        else:
            yield {"index": change.block.index, **_block_event(change)}


def _block_event(change: Change) -> Json:
    if change.what == "opened":
        return {"type": "content_block_start", "content_block": _content(change.block)}
    if change.what == "closed":
        return {"type": "content_block_stop"}
    kind, field = _DELTAS[change.block.kind]
    return {"type": "content_block_delta", "delta": {"type": kind, field: change.piece}}


def _message(job: Job) -> Json:
    head = {"id": f"msg_{job.id}", "type": "message", "role": "assistant", "model": job.model_name}
    return {**head, "content": [], "stop_reason": None, "stop_sequence": None}


def _content(block: Block) -> Json:
    if block.kind == "thoughts":
        return {"type": "thinking", "thinking": block.text, "signature": ""}
    if block.kind == "text":
        return {"type": "text", "text": block.text}
    arguments = from_json(block.text.strip() or "{}", allow_partial=not block.is_whole)
    return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": arguments}


def _stop(job: Job, reply: Reply) -> Json:
    word = None
    if reply.finish_reason == "tool_calls":
        reason = "tool_use"
    elif reply.finish_reason == "length":
        is_full = reply.stats.output_tokens != job.keywords.get("max_tokens")
        reason = "model_context_window_exceeded" if is_full else "max_tokens"
    else:
        word = stopping_word(job, reply.result) or None
        reason = "stop_sequence" if word else "end_turn"
    return {"stop_reason": reason, "stop_sequence": word}


def _totals(reply: Reply) -> Json:
    stats = reply.stats
    usage = {
        "input_tokens": stats.prompt_tokens - stats.cached_tokens,
        "cache_read_input_tokens": stats.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": stats.output_tokens,
    }
    return {"usage": usage, **verdict(reply), "timings": timings(stats)}
