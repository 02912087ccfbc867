"""What a schema's author means a model to write, where the standard would let it write anything."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from tokenloom import GrammarError
from tokenloom.kit import common_prefix

from .nodes import KEYWORDS, Document, Node, closure, has_form_of
from .shapes import NOTHING, Others, Shape, Term
from .walking import DEFINITIONS, subschemas

GENERATING = "x-generating"
"""At a schema's root: it is rewritten to admit only the keys that it names."""

_WRAPPER = {"type", "name", "description", "strict", "schema", "json_schema"}
_ANNOTATIONS = {*DEFINITIONS, "id", "title", "description", "default", "examples", "deprecated", "nullable"}
_SEPARATORS = re.compile(r"[\s_-]")
_FOLDED = {keyword.lower(): keyword for keyword in KEYWORDS}
_FOLDED |= {"property": "properties", "additionalproperty": "additionalProperties"}
# These are one slip away from ordinary words: note, id, when, href, cost.
_SLIPPING = sorted(_FOLDED.keys() - {"not", "if", "then", "else", "$ref", "const"})


def unwrapped(schema: Any) -> Any:
    """The schema inside OpenAI's `response_format`, or inside its `json_schema`."""
    while isinstance(schema, dict) and schema.keys() <= _WRAPPER:
        inner = schema.get("json_schema", schema.get("schema"))
        if not isinstance(inner, dict) or schema.get("type", "json_schema") != "json_schema":
            break
        schema = inner
    return schema


def for_generating(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Raises `GrammarError` for a constraint that was surely meant, and that the standard would ignore.

    Otherwise returns the schema, marked so that an object with `properties` gets only the keys that it,
    `required`, `allOf`, `$ref` and conditions name. With no `type`, such a schema means an object.
    An object stays open if it has `additionalProperties`, `patternProperties`, `unevaluatedProperties`,
    `propertyNames`, a `minProperties` that its keys cannot meet, or a `oneOf`, `not` or `if` that only the
    guard can enforce.
    """
    schema = dict(schema)
    suspects = {
        (path, key): mistake
        for path, part in subschemas(schema)
        for key in part.keys() - KEYWORDS
        if (mistake := _mistake(key, part))
    }
    # Only a reading tells subschemas from the data under an annotation.
    for node in Document(schema).nodes if suspects else ():
        for key in node.written if isinstance(node.written, dict) else ():
            if mistake := suspects.get((node.path, key)):
                raise node.error(f"{key!r:.60} {mistake}", key)
    unknown = list(filter(_is_unknown, schema))
    if unknown and KEYWORDS.isdisjoint(schema):
        reason = f"the schema constrains nothing, since {unknown[0]!r:.60} is no keyword of JSON Schema"
        raise GrammarError(f'{reason}: an object\'s fields go under "properties"', pointer="")
    return {**schema, GENERATING: True}


def _is_unknown(key: Any) -> bool:
    return key not in _ANNOTATIONS and not str(key).startswith(("$", "x-"))


def _mistake(key: Any, part: Mapping[str, Any]) -> str | None:
    value = part[key]
    if (keyword := _meant(str(key))) and keyword not in part and has_form_of(keyword, value):
        return f"is no keyword of JSON Schema: did you mean {keyword!r}?"
    is_empty_object = part.get("type") == "object" and part.keys() & KEYWORDS <= {"type", "required"}
    is_schema = isinstance(value, dict) and "type" in value and has_form_of("type", value["type"])
    if is_empty_object and is_schema and _is_unknown(key):
        return 'looks like a field, but stands outside "properties"'
    return None


@lru_cache(1024)
def _meant(key: str) -> str | None:
    """The keyword that differs from this only in case, separators, or one slip of the finger."""
    if key.startswith(("x-", "_")):
        return None
    text = _SEPARATORS.sub("", key.lower())
    return _FOLDED.get(text) or next((_FOLDED[word] for word in _SLIPPING if _is_slip(text, word)), None)


def _is_slip(text: str, word: str) -> bool:
    at = common_prefix(text, word)
    text, word = text[at:], word[at:]
    return word in (text[1:], word[:1] + text, word[:1] + text[1:], text[1::-1] + text[2:])


def declared_only(shapes: list[Shape], term: Term) -> list[Shape]:
    """Of a term's values, those with no key that it merely fails to forbid: a model would make them up."""
    if not any(shape.order for shape in shapes):
        return shapes
    nodes = closure([part for part in term if isinstance(part, Node)])
    # `properties` with no `type` admits every string and number too.
    is_typed = any(node.keywords.keys() & {"type", "enum", "const"} for node in nodes)
    return [_closed(shape) for shape in shapes if is_typed or shape.kind == "object"]


def _closed(shape: Shape) -> Shape:
    members = {name: shape.member(name) for name in (*shape.order, *shape.required, *shape.members)}
    room = sum(NOTHING[0] not in term for term in members.values())
    # A loose shape lacks some of its schema's keywords, and those may need other keys.
    if not shape.order or shape.others or shape.names or shape.loose or shape.least > room:
        return shape
    return shape if shape.values else shape._replace(members=members, others=(Others((), NOTHING),))
