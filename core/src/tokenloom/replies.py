"""What `chat`, `score` and `choose` return. Plugins do their work."""

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, Literal, Protocol, Self

from pydantic import BaseModel
from typing_extensions import TypeVar

from .api.results import Event, Record, Result, Stats, Value

Label = TypeVar("Label", default=Any)


class ToolCall(Record):
    """A finished call whose arguments fit the tool's schema."""

    id: str
    name: str
    arguments: dict[str, Any]


class CallDelta(Record):
    """A piece of a tool call, as it is streamed."""

    index: int
    """Which of the reply's calls it belongs to."""
    id: str
    name: str
    arguments: str = ""
    """The next piece of the arguments, as JSON text."""
    finished: bool = False
    """True in a call's last delta, which comes only if the call is whole and valid."""


class Delta(Record):
    """What is new in a reply. One of the three fields is set."""

    reasoning: str = ""
    content: str = ""
    call: CallDelta | None = None


class Turn(Record):
    """What an assistant's text says."""

    content: str
    """The answer, without thoughts and calls."""
    reasoning: str
    """The thoughts of a reasoning model."""
    tool_calls: list[ToolCall]
    unfinished_call: CallDelta | None
    """A call that was cut off, with its arguments so far."""
    complete: bool
    """False if the output was cut short."""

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


class Reply(Turn, Generic[Value]):
    """What `chat` returns: the model's turn, parsed. Append its `message` to go on with the conversation."""

    value: Value | None = None
    """The parsed content, for a schema or a type, and only when it is complete."""
    finish_reason: Literal["stop", "length", "tool_calls"]
    prompt: str
    """The text that the model was given."""
    result: Result
    """The output before it was parsed."""

    @property
    def stats(self) -> Stats:
        """The request's counts and times."""
        return self.result.stats


class _ReplyStream(Protocol):
    prompt: str
    prompt_tokens: int
    controls: dict[str, Any]

    @property
    def partial(self) -> Any:
        """The JSON data in the content so far, or None."""

    @property
    def cached_tokens(self) -> int | None:
        """As on a `Stream`."""

    def close(self) -> None:
        """Cancels the request."""


class ChatStream(_ReplyStream, Protocol[Value]):
    """The deltas of `chat(stream=True)`. Closing it cancels the request."""

    def __iter__(self) -> Iterator[Delta]: ...
    def __next__(self) -> Delta: ...
    @property
    def reply(self) -> Reply[Value]:
        """The whole reply, after generating what is left of it."""

    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...


class AsyncChatStream(_ReplyStream, Protocol[Value]):
    """The deltas of `achat(stream=True)`. It runs ahead of its reader."""

    def __aiter__(self) -> AsyncIterator[Delta]: ...
    async def __anext__(self) -> Delta: ...
    async def read(self) -> tuple[list[Event], list[Delta]]:
        """The events that are ready, and their deltas."""

    async def reply(self) -> Reply[Value]:
        """The whole reply, once it has ended."""

    async def __aenter__(self) -> Self: ...
    async def __aexit__(self, *exception: object) -> None: ...


class Scores(BaseModel, Generic[Label]):
    """What `score` and `choose` return: how likely the model finds each label."""

    probabilities: dict[Label, float]
    """They sum to 1, in the order given."""
    logprobs: dict[Label, float]
    """The model's own."""
    mass: float
    """The model's probability for all of them together. If it is low, the model wanted none."""

    @property
    def best(self) -> Label:
        """The likeliest label."""
        return max(self.logprobs, key=self.logprobs.__getitem__)
