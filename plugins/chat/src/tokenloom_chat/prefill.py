"""A last assistant message that the model goes on with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import tokenloom

from .formats import Format
from .messages import Message, text_of

_OPTION = "continue_final_message"


class Prefill(NamedTuple):
    thoughts: str = ""
    answer: str = ""

    @classmethod
    def of(cls, messages: Sequence[Message], form: Format) -> Prefill:
        last = messages[-1]
        if last["role"] != "assistant" or len(messages) == 1:
            raise tokenloom.OptionError("it needs a last assistant message, after another", option=_OPTION)
        if "tool_calls" in last:
            raise tokenloom.OptionError("a message with tool calls needs their results", option=_OPTION)
        thoughts, answer = last.get("reasoning_content", ""), text_of(last["content"])
        if form.reasoning is None:
            if thoughts:
                raise tokenloom.OptionError("this model's format has no place for thoughts", option=_OPTION)
            return cls("", answer)
        start, end = (marker.strip() for marker in form.reasoning)
        if not thoughts and answer.lstrip().startswith(start):
            thoughts, closed, answer = answer.lstrip().removeprefix(start).partition(end)
            return cls(thoughts or ("" if closed else "\n"), answer.lstrip("\n"))
        return cls(thoughts, answer)

    def text(self, form: Format, *, thinking: bool) -> str:
        """What follows the generation prompt. `thinking` means that this ends inside thoughts."""
        start, end = form.reasoning or ("", "")
        opened = ("" if thinking or not self.thoughts else start) + self.thoughts
        if not self.answer:
            return opened
        return opened + (end if thinking or self.thoughts else "") + form.answer_start + self.answer
