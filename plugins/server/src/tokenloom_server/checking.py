"""Routes that check a grammar or a whole request, and give no text."""

import asyncio

from fastapi import APIRouter, Request, Response

import tokenloom
from tokenloom_chat import Chat

from .bodies import ChatBody, ModelBody
from .fields import Fields
from .replies import json_response
from .service import fields_of, service_of

router = APIRouter()


@router.post("/grammar/check")
async def check_grammar(request: Request) -> Response:
    fields = fields_of(request)
    body = ModelBody(**ModelBody.take_from(fields))
    if fields.keys().isdisjoint(("grammar", "json_schema", "response_format")):
        raise tokenloom.OptionError("grammar: give a grammar or a json_schema")
    job = await service_of(request).job(request, body.model, fields, [""], chat=False)
    warnings = await _grammar_warnings(job.model, job.keywords)
    return json_response({"ok": True, **({"warnings": warnings} if warnings else {})})


@router.post("/chat/check")
async def check_chat(request: Request) -> Response:
    """Refuses what `/v1/chat/completions` would refuse: the request is opened, and cancelled at once."""
    fields = fields_of(request)
    body = ChatBody(**ChatBody.take_from(fields))
    body.ask_for_events(fields)
    job = await service_of(request).job(request, body.model, fields, [body.messages], chat=True, n=body.n)
    keywords = dict(job.keywords)
    if not body.stream:
        # Only a stream can be cancelled before it starts, and it takes no retries.
        Chat.option_groups["answer"](retries=keywords.pop("retries", 0))
    stream = await job.model.achat(body.messages, stream=True, **keywords)
    stream.close()
    warnings = await _grammar_warnings(job.model, tokenloom.GenerateOptions.take_from(keywords))
    return json_response({"ok": True, "options": sorted(job.keywords), "warnings": warnings})


async def _grammar_warnings(model: tokenloom.Model, keywords: Fields) -> list[str]:
    grammar = (await asyncio.to_thread(model.plan, **keywords)).grammar
    return list(grammar.warnings) if grammar else []
