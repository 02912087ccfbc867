"""llguidance's error texts as `GrammarError`s that say where."""

import json
import re
from collections.abc import Iterator
from typing import Any

import tokenloom

_MAX_LENGTH = 400
_POSITION = re.compile(r"(?:at )?(\d+)\((\d+)\): ")
_EXCERPT = re.compile(r"\n\s+\d+ \| .*|\n<state>.*|\n<grammar>.*", re.DOTALL)
_REGEX_ERROR = re.compile(r"regex parse error:\n    (.*)\n    ( *)\^+\nerror: (.*)")


def trimmed(message: str) -> str:
    message = _EXCERPT.sub("", message)
    message = " ".join(_REGEX_ERROR.sub(r"\3", message)[: _MAX_LENGTH + 1].split())
    return message if len(message) <= _MAX_LENGTH else f"{message[:_MAX_LENGTH]}..."


def lark_error(message: str) -> tokenloom.GrammarError:
    if position := _POSITION.match(message):
        reason = trimmed(message[position.end() :])
        return tokenloom.GrammarError(reason, line=int(position[1]), column=int(position[2]))
    return tokenloom.GrammarError(trimmed(message), line=1, column=1)


def regex_error(message: str) -> tokenloom.GrammarError:
    if parsed := _REGEX_ERROR.search(message):
        return tokenloom.GrammarError(f"bad regex: {parsed[3]}", line=1, column=len(parsed[2]) + 1)
    return tokenloom.GrammarError(lark_error(message).reason, line=1, column=1)


def schema_error(message: str, schema: Any) -> tokenloom.GrammarError:
    """llguidance names the keyword or value that it refuses but not its place, so that is looked up."""
    blamed = (path for path, key, holder in _keywords(schema, ()) if _blames(message, key, holder))
    place = next(blamed, ())
    return tokenloom.GrammarError(trimmed(message), pointer=tokenloom.json_pointer(place))


def _blames(message: str, key: str, holder: dict[str, Any]) -> bool:
    value = holder[key]
    if message.startswith("min/maxProperties"):
        optional = set(holder.get("properties", ())) - set(holder.get("required", ()))
        return key in ("minProperties", "maxProperties") and bool(optional)
    if message.startswith("patternProperty"):
        return key == "patternProperties" and sum(f"/{pattern}/" in message for pattern in value) > 1
    if message.startswith("Failed to generate regex"):
        return key.lower().endswith(("minimum", "maximum")) and abs(value) > 2**53
    if isinstance(value, dict | list):
        value = None
    if message.startswith("Unimplemented keys"):
        return json.dumps(key) in message
    if key in ("pattern", "format", "type") and isinstance(value, str):
        return f"\n    {value}\n" in message or message.endswith((f"{key}: {value}", f"regex /{value}/"))
    if key == "$ref" and isinstance(value, str):
        return any(f"'{part}'" in message for part in (value, *value.split("#")) if part)
    return message.startswith(f"{key} ") or f"{key} ({value})" in message if key != "properties" else False


_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DATA = ("const", "enum", "default", "examples")
Path = tuple[str | int, ...]


def _keywords(node: Any, path: Path) -> Iterator[tuple[Path, str, Any]]:
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _keywords(item, (*path, index))
    elif isinstance(node, dict):
        for key, value in node.items():
            yield (*path, key), key, node
            if key in _NAMED_SCHEMAS and isinstance(value, dict):
                for name, child in value.items():
                    yield from _keywords(child, (*path, key, name))
            elif key not in _DATA:
                yield from _keywords(value, (*path, key))
