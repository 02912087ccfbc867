"""`POST /v1/extract`. It is imported only where the server is installed."""

import asyncio
import codecs
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field
from pydantic_core import from_json, to_json

import tokenloom
from tokenloom_server import model_for

from .extraction import aextract
from .options import ExtractOptions
from .records import fields_of

router = APIRouter()


class Body(tokenloom.Options):
    model: str | None = None
    text: str
    shape: dict[str, Any] = Field(alias="schema")


@router.post("/v1/extract")
async def extract_from_text(request: Request) -> Response:
    body, options = await asyncio.to_thread(_parsed, request.state.body)
    model = await model_for(request, body.model)
    try:
        found = await aextract(model, body.text, body.shape, **options)
    except tokenloom.InvalidValueError as error:
        raise HTTPException(422, str(error)) from None
    return Response(to_json(fields_of(found)), media_type="application/json")


def _parsed(data: bytes) -> tuple[Body, dict[str, Any]]:
    try:
        fields = from_json(data.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise tokenloom.OptionError(f"the body is not valid JSON in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise tokenloom.OptionError("the body must be a JSON object")
    options = {name: value for name, value in fields.items() if value is not None}
    own = {name: options.pop(name) for name in ("model", "text", "schema") if name in options}
    with tokenloom.untrusted():
        ExtractOptions(**options)
    return Body(**own), options
