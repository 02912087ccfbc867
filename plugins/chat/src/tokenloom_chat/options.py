import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator

import tokenloom
from tokenloom import option

from .messages import MEDIA_AS_PARTS
from .tools import Tool


def _from_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


class TemplateOptions(tokenloom.Options):
    """Which chat template is rendered, and with what variables.

    By default it is the GGUF's `tool_use` template if there are tools, else its unnamed one, else ChatML.
    """

    chat_template: str | None = option(
        None, "Jinja text, chatml, or the name of one of the model's templates", local=True
    )
    chat_template_file: Path | None = option(None, "a Jinja file to use instead of the model's template")
    chat_template_kwargs: Annotated[dict[str, Any], BeforeValidator(_from_json)] | None = option(
        None, "variables for the template, as a JSON object"
    )
    enable_thinking: bool | None = option(
        None, "ask the template for thoughts; false turns them off even if it ignores that"
    )
    reasoning_effort: str | None = option(
        None,
        "a level such as low; none turns thoughts off. If the template has no levels, the notes say so",
        max_length=64,
    )

    @property
    def variables(self) -> dict[str, Any]:
        """What the template gets: `chat_template_kwargs`, and the options about thoughts."""
        names = () if self.enable_thinking is None else ("enable_thinking", "thinking")
        variables = {**dict.fromkeys(names, self.enable_thinking), **(self.chat_template_kwargs or {})}
        if self.reasoning_effort:
            variables["reasoning_effort"] = self.reasoning_effort
        if self.reasoning_effort == "none":
            variables |= {"enable_thinking": False, "thinking": False}
        return variables

    @property
    def wants_thoughts(self) -> bool | None:
        """None if the request does not say."""
        variables = self.variables
        if variables.get("reasoning_effort") == "none":
            return False
        wish = variables.get("enable_thinking", variables.get("thinking"))
        return wish if isinstance(wish, bool) else None


class TurnOptions(tokenloom.Options):
    """The tools of the model's next turn, and how that turn begins."""

    tools: Any = option(None, "OpenAI dicts, pydantic classes, typed functions or Tool objects", flags=[])
    tool_choice: Any = option(
        None,
        "auto, required, none (which leaves the tools out of the prompt), or a tool's name. "
        "In Python and HTTP also OpenAI's dicts; allowed_tools shows all tools, and allows some (auto)",
    )
    parallel_tool_calls: bool | None = option(None, "allow several calls in one turn")
    tool_engine: Literal["llg", "gbnf"] | None = option(
        None, "llg or gbnf, for the tool grammar (the first installed one that takes the schemas)"
    )
    add_generation_prompt: bool = option(True, "end the prompt with the start of an answer", flags=[])
    continue_final_message: bool = option(False, "go on with the last assistant message", flags=[])

    @property
    def offers_tools(self) -> bool:
        return bool(self.tools) and self.tool_choice != "none"

    def choose(self, tools: Sequence[Tool]) -> tuple[str, list[Tool]]:
        """`auto`, `required`, `named` or `none`, and the tools that may be called."""
        choice = self.tool_choice
        if choice is None or choice == "auto":
            return ("auto" if tools else "none"), list(tools)
        if choice == "none":
            return "none", []
        if isinstance(choice, Mapping) and choice.get("type") == "allowed_tools":
            return _allowed(choice.get("allowed_tools", choice), tools)
        if not tools:
            raise tokenloom.OptionError(f"tool_choice={choice!r:.80} needs tools")
        if choice == "required":
            return "required", list(tools)
        return "named", [_named(choice, tools, "auto", "required", "none")]


def _allowed(choice: Any, tools: Sequence[Tool]) -> tuple[str, list[Tool]]:
    match choice:
        case {"mode": "auto", "tools": []}:
            return "none", []
        case {"mode": "auto" | "required" as mode, "tools": [_, *_] as listed}:
            names = {_named(each, tools).name for each in listed}
            return mode, [tool for tool in tools if tool.name in names]
    raise tokenloom.OptionError(
        "allowed_tools needs a list of tools, and the mode auto or required", option="tool_choice"
    )


def _named(choice: Any, tools: Sequence[Tool], *others: str) -> Tool:
    name = choice.get("function", choice) if isinstance(choice, Mapping) else choice
    name = name.get("name") if isinstance(name, Mapping) else getattr(name, "__name__", name)
    for tool in tools:
        if name in (tool, tool.name):
            return tool
    known = [*others, *(tool.name for tool in tools)]
    raise tokenloom.OptionError(tokenloom.kit.unknown_name("tool_choice", str(name), known))


class AnswerOptions(tokenloom.Options):
    """How a conversation gets an answer that fits a schema or a type."""

    retries: int = option(0, "how often to ask again when a validator refuses the answer", ge=0, le=100)
    describe_fields: bool | None = option(
        None,
        "list the schema's fields and their descriptions in the prompt, up to 1,000 and 8 steps deep "
        "(on, where there are any)",
    )


class Chat:
    """For commands and servers that offer chat's options as flags or fields."""

    option_groups: ClassVar[dict[str, type[tokenloom.Options]]] = {
        "template": TemplateOptions,
        "tools": TurnOptions,
        "answer": AnswerOptions,
    }
    """The keywords that a conversation takes besides those of `generate`."""


def check_names(given: Iterable[str], registry: tokenloom.Registry) -> None:
    groups: list[type[tokenloom.Options]] = [tokenloom.kit.GenerateOptions, *Chat.option_groups.values()]
    groups += registry.all("request_options").values()
    known = [name for group in groups for name in group.model_fields]
    for name in given:
        if name in ("image", "images", "audio", "attachments"):
            raise tokenloom.OptionError(MEDIA_AS_PARTS, option=name)
        if name not in known:
            raise tokenloom.OptionError(tokenloom.kit.unknown_name("option", name, known))
