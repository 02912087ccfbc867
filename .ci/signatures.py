"""Writes the stubs that give each method core's keywords, from the options themselves.

mypy cannot yet share one list of keywords that also lets others pass (PEP 728), so each signature needs all.
Run it through `make signatures`. With `--check` it only says whether the stubs are current.
"""

import sys
import textwrap
from pathlib import Path

import tokenloom
from tokenloom.llama.sampling_options import SamplingOptions

ROOT = Path(__file__).parent.parent
# What a caller may pass, where that is more than the field holds after validation.
GIVEN = {
    "layout": "Layout",
    "key_order": "KeyOrder",
    "wrappers": "Sequence[Wrapper]",
    "samplers": "Chain | None",
    "drafter": "Drafter | str | None",
    "search": "Search | str | None",
    "stop": "Sequence[str] | None",
    "dry_sequence_breakers": "Sequence[str] | None",
    "logit_bias": "Mapping[Any, Any] | Sequence[Any] | None",
}
HEAD = """# Written by `make signatures`.
# fmt: off
from collections.abc import {abstract}
from typing import {typing}

from typing_extensions import TypeForm, TypeVar

{imports}

F = TypeVar("F")
Value = TypeVar("Value", default=Any)
GrammarOf: TypeAlias = Grammar[Value] | str | Mapping[str, Any] | None
Chain: TypeAlias = Sampler | Sequence[Sampler | str]

class typed_as(Generic[F]):
    def __init__(self, signature: F) -> None: ...
    def __call__(self, function: Any) -> F: ...

"""
CORE_IMPORTS = """from .api.drafter import Drafter
from .api.engine import KeyOrder, Layout
from .api.errors import Error
from .api.matcher import Grammar
from .api.results import Result
from .api.sampler import Sampler
from .api.search import Search
from .api.wrappers import Wrapper
from .replies import AsyncChatStream, ChatStream, Reply
from .request.prompts import Prompt
from .streams import AsyncStream, Stream"""
CHAT_IMPORTS = """\
from tokenloom import Delta, Drafter, Grammar, KeyOrder, Layout, Model, Sampler, Search, ToolCall, Wrapper

from .tool_run import ToolRun"""


def keywords() -> list[str]:
    fields = tokenloom.GenerateOptions.model_fields | SamplingOptions.model_fields
    types = {name: getattr(field.annotation, "__name__", field.annotation) for name, field in fields.items()}
    return [f"{name}: {GIVEN.get(name, given)} = ..." for name, given in types.items() if name != "grammar"]


def signature(head: str, parameters: list[str], result: str) -> str:
    """mypy reads `Literal[...]` or `A | B` as a type only where `TypeForm` stands alone."""
    grammars = ("grammar: GrammarOf[Value] = ...", "grammar: TypeForm[Value]")
    return "".join(overload(head, [*parameters, grammar], result) for grammar in grammars)


def overload(head: str, parameters: list[str], result: str) -> str:
    words = ", ".join(each.replace(" ", "\0") for each in [*parameters, *keywords(), "**options: Any"])
    lines = textwrap.fill(words, 110, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return f"@overload\n{head}(\n{lines.replace(chr(0), ' ')},\n) -> {result}: ...\n"


def core() -> str:
    one, conversation = ["self: Any", "prompt: Prompt", "*"], ["self: Any", "messages: Sequence[Any]", "*"]
    many = ["self: Any", "prompts: Iterable[Prompt | Mapping[str, Any] | Error]", "*"]
    parts = [
        signature("def generate", one, "Result[Value]"),
        signature("def stream", one, "Stream[Value]"),
        signature("async def agenerate", one, "Result[Value]"),
        signature("async def astream", one, "AsyncStream[Value]"),
        signature("def generate_many", many, "Iterator[Result[Value] | Error]"),
        signature(
            "def chat_many",
            ["self: Any", "conversations: Iterable[Any]", "*"],
            "Iterator[Reply[Value] | Error]",
        ),
    ]
    for head, stream in (("def chat", "ChatStream[Value]"), ("async def achat", "AsyncChatStream[Value]")):
        parts.append(signature(head, [*conversation, "stream: Literal[False] = ..."], "Reply[Value]"))
        parts.append(signature(head, [*conversation, "stream: Literal[True]"], stream))
        parts.append(overload(head, [*conversation, "stream: bool", "grammar: Any = ..."], "Any"))
    abstract, typing = "Iterable, Iterator, Mapping, Sequence", "Any, Generic, Literal, TypeAlias, overload"
    return HEAD.format(abstract=abstract, typing=typing, imports=CORE_IMPORTS) + "".join(parts)


def chat() -> str:
    parameters = [
        "model: Model",
        "messages: Sequence[Any]",
        "tools: Sequence[Any]",
        "*",
        "max_turns: int = ...",
    ]
    parameters += ["on_delta: Callable[[Delta], object] | None = ..."]
    parameters += ["on_result: Callable[[ToolCall, str], object] | None = ..."]
    head = HEAD.format(
        abstract="Callable, Mapping, Sequence",
        typing="Any, Generic, TypeAlias, overload",
        imports=CHAT_IMPORTS,
    )
    loops = ("def run_tools", "async def arun_tools")
    return head + "".join(signature(loop, parameters, "ToolRun[Value]") for loop in loops)


def main() -> None:
    stubs = {"core/src/tokenloom": core(), "plugins/chat/src/tokenloom_chat": chat()}
    for folder, text in stubs.items():
        path = ROOT / folder / "signatures.pyi"
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} lacks a keyword, or has one too many: run make signatures")


if __name__ == "__main__":
    main()
