"""The subschemas that apply to one value, with references and `allOf` followed."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from tokenloom import GrammarError, json_pointer

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
MAX_DEPTH = 120


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_type(value: Any) -> bool:
    return all(name in TYPES for name in (value if isinstance(value, list) else [value]))


_Form = tuple[str, Callable[[Any], bool]]
_COUNT: _Form = "a whole number, 0 or more", lambda v: _is_number(v) and v >= 0 and v == int(v)
_NUMBER: _Form = "a number", _is_number
_EXCLUSIVE: _Form = "a number", lambda v: _is_number(v) or isinstance(v, bool)
_TEXT: _Form = "a string", lambda v: isinstance(v, str)
_SCHEMA: _Form = "a schema", lambda v: isinstance(v, dict | bool)
_SCHEMAS: _Form = "a list of schemas", lambda v: isinstance(v, list) and bool(v)
_NAMED: _Form = "an object of schemas", lambda v: isinstance(v, dict)
FORMS: dict[str, _Form] = {
    "type": (f"one of {', '.join(TYPES)}, or a list of them", _is_type),
    "enum": ("a list", lambda v: isinstance(v, list)),
    "const": ("a value", lambda v: True),
    "required": ("a list of names", lambda v: isinstance(v, list) and all(isinstance(n, str) for n in v)),
    "items": ("a schema", lambda v: isinstance(v, dict | bool | list)),
    "multipleOf": ("a number above 0", lambda v: _is_number(v) and v > 0),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _COUNT),
    **dict.fromkeys(("minProperties", "maxProperties"), _COUNT),
    **dict.fromkeys(("minimum", "maximum"), _NUMBER),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), _EXCLUSIVE),
    **dict.fromkeys(("$ref", "pattern", "format"), _TEXT),
    **dict.fromkeys(("additionalProperties", "additionalItems"), _SCHEMA),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), _SCHEMAS),
    **dict.fromkeys(("properties", "patternProperties"), _NAMED),
}
_BEYOND_GRAMMARS = {
    *("not", "if", "contains", "uniqueItems", "propertyNames", "unevaluatedItems", "unevaluatedProperties"),
    *("dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef", "$recursiveRef"),
}


@dataclass(frozen=True, eq=False)
class Part:
    keywords: dict[str, Any]
    path: tuple[str | int, ...]

    def error(self, reason: str, *keys: str | int) -> GrammarError:
        return GrammarError(reason, pointer=json_pointer((*self.path, *keys)))

    def refusal(self, keyword: str, cause: object = "") -> GrammarError:
        what = f"{keyword} with {cause}" if cause else keyword
        return self.error(f"GBNF cannot enforce {what}; tokenloom-json-schema adds a guard for it", keyword)


Parts = tuple[Part, ...]


def values_of(parts: Parts, keyword: str) -> Iterator[tuple[Part, Any]]:
    return ((part, part.keywords[keyword]) for part in parts if keyword in part.keywords)


def count_range(parts: Parts, noun: str) -> tuple[int, int | None]:
    least = max((int(count) for _, count in values_of(parts, f"min{noun}")), default=0)
    return least, min((int(count) for _, count in values_of(parts, f"max{noun}")), default=None)


def types_of(parts: Parts) -> list[str]:
    names = list(TYPES)
    for _, given in values_of(parts, "type"):
        listed = given if isinstance(given, list) else [given]
        names = [name for name in names if name in listed or (name == "integer" and "number" in listed)]
    return names


class Document:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._read: dict[tuple[str | int, ...], Parts] = {}
        self._reading: list[tuple[str | int, ...]] = []
        dialect = root.get("$schema") if isinstance(root, dict) else None
        self._ref_hides_siblings = bool(re.search("draft-0[3-7]", str(dialect)))

    def child(self, part: Part, keyword: str, *keys: str | int) -> Parts:
        value = part.keywords[keyword]
        return self.parts(value[keys[0]] if keys else value, (*part.path, keyword, *keys))

    def parts(self, schema: Any, path: tuple[str | int, ...]) -> Parts:
        if path not in self._read:
            if path in self._reading:
                raise Part({}, path).error("this $ref leads back to itself and never to a value")
            if max(len(path), len(self._reading)) > MAX_DEPTH:
                raise Part({}, path[:6]).error(f"the schema is nested deeper than the limit of {MAX_DEPTH}")
            self._reading.append(path)
            self._read[path] = tuple(dict.fromkeys(self._flatten(schema, path)))
            self._reading.pop()
        return self._read[path]

    def _flatten(self, schema: Any, path: tuple[str | int, ...]) -> Iterator[Part]:
        if isinstance(schema, bool):
            schema = {} if schema else {"enum": []}
        if not isinstance(schema, dict):
            raise Part({}, path).error("invalid schema: expected an object, true or false")
        if self._ref_hides_siblings and "$ref" in schema:
            schema = {"$ref": schema["$ref"]}
        whole = Part(schema, path)
        for keyword, value in schema.items():
            if keyword in _BEYOND_GRAMMARS and (keyword, value) != ("uniqueItems", False):
                raise whole.refusal(keyword)
            if keyword in FORMS and not FORMS[keyword][1](value):
                raise whole.error(f"invalid schema: {keyword} must be {FORMS[keyword][0]}", keyword)
        if "$ref" in schema:
            yield from self._target(whole)
        # Each choice is a part of its own, so that it can be replaced by one of its branches.
        apart = ("$ref", "allOf", "anyOf", "oneOf")
        if own := {key: value for key, value in schema.items() if key in FORMS and key not in apart}:
            yield Part(own, path)
        for index in range(len(schema.get("allOf", ()))):
            yield from self.child(whole, "allOf", index)
        yield from (Part({key: schema[key]}, path) for key in ("anyOf", "oneOf") if key in schema)

    def _target(self, part: Part) -> Parts:
        reference = part.keywords["$ref"]
        if reference != "#" and not reference.startswith("#/"):
            raise part.error(
                f"{reference!r:.100} is no pointer into this schema, and is never fetched", "$ref"
            )
        node = self._root
        for key in part.path:
            node = node[key]
            if isinstance(node, dict) and isinstance(node.get("$id"), str) and node["$id"][:1] != "#":
                raise part.refusal("$ref", "an inner $id")
        node, path = self._root, list[str | int]()
        try:
            for step in unquote(reference).split("/")[1:]:
                path.append(
                    int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")
                )
                node = node[path[-1]]
        except (LookupError, TypeError, ValueError):
            raise part.error(f"invalid schema: {reference!r:.100} points to nothing", "$ref") from None
        return self.parts(node, tuple(path))
