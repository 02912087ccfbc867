"""`model.chat`, `model.achat`, `model.chat_many` and `model.chat_prompt`."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tokenloom import Error, InvalidValueError, Model, OptionError, Reply, Result

from .applied import Applied
from .options import check_names
from .request import Request
from .streams import AsyncChatStream, ChatStream


def apply_template(model: Model, messages: Sequence[Any], **options: Any) -> Applied:
    """The prompt and the format that `model.chat` would use with the same keywords."""
    return Request(model, messages, options).applied


def chat_prompt(model: Model, messages: Sequence[Any], **options: Any) -> list[int]:
    return apply_template(model, messages, **options).tokens


def chat(
    model: Model, messages: Sequence[Any], *, stream: bool = False, **options: Any
) -> Reply | ChatStream:
    request = Request(model, messages, options)
    if stream:
        return ChatStream(request, model.stream(request.applied.tokens, **request.for_stream()))
    return _reply(request, None)


async def achat(
    model: Model, messages: Sequence[Any], *, stream: bool = False, **options: Any
) -> Reply | AsyncChatStream:
    request = await asyncio.to_thread(Request, model, messages, options)
    if stream:
        return AsyncChatStream(request, await model.astream(request.applied.tokens, **request.for_stream()))
    while True:
        try:
            result = await model.agenerate(request.applied.tokens, **request.options)
            return await asyncio.to_thread(request.read_whole, result)
        except InvalidValueError as error:
            request = await asyncio.to_thread(request.retry, error)


def chat_many(model: Model, conversations: Iterable[Any], **options: Any) -> Iterator[Reply | Error]:
    if isinstance(conversations, str | Mapping) or not isinstance(conversations, Iterable):
        raise OptionError("expected an iterable of lists of messages", option="conversations")
    check_names(options, model.registry)
    requests: deque[Request | Error] = deque()

    def prompt(item: Any) -> dict[str, Any] | Error:
        own = {**options, **item} if isinstance(item, Mapping) else {**options, "messages": item}
        request: Request | Error
        try:
            request = item if isinstance(item, Error) else Request(model, own.pop("messages", None), own)
        except Error as error:
            request = error
        requests.append(request)
        return (
            request if isinstance(request, Error) else {"prompt": request.applied.tokens, **request.options}
        )

    def reply(outcome: Result | Error) -> Reply | Error:
        request = requests.popleft()
        try:
            return request if isinstance(request, Error) else _reply(request, outcome)
        except Error as error:
            return error

    return (reply(outcome) for outcome in model.generate_many(map(prompt, conversations)))


def _reply(request: Request, first: Result | Error | None) -> Reply:
    """After as many retries as it takes and allows. `first` is the first attempt's outcome, if it has run."""
    while True:
        try:
            if isinstance(first, Error):
                raise first
            return request.read_whole(
                first or request.model.generate(request.applied.tokens, **request.options)
            )
        except InvalidValueError as error:
            request, first = request.retry(error), None
