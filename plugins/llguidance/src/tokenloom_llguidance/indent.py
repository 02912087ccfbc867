"""JSON indented by two spaces, as Lark: llguidance's own options cannot indent.

Objects and arrays of a plain shape are written out here. Every other value is left to llguidance,
and stays on one line.
"""

import json
from typing import Any

from tokenloom_json_schema import normal

from .json_grammar import as_lark

_ANNOTATIONS = {"title", "description", "default", "examples", "$comment", "deprecated", "discriminator"}
_ROOT_ONLY = {*normal.DEFINITIONS, "$schema", "x-guidance"}
_OBJECT = {"type", "properties", "required", "additionalProperties", "patternProperties", normal.NAMES}
_ARRAY = {"type", "items", "minItems", "maxItems"}
_MAX_RULES = 1000
_MAX_DEPTH = 12
_MAX_ITEMS = 1000
_MAX_LEAF_CHARACTERS = 2**20
# Any key without escapes, which could spell a declared key in another way.
_ANY_KEY = r'/"[^"\\\x00-\x1f\x7f]*"/'


class _TooLarge(Exception):
    pass


def indented_lark(schema: dict[str, Any]) -> str | None:
    """None if the schema has nothing to indent, or would make too large a grammar."""
    writer = _Writer(schema)
    try:
        start = writer.value({key: value for key, value in schema.items() if key not in _ROOT_ONLY}, 0, ())
    except (_TooLarge, LookupError):
        return None
    return "\n".join([f"start: {start}", *writer.lines]) if writer.indented else None


class _Writer:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root, self._target = root, normal.targets(root)
        self._rules: dict[str, str] = {}
        self._size = 0
        self.lines: list[str] = []
        self.indented = False

    def value(self, schema: Any, depth: int, seen: tuple[str, ...]) -> str:
        if not isinstance(schema, dict):
            return self._leaf({})
        keys = schema.keys() - _ANNOTATIONS
        if depth < _MAX_DEPTH:
            if keys == {"$ref"} and schema["$ref"] not in seen and (target := self._target(schema["$ref"])):
                return self.value(target, depth, (*seen, schema["$ref"]))
            if keys == {"anyOf"} and all(isinstance(option, dict) for option in schema["anyOf"]):
                return self._rule(" | ".join(self.value(option, depth, seen) for option in schema["anyOf"]))
            if schema.get("type") == "object" and keys <= _OBJECT and _is_plain_object(schema):
                return self._object(schema, depth, seen)
            if schema.get("type") == "array" and keys <= _ARRAY and _is_plain_array(schema):
                return self._array(schema, depth, seen)
        return self._leaf(schema)

    def _object(self, schema: dict[str, Any], depth: int, seen: tuple[str, ...]) -> str:
        line, close = _literal("\n" + "  " * (depth + 1)), _literal("\n" + "  " * depth + "}")
        required = schema.get("required", [])
        keys = {name: _literal(_literal(name)) for name in schema.get("properties", ())}
        repeatable, listed = [], normal.listed_names(schema)
        for pattern, child in schema.get("patternProperties", {}).items():
            spelt = {name: _literal(_literal(name)) for name in listed[pattern]}
            keys |= spelt
            key = self._rule(" | ".join(spelt.values()), prefix="KEY")
            repeatable.append(f'{key} ": " {self.value(child, depth + 1, seen)}')
        # `first` is the members from here on if none came before, and `later` if some did.
        first, later = "", ""
        if (extra := schema.get("additionalProperties", True)) is not False:
            other_key = self._rule(f"{_ANY_KEY} & ~({' | '.join(keys.values())})", prefix="KEY")
            repeatable.append(f'{other_key} ": " {self.value(extra, depth + 1, seen)}')
        if repeatable:
            member = self._rule(f"{line} ({' | '.join(repeatable)})")
            later = self._rule(f'("," {member})*')
            first = f"{member} {later}"
        for name, child in reversed(schema.get("properties", {}).items()):
            member = self._rule(f'{line} {keys[name]} ": " {self.value(child, depth + 1, seen)}')
            optional = name not in required
            first = self._rule(f"{member} {later}" + (f" | {first}" if optional and first else ""))
            later = self._rule(f'("," {member}){"?" if optional else ""} {later}')
        self.indented = True
        return self._rule(f'"{{" ({first} {close}' + (")" if required else ' | "}")'))

    def _array(self, schema: dict[str, Any], depth: int, seen: tuple[str, ...]) -> str:
        line, close = _literal("\n" + "  " * (depth + 1)), _literal("\n" + "  " * depth + "]")
        item = self._rule(f"{line} {self.value(schema['items'], depth + 1, seen)}")
        least, most = schema.get("minItems", 0), schema.get("maxItems")
        more = "" if most == 1 else f'("," {item}){{{max(least - 1, 0)},{most - 1 if most else ""}}}'
        self.indented = True
        return self._rule(f'"[" ({item} {more} {close}' + (")" if least else ' | "]")'))

    def _leaf(self, schema: dict[str, Any]) -> str:
        schema = {key: value for key, value in schema.items() if key not in _ANNOTATIONS}
        schema = normal.standalone(schema, self._root)
        schema |= {key: self._root[key] for key in ("$schema", "x-guidance") if key in self._root}
        return self._rule(as_lark(schema, "line"))

    def _rule(self, body: str, prefix: str = "rule") -> str:
        if body not in self._rules:
            self._rules[body] = f"{prefix}_{len(self._rules)}"
            self.lines.append(f"{self._rules[body]}: {body}")
        self._size += len(body)
        if len(self._rules) > _MAX_RULES or self._size > _MAX_LEAF_CHARACTERS:
            raise _TooLarge
        return self._rules[body]


def _is_plain_object(schema: dict[str, Any]) -> bool:
    properties = schema.get("properties") or {}
    required = set(schema.get("required", []))
    patterns = schema.get("patternProperties", {})
    if patterns and (properties or not all(map(normal.listed_names(schema).get, patterns))):
        return False
    values = [*properties.values(), *patterns.values()]
    return bool(values) and required <= properties.keys() and False not in values


def _is_plain_array(schema: dict[str, Any]) -> bool:
    least, most = schema.get("minItems", 0), schema.get("maxItems", _MAX_ITEMS)
    whole = type(least) is type(most) is int
    return isinstance(schema.get("items"), dict) and whole and least <= most and 0 < most <= _MAX_ITEMS


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
