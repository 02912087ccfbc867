"""Call, run, append the result, repeat."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from pydantic_core import to_json

import tokenloom

from . import signatures
from .messages import checked_messages
from .reply import Delta, Reply, ToolCall
from .signatures import typed_as
from .tool_run import ToolRun
from .tools import Tool, as_tools


@typed_as(signatures.run_tools)
def run_tools(
    model: tokenloom.Model,
    messages: Sequence[Any],
    tools: Sequence[Any],
    *,
    max_turns: int = 8,
    on_delta: Callable[[Delta], object] | None = None,
    on_result: Callable[[ToolCall, str], object] | None = None,
    **options: Any,
) -> ToolRun:
    """Chats until a reply has no call, or for `max_turns` replies. Other keywords are `model.chat`'s.

    A tool's exception goes to the model as its result. A `tool_choice` holds for the first turn only.
    """
    if type(max_turns) is not int or max_turns < 1:
        raise tokenloom.OptionError(f"max_turns: expected 1 or more (got {max_turns!r:.80})")
    if "stream" in options:
        raise tokenloom.OptionError("run_tools streams through on_delta, and takes no stream")
    by_name = {tool.name: tool for tool in as_tools(tools)}
    if idle := [name for name, tool in by_name.items() if tool.run is None]:
        raise tokenloom.OptionError(f"tool {idle[0]} cannot be run: give a function, or a Tool with run")
    checked_messages(messages)
    conversation, turns = list(messages), 0
    while True:
        reply = _reply(model, conversation, on_delta, {**options, "tools": list(by_name.values())})
        conversation.append(reply.message)
        turns += 1
        if reply.finish_reason != "tool_calls" or turns == max_turns:
            return ToolRun(reply, conversation, turns)
        for call in reply.tool_calls:
            result = _result(by_name[call.name], call.arguments)
            conversation.append(
                {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": result}
            )
            if on_result is not None:
                on_result(call, result)
        options.pop("tool_choice", None)


def _reply(
    model: tokenloom.Model,
    messages: list[Any],
    on_delta: Callable[[Delta], object] | None,
    options: dict[str, Any],
) -> Reply:
    if on_delta is None:
        return cast(Reply, model.chat(messages, **options))
    with model.chat(messages, stream=True, **options) as stream:
        for delta in stream:
            on_delta(delta)
        return cast(Reply, stream.reply)


def _result(tool: Tool, arguments: dict[str, Any]) -> str:
    assert tool.run is not None
    try:
        result = tool.run(arguments)
        if inspect.iscoroutine(result):
            # In a thread, because this one may be running an event loop already.
            with ThreadPoolExecutor(1) as pool:
                result = pool.submit(asyncio.run, result).result()
        return result if isinstance(result, str) else to_json(result, fallback=str).decode()
    except Exception as error:
        return f"Error: {str(error) or type(error).__name__}"
