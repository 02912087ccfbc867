"""Call, run, append the result, repeat."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, Unpack, overload

from pydantic_core import to_json
from typing_extensions import TypeVar

import tokenloom
from tokenloom import Delta, Model, Reply, ToolCall

from .messages import checked_messages, text_of
from .tools import as_tools

if TYPE_CHECKING:
    from typing_extensions import TypeForm

Value = TypeVar("Value", covariant=True, default=Any)
_Grammar: TypeAlias = tokenloom.Grammar[Value] | str | Mapping[str, Any] | None


class ToolRun(NamedTuple, Generic[Value]):
    """What `run_tools` returns. `turns` counts the model's replies."""

    reply: Reply[Value]
    """The last one. If it has calls, a limit ended the loop and they were not run."""
    messages: list[Any]
    """The conversation, with every reply and result appended."""
    turns: int

    @property
    def value(self) -> Value | None:
        """The last reply's."""
        return self.reply.value


class _Keywords(tokenloom.kit.ChatKeywords, total=False):
    max_turns: int
    on_delta: Callable[[Delta], object] | None
    on_result: Callable[[ToolCall, str], object] | None


@overload
def run_tools(
    model: Model,
    messages: Sequence[Any],
    tools: Sequence[Any],
    *,
    grammar: _Grammar[Value] = ...,
    **options: Unpack[_Keywords],
) -> ToolRun[Value]: ...
@overload
def run_tools(
    model: Model,
    messages: Sequence[Any],
    tools: Sequence[Any],
    *,
    grammar: "TypeForm[Value]",
    **options: Unpack[_Keywords],
) -> ToolRun[Value]: ...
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

    Each tool is a function, which may be async and gets arguments of its annotated types, or a `Tool` with
    `run`. Calls run one after another, in the model's order, and those of the last turn are not run. A
    result that is not text goes to the model as JSON, and an exception as `Error: ...`. `on_delta` gets
    each piece of a reply, and `on_result` each call with its result.

    A `tool_choice` holds for the first turn only. With a `grammar`, the last turn must answer, and so must
    the one after calls that only repeated earlier calls and results, which is how a small model gets
    stuck.
    """
    talk = _Conversation(messages, tools, max_turns, options)
    while True:
        if on_delta is None:
            reply = model.chat(talk.messages, **talk.options)
        else:
            with model.chat(talk.messages, stream=True, **talk.options) as stream:
                for delta in stream:
                    on_delta(delta)
                reply = stream.reply
        if (run := talk.add_reply(reply)) is not None:
            return run
        for call in reply.tool_calls:
            try:
                if inspect.isawaitable(value := talk.run(call)):
                    # In a thread, because this one may be running an event loop already.
                    with ThreadPoolExecutor(1) as pool:
                        value = pool.submit(asyncio.run, _settled(value)).result()
                result = _as_text(value)
            except Exception as error:
                result = _failure(error)
            talk.add_result(call, result)
            if on_result is not None:
                on_result(call, result)


@overload
async def arun_tools(
    model: Model,
    messages: Sequence[Any],
    tools: Sequence[Any],
    *,
    grammar: _Grammar[Value] = ...,
    **options: Unpack[_Keywords],
) -> ToolRun[Value]: ...
@overload
async def arun_tools(
    model: Model,
    messages: Sequence[Any],
    tools: Sequence[Any],
    *,
    grammar: "TypeForm[Value]",
    **options: Unpack[_Keywords],
) -> ToolRun[Value]: ...
async def arun_tools(
    model: tokenloom.Model,
    messages: Sequence[Any],
    tools: Sequence[Any],
    *,
    max_turns: int = 8,
    on_delta: Callable[[Delta], object] | None = None,
    on_result: Callable[[ToolCall, str], object] | None = None,
    **options: Any,
) -> ToolRun:
    """`run_tools` for asyncio. Async tools and callbacks run on this loop, other tools in a thread."""
    talk = await asyncio.to_thread(_Conversation, messages, tools, max_turns, options)
    while True:
        if on_delta is None:
            reply = await model.achat(talk.messages, **talk.options)
        else:
            async with await model.achat(talk.messages, stream=True, **talk.options) as stream:
                async for delta in stream:
                    await _settled(on_delta(delta))
                reply = await stream.reply()
        if (run := talk.add_reply(reply)) is not None:
            return run
        for call in reply.tool_calls:
            try:
                result = _as_text(await _settled(await asyncio.to_thread(talk.run, call)))
            except Exception as error:
                result = _failure(error)
            talk.add_result(call, result)
            if on_result is not None:
                await _settled(on_result(call, result))


class _Conversation:
    """What both loops decide: the next turn's keywords, and when to stop."""

    def __init__(
        self, messages: Sequence[Any], tools: Sequence[Any], max_turns: int, options: dict[str, Any]
    ) -> None:
        if type(max_turns) is not int or max_turns < 1:
            raise tokenloom.OptionError(f"expected 1 or more (got {max_turns!r:.80})", option="max_turns")
        if "stream" in options:
            raise tokenloom.OptionError("run_tools streams through on_delta, and takes no stream")
        listed = as_tools(tools)
        self._runs = {tool.name: tool.run for tool in listed if tool.run is not None}
        if idle := [tool.name for tool in listed if tool.run is None]:
            raise tokenloom.OptionError(f"tool {idle[0]} cannot be run: give a function, or a Tool with run")
        checked_messages(messages)
        self.messages, self._options = list(messages), {**options, "tools": listed}
        self._turns, self._max_turns = 0, max_turns
        self._seen: set[tuple[str, str, str]] = set()
        self._learnt = True

    @property
    def options(self) -> dict[str, Any]:
        options = self._options
        is_last = self._turns + 1 == self._max_turns or not self._learnt
        if is_last and options.get("grammar") is not None and options.get("tool_choice") in (None, "auto"):
            return {**options, "tool_choice": "none"}
        return options

    def run(self, call: ToolCall) -> Any:
        return self._runs[call.name](call.arguments)

    def add_reply(self, reply: Reply) -> ToolRun | None:
        """The whole run, if this reply ends it."""
        message = reply.message
        if self._options.pop("continue_final_message", False):
            begun = checked_messages([self.messages.pop()])[0]
            message["content"] = text_of(begun["content"]) + reply.content
            if thoughts := begun.get("reasoning_content", "") + reply.reasoning:
                message["reasoning_content"] = thoughts
        self.messages.append(message)
        self._options.pop("tool_choice", None)
        self._turns += 1
        self._learnt = False
        if reply.finish_reason != "tool_calls" or self._turns == self._max_turns:
            return ToolRun(reply, self.messages, self._turns)
        return None

    def add_result(self, call: ToolCall, result: str) -> None:
        self.messages.append({"role": "tool", "tool_call_id": call.id, "name": call.name, "content": result})
        exchange = call.name, json.dumps(call.arguments, sort_keys=True), result
        self._learnt |= exchange not in self._seen
        self._seen.add(exchange)


async def _settled(value: Awaitable[Any] | Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()


def _failure(error: Exception) -> str:
    return f"Error: {str(error) or type(error).__name__}"
