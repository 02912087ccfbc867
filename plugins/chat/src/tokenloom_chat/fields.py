"""A schema's fields as lines for the prompt: the grammar shows the model only their names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import tokenloom
from tokenloom_json_schema import SchemaGrammar, normal

from .messages import checked_messages

_MOST_LINES = 1000
_DEEPEST = 8
_FORMS = {"properties": dict, "items": dict, "$ref": str, "anyOf": list, "oneOf": list, "allOf": list}
_OF_THE_GRAMMAR = ("grammar", "grammar_root", "layout", "key_order")


def with_field_list(
    messages: Sequence[Any], model: tokenloom.Model, options: Mapping[str, Any], *, insist: bool
) -> Sequence[Any]:
    """The conversation, with the fields at the start of its last user turn, where requests share them."""
    # The request will find the grammar in the cache.
    own = {name: options[name] for name in _OF_THE_GRAMMAR if name in options}
    grammar = None if own.get("grammar") is None else model.plan(**own).grammar
    if not isinstance(grammar, SchemaGrammar):
        if insist:
            raise tokenloom.OptionError("describe_fields needs a schema or a type as the grammar")
        return messages
    lines = dict.fromkeys(
        islice(_lines(grammar.schema, normal.targets(grammar.schema), "", 0, set()), _MOST_LINES)
    )
    described = checked_messages(messages)
    turn = next((turn for turn in reversed(described) if turn["role"] == "user"), None)
    if turn is None and insist:
        raise tokenloom.OptionError("describe_fields needs a user turn to add them to")
    if lines and turn is not None:
        listed, content = "\n".join(["Fields:", *lines, ""]), turn["content"]
        parts = [{"type": "text", "text": listed}, *content] if isinstance(content, list) else None
        turn["content"] = parts or f"{listed}\n{content}"
    return described


def _lines(
    node: Any, target: Callable[[str], Any], path: str, depth: int, seen: set[tuple[int, str]]
) -> Iterator[str]:
    if not isinstance(node, Mapping) or not node or depth > _DEEPEST or (id(node), path) in seen:
        return
    seen.add((id(node), path))
    # Beside a `$ref`, an old draft leaves keywords unread, and so unchecked.
    node = {key: value for key, value in node.items() if isinstance(value, _FORMS.get(key, ()))}
    for name, child in node.get("properties", {}).items():
        description = child.get("description") if isinstance(child, Mapping) else None
        yield f"- {path}{name}: {description}" if description else f"- {path}{name}"
        yield from _lines(child, target, f"{path}{name}.", depth + 1, seen)
    branches = [branch for key in ("anyOf", "oneOf", "allOf") for branch in node.get(key, ())]
    for inner in ["$ref" in node and target(node["$ref"]), node.get("items"), *branches]:
        yield from _lines(inner, target, path, depth + 1, seen)
