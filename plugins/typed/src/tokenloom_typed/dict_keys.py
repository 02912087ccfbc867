"""JSON keys are text. From the schema of a dict's keys to the texts that pydantic reads as such keys."""

from typing import Any

Schema = dict[str, Any]

_MOST_LISTED_KEYS = 256


def _whole_range(keys: Schema) -> tuple[float, float]:
    low = keys.get("minimum", keys.get("exclusiveMinimum", -float("inf")) + 1)
    return low, keys.get("maximum", keys.get("exclusiveMaximum", float("inf")) - 1)


def listed_keys(keys: Schema, *, literal: bool) -> list[str]:
    """pydantic finds an enum's number in its text, but not a `Literal`'s."""
    if keys.get("type") == "boolean":
        return ["true", "false"]
    if "enum" in keys or "const" in keys:
        values = keys.get("enum") or [keys["const"]]
        readable = (str,) if literal else (str, int, float)
        return [str(value) for value in values] if all(type(value) in readable for value in values) else []
    low, high = _whole_range(keys)
    if keys.get("type") == "integer" and high - low < _MOST_LISTED_KEYS:
        return [str(key) for key in range(int(low), int(high) + 1) if key % keys.get("multipleOf", 1) == 0]
    return []


def key_pattern(keys: Schema) -> str | None:
    if keys.get("type") == "integer" and not keys.keys() & {"multipleOf", "enum", "const"}:
        positive, (low, high) = "[1-9][0-9]{0,17}", _whole_range(keys)
        forms = {-float("inf"): f"(?:0|-?{positive})", 0: f"(?:0|{positive})", 1: positive}
        return f"^{forms[low]}$" if low in forms and high == float("inf") else None
    if keys.keys() <= {"type", "title", "pattern"}:
        return keys.get("pattern")
    if keys.keys() <= {"type", "title", "minLength", "maxLength"}:
        return f"^.{{{keys.get('minLength', 0)},{keys.get('maxLength', '')}}}$"
    return None
