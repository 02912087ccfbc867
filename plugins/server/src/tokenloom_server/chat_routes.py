"""Conversations: `/v1/chat/completions` and `/apply-template`."""

import asyncio
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request, Response

from tokenloom import CallDelta, Reply
from tokenloom_chat import Chat, ChatTemplate, template_of

from .bodies import ChatBody, ControlBody
from .catalog import template_options
from .fields import Fields, parse_body
from .openai_shapes import Responder
from .replies import Json, json_response
from .service import Job, Progress, fields_of, service_of

router = APIRouter()


@router.post("/v1/chat/completions")
@router.post("/chat/completions")
async def chat_completions(request: Request) -> Response:
    fields = fields_of(request)
    body = ChatBody(**ChatBody.take_from(fields))
    shows_events = body.ask_for_events(fields)
    job = await _job(request, body, fields)
    markers = None
    if body.reasoning_format == "none" or (body.reasoning_format == "deepseek-legacy" and body.stream):
        markers = await asyncio.to_thread(lambda: _template(job).format.reasoning)
    return await _ChatResponder(job, body, markers, shows_events=shows_events).respond()


@router.post("/apply-template")
async def apply_template(request: Request) -> Response:
    fields = fields_of(request)
    body = ChatBody(**ChatBody.take_from(fields))
    job = await _job(request, body, fields)
    prompt = await asyncio.to_thread(Chat().prompt_text, job.model, body.messages, **job.keywords)
    return json_response({"prompt": prompt})


@router.post("/v1/chat/completions/control")
async def control(request: Request) -> Response:
    """Ends the thoughts of a running stream."""
    body = ControlBody(**parse_body(request.state.body))
    streams = service_of(request).controls.get(body.id.removeprefix(_ChatResponder.id_prefix), [])
    ended = [controls["reasoning_budget"].force() for controls in streams if "reasoning_budget" in controls]
    if any(ended):
        return json_response({"success": True})
    return json_response({"success": False, "message": "no stream with this id is thinking"})


async def _job(request: Request, body: ChatBody, fields: Fields) -> Job:
    return await service_of(request).job(request, body.model, fields, [body.messages], chat=True, n=body.n)


def _template(job: Job) -> ChatTemplate:
    keywords = job.keywords
    for_tools = bool(keywords.get("tools")) and keywords.get("tool_choice") != "none"
    return template_of(job.model, for_tools=for_tools, **template_options(keywords))


class _ChatResponder(Responder):
    id_prefix, object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def __init__(
        self, job: Job, body: ChatBody, markers: tuple[str, str] | None, *, shows_events: bool
    ) -> None:
        """With `markers`, thoughts stay in the content, between them."""
        super().__init__(job, body, shows_events=shows_events)
        self._markers = markers
        self._thinking: set[int] = set()
        self._announced: set[tuple[int, int]] = set()

    def whole(self, index: int, outcome: Reply) -> Json:
        message = outcome.message
        if self._markers and outcome.reasoning:
            start, end = self._markers
            closed = bool(outcome.content or outcome.tool_calls or outcome.complete)
            message["content"] = start + message.pop("reasoning_content") + end * closed + outcome.content
        if outcome.tool_calls and not message["content"]:
            message["content"] = None
        cut_off = {"unfinished_call": outcome.unfinished_call} if outcome.unfinished_call else {}
        return {"message": message, **cut_off}

    def opening(self, index: int) -> Iterator[Json]:
        yield {"delta": {"role": "assistant", "content": ""}}

    def part(self, progress: Progress) -> Json:
        content, reasoning = "", ""
        calls: dict[int, Json] = {}
        for delta in progress.deltas:
            content += self._marker(progress.choice, thinking=bool(delta.reasoning))
            content += delta.content + (delta.reasoning if self._markers else "")
            reasoning += "" if self._markers else delta.reasoning
            if delta.call is not None:
                call = calls.setdefault(delta.call.index, self._call(progress.choice, delta.call))
                call["function"]["arguments"] += delta.call.arguments
        if progress.outcome is not None and progress.outcome.complete:
            content += self._marker(progress.choice, thinking=False)
        fields = {"reasoning_content": reasoning, "content": content, "tool_calls": list(calls.values())}
        return {"delta": {name: value for name, value in fields.items() if value}}

    def _marker(self, choice: int, *, thinking: bool) -> str:
        if self._markers is None or thinking == (choice in self._thinking):
            return ""
        self._thinking ^= {choice}
        return self._markers[0 if thinking else 1]

    def _call(self, choice: int, delta: CallDelta) -> Json:
        """Clients join every field of a call's deltas, so its id and name must come only once."""
        call: dict[str, Any] = {"index": delta.index, "function": {"arguments": ""}}
        if (choice, delta.index) not in self._announced:
            self._announced.add((choice, delta.index))
            call |= {"id": delta.id, "type": "function", "function": {"name": delta.name, "arguments": ""}}
        return call
