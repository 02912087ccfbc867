"""llguidance's error texts as `GrammarError`s that say where.

Environment:
    RUST_BACKTRACE: Does not turn on backtraces for llguidance's errors, since they take minutes to record in
        a deep grammar.
    RUST_LIB_BACKTRACE: Set it to 1 to have llguidance record those backtraces after all.
"""

import json
import os
import re
from functools import cache
from typing import Any

from llguidance import LLMatcher

import tokenloom
from tokenloom_json_schema import normal

from . import places
from .lark_text import Lark

_MAX_LENGTH = 400
_TRACES = "RUST_LIB_BACKTRACE"
_POSITION = re.compile(r"(?:at )?(\d+)\((\d+)\): ")
_EXCERPT = re.compile(r"\n\s*\d+ \| .*|\n<state>.*|\n<grammar>.*", re.DOTALL)
_REGEX_ERROR = re.compile(r"regex parse error:\n(?s:.*?)\nerror: (.*)")


def trimmed(message: str) -> str:
    message = _EXCERPT.sub("", message)
    message = " ".join(_REGEX_ERROR.sub(r"\1", message)[: _MAX_LENGTH + 1].split())
    return message if len(message) <= _MAX_LENGTH else f"{message[:_MAX_LENGTH]}..."


@cache
def turn_off_backtraces() -> None:
    """With RUST_BACKTRACE set, llguidance records an unseen trace at each rule that an error passes, which
    takes minutes in a deep grammar. Rust reads the variable once, at its first error."""
    if _TRACES not in os.environ and os.environ.get("RUST_BACKTRACE", "0") != "0":
        os.environ[_TRACES] = "0"
        try:
            LLMatcher.validate_grammar("start: missing")
        finally:
            os.environ.pop(_TRACES, None)


def lark_error(message: str, lark: Lark) -> tokenloom.GrammarError:
    position = _POSITION.match(message)
    start = lark.source_offset(int(position[1]), int(position[2])) if position else 0
    reason = message[position.end() if position else 0 :]
    offset = places.in_lark(reason, lark.source, start)
    return tokenloom.GrammarError.at_offset(trimmed(reason), lark.source, offset)


def regex_error(message: str, pattern: str) -> tokenloom.GrammarError:
    parsed = _REGEX_ERROR.search(message)
    reason = f"bad regex: {parsed[1]}" if parsed else trimmed(_POSITION.sub("", message, count=1))
    return tokenloom.GrammarError.at_offset(reason, pattern, places.in_regex(message, pattern))


def schema_error(message: str, schema: Any) -> tokenloom.GrammarError:
    """llguidance names the keyword or value that it refuses but not its place, so that is looked up."""
    blamed = (
        (*path, key)
        for path, each in normal.subschemas(schema)
        for key in each
        if _blames(message, key, each)
    )
    place = next(blamed, ())
    return tokenloom.GrammarError(trimmed(message), pointer=tokenloom.kit.json_pointer(place))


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
