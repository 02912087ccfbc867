"""The forms of a reviewed value: as a person types it, as it is stored, and as a record has it."""

import datetime
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import regex as re

import tokenloom
from tokenloom_values import Conventions, Values

from ..records import shown
from ..shapes import Node, Path
from ..sheets.parts import leaves_of

_MOMENTS: dict[str, Any] = {"date": datetime.date, "time": datetime.time, "date-time": datetime.datetime}
_TYPES: dict[str, list[type]] = {"string": [str], "boolean": [bool], "integer": [int], "number": [int, float]}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_UNIT = re.compile(r"[\p{L}\p{Sc}\s%.]*")
_TWO_READINGS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def dense(node: Node, value: Any) -> Any:
    """With every field, so that one that is absent differs from one that the class did not have yet."""
    if node.item and isinstance(value, list | None):
        return [dense(node.item, each) for each in value or () if not _is_blank(each)]
    if node.members and isinstance(value, dict | None):
        given = value or {}
        return given | {name: dense(member, given.get(name)) for name, member in node.members.items()}
    return value


def fitted(node: Node, value: Any) -> Any:
    """As extraction gives it."""
    if node.item and isinstance(value, list):
        return [fitted(node.item, each) for each in value] or (None if node.nullable else [])
    if not (node.members and isinstance(value, dict)):
        return value
    members = {name: fitted(member, value.get(name)) for name, member in node.members.items()}
    if not node.needed and _is_blank(members):
        return None
    kept = (name for name, member in node.members.items() if member.required or member.nullable)
    return {name: members[name] for name in members if members[name] is not None} | {
        name: members[name] for name in kept
    }


def faults(node: Node, value: Any, path: Path) -> dict[str, str]:
    """Why parts of a stored value do not suit the class as it now is."""
    pointer = tokenloom.json_pointer(path)
    if node.item and isinstance(value, list):
        each = [faults(node.item, item, (*path, index)) for index, item in enumerate(value)]
    elif node.members and isinstance(value, dict):
        each = [
            faults(member, value[name], (*path, name))
            if name in value
            else {tokenloom.json_pointer((*path, name)): "it was reviewed before the class had this field"}
            for name, member in node.members.items()
        ]
    else:
        return {} if value is None or _is_plain(node, value) else {pointer: _refusal(node, value)}
    return {at: reason for found in each for at, reason in found.items()}


def moved(marks: Mapping[str, Any], before: Any, after: Any) -> dict[str, Any]:
    """The spans or places of the values that are still there, also where an item has another index."""
    old, new = leaves_of(before), leaves_of(after)
    found = {at: mark for at, mark in marks.items() if new.get(at) is not None and old.get(at) == new[at]}
    free: dict[str, list[Any]] = {}
    for at in (at for at in marks if at not in found):
        free.setdefault(_likeness(at, old.get(at)), []).append(marks[at])
    for at, leaf in new.items():
        if at not in found and leaf is not None and (alike := free.get(_likeness(at, leaf))):
            found[at] = alike.pop(0)
    return found


class Typing:
    """Reads what a person typed. `text` is evidence for how, and `given` is what they were shown."""

    def __init__(self, conventions: Conventions, text: str = "", given: Any = None) -> None:
        self._conventions, self._text = conventions, text
        self._given: Sequence[Any] = list(leaves_of(given).values())
        self.reasons: dict[str, str] = {}

    def read(self, node: Node, value: Any, path: Path = ()) -> Any:
        """What cannot be read stays as it is, and has a reason."""
        if node.item and isinstance(value, list):
            return [self.read(node.item, each, (*path, index)) for index, each in enumerate(value)]
        if node.members and isinstance(value, dict):
            for name in value.keys() - node.members.keys():
                self.reasons[tokenloom.json_pointer((*path, name))] = "the class has no such field"
            known = {name: member for name, member in node.members.items() if name in value}
            return value | {name: self.read(each, value[name], (*path, name)) for name, each in known.items()}
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        may_be_grouped = node.kind == "decimal" and isinstance(value, str) and _TWO_READINGS.fullmatch(value)
        if _is_plain(node, value) and (not may_be_grouped or value in self._given):
            return value
        try:
            return self._meant(node, value)
        except ValueError as error:
            self.reasons[tokenloom.json_pointer(path)] = str(error)
            return value

    def _meant(self, node: Node, value: Any) -> Any:
        words, kind = shown(value).strip(), _kind(node)
        choices: Mapping[str, Any] = (
            _TRUTHS if kind == "boolean" else {k.casefold(): label for k, label in node.labels.items()}
        )
        if words.casefold() in choices:
            return choices[words.casefold()]
        if type(value) in (int, float) and kind in ("string", "decimal") and _is_plain(node, words):
            return words
        if isinstance(value, float) and kind == "integer" and value.is_integer():
            return int(value)
        if isinstance(value, str) and kind in ("integer", "number", "decimal", *_MOMENTS):
            text = f"{self._text}\n\n{words}"
            start = len(text) - len(words)
            for mention in Values(text, self._conventions).find(kind):
                if mention.start < start or not _UNIT.fullmatch(
                    text[start : mention.start] + text[mention.end :]
                ):
                    continue
                if mention.rival is not None:
                    raise ValueError(f"{words!r} may be {mention.value} or {mention.rival}: {_plainly(kind)}")
                if mention.note and kind in _MOMENTS:
                    raise ValueError(f"{words!r} is not complete: {_plainly(kind)}")
                return mention.value
        raise ValueError(_refusal(node, value))


def _kind(node: Node) -> str:
    return str(node.schema["type"]) if node.kind == "free" else node.kind


def _is_plain(node: Node, value: Any) -> bool:
    kind = _kind(node)
    if kind == "label":
        return value in node.labels.values()
    if kind == "decimal":
        return isinstance(value, str) and bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value))
    if kind in _MOMENTS and isinstance(value, str) and re.match(r"\d\d:|\d{4}-\d\d-", value):
        with suppress(ValueError):
            return _MOMENTS[kind].fromisoformat(value) is not None
    return type(value) in _TYPES.get(kind, ()) and value == value


def _is_blank(value: Any) -> bool:
    return all(leaf in (None, [], {}) for leaf in leaves_of(value).values())


def _likeness(pointer: str, leaf: Any) -> str:
    return repr((re.sub(r"/\d+(?=/|$)", "/", pointer), leaf))


def _plainly(kind: str) -> str:
    return "write the date as 2026-12-31" if kind in _MOMENTS else "write it as 1250, or as 1.25 or 1.2500"


def _refusal(node: Node, value: Any) -> str:
    wanted = f"one of {', '.join(node.labels)}" if node.labels else f"of the type {_kind(node)}"
    return f"{value!r:.80} is not {wanted:.200}"
