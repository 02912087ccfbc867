import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

import tokenloom


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class ToolCall(_Record):
    """A finished call whose arguments fit the tool's schema."""

    id: str
    name: str
    arguments: dict[str, Any]


class CallDelta(_Record):
    index: int
    id: str
    name: str
    arguments: str = ""
    """The next piece of the arguments, as JSON text."""
    finished: bool = False
    """True in a call's last delta, which comes only if the call is whole and valid."""


class Delta(_Record):
    """What is new in a reply. One of the three fields is set."""

    reasoning: str = ""
    content: str = ""
    call: CallDelta | None = None


class Turn(_Record):
    """What an assistant's text says."""

    content: str
    reasoning: str
    tool_calls: list[ToolCall]
    unfinished_call: CallDelta | None
    """A call that was cut off, with its arguments so far."""
    complete: bool

    @property
    def message(self) -> dict[str, Any]:
        """In OpenAI's form, to be appended to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {
                        "name": call.name,
                        "arguments": json.dumps(call.arguments, ensure_ascii=False),
                    },
                }
                for call in self.tool_calls
            ]
        return message


class Reply(Turn):
    value: Any = None
    """For a schema or a type, and only when the content is complete."""
    finish_reason: Literal["stop", "length", "tool_calls"]
    prompt: str
    """The text that the model was given."""
    result: tokenloom.Result
    """The output before it was parsed."""

    @property
    def stats(self) -> tokenloom.Stats:
        return self.result.stats
