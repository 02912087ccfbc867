"""Tools, calls and results as plain text, for the templates that would leave them out."""

from collections.abc import Sequence

from .formats import Format, as_json, write_generic_calls
from .messages import SYSTEM_ROLES, Message, text_of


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
            message = result_as_text(message)
        if after_result and message["role"] == "user":
            message = {**message, "content": f"{rewritten.pop()['content']}\n{text_of(message['content'])}"}
        rewritten.append(message)
        after_result = is_result
    return rewritten


def result_as_text(result: Message) -> Message:
    return {"role": "user", "content": f"<tool_response>\n{text_of(result['content'])}\n</tool_response>"}
