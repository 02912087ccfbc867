"""The description of an output format, from which both its parser and its grammar are made."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .peg import Choice, Commit, Json, Markup, Narrowed, Pattern, Repeat, Seq, Tag
from .peg.terminals import BLANKS
from .schemas import closed
from .tools import Tool


@dataclass(frozen=True)
class Calls:
    """Tool calls: `start`, then `call` once or with `separator` between, then `end`."""

    call: Pattern
    """Holds a Tag `name`, and the arguments."""
    triggers: Sequence[str]
    """The texts that calls can begin with, which wake the grammar."""
    start: Pattern | str = ""
    separator: Pattern | str | None = ""
    """None if a turn has only one call."""
    end: Pattern | str = ""

    def pattern(self, *, parallel: bool) -> Pattern:
        call = Tag("call", self.call)
        if self.separator is None:
            return Seq(self.start, call, self.end)
        more = Repeat(Seq(self.separator, call))
        return Seq(self.start, call, more if parallel else Narrowed(more, ""), self.end)


@dataclass(frozen=True)
class Format:
    """How a model lays out its turn: any thoughts first, then text and calls."""

    name: str
    calls: Callable[[Sequence[Tool]], Calls]
    reasoning: tuple[str, str] | None = None
    """The markers before and after the thoughts."""
    answer_start: str = ""
    """What stands before the text of an answer."""
    markup: tuple[str, ...] = ()
    """What is dropped from the text wherever it stands."""
    turn_end: str = ""
    """What ends every turn, unless that is an end token."""
    example: str = ""
    """A call, to show to a model whose template leaves the tools out."""
    write_calls: Callable[[Sequence[dict[str, Any]]], str] | None = None
    """Past calls, each a `name` and `arguments`, as text for a template that leaves them out."""


def one_of(tools: Iterable[Tool], call: Callable[[Tool], Pattern]) -> Pattern:
    """The call of any tool. A name is tried before the shorter ones that it starts with."""
    return Choice(*map(call, sorted(tools, key=lambda tool: -len(tool.name))))


def json_arguments(tool: Tool) -> Pattern:
    return Seq(Commit(), Narrowed(BLANKS, ""), Tag("json", Json(closed(tool.parameters))))


GENERIC = "generic"
GENERIC_TRIGGER = "<tool_call>"


def generic_call(name: str, arguments: str) -> str:
    return f'<tool_call>\n{{"name": {name}, "arguments": {arguments}}}\n</tool_call>'


def write_generic_calls(calls: Sequence[dict[str, Any]]) -> str:
    return "\n".join(generic_call(as_json(call["name"]), as_json(call["arguments"])) for call in calls)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def generic_calls(tools: Sequence[Tool]) -> Calls:
    def call(tool: Tool) -> Pattern:
        return Seq(Tag("name", tool.name), Markup('", "arguments": '), json_arguments(tool))

    whole = Seq(Markup('<tool_call>\n{"name": "'), one_of(tools, call), Markup("}\n</tool_call>"))
    return Calls(whole, [GENERIC_TRIGGER], separator=Markup("\n"))
