"""A tool in the first form of which a template shows every parameter, description and choice."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from tokenloom_json_schema import normal

from .formats import as_json
from .jinja import TemplateError
from .messages import Message
from .schemas import Schema
from .tracing import Tracers

_MOST_INLINED = 1000
_WORD = re.compile(r"\w+")


def listed(tool: Message, show: Callable[[Message], str]) -> Message | None:
    """None if no form is shown whole. `show` renders a prompt with one tool."""
    for function, traced in _forms(tool["function"]):
        try:
            if _is_shown(function, traced, lambda each: show({**tool, "function": each})):
                return {**tool, "function": function}
        except TemplateError as error:
            if error.is_limit:
                raise
    return None


def _forms(function: Message) -> Iterator[tuple[Message, bool]]:
    """Each with whether it relies on the template to show the parameters."""
    yield function, True
    schema = function["parameters"]
    described = f"{function['description']} Parameters: {as_json(schema)}".lstrip()
    with suppress(RecursionError):
        schema = _inlined(schema)
        yield {**function, "parameters": schema}, True
    for parameters in (schema, {"type": "object", "properties": {}}):
        yield {**function, "description": described, "parameters": parameters}, False


def _is_shown(function: Message, traced: bool, show: Callable[[Message], str]) -> bool:
    names: list[str] = []

    def renamed(name: str) -> str:
        names.append(name)
        return f"qzname{len(names)}"

    def prompt(rename: Callable[[str], str], tracers: Tracers) -> str:
        schema = function["parameters"]
        schema = _marked(schema, rename, tracers) if traced else schema
        return show(
            {**function, "description": function["description"] and tracers.new(), "parameters": schema}
        )

    show(function)
    real = prompt(str, tracers := Tracers())
    if tracers.lost(real):
        return False
    # A name such as `type` is in the prompt anyway, so it counts only if renaming takes it away.
    gained = Counter(_WORD.findall(real)) - Counter(_WORD.findall(prompt(renamed, Tracers())))
    return Counter(_WORD.findall(" ".join(names))) <= gained


def _marked(schema: Any, rename: Callable[[str], str], tracers: Tracers, *, is_root: bool = True) -> Any:
    def inner(part: Any) -> Any:
        return _marked(part, rename, tracers, is_root=False)

    marked = normal.mapped(schema, inner)
    if isinstance(marked, dict):
        if isinstance(marked.get("required"), list):
            # A name in this list would pass for the parameter itself.
            marked["required"] = []
        for key in ("properties", *normal.DEFINITIONS):
            if isinstance(marked.get(key), dict):
                marked[key] = {rename(name): part for name, part in marked[key].items()}
        if marked.get("description") and not is_root:
            marked["description"] = tracers.new()
        if isinstance(marked.get("enum"), list):
            marked["enum"] = [tracers.new() if isinstance(each, str) else each for each in marked["enum"]]
    return marked


def _inlined(root: Schema) -> Any:
    """Without references and wrappers. Raises `RecursionError` if the schema has no end, or is too large."""
    followed, target_of = count(), normal.targets(root)

    def inlined(schema: Any, seen: tuple[str, ...]) -> Any:
        if not isinstance(schema, dict):
            return schema
        rest = {key: value for key, value in schema.items() if key not in normal.DEFINITIONS}
        rest = normal.mapped(rest, lambda part: inlined(part, seen))
        if isinstance(reference := rest.get("$ref"), str):
            if reference in seen or next(followed) > _MOST_INLINED or not (target := target_of(reference)):
                raise RecursionError
            del rest["$ref"]
            rest = _merged(inlined(target, (*seen, reference)), rest)
        for key in ("allOf", "anyOf", "oneOf"):
            options = [each for each in rest.get(key, ()) if each != {"type": "null"}]
            if len(options) == 1:
                nullable = {"nullable": True} if len(rest.pop(key)) > 1 else {}
                rest = _merged(options[0], rest | nullable)
        if "properties" in rest:
            rest.setdefault("type", "object")
        elif rest.get("enum") and all(isinstance(each, str) for each in rest["enum"]):
            rest.setdefault("type", "string")
        return rest

    return inlined(root, ())


def _merged(inner: Any, outer: Message) -> Message:
    if not isinstance(inner, dict):
        return {**outer, "allOf": [inner, *outer.get("allOf", ())]}
    clashes = {key for key in inner.keys() & outer.keys() if inner[key] and outer[key] != inner[key]}
    merged = {**inner, **outer}
    if "description" in clashes:
        merged["description"] = f"{outer['description']} {inner['description']}"
    if outer.get("properties") == {} and "properties" in clashes:
        merged["properties"] = inner["properties"]
        clashes.remove("properties")
    if clashes - {"description", "title", "default"}:
        return {**outer, "allOf": [inner, *outer.get("allOf", ())]}
    return merged
