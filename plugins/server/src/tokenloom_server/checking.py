"""The route that checks a grammar without generating."""

import asyncio

from fastapi import APIRouter, Request, Response

import tokenloom

from .bodies import ModelBody
from .fields import parse_body, renamed
from .replies import json_response
from .service import service_of

router = APIRouter()


@router.post("/grammar/check")
async def check_grammar(request: Request) -> Response:
    fields = renamed(parse_body(request.state.body))
    body = ModelBody(**ModelBody.take_from(fields))
    if fields.keys().isdisjoint(("grammar", "json_schema", "response_format")):
        raise tokenloom.OptionError("grammar: give a grammar or a json_schema")
    job = await service_of(request).job(request, body.model, fields, [""], chat=False)
    grammar = (await asyncio.to_thread(job.model.plan, **job.keywords)).grammar
    warnings = {"warnings": grammar.warnings} if grammar and grammar.warnings else {}
    return json_response({"ok": True, **warnings})
