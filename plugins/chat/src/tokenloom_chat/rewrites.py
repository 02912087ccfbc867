"""Ways to say the same conversation in a form that more templates take."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from .formats import Format, as_json, write_generic_calls
from .messages import SYSTEM_ROLES, Message, text_of

Rewrite = Callable[[Sequence[Message]], list[Message]]

# Some templates refuse an empty turn.
_USER_BRIDGE = {"role": "user", "content": "..."}
_ASSISTANT_BRIDGE = {"role": "assistant", "content": "OK."}


def rewrites(form: Format) -> list[Rewrite]:
    """The mildest first. All together leave plain user and assistant turns that alternate."""
    return [
        _one_opening_system,
        _later_system_as_user,
        _user_first,
        _nulls_as_text,
        _stray_results_as_text,
        _merged,
        _one_call_a_turn,
        _text_before_calls,
        _bridged,
        partial(with_calls_as_text, form=form),
        lambda messages: _bridged(_merged(with_results_as_text(messages))),
        lambda messages: _bridged(_merged(system_as_user(messages))),
    ]


def with_tools_described(
    messages: Sequence[Message], tools: Sequence[Message], example: str, *, required: bool
) -> list[Message]:
    """Without `tools`, it says only how to call those that the template lists."""
    when = "Answer with a call." if required else "If no function is needed, answer in plain text."
    text = f"To call a function, write:\n{example}\n{when}" if example else when
    if listing := "\n".join(as_json(tool["function"]) for tool in tools):
        text = f"You can call these functions:\n<tools>\n{listing}\n</tools>\n\n{text}"
    first, *rest = messages
    if first["role"] not in SYSTEM_ROLES:
        return [{"role": "system", "content": text}, *messages]
    return [{**first, "content": f"{text_of(first['content'])}\n\n{text}"}, *rest]


def with_calls_as_text(messages: Sequence[Message], form: Format) -> list[Message]:
    def rewritten(message: Message) -> Message:
        calls = (form.write_calls or write_generic_calls)(
            [call["function"] for call in message["tool_calls"]]
        )
        rest = {key: value for key, value in message.items() if key != "tool_calls"}
        return {**rest, "content": "\n".join(filter(None, [text_of(message["content"]), calls]))}

    return [rewritten(message) if "tool_calls" in message else message for message in messages]


def with_results_as_text(messages: Sequence[Message]) -> list[Message]:
    """Results share one user turn, as some templates insist that the roles alternate."""
    rewritten: list[Message] = []
    after_result = False
    for message in messages:
        if is_result := message["role"] == "tool":
            message = _result_as_text(message)
        if after_result and message["role"] == "user":
            message = {**message, "content": f"{rewritten.pop()['content']}\n{text_of(message['content'])}"}
        rewritten.append(message)
        after_result = is_result
    return rewritten


def _result_as_text(result: Message) -> Message:
    return {"role": "user", "content": f"<tool_response>\n{text_of(result['content'])}\n</tool_response>"}


def system_as_user(messages: Sequence[Message]) -> list[Message]:
    """System text opens the user turn that follows it."""
    merged: list[Message] = []
    for message in messages:
        if merged and merged[-1]["role"] in SYSTEM_ROLES and message["role"] in ("user", *SYSTEM_ROLES):
            message = _joined([merged.pop(), message])
        merged.append(message)
    return [{**each, "role": "user"} if each["role"] in SYSTEM_ROLES else each for each in merged]


def _joined(messages: Sequence[Message]) -> Message:
    joined = dict(messages[-1])
    for key in ("content", "reasoning_content"):
        if texts := [text_of(message[key]) for message in messages if message.get(key)]:
            joined[key] = "\n\n".join(texts)
    return joined


def _opening(messages: Sequence[Message]) -> int:
    """How many system messages the conversation starts with."""
    return next((at for at, each in enumerate(messages) if each["role"] not in SYSTEM_ROLES), len(messages))


def _one_opening_system(messages: Sequence[Message]) -> list[Message]:
    count = _opening(messages)
    return [{**_joined(messages[:count]), "role": "system"}, *messages[count:]] if count else list(messages)


def _later_system_as_user(messages: Sequence[Message]) -> list[Message]:
    count = _opening(messages)
    return [*messages[:count], *system_as_user(messages[count:])]


def _user_first(messages: Sequence[Message]) -> list[Message]:
    count = _opening(messages)
    is_first = count < len(messages) and messages[count]["role"] == "user"
    return list(messages) if is_first else [*messages[:count], _USER_BRIDGE, *messages[count:]]


def _nulls_as_text(messages: Sequence[Message]) -> list[Message]:
    def spelled(data: Any) -> Any:
        if isinstance(data, dict):
            return {key: spelled(value) for key, value in data.items()}
        return list(map(spelled, data)) if isinstance(data, list) else "null" if data is None else data

    return [
        {**each, "tool_calls": spelled(each["tool_calls"])} if "tool_calls" in each else each
        for each in messages
    ]


def _stray_results_as_text(messages: Sequence[Message]) -> list[Message]:
    rewritten = []
    awaited: list[str] = []
    for message in messages:
        if message["role"] == "tool" and message.get("tool_call_id") in awaited:
            awaited.remove(message["tool_call_id"])
        else:
            awaited = [call["id"] for call in message.get("tool_calls", ())]
            message = _result_as_text(message) if message["role"] == "tool" else message
        rewritten.append(message)
    return rewritten


def _merged(messages: Sequence[Message]) -> list[Message]:
    """Texts in a row by one speaker become one turn. An answer that holds nothing is no turn."""

    def speaker(message: Message) -> object:
        is_text = message["role"] in ("user", "assistant") and "tool_calls" not in message
        return (message["role"], message.get("name")) if is_text else object()

    said = [each for each in messages if each != {"role": "assistant", "content": ""}] or messages
    runs = (list(run) for _, run in groupby(said, speaker))
    return [_joined(run) if len(run) > 1 else run[0] for run in runs]


def _one_call_a_turn(messages: Sequence[Message]) -> list[Message]:
    rewritten: list[Message] = []
    rest = list(reversed(messages))
    while rest:
        message = rest.pop()
        if len(calls := message.get("tool_calls", ())) < 2:
            rewritten.append(message)
            continue
        results = []
        while rest and rest[-1]["role"] == "tool":
            results.append(rest.pop())
        for call in calls:
            rewritten.append({**message, "tool_calls": [call]})
            message = {"role": "assistant", "content": ""}
            if own := next((each for each in results if each.get("tool_call_id") == call["id"]), None):
                results.remove(own)
                rewritten.append(own)
        rewritten += results
    return rewritten


def _text_before_calls(messages: Sequence[Message]) -> list[Message]:
    rewritten: list[Message] = []
    for message in messages:
        if "tool_calls" in message and text_of(message["content"]).strip():
            rewritten.append({"role": "assistant", "content": message["content"]})
            message = {**message, "content": ""}
        rewritten.append(message)
    return rewritten


def _bridged(messages: Sequence[Message]) -> list[Message]:
    """A user speaks only after an answer, and nothing but a user follows one."""
    rewritten = list(messages[:1])
    for message in messages[1:]:
        last = rewritten[-1]
        answered = last["role"] == "assistant" and "tool_calls" not in last
        if message["role"] == "user" and not answered and last["role"] not in SYSTEM_ROLES:
            rewritten.append(_ASSISTANT_BRIDGE)
        elif message["role"] == "assistant" and answered:
            rewritten.append(_USER_BRIDGE)
        rewritten.append(message)
    return rewritten
