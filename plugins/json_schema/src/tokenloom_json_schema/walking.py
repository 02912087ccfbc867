"""The subschemas of a schema as it is written, in any draft."""

from collections.abc import Callable, Iterator
from typing import Any

Path = tuple[str | int, ...]

DEFINITIONS = ("$defs", "definitions")
_NAMED = {"properties", "patternProperties", *DEFINITIONS, "dependencies", "dependentSchemas"}
_APPLICATORS = {
    *("allOf", "anyOf", "oneOf", "if", "then", "else", "not", "items", "prefixItems", "contains"),
    *("additionalItems", "additionalProperties", "propertyNames", "unevaluatedItems"),
    "unevaluatedProperties",
}
_DATA = {"const", "enum", "default", "examples"}


def subschemas(root: Any, path: Path = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each before those inside it. Unknown keywords are searched too, since a `$ref` may lead there."""
    stack = [(path, root)] if isinstance(root, dict) else []
    while stack:
        yield (found := stack.pop())
        path, schema = found
        for key, value in reversed(schema.items()):
            if isinstance(value, dict) and key not in _NAMED and key not in _DATA:
                stack.append(((*path, key), value))
            elif isinstance(value, dict | list) and key not in _DATA:
                children = value.items() if isinstance(value, dict) else enumerate(value)
                stack += reversed([((*path, key, k), v) for k, v in children if isinstance(v, dict)])


def mapped(schema: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with its direct subschemas changed."""
    if not isinstance(schema, dict):
        return schema
    new = schema.copy()
    for key, value in schema.items():
        if key in _NAMED and isinstance(value, dict):
            new[key] = {name: change(part) for name, part in value.items()}
        elif key in _APPLICATORS:
            new[key] = list(map(change, value)) if isinstance(value, list) else change(value)
    return new
