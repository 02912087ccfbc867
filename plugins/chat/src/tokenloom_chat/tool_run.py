from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

from tokenloom import Reply

Value = TypeVar("Value", covariant=True, default=Any)


class ToolRun(NamedTuple, Generic[Value]):
    reply: Reply[Value]
    """The last one. If it has calls, a limit ended the loop and they were not run."""
    messages: list[Any]
    """The conversation, with every reply and result appended."""
    turns: int

    @property
    def value(self) -> Value | None:
        """The last reply's."""
        return self.reply.value
