"""A tool's schema in normal form, for laying out arguments that are not written as JSON."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tokenloom
from tokenloom_json_schema import normal

from .peg import Pattern
from .peg.members import Members, MemberSet

Schema = Mapping[str, Any]

TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
UNDECIDED = "x-undecided"
"""Marks a choice of types that only the rest of the call settles."""
_ALL_TYPES = ("string", "object", "array", "number", "boolean", "null")
_COMPOSING = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"}
standalone = normal.standalone


def type_of(value: Any) -> str:
    return TYPES.get(type(value), "null")


def closed(schema: Schema) -> Schema:
    """Without the arguments that a schema only fails to forbid: a model would make them up."""
    meant = {**normal.for_generating(schema), "type": "object"}
    meant.pop("nullable", None)
    # Unlike any other object, a tool's with no properties takes nothing.
    is_bare = not any(map(schema.get, ("properties", "required", "minProperties")))
    return {**meant, "additionalProperties": False} if is_bare and _COMPOSING.isdisjoint(schema) else meant


def plain(parameters: Schema) -> Schema:
    """What the functions below take: only unions of single types, and references into `$defs`."""
    return normal.rewritten(closed(parameters)).schema


def alternatives(schema: Any, root: Schema) -> Iterator[Schema]:
    """Schemas with one `type` each, which together allow what `schema` does."""
    if schema is False:
        return
    schema = {} if schema is True else schema
    if "$ref" in schema:
        yield from alternatives(normal.target(root, schema["$ref"]), root)
    elif "anyOf" in schema:
        options = (each for option in schema["anyOf"] for each in alternatives(option, root))
        yield from ({**each, UNDECIDED: True} if UNDECIDED in schema else each for each in options)
    elif "enum" in schema:
        yield from ({"type": type_of(value), "const": value} for value in schema["enum"])
    elif isinstance(kinds := schema.get("type", _ALL_TYPES), str):
        yield schema
    else:
        yield from ({"type": kind} for kind in kinds)


def any_of(parts: list[Any]) -> Any:
    distinct = [part for index, part in enumerate(parts) if part is not False and part not in parts[:index]]
    return {"anyOf": distinct, UNDECIDED: True} if distinct[1:] else distinct[0] if distinct else False


def members(
    schema: Schema,
    root: Schema,
    member: Callable[[str, Any], Pattern],
    other: Callable[[Any], Pattern],
    *,
    separator: Pattern | str = "",
    order: Callable[[str], str] | None = None,
) -> Pattern:
    """An object's members. `other` gives the pattern of an undeclared one, from its value's schema."""
    parts: dict[str, list[tuple[Any, Pattern]]] = {}
    rests, sets = [], []
    for shape in (each for each in alternatives(schema, root) if each["type"] == "object"):
        if "const" in shape:
            listed = {key: {"enum": [value]} for key, value in shape["const"].items()}
            shape = {"properties": listed, "required": list(listed)}
        properties = {key: part for key, part in shape.get("properties", {}).items() if part is not False}
        keys = sorted(properties, key=order) if order else properties
        own = {key: member(key, properties[key]) for key in keys}
        for key, pattern in own.items():
            parts.setdefault(key, []).append((properties[key], pattern))
        unlisted = shape.get("additionalProperties", "properties" not in shape)
        rests.append(rest := any_of([unlisted, *shape.get("patternProperties", {}).values()]))
        sets.append(
            MemberSet(own, frozenset(shape.get("required", ())), None if rest is False else other(rest))
        )
    if not sets:
        raise tokenloom.GrammarError("no value fits a required argument")
    known = {
        key: member(key, any_of([part for part, _ in found])) if found[1:] else found[0][1]
        for key, found in parts.items()
    }
    rest = any_of(rests)
    return Members(sets, known, other(True if rest is False else rest), separator)
