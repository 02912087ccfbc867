"""Conversations as users bring them, checked and put into one form."""

import json
import re
import secrets
import string
from collections.abc import Mapping
from itertools import groupby, pairwise
from typing import Any

from pydantic import BaseModel

import tokenloom
from tokenloom import Turn
from tokenloom_json_schema.partial import PartialJsonError, partial_value

Message = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool")
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "tool_plan")
_MEDIA_KEYS = ("image", "images", "audio", "video", "attachments", "files")
MEDIA_AS_PARTS = "not supported; give pictures, sound and files as parts of a message's content"
_ROLE = re.compile(r"\w{1,64}")


def new_call_id() -> str:
    # Mistral's templates take nothing but nine letters and digits.
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


def checked_messages(messages: Any) -> list[Message]:
    """Copies in which `content` is text or parts, and a call has an id and a dict of arguments.

    Results are in the order of their calls.
    """
    if not isinstance(messages, list | tuple) or not messages:
        raise tokenloom.OptionError("expected a list of dicts with role and content", option="messages")
    checked: list[Message] = []
    for index, given in enumerate(messages):
        try:
            checked.append(_message(given))
        except ValueError as error:
            raise tokenloom.OptionError(str(error), option=f"messages[{index}]") from None
        for number, call in enumerate(checked[-1].get("tool_calls", ())):
            call["id"] = call["id"] or f"c{index:04}{number:04}"
    calling = [False, *("tool_calls" in message for message in checked)]
    starts = [at for at in range(len(checked)) if at == 0 or (calling[at + 1] and not calling[at])]
    return [each for start, end in pairwise([*starts, None]) for each in _in_order(checked[start:end])]


def text_of(content: str | list[Message]) -> str:
    return (
        content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)
    )


def _message(given: Any) -> Message:
    if isinstance(given, Turn):
        given = given.message
    elif isinstance(given, BaseModel):
        given = given.model_dump()
    if not isinstance(given, Mapping) or not isinstance(given.get("role"), str):
        raise ValueError("expected a dict with role and content")
    if not _ROLE.fullmatch(given["role"]):
        raise ValueError(f"the role must be one word (got {given['role']!r:.80})")
    for key in _MEDIA_KEYS:
        if given.get(key):
            raise ValueError(f"{key}: {MEDIA_AS_PARTS}")
    message = {key: value for key, value in given.items() if value is not None and key not in REASONING_KEYS}
    message["role"] = given["role"].lower()
    # OpenAI's older form of results and calls.
    if message["role"] == "function":
        message["role"] = "tool"
    older = [call] if (call := message.pop("function_call", None)) else []
    if not message.get("content") and message.get("refusal"):
        message["content"] = message.pop("refusal")
    if "content" not in message and message["role"] != "assistant":
        raise ValueError("content is missing")
    message["content"] = _content(message.get("content", ""))
    if reasoning := next(filter(None, map(given.get, REASONING_KEYS)), None):
        if not isinstance(reasoning, str):
            raise ValueError("reasoning must be text")
        message["reasoning_content"] = reasoning
    calls = message.pop("tool_calls", None) or []
    if not isinstance(calls, list | tuple):
        raise ValueError("tool_calls must be a list")
    if calls or older:
        if message["role"] != "assistant":
            raise ValueError(f"only the assistant makes calls, not the role {message['role']!r}")
        message["tool_calls"] = list(map(_call, [*calls, *older]))
    return message


def _content(content: Any) -> str | list[Message]:
    if isinstance(content, str):
        return content
    if not isinstance(content, list | tuple) or not all(isinstance(part, Mapping) for part in content):
        raise ValueError(f"content must be text or a list of parts, not {type(content).__name__}")
    return list(map(_part, content))


