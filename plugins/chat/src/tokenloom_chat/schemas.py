"""Just enough reading of a tool's schema to lay out arguments that are not written as JSON."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import tokenloom

from .peg import Choice, Narrowed, Pattern, Repeat, Seq, optional

Schema = Mapping[str, Any]

TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_ALL_TYPES = ("string", "object", "array", "number", "boolean", "null")
_COMPOSING = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"}
_MAX_LINKS = 32


def type_of(value: Any) -> str:
    return TYPES.get(type(value), "null")


def closed(schema: Schema) -> Schema:
    """Without the arguments that a schema only fails to forbid: a model would make them up."""
    names = schema.get("properties", {})
    if (
        _COMPOSING & schema.keys()
        or "minProperties" in schema
        or set(schema.get("required", ())) - set(names)
    ):
        return {**schema, "type": "object"}
    return {**schema, "type": "object", "additionalProperties": False}


def standalone(part: Schema, root: Schema) -> Schema:
    """A part of `root`, with the definitions that it needs."""
    numbers: dict[str, int] = {}
    references: list[str] = []

    def rebased(data: Any) -> Any:
        if not isinstance(data, Mapping):
            return list(map(rebased, data)) if isinstance(data, list) else data
        copy = {key: rebased(value) for key, value in data.items()}
        if isinstance(reference := data.get("$ref"), str) and reference.startswith("#"):
            if reference not in numbers:
                numbers[reference] = len(references)
                references.append(reference)
            copy["$ref"] = f"#/$defs/{numbers[reference]}"
        return copy

    def definition(reference: str) -> Any:
        if isinstance(target := target_of(reference, root), Mapping):
            return rebased({key: value for key, value in target.items() if key not in ("$id", "$schema")})
        return target

    copy = rebased(part)
    # The list grows as it is walked.
    definitions = {str(number): definition(reference) for number, reference in enumerate(references)}
    return {**copy, "$defs": definitions} if definitions else part


def alternatives(schema: Any, root: Schema, _seen: tuple[str, ...] = ()) -> Iterator[Schema]:
    """Schemas with one `type` each, which together allow at least what `schema` does."""
    if schema is False:
        return
    schema = schema if isinstance(schema, Mapping) else {}

    def without(key: str, other: Any) -> Any:
        rest = {name: value for name, value in schema.items() if name != key}
        if not isinstance(other, Mapping):
            return other and rest
        merged = {**other, **rest}
        if "properties" in other and "properties" in rest:
            merged["properties"] = {**other["properties"], **rest["properties"]}
        if "required" in other and "required" in rest:
            merged["required"] = list(dict.fromkeys([*other["required"], *rest["required"]]))
        return merged

    union = next((key for key in ("anyOf", "oneOf") if key in schema), None)
    if "$ref" in schema:
        reference = schema["$ref"]
        if reference not in _seen and len(_seen) < _MAX_LINKS:
            yield from alternatives(without("$ref", target_of(reference, root)), root, (*_seen, reference))
    elif "allOf" in schema:
        first, *others = schema["allOf"] or [{}]
        merged = without("allOf", first)
        if others and merged:
            merged = {**merged, "allOf": [*merged.get("allOf", ()), *others]}
        yield from alternatives(merged, root, _seen)
    elif union:
        for option in schema[union]:
            yield from alternatives(without(union, option), root, _seen)
    elif "const" in schema or "enum" in schema:
        for value in [schema["const"]] if "const" in schema else schema["enum"]:
            yield {"type": type_of(value), "const": value}
    else:
        kinds = schema.get("type", "object" if "properties" in schema else _ALL_TYPES)
        yield from ({**schema, "type": kind} for kind in ([kinds] if isinstance(kinds, str) else kinds))


def target_of(reference: str, root: Schema) -> Any:
    target: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, ValueError, TypeError):
        return {}
    return target if reference == "#" or reference.startswith("#/") else {}


def members(
    schema: Schema,
    root: Schema,
    member: Callable[[str, Any], Pattern],
    other: Pattern,
    *,
    separator: Pattern | str = "",
    order: Callable[[str], str] | None = None,
) -> Pattern:
    """An object's members. The parser takes any order and any key; the grammar follows the schema."""
    known: dict[str, Pattern] = {}
    shapes = []
    for shape in (each for each in alternatives(schema, root) if each["type"] == "object"):
        required = shape.get("required", ())
        properties = {**shape.get("properties", {})}
        properties |= {key: {} for key in required if key not in properties}
        keys = [key for key, part in properties.items() if any(alternatives(part, root))]
        if set(required) - set(keys):
            continue
        own = {key: member(key, properties[key]) for key in (sorted(keys, key=order) if order else keys)}
        known |= own
        is_open = shape.get("additionalProperties", "properties" not in shape) or "patternProperties" in shape
        listed = [(pattern, key in required) for key, pattern in own.items()]
        shapes.append(_in_order(listed, other if is_open else None, separator))
    if not shapes:
        raise tokenloom.GrammarError("no value fits a required argument")
    any_member = Choice(*(known[key] for key in sorted(known, key=len, reverse=True)), other)
    return Narrowed(optional(any_member, Repeat(Seq(separator, any_member))), Choice(*shapes))


def _in_order(
    listed: Sequence[tuple[Pattern, bool]], other: Pattern | None, separator: Pattern | str
) -> Pattern:
    later = [Seq(separator, each) if required else optional(separator, each) for each, required in listed]
    if other is not None:
        later.append(Repeat(Seq(separator, other)))
    if separator == "":
        return Seq(*later)
    starts: list[Pattern | str] = []
    for index, (first, required) in enumerate(listed):
        starts.append(Seq(first, *later[index + 1 :]))
        if required:
            return Choice(*starts)
    return Choice(*starts, "" if other is None else optional(other, later[-1]))
