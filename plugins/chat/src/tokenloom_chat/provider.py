"""`model.chat`, `model.achat`, `model.chat_many` and `model.chat_prompt`."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import tokenloom
from tokenloom import Reply

from .fields import with_field_list
from .media import cells_of
from .messages import MEDIA_AS_PARTS
from .options import AnswerOptions, TemplateOptions, TurnOptions
from .request import AsyncChatStream, ChatStream, Request, apply_template


class Chat:
    option_groups: ClassVar[dict[str, type[tokenloom.Options]]] = {
        "template": TemplateOptions,
        "tools": TurnOptions,
        "answer": AnswerOptions,
    }
    """The keywords that a conversation takes besides those of `generate`."""

    def prompt(self, model: tokenloom.Model, messages: Sequence[Any], **options: Any) -> list[int]:
        _check_names(options, [])
        return apply_template(model, messages, options).tokens

    def prompt_text(self, model: tokenloom.Model, messages: Sequence[Any], **options: Any) -> str:
        """The prompt that `chat` would give the model with the same keywords."""
        return _prepare(model, messages, options).applied.prompt

    def prompt_length(self, model: tokenloom.Model, messages: Sequence[Any], **options: Any) -> int:
        """How many tokens that prompt has."""
        return cells_of(_prepare(model, messages, options).applied.tokens)

    def chat(
        self, model: tokenloom.Model, messages: Sequence[Any], *, stream: bool = False, **options: Any
    ) -> Reply | ChatStream:
        request = _prepare(model, messages, options)
        if not stream:
            return _settle(model, request, _generate(model, request))
        _refuse_retries(request)
        return ChatStream(request, model.stream(request.applied.tokens, **request.options))

    async def achat(
        self, model: tokenloom.Model, messages: Sequence[Any], *, stream: bool = False, **options: Any
    ) -> Reply | AsyncChatStream:
        request = await asyncio.to_thread(_prepare, model, messages, options)
        if stream:
            _refuse_retries(request)
            return AsyncChatStream(request, await model.astream(request.applied.tokens, **request.options))
        step: Request | Reply = request
        while isinstance(step, Request):
            outcome: tokenloom.Result | tokenloom.Error
            try:
                outcome = await model.agenerate(step.applied.tokens, **step.options)
            except tokenloom.InvalidValueError as error:
                outcome = error
            step = await asyncio.to_thread(_reply_or_retry, model, step, outcome)
        return step

    def chat_many(
        self, model: tokenloom.Model, conversations: Iterable[Any], **options: Any
    ) -> Iterator[Reply | tokenloom.Error]:
        if isinstance(conversations, str | Mapping) or not isinstance(conversations, Iterable):
            raise tokenloom.OptionError("conversations: expected an iterable of lists of messages")
        _check_names(options, _request_names(model))
        return _replies(model, conversations, options)


def _replies(
    model: tokenloom.Model, conversations: Iterable[Any], options: Mapping[str, Any]
) -> Iterator[Reply | tokenloom.Error]:
    requests: deque[Request | tokenloom.Error] = deque()

    def prompts() -> Iterator[Any]:
        for item in conversations:
            if isinstance(item, tokenloom.Error):
                requests.append(item)
                yield item
                continue
            own = {**options, **item} if isinstance(item, Mapping) else {**options, "messages": item}
            try:
                requests.append(request := _prepare(model, own.pop("messages", None), own))
            except tokenloom.Error as error:
                requests.append(error)
                yield error
            else:
                yield {"prompt": request.applied.tokens, **request.options}

    for outcome in model.generate_many(prompts()):
        request = requests.popleft()
        try:
            yield request if isinstance(request, tokenloom.Error) else _settle(model, request, outcome)
        except tokenloom.Error as error:
            yield error


def _request_names(model: tokenloom.Model) -> list[str]:
    groups: list[type[tokenloom.Options]] = [
        AnswerOptions,
        tokenloom.GenerateOptions,
        *model.registry.all("request_options").values(),
    ]
    return [name for group in groups for name in group.model_fields]


def _prepare(model: tokenloom.Model, messages: Sequence[Any], given: Mapping[str, Any]) -> Request:
    known, options = _request_names(model), dict(given)
    _check_names(options, known)
    answer = AnswerOptions(**AnswerOptions.take_from(options))
    if answer.describe_fields:
        messages = with_field_list(messages, model, options)
    return Request(model, messages, options, has_budget="reasoning_start" in known, retries=answer.retries)


def _generate(model: tokenloom.Model, request: Request) -> tokenloom.Result | tokenloom.Error:
    try:
        return model.generate(request.applied.tokens, **request.options)
    except tokenloom.InvalidValueError as error:
        return error


def _settle(model: tokenloom.Model, request: Request, outcome: tokenloom.Result | tokenloom.Error) -> Reply:
    """The reply to a request, after as many retries as it takes and allows."""
    while isinstance(step := _reply_or_retry(model, request, outcome), Request):
        request, outcome = step, _generate(model, step)
    return step


def _reply_or_retry(
    model: tokenloom.Model, request: Request, outcome: tokenloom.Result | tokenloom.Error
) -> Reply | Request:
    try:
        if isinstance(outcome, tokenloom.Error):
            raise outcome
        request.read(outcome.tokens, outcome.text, outcome.channels)
        request.reader.close(cut_short=not outcome.complete)
        return request.reply(outcome)
    except tokenloom.InvalidValueError as error:
        if not request.retries:
            raise
        complaint = f"That is not valid at {error.pointer or 'its root'}: {error.reason}. Answer again."
        turns = [{"role": "assistant", "content": error.text}, {"role": "user", "content": complaint}]
        messages = list(request.messages)
        place = len(messages) - bool(request.given.get("continue_final_message"))
        messages[place:place] = turns
        return _prepare(model, messages, {**request.given, "retries": request.retries - 1})


def _refuse_retries(request: Request) -> None:
    if request.retries:
        raise tokenloom.OptionError("retries cannot take back what was streamed: use one or the other")


def _check_names(options: Mapping[str, Any], others: Sequence[str]) -> None:
    known = [*TemplateOptions.model_fields, *TurnOptions.model_fields, *others]
    for name in options:
        if name in ("image", "images", "audio", "attachments"):
            raise tokenloom.OptionError(f"{name}: {MEDIA_AS_PARTS}")
        if name not in known:
            raise tokenloom.OptionError(tokenloom.unknown_name("option", name, known))
