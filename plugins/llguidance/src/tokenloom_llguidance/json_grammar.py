"""A JSON Schema in each layout, as llguidance's grammars."""

import json
from typing import Any

import tokenloom

BLANKS = r"[ \t]{1,20}|([ \t]{0,8}\r?\n){1,3}[ \t]{0,80}"

_SEPARATORS = {"line": (", ", ": "), "indent": (", ", ": "), "compact": (",", ":")}
_SPACING = ("item_separator", "key_separator", "whitespace_flexible", "whitespace_pattern")


def with_options(schema: dict[str, Any], layout: tokenloom.kit.Layout | None) -> dict[str, Any]:
    """Sets llguidance's options. With no layout, the schema's own spacing stands if it has any."""
    own = schema.get("x-guidance")
    options = dict(own) if isinstance(own, dict) else {}
    if layout is not None or not any(key in options for key in _SPACING):
        options = {key: value for key, value in options.items() if key not in _SPACING}
        if layout in _SEPARATORS:
            item, key = _SEPARATORS[layout]
            options |= {"item_separator": item, "key_separator": key, "whitespace_flexible": False}
        else:
            options["whitespace_pattern"] = BLANKS
    elif options.get("whitespace_flexible", True) and not options.get("whitespace_pattern"):
        options["whitespace_pattern"] = BLANKS
    # Both of these would let a schema switch its own constraints off.
    options |= {"lenient": False, "coerce_one_of": False}
    return {**schema, "x-guidance": {"json_allow_general_unicode_escapes": True, **options}}


def as_lark(schema: dict[str, Any], layout: tokenloom.kit.Layout) -> str:
    """A Lark expression for one value."""
    return f"%json {json.dumps(with_options(schema, layout))}"
