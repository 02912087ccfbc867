"""The task of `tokenloom batch`: each row is a request to `generate` or `chat`."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import tee
from typing import Any

from pydantic_core import to_jsonable_python

import tokenloom

from .job import Job
from .records import Record
from .row_requests import Request, Requests
from .rows import Row
from .task import SKIPPED, Answerer, error_fields


class Generation(Job):
    def start(self, model: tokenloom.Model) -> Answerer:
        return Generator(model, self).answers


class Generator:
    def __init__(self, model: tokenloom.Model, job: Job) -> None:
        self._model, self._job = model, job
        self._requests = Requests(model, job)
        self._check_job()

    def answers(self, rows: Iterable[Row | tokenloom.Error]) -> Iterator[Record]:
        """Prompts and chats take two streams, each with a gap at the other's rows, and share the batches."""
        for_prompts, for_chats, requests = tee(map(self._request, rows), 3)
        results = self._model.generate_many(_only("prompt", for_prompts))
        chats = _only("messages", for_chats)
        replies = self._model.chat_many(chats) if self._requests.can_chat else chats
        with _without_confidence_warnings():
            for result, reply, request in zip(results, replies, requests, strict=True):
                if isinstance(request, tokenloom.Error):
                    yield error_fields(request)
                else:
                    yield _fields(reply if "messages" in request else result, request)

    def _request(self, row: Row | tokenloom.Error) -> Request | tokenloom.Error:
        try:
            return row if isinstance(row, tokenloom.Error) else self._requests.of(row)
        except tokenloom.Error as error:
            return error

    def _check_job(self) -> None:
        """A mistake in the job is one error now, and not one for each row."""
        options = self._job.request
        try:
            self._plan(options)
        except tokenloom.OptionError as error:
            if "grammar" in options:
                raise
            # An option such as `confidence` may count on each row's own schema.
            try:
                self._plan({**options, "grammar": {}})
            except tokenloom.Error:
                raise error from None

    def _plan(self, options: dict[str, Any]) -> None:
        if self._requests.always_chat:
            options = {**options, "max_tokens": 0}
            (reply,) = self._model.chat_many([[{"role": "user", "content": "."}]], **options)
            if isinstance(reply, tokenloom.Error):
                raise reply
        else:
            self._model.generate_many([], **options)


def _only(key: str, requests: Iterable[Request | tokenloom.Error]) -> Iterator[Any]:
    return (request if isinstance(request, dict) and key in request else SKIPPED for request in requests)


@contextmanager
def _without_confidence_warnings() -> Iterator[None]:
    """Such a warning cannot name its row. The record and the summary do."""

    def never(entry: logging.LogRecord) -> bool:
        return False

    tokenloom.kit.result_log.addFilter(never)
    try:
        yield
    finally:
        tokenloom.kit.result_log.removeFilter(never)


def _fields(outcome: Any, request: Request) -> Record:
    if isinstance(outcome, tokenloom.Error):
        return error_fields(outcome)
    fields = dict(outcome) if isinstance(outcome, tokenloom.Result) else _reply_fields(outcome)
    # An option such as `confidence` makes events for its own use.
    if request.get("logprobs") is None and not request.get("trace"):
        fields["events"] = None
    if confidence := fields["notes"].get("confidence"):
        fields["doubtful"] = [pointer for pointer, value in confidence.items() if value.get("doubtful")]
    for name in ("events", "prompt_logprobs"):
        if fields[name] is None:
            del fields[name]
    try:
        plain: Record = to_jsonable_python(fields, by_alias=True, inf_nan_mode="null")
    except ValueError as error:
        return {"error": f"the value cannot be written as JSON: {error}", "text": fields["text"]}
    return plain


def _reply_fields(reply: Any) -> Record:
    seed = reply.result.seed
    # The chat gives calls random ids. Nine letters and digits suit every template.
    calls = [
        {**dict(call), "id": hashlib.sha256(f"{seed}:{index}".encode()).hexdigest()[:9]}
        for index, call in enumerate(reply.tool_calls)
    ]
    own = {name: getattr(reply, name) for name in ("complete", "finish_reason", "value", "reasoning")}
    return {**dict(reply.result), "text": reply.content, **own, "tool_calls": calls}
