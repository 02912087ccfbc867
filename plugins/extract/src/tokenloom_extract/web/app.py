"""What the page asks of a review. Every route is a POST, so that no document is left in a browser's cache."""

import base64
import io
import json
import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, Field

import tokenloom
from tokenloom_documents import draw_page, format_of
from tokenloom_server import create_page_app

from ..records import name_of
from ..reviewing.review import ConflictError, RefusedError, Review
from .forms import Cell, cell_of, field_of, value_of

LISTED_AT_ONCE = 100


class Body(BaseModel):
    key: str = ""
    keys: list[str] = []
    page: int = 1
    form: Cell = Cell()
    revision: int = 0
    find: str = ""
    only: Literal["all", "open", "reviewed", "drafts"] = "all"
    start: int = Field(0, ge=0)


def review_app(review: Review, job: int, secret: str) -> FastAPI:
    """`job` tells this job's drafts from those of others that had the same port."""
    desk, router = _Desk(review, job), APIRouter()
    answers: dict[str, Callable[[Body], Any]] = {
        "job": lambda body: desk.job,
        "status": lambda body: review.status(),
        "next": lambda body: review.next(skip=body.keys),
        "list": desk.listed,
        "record": lambda body: desk.record(body.key),
        "words": lambda body: desk.words(body.key),
        "page": lambda body: desk.page(body.key, body.page),
        "confirm": desk.confirm,
    }

    @router.post("/api/{name}")
    def answer(name: str, request: Request) -> Response:
        """What the review page asks of its job. Only the page uses it, so it may change in any release."""
        try:
            body = Body.model_validate(json.loads(request.state.body))
        except (ValueError, RecursionError) as error:
            raise tokenloom.OptionError(f"the body is refused: {error!s:.300}") from None
        try:
            status, reply = 200, answers[name](body)
        except KeyError:
            raise HTTPException(404, "the job has no such document") from None
        except RefusedError as error:
            status, reply = 422, {"error": {"message": str(error), "reasons": error.reasons}}
        except ConflictError as error:
            status, reply = 409, {"error": {"message": str(error), "record": desk.record(body.key)}}
        return Response(json.dumps(reply, default=str), status, media_type="application/json")

    return create_page_app(Path(__file__).with_name("static"), router, secret)


class _Desk:
    def __init__(self, review: Review, job: int) -> None:
        self._review = review
        root = field_of(review.job.root)
        # A draft fits only the fields that it was made for.
        number = zlib.crc32(json.dumps(root).encode(), job)
        self.job = {"name": review.job.output.name, "root": root, "id": number}
        # The page asks for the next document's ahead of time.
        self.words, self.page = lru_cache(8)(self._words), lru_cache(16)(self._page)

    def listed(self, body: Body) -> dict[str, Any]:
        find, drafts = body.find.casefold(), set(body.keys)
        found = [entry for entry in self._review.entries() if find in entry.name.casefold()]
        if body.only == "drafts":
            found = [entry for entry in found if entry.key in drafts]
        elif body.only != "all":
            found = [entry for entry in found if entry.is_reviewed == (body.only == "reviewed")]
        listed = [entry[:4] for entry in found[body.start : body.start + LISTED_AT_ONCE]]
        return {"count": len(found), "entries": listed}

    def record(self, key: str) -> dict[str, Any]:
        record = self._review.record(key)
        return {
            **{name: record.get(name) for name in ("error", "reviewed", "revision")},
            "key": key,
            "name": name_of(record),
            "text": record.get("text", ""),
            "hasPages": self._has_pages(key),
            "form": cell_of(self._review.job.root, record.get("value"), record),
        }

    def confirm(self, body: Body) -> dict[str, Any]:
        spans: dict[str, tuple[int, int]] = {}
        value = value_of(self._review.job.root, body.form, spans)
        return {"revision": self._review.confirm(body.key, value, spans, body.revision)}

    def _has_pages(self, key: str) -> bool:
        try:
            return (file := self._review.file(key)) is not None and format_of(file) in ("pdf", "picture")
        except tokenloom.Error:
            return False

    def _words(self, key: str) -> list[tuple[float, ...]]:
        if (document := self._review.document(key)).text and not document.words:
            raise tokenloom.OptionError("the file no longer gives the text that the job read")
        return [(start, end, place.page, *place.box) for start, end, place in document.words]

    def _page(self, key: str, number: int) -> dict[str, Any]:
        if (file := self._review.file(key)) is None:
            raise tokenloom.OptionError("the document has no file")
        image, width, height, pages = draw_page(file, number)
        image.save(data := io.BytesIO(), "JPEG", quality=85)
        url = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
        return {"url": url, "width": width, "height": height, "pages": pages}
