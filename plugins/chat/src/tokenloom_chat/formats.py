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
    """One call: a `Tag("name", ...)`, then `json_arguments(tool)` or `ArgumentTags.arguments(tool)`."""
    triggers: Sequence[str]
    """The texts that calls can begin with, which wake the grammar."""
    start: Pattern | str = ""
    separator: Pattern | str | None = ""
    """None if a turn has only one call."""
    end: Pattern | str = ""

    def pattern(self, *, parallel: bool) -> Pattern:
        """All calls of a turn. Without `parallel`, its grammar allows only one."""
        call = Tag("call", self.call)
        if self.separator is None:
            return Seq(self.start, call, self.end)
        more = Repeat(Seq(self.separator, call))
        return Seq(self.start, call, more if parallel else Narrowed(more, ""), self.end)


@dataclass(frozen=True)
class Format:
    """How a model lays out its turn: any thoughts first, then text and calls.

    The format is read from test conversations that the template renders, as one of four families:

    - `json_native`: a call is one JSON object, as for Qwen 2.5 and 3, Llama 3 and Granite 4.
    - `tag_with_json`: `[TOOL_CALLS]f[ARGS]{...}`, as for Mistral Small, Kimi K2 and DeepSeek V3.1.
    - `tag_with_tagged`: each argument has a tag, as for Qwen3-Coder, GLM and MiniMax M2. See `ArgumentTags`.
    - `generic`: `<tool_call>` around JSON, for a template in which no call was found.

    Others are written out: `harmony` (gpt-oss), `gemma4`, `pythonic` (LFM2), `granite3`, `kimi_k3`,
    `minimax_m3`, `muse`, `inkling` and `functionary`. These cases have limits:

    - The templates of Granite 3.3, LFM2-8B-A1B and LFM2.5-Instruct write no calls, and their formats have not
      been tried on the models themselves.
    - LFM2.5-8B-A1B and LFM2.5-VL do not escape a backslash or a quote in a string, so such a call, as the
      template writes it, is not read back.
    - Llama 3.x and GigaChat 3 make one call a turn.
    - TranslateGemma takes no tools, and needs one text part with `source_lang_code` and `target_lang_code`.
    - A Python-quoted string, or an argument that may be a string or another type than null, is streamed only
      when it is finished.
    """

    name: str
    calls: Callable[[Sequence[Tool]], Calls]
    """Gives the syntax of calls to these tools."""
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

    @property
    def answer_marker(self) -> str:
        """`answer_start`, unless that is only blanks."""
        return self.answer_start if self.answer_start.strip() else ""


def one_of(tools: Iterable[Tool], call: Callable[[Tool], Pattern]) -> Pattern:
    """The call of any tool. A name is tried before the shorter ones that it starts with."""
    return Choice(*map(call, sorted(tools, key=lambda tool: -len(tool.name))))


def json_arguments(tool: Tool) -> Pattern:
    """The pattern of a call's arguments as one JSON object, under the tool's schema."""
    return Seq(Commit(), Narrowed(BLANKS, ""), Tag("json", Json(closed(tool.parameters))))


NAME = "\ue000"
"""Stands for a tool's name in a text."""
GENERIC = "generic"
GENERIC_TRIGGER = "<tool_call>"


def generic_call(name: str, arguments: str) -> str:
    return f'<tool_call>\n{{"name": {name}, "arguments": {arguments}}}\n</tool_call>'


def write_generic_calls(calls: Sequence[dict[str, Any]]) -> str:
    return "\n".join(generic_call(as_json(call["name"]), as_json(call["arguments"])) for call in calls)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def calls_by_name(
    before: Pattern | str,
    after: Callable[[Tool], Pattern],
    triggers: Sequence[str],
    *,
    close: Pattern | str = "",
    **around: Any,
) -> Callable[[Sequence[Tool]], Calls]:
    """Calls made of `before`, a tool's name, `after` and `close`. A trigger may hold `NAME`."""

    def calls(tools: Sequence[Tool]) -> Calls:
        call = one_of(tools, lambda tool: Seq(Tag("name", tool.name), after(tool)))
        spelled = dict.fromkeys(text.replace(NAME, tool.name) for tool in tools for text in triggers)
        return Calls(Seq(before, call, close), list(spelled), **around)

    return calls


def arguments_member(tool: Tool) -> Pattern:
    return Seq(Markup('", "arguments": '), json_arguments(tool))


generic_calls = calls_by_name(
    Markup('<tool_call>\n{"name": "'),
    arguments_member,
    [GENERIC_TRIGGER],
    close=Markup("}\n</tool_call>"),
    separator=Markup("\n"),
)
