"""A record as the cells that the page edits, and back. A cell holds text, so a browser rounds no number."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

import tokenloom
from tokenloom_batch import Record

from ..shapes import Node, Path

_BOOLEANS = {"Yes": True, "No": False}


class Cell(BaseModel):
    text: str = ""
    was: str | None = None
    """The text before it was edited, if it was."""
    span: tuple[int, int] | None = None
    parts: list[Cell] = []
    """An object's members in their order, or a list's items."""


def _choices(node: Node) -> dict[str, Any]:
    return _BOOLEANS if node.kind == "boolean" else node.labels


def field_of(node: Node, key: str = "") -> dict[str, Any]:
    return {
        "key": key,
        "name": node.name or "value",
        "kind": node.kind,
        "needed": node.is_certain,
        "about": node.schema.get("description", ""),
        "choices": list(_choices(node)),
        "members": [field_of(member, name) for name, member in node.members.items()],
        "item": node.item and field_of(node.item),
    }


def cell_of(node: Node, value: Any, record: Record, path: Path = ()) -> dict[str, Any]:
    pointer = tokenloom.kit.json_pointer(path)
    cell = {
        "confidence": record.get("confidence", {}).get(pointer),
        "note": record.get("notes", {}).get(pointer),
        "doubtful": pointer in record.get("doubtful", ()),
    }
    if node.item:
        items = enumerate(value if isinstance(value, list) else ())
        return cell | {"parts": [cell_of(node.item, item, record, (*path, i)) for i, item in items]}
    if node.members:
        given, members = value if isinstance(value, dict) else {}, node.members.items()
        parts = [cell_of(each, given.get(key), record, (*path, key)) for key, each in members]
        return cell | {"parts": parts}
    names = (name for name, choice in _choices(node).items() if choice == value)
    text = "" if value is None else next(names, str(value))
    return cell | {"text": text, "span": record.get("spans", {}).get(pointer)}


def value_of(node: Node, cell: Cell, spans: dict[str, tuple[int, int]], path: Path = ()) -> Any:
    """Dates and numbers stay text, for the review to read. The cells' spans are added to `spans`."""
    if node.item:
        return [value_of(node.item, part, spans, (*path, i)) for i, part in enumerate(cell.parts)]
    if node.members:
        pairs = zip(node.members.items(), cell.parts, strict=False)
        values = {key: value_of(member, part, spans, (*path, key)) for (key, member), part in pairs}
        return values if node.needed or any(each not in (None, []) for each in values.values()) else None
    if cell.text.strip() and cell.span:
        spans[tokenloom.kit.json_pointer(path)] = cell.span
    is_typed = cell.was not in (None, cell.text)
    if node.kind in ("integer", "number", "free") and node.schema["type"] != "string" and not is_typed:
        # Typed, 1.125 has two readings. As the page was given it, it has one.
        with suppress(ValueError):
            return json.loads(cell.text)
    return _choices(node).get(cell.text, cell.text.strip() or None)