def _part(part: Mapping[str, Any]) -> Message:
    match part:
        case {"type": "text", "text": str()}:
            return dict(part)
        case {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "text" | "refusal"}:
            raise ValueError("a text part needs its text")
        case (
            {"type": "image_url", "image_url": {"url": source}}
            | {"type": "image_url", "image_url": source}
            | {"type": "image", "image": source}
        ):
            return {"type": "image", "image": source}
        case {"type": "input_audio", "input_audio": {"data": str(data)}} if not data.startswith("data:"):
            return {"type": "audio", "audio": f"data:;base64,{data}"}
        case {"type": "input_audio", "input_audio": {"data": source}} | {"type": "audio", "audio": source}:
            return {"type": "audio", "audio": source}
        case {"type": "audio_url", "audio_url": {"url": source}}:
            return {"type": "audio", "audio": source}
        case {"type": "file", "file": {"file_data": str(data)} as file}:
            source = data if data.startswith("data:") else f"data:;base64,{data}"
            return {"type": "file", "file": source, "filename": file.get("filename")}
        case {"type": "file", "file": Mapping()}:
            raise ValueError("a part of type 'file' needs its file_data: no files are stored or fetched")
        case {"type": "file", "file": source}:
            return {"type": "file", "file": source, "filename": part.get("filename")}
        case {"type": "file" | "image_url" | "image" | "input_audio" | "audio_url" | "audio" as kind}:
            raise ValueError(f"a part of type {kind!r} needs its data under {kind!r}")
    raise ValueError(f"a part of type {part.get('type')!r:.40} is not supported")


def _call(given: Any) -> Message:
    given = given.model_dump() if isinstance(given, BaseModel) else given
    function = given.get("function", given) if isinstance(given, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise ValueError("a tool call needs the name of its function")
    arguments = function.get("arguments") or {}
    try:
        # A call that a length limit cut off comes back as the start of a JSON text.
        arguments = partial_value(arguments) if isinstance(arguments, str) else arguments
        arguments = json.loads(json.dumps({} if arguments is None else arguments))
    except (PartialJsonError, TypeError, RecursionError) as error:
        raise ValueError(f"the arguments of {function['name']:.80}: {error}") from None
    if not isinstance(arguments, dict):
        raise ValueError(f"the arguments of {function['name']:.80} must be a JSON object")
    function = {"name": function["name"], "arguments": arguments}
    return {"id": str(given.get("id") or ""), "type": "function", "function": function}


def _in_order(messages: list[Message]) -> list[Message]:
    """Calls and what follows them. Many templates print no ids, so a result's place must tell its call."""
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    results = {at: message for at, message in enumerate(messages) if message["role"] == "tool"}
    ranks = _link(results, calls)
    answered = {id(calls[rank]) for rank in ranks.values()}
    ordered = list(messages)
    # A result never moves past an answer, which was written without it.
    for _, run in groupby(range(len(messages)), lambda at: messages[at]["role"] == "assistant"):
        places = [at for at in run if at in results]
        for place, at in zip(places, sorted(places, key=lambda at: ranks.get(at, len(calls))), strict=True):
            ordered[place] = results[at]
    for message in messages:
        message.get("tool_calls", []).sort(key=lambda call: id(call) not in answered)
    return ordered


def _link(results: dict[int, Message], calls: list[Message]) -> dict[int, int]:
    """Gives results the name and id of their calls, which many templates need. Returns the calls' places.

    One that matches no call stands for the first that has no result, if there is any.
    """
    unanswered, ranks = dict(enumerate(calls)), {}
    # Ids claim their calls first, and then names.
    for at in sorted(
        results, key=lambda at: (not results[at].get("tool_call_id"), "name" not in results[at])
    ):
        result = results[at]
        wanted = result.get("tool_call_id")
        for rank, call in unanswered.items():
            name = call["function"]["name"]
            if call["id"] == str(wanted) if wanted else result.get("name", name) == name:
                result.setdefault("name", name)
                result["tool_call_id"], ranks[at] = call["id"], rank
                del unanswered[rank]
                break
    return ranks | dict(zip([at for at in results if at not in ranks], unanswered, strict=False))
