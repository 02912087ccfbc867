"""A schema's fields as lines for the prompt: the grammar shows the model only their names."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

import tokenloom

from .messages import Message, checked_messages, text_of

_MOST_LINES = 1000
_DEEPEST = 8


def with_field_list(messages: Sequence[Any], grammar: Any) -> list[Message]:
    """The conversation, with the fields listed at the end of its last user turn."""
    schema = _schema_of(grammar)
    lines = list(
        dict.fromkeys(
            line for line, _ in zip(_lines(schema, schema, "", 0), range(_MOST_LINES), strict=False)
        )
    )
    described = checked_messages(messages)
    turn = next((turn for turn in reversed(described) if turn["role"] == "user"), None)
    if turn is None:
        raise tokenloom.OptionError("describe_fields needs a user turn to add them to")
    if lines:
        turn["content"] = "\n".join([text_of(turn["content"]), "", "Fields:", *lines])
    return described


def _schema_of(grammar: Any) -> Mapping[str, Any]:
    if isinstance(grammar, Mapping):
        return grammar
    if not tokenloom.is_python_type(grammar):
        raise tokenloom.OptionError("describe_fields needs a schema dict or a type as the grammar")
    try:
        return TypeAdapter(grammar).json_schema()
    except PydanticUserError as error:
        raise tokenloom.GrammarError(f"{grammar!r} has no JSON Schema: {error.message}", pointer="") from None


def _lines(node: Any, root: Mapping[str, Any], path: str, depth: int) -> Iterator[str]:
    if not isinstance(node, Mapping) or depth > _DEEPEST:
        return
    for name, child in node.get("properties", {}).items():
        description = child.get("description") if isinstance(child, Mapping) else None
        yield f"- {path}{name}: {description}" if description else f"- {path}{name}"
        yield from _lines(child, root, f"{path}{name}.", depth + 1)
    _, section, name = [*str(node.get("$ref", "")).split("/", 2), "", ""][:3]
    target = root.get(section, {}).get(name) if section in ("$defs", "definitions") else None
    for inner in [
        target,
        node.get("items"),
        *node.get("anyOf", ()),
        *node.get("oneOf", ()),
        *node.get("allOf", ()),
    ]:
        yield from _lines(inner, root, path, depth + 1)
