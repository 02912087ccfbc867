"""A Python type as a schema, and a text as a value of that type."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from ..api.errors import GrammarError, InvalidValueError, json_pointer
from .registry import Registry


def is_python_type(grammar: Any) -> bool:
    """Whether a grammar is a class, or an annotation such as `list[int]`."""
    return isinstance(grammar, type) or get_origin(grammar) is not None


def schema_of(python_type: Any, registry: Registry) -> dict[str, Any]:
    """Made for each request, since a bound such as "in the past" moves."""
    for make in registry.all("type_schemas").values():
        schema: dict[str, Any] | None = make(python_type)
        if schema is not None:
            return schema
    try:
        schema = TypeAdapter(python_type).json_schema()
    except PydanticUserError as error:
        raise GrammarError(f"{python_type!r} has no JSON Schema: {error.message}", pointer="") from None
    # A class would discard keys that it does not declare, and a model can invent them without end.
    for class_schema in [schema, *schema.get("$defs", {}).values()]:
        if "properties" in class_schema:
            class_schema.setdefault("additionalProperties", False)
    return schema


def parser_of(python_type: Any) -> Callable[[str], Any]:
    return partial(_parse_as, TypeAdapter(python_type))


def _parse_as(adapter: TypeAdapter[Any], text: str) -> Any:
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidValueError(problem["msg"], text=text, pointer=_pointer(text, problem["loc"])) from error


def _pointer(text: str, location: Iterable[Any]) -> str:
    """pydantic's location also names the branches of unions, which are no part of the JSON."""
    node, path = json.loads(text), []
    for part in location:
        if (isinstance(node, dict) and part in node) or (isinstance(node, list) and part in range(len(node))):
            node = node[part]
            path.append(part)
    return json_pointer(path)
