"""Finds what a template loses of a conversation, and the fewest rewrites after which it loses nothing.

A search for the real texts would be misled by escaping, and by a short text that is there by chance. So a
stand-in of the same shape is rendered, with a word of its own in place of each text.
"""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import cycle
from typing import Any

from .jinja import TemplateError
from .messages import ROLES, SYSTEM_ROLES, Message, text_of
from .rewrites import Rewrite


class Tracers:
    """Words that no template holds, each standing for something that must reach the prompt."""

    def __init__(self) -> None:
        self._meanings: dict[str, str] = {}

    def new(self, meaning: str = "") -> str:
        word = f"qz{len(self._meanings)}q"
        self._meanings[word] = meaning
        return word

    def lost(self, prompt: str) -> list[str]:
        found = set(re.findall(r"qz\d+q", prompt))
        return [meaning for word, meaning in self._meanings.items() if word not in found]


class StandIn(Tracers):
    """`first` is the caller's index of the first message: -1 if that was added to describe the tools."""

    def __init__(self, messages: Sequence[Message], first: int) -> None:
        super().__init__()
        self._ids: dict[str, str] = {}
        self.messages = [self._message(each, index) for index, each in enumerate(messages, first)]

    def _message(self, given: Message, index: int) -> Message:
        message, place = dict(given), f"messages[{index}]" if index >= 0 else "the tools"

        def text(real: str) -> str:
            return self.new(f"{place}, of role {given['role']!r}") if real.strip() else real

        if isinstance(content := given["content"], str):
            message["content"] = text(content)
        else:
            message["content"] = [{**part, "text": text(part["text"])} for part in content]
        if "reasoning_content" in given:
            # Not traced: templates drop the thoughts of past turns on purpose.
            message["reasoning_content"] = "Hm."
        if "tool_call_id" in given:
            message["tool_call_id"] = self._id(given["tool_call_id"])
        if "tool_calls" in given:
            message["tool_calls"] = [self._call(call, place) for call in given["tool_calls"]]
        return message

    def _id(self, given: Any) -> str:
        return self._ids.setdefault(str(given), f"c{len(self._ids):08}")

    def _call(self, call: Message, place: str) -> Message:
        meaning = f"the call of {call['function']['name']:.80} in {place}"
        arguments = self._value(call["function"]["arguments"], f"an argument of {meaning}")
        function = {"name": self.new(meaning), "arguments": arguments}
        return {**call, "id": self._id(call["id"]), "function": function}

    def _value(self, value: Any, meaning: str) -> Any:
        if isinstance(value, dict):
            # A value that is no text is traced by its key.
            return {
                key if each and isinstance(each, str) else self.new(meaning): self._value(each, meaning)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self._value(each, meaning) for each in value]
        return value and (self.new(meaning) if isinstance(value, str) else type(value)(1))


def is_ordinary(messages: Sequence[Message]) -> bool:
    """Whether a user and the assistant exchange texts in turn, after at most one system message."""
    turns = zip(messages[messages[0]["role"] in SYSTEM_ROLES :], cycle(("user", "assistant")))
    return all(message["role"] == role and "tool_calls" not in message for message, role in turns)


def shows_texts(prompt: str, messages: Sequence[Message]) -> bool:
    """Whether the texts stand in the prompt as they are, and in order."""
    at = 0
    for text in (text_of(message["content"]).strip() for message in messages):
        if (at := prompt.find(text, at)) < 0:
            return False
        at += len(text)
    return True


def rewritten(messages: Sequence[Message], steps: Sequence[Rewrite]) -> list[Message]:
    return reduce(lambda so_far, step: step(so_far), steps, list(messages))


def needed_rewrites(
    stand_in: StandIn, candidates: Sequence[Rewrite], fill: Callable[[list[Message]], str]
) -> list[Rewrite]:
    """Adds rewrites until nothing is lost, and then takes back those that were of no use."""

    def fault(steps: Sequence[Rewrite]) -> TemplateError | None:
        try:
            lost = stand_in.lost(fill(rewritten(stand_in.messages, steps)))
        except TemplateError as error:
            if error.is_limit:
                raise
            return error
        return TemplateError(f"it leaves out {lost[0]}") if lost else None

    steps: list[Rewrite] = []
    messages, error = stand_in.messages, fault(steps)
    for step in candidates:
        if error and (changed := step(messages)) != messages:
            steps.append(step)
            messages, error = changed, fault(steps)
    if error:
        raise error
    for step in reversed(steps[:-1]):
        if not fault(fewer := [other for other in steps if other is not step]):
            steps = fewer
    return steps


def with_odd_role_named(error: TemplateError, messages: Sequence[Message], first: int) -> TemplateError:
    for index, message in enumerate(messages, first):
        if message["role"] not in ROLES:
            advice = f"messages[{index}] has the role {message['role']!r}; the usual are {', '.join(ROLES)}"
            return TemplateError(f"{error.reason} ({advice})", error.line)
    return error
