"""Tools, calls and results as plain text, for the templates that would leave them out."""

import json
from collections.abc import Sequence
from typing import Any

from .formats import generic_call
from .messages import Message, text_of


def with_tools_described(
    messages: Sequence[Message], tools: Sequence[Message], example: str, *, required: bool
) -> list[Message]:
    listing = "\n".join(_json(tool["function"]) for tool in tools)
    when = "Answer with a call." if required else "If no function is needed, answer in plain text."
    text = (
        f"You can call these functions:\n<tools>\n{listing}\n</tools>\n\n"
        f"To call a function, write:\n{example}\n{when}"
    )
    first, *rest = messages
    if first["role"] not in ("system", "developer"):
        return [{"role": "system", "content": text}, *messages]
    return [{**first, "content": f"{text_of(first['content'])}\n\n{text}"}, *rest]


def with_calls_as_text(messages: Sequence[Message]) -> list[Message]:
    def rewritten(message: Message) -> Message:
        functions = [call["function"] for call in message["tool_calls"]]
        calls = [generic_call(_json(each["name"]), _json(each["arguments"])) for each in functions]
        rest = {key: value for key, value in message.items() if key != "tool_calls"}
        return {**rest, "content": "\n".join(filter(None, [text_of(message["content"]), *calls]))}

    return [rewritten(message) if "tool_calls" in message else message for message in messages]


def with_results_as_text(messages: Sequence[Message]) -> list[Message]:
    """Results share one user turn, as some templates insist that the roles alternate."""
    rewritten: list[Message] = []
    after_result = False
    for message in messages:
        is_result, text = message["role"] == "tool", text_of(message["content"])
        if is_result:
            text = f"<tool_response>\n{text}\n</tool_response>"
            message = {"role": "user", "content": text}
        if after_result and message["role"] == "user":
            message = {**message, "content": f"{rewritten.pop()['content']}\n{text}"}
        rewritten.append(message)
        after_result = is_result
    return rewritten


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
