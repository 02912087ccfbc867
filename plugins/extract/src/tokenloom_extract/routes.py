"""`POST /v1/extract`. It is imported only where the server is installed."""

import asyncio
import base64
import codecs
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BeforeValidator, Field
from pydantic_core import from_json, to_json

import tokenloom
from tokenloom_batch import DocumentFile
from tokenloom_server import model_for

from .extraction import Source, aextract
from .learning.learned import Learned
from .options import ExtractOptions
from .reading.pictures import text_or_picture
from .records import fields_of
from .results import AmbiguousValueError, ExtractionError
from .shapes import checker_of

DOCUMENTS_AT_ONCE = 2


def _loaded(given: str) -> tuple[str, Learned]:
    name, _, file = given.partition("=")
    if not (name and file):
        raise ValueError("expected NAME=FILE")
    return name, Learned.load(file)


class OperatorOptions(tokenloom.Options):
    learned: tuple[Annotated[tuple[str, Any], BeforeValidator(_loaded)], ...] = tokenloom.option(
        (), "NAME=FILE: what was learned, for requests to pick by that name", local=True
    )


class _Router(APIRouter):
    operator_options = OperatorOptions


router = _Router()
# Threads of their own, so that documents that wait hold up no other request.
_readers = ThreadPoolExecutor(DOCUMENTS_AT_ONCE, "tokenloom-documents")


class File(tokenloom.Options):
    filename: str = Field("the document", min_length=1, max_length=1000)
    file_data: str


class Body(tokenloom.Options):
    model: str | None = None
    text: str | None = None
    learned: str | None = None
    file: File | None = None
    shape: dict[str, Any] = Field(alias="schema")


@router.post("/v1/extract")
async def extract_from_text(request: Request) -> Response:
    """Extracts values from a text or a document, with their places and confidence.

    The body has `schema` and either `text` or `file`, and may have `model` and the options of `extract`. The
    server's sampling defaults do not apply. `learned` is a name from `serve --learned NAME=FILE`; with
    `create_app`, set `app.state.learned` to a dict of them.

    A `file` is `{"filename": "a.pdf", "file_data": ...}`, with the bytes in base64 or as a data URL. No path
    or address is opened. Two documents are read at once, and others wait.

    The reply has `value`, `spans`, `places`, `confidence`, `notes` and `text`. Spans count code points, so in
    JavaScript use `[...text].slice(start, end).join("")`.

    - 400: a bad body, or a document that cannot be read.
    - 400 with the code `invalid_grammar`: the schema is invalid at `pointer`, or has a `field` that cannot be
      extracted.
    - 422 with `refused_value`: a required value is missing, or the schema refuses one. `error` has `pointer`,
      `pointers` and `missing`, and beside it are the reply's fields, with all that was read.
    - 422 with `ambiguous_value`: likewise for a value with two `readings`, and the `option` that decides.
    """
    body, options = await asyncio.to_thread(_parsed, request.state.body)
    if body.learned is not None:
        named = dict(getattr(request.app.state, "learned", ()))
        if body.learned not in named:
            raise tokenloom.OptionError(
                tokenloom.kit.unknown_name("name", body.learned, named), option="learned"
            )
        options["learned"] = named[body.learned]
    model = await model_for(request, body.model)
    source: Source = body.text or ""
    if body.file:
        source = await asyncio.get_running_loop().run_in_executor(_readers, _document, body.file)
    try:
        status, reply = 200, fields_of(await aextract(model, source, body.shape, **options))
    except ExtractionError as error:
        status, reply = 422, {"error": _refusal(error), **fields_of(error.found)}
    except tokenloom.GrammarError as error:
        # The fault of an invalid schema is at a place in it. That of a valid one is in a field of the value.
        await asyncio.to_thread(checker_of, body.shape)
        place = {"pointer": error.pointer, "field": error.pointer}
        status, reply = 400, {"error": _error(error, "invalid_grammar", **place)}
    return Response(to_json(reply), status, media_type="application/json")


def _parsed(data: bytes) -> tuple[Body, dict[str, Any]]:
    try:
        fields = from_json(data.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise tokenloom.OptionError(f"the body is not valid JSON in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise tokenloom.OptionError("the body must be a JSON object")
    options = {name: value for name, value in fields.items() if value is not None}
    own = {
        name: options.pop(name) for name in ("model", "text", "file", "schema", "learned") if name in options
    }
    with tokenloom.kit.untrusted():
        ExtractOptions(**options)
    if ("text" in own) == ("file" in own):
        raise tokenloom.OptionError("give either a text or a file", option="text")
    return Body(**own), options


def _document(file: File) -> Source:
    data = file.file_data.partition(";base64,")[2] if file.file_data.startswith("data:") else file.file_data
    try:
        content = base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        content = b""
    if not content:
        raise tokenloom.OptionError(
            "file_data must be the file's bytes in base64, or a data URL; no path or address is opened",
            option="file",
        )
    return text_or_picture(content, DocumentFile(file.filename, content, "utf-8").read)


def _refusal(error: ExtractionError) -> dict[str, Any]:
    """With what a client needs to ask a person or to try again."""
    details = {"pointer": error.pointer, "pointers": error.pointers, "missing": error.missing}
    if isinstance(error, AmbiguousValueError):
        return _error(error, "ambiguous_value", **details, readings=error.readings, option=error.option)
    return _error(error, "refused_value", **details)


def _error(error: tokenloom.Error, code: str, **details: Any) -> dict[str, Any]:
    return {"message": str(error), "type": "invalid_request_error", "param": None, "code": code, **details}
