"""Routes that check a grammar or a whole request, and give no text."""

import asyncio
from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

import tokenloom
from tokenloom_chat import AnswerOptions

from .bodies import JobBody
from .chat_routes import ChatJob
from .fields import Fields
from .job import Job
from .replies import json_response

router = APIRouter()


class _GrammarJob(Job[JobBody]):
    body_type, chat = JobBody, False

    def read(self, fields: Fields) -> Sequence[str]:
        if fields.keys().isdisjoint(("grammar", "json_schema", "response_format")):
            raise tokenloom.OptionError("give a grammar or a json_schema", option="grammar")
        return [""]


@router.post("/grammar/check")
async def check_grammar(request: Request) -> Response:
    """Compiles a `grammar`, `json_schema` or `response_format`.

    It gives `{"ok": true}` with any `warnings`, or a 400 with the mistake's place.
    """
    job = await _GrammarJob(request).admitted()
    warnings = await _grammar_warnings(job.model, job.keywords)
    return json_response({"ok": True, **({"warnings": warnings} if warnings else {})})


@router.post("/chat/check")
async def check_chat(request: Request) -> Response:
    """Refuses what `/v1/chat/completions` would refuse: the request is opened, and cancelled at once.

    Otherwise it gives `{"ok": true}`, the grammar's `warnings` and the names of the `options` in force.
    """
    job = await ChatJob(request).admitted()
    keywords = dict(job.keywords)
    if not job.body.stream:
        # Only a stream can be cancelled before it starts, and it takes no retries.
        AnswerOptions(retries=keywords.pop("retries", 0))
    (await job.model.achat(job.body.messages, stream=True, **keywords)).close()
    warnings = await _grammar_warnings(job.model, tokenloom.kit.GenerateOptions.take_from(keywords))
    return json_response({"ok": True, "options": sorted(job.keywords), "warnings": warnings})


async def _grammar_warnings(model: tokenloom.Model, keywords: Fields) -> list[str]:
    grammar = (await asyncio.to_thread(model.plan, **keywords)).grammar
    return list(grammar.warnings) if grammar else []
