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
    """The tokens of the prompt that `model.chat` would use with the same keywords."""
    return apply_template(model, messages, **options).tokens


def chat(
    model: Model, messages: Sequence[Any], *, stream: bool = False, **options: Any
) -> Reply | ChatStream:
    """Answers a conversation in OpenAI's form, with a `Reply` or a stream of deltas.

    A message's text parts are joined by line breaks. If a past call's arguments were cut off, their JSON
    is closed. The names of control tokens stay text in messages, tools and template variables, and in user
    and tool messages so do the template's other markers, such as `<tool_call>`.

    A call's arguments follow `key_order`, and may have unlisted keys only if the schema says so. The
    schema guard checks what a grammar cannot express, and an argument that it guards is streamed only when
    finished. An invalid call raises `InvalidValueError`, and a malformed one `peg.ParseError`. The grammar
    prevents both, unless the model spells the control token that opens a call with ordinary tokens.

    A reasoning marker after the answer has begun is text, except in a format that marks its answers too,
    such as gpt-oss's. If a turn has only thoughts, and they end with valid calls, those are its
    `tool_calls`. If the thoughts start a call in any other way, the reply is not `complete`.

    With `continue_final_message`, a message with only `reasoning_content` is continued inside the
    thoughts, and one with tool calls is refused. JSON that is spaced unlike the model's is continued in
    the `free` layout.
    """
    request = Request(model, messages, options)
    if stream:
        return ChatStream(request, model.stream(request.applied.tokens, **request.for_stream()))
    return _reply(request, None)


async def achat(
    model: Model, messages: Sequence[Any], *, stream: bool = False, **options: Any
) -> Reply | AsyncChatStream:
    """`chat` for asyncio. The template renders, and the grammar compiles, in a thread."""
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
    """Answers conversations in shared batches, and yields a reply or an error for each, lazily and in
    order.

    A conversation is a list of messages, or a dict of `messages` and keywords of its own.
    """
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
