"""Tools, from OpenAI dicts, pydantic classes and typed functions."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model

import tokenloom
from tokenloom_json_schema import normal

MAX_TOOLS = 1024
MAX_SCHEMA_CHARACTERS = 8 * 2**20

_NAME = re.compile(r"[\w.:/-]{1,128}")


class ToolError(tokenloom.Error):
    """A tool failed, or its server cannot be reached."""


@dataclass(frozen=True)
class Tool:
    """A tool given by its JSON Schema. Functions, pydantic classes and OpenAI dicts are turned into these."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    """The JSON Schema of its arguments."""
    run: Callable[[dict[str, Any]], Any] | None = None
    """What `run_tools` calls with the arguments."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise tokenloom.OptionError(
                f"a name is up to 128 letters, digits and _ . : / - (got {self.name!r:.80})", option="tools"
            )
        if not isinstance(self.description, str):
            raise tokenloom.OptionError(f"tool {self.name}: the description must be text")
        if not isinstance(self.parameters, Mapping) or self.parameters.get("type", "object") != "object":
            raise tokenloom.OptionError(f"tool {self.name}: parameters must be the JSON Schema of an object")
        self._form  # noqa: B018 (a bad schema is refused before any token is generated)

    def as_openai(self) -> dict[str, Any]:
        """The dict that OpenAI's `tools` takes, which is also what a template sees."""
        parameters = dict(self.parameters)
        parameters.setdefault("type", "object")
        parameters.setdefault("properties", {})
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    def check(self, arguments: Any, text: str) -> None:
        """Raises `InvalidValueError` unless `arguments`, which were read from `text`, fit the schema."""
        form = self._form
        if not form.validators.accepts(form.root, arguments):
            pointer, _, words = form.validators.complaint(form.root, arguments)
            reason = f"the call of {self.name} is invalid: {words}"
            raise tokenloom.InvalidValueError(reason, text=text, pointer=pointer)

    @cached_property
    def _form(self) -> normal.NormalForm:
        try:
            text = json.dumps({**self.parameters, "type": "object"}, allow_nan=False)
            if len(text) > MAX_SCHEMA_CHARACTERS:
                raise ValueError(f"it is larger than the limit of {MAX_SCHEMA_CHARACTERS >> 20} MB")
            form = normal.NormalForm(json.loads(text))
            form.validators.compiled(form.root)
        except tokenloom.GrammarError as error:
            raise tokenloom.GrammarError(
                f"tool {self.name}: {error.reason:.300}", pointer=error.pointer
            ) from None
        except (ValueError, TypeError, RecursionError) as error:
            raise tokenloom.GrammarError(
                f"tool {self.name}: invalid schema: {error!s:.300}", pointer=""
            ) from None
        return form


def as_tools(given: Any) -> list[Tool]:
    if given is None:
        return []
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise tokenloom.OptionError(f"expected a list, got {type(given).__name__}", option="tools")
    items = list(given)
    if len(items) > MAX_TOOLS:
        raise tokenloom.OptionError(f"more than the limit of {MAX_TOOLS}", option="tools")
    tools = list(map(_as_tool, items))
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise tokenloom.OptionError(f"{count} are named {name}", option="tools")
    return tools


def _as_tool(given: Any) -> Tool:
    if isinstance(given, Tool):
        return given
    if isinstance(given, Mapping):
        function = given.get("function", given)
        if given.get("type", "function") != "function" or not isinstance(function, Mapping):
            raise tokenloom.OptionError(
                f"only function tools are supported (got {given!r:.80})", option="tools"
            )
        # The last two are Anthropic's and MCP's names for it.
        schemas = (function.get(key) for key in ("parameters", "input_schema", "inputSchema"))
        schema: Any = next((schema for schema in schemas if schema is not None), {})
        return Tool(function.get("name", ""), function.get("description") or "", schema)
    if not callable(given) or not hasattr(given, "__name__"):
        raise tokenloom.OptionError(
            f"expected a dict, a pydantic class or a function, got {given!r:.80}", option="tools"
        )
    try:
        if isinstance(given, type) and issubclass(given, BaseModel):
            schema = given.model_json_schema()
            return Tool(given.__name__, schema.pop("description", ""), _untitled(schema))
        return _from_function(given)
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        reason = getattr(error, "message", error)
        raise tokenloom.OptionError(f"tool {given.__name__} has no JSON Schema: {reason}") from None


def _from_function(function: Callable[..., Any]) -> Tool:
    hints = get_type_hints(function, include_extras=True)
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    # Aliases let a parameter have any name, even one that pydantic keeps for itself.
    fields: dict[str, Any] = {
        f"field_{index}": (
            hints.get(each.name, Any),
            Field(... if each.default is each.empty else each.default, alias=each.name),
        )
        for index, each in enumerate(parameters)
    }
    model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)

    def run(arguments: dict[str, Any]) -> Any:
        values = zip(parameters, dict(model.model_validate_json(json.dumps(arguments))).values(), strict=True)
        keywords = {each.name: value for each, value in values}
        leading = [keywords.pop(each.name) for each in parameters if each.kind is each.POSITIONAL_ONLY]
        return function(*leading, **keywords)

    return Tool(function.__name__, inspect.getdoc(function) or "", _untitled(model.model_json_schema()), run)


def _untitled(schema: dict[str, Any]) -> dict[str, Any]:
    """pydantic's titles repeat the names, and would only lengthen the prompt."""
    for part in (schema, *schema.get("properties", {}).values()):
        part.pop("title", None)
    return schema
