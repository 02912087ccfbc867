"""The forms of a reviewed value: as a person types it, as it is stored, and as a record has it."""

import datetime
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import regex as re

import tokenloom
from tokenloom_values import Conventions, Mention, Values

from .parts import leaves_of
from .records import shown
from .shapes import NUMBER_KINDS, Node, Path

MOMENTS: dict[str, Any] = {"date": datetime.date, "time": datetime.time, "date-time": datetime.datetime}
_TYPES: dict[str, list[type]] = {"string": [str], "boolean": [bool], "integer": [int], "number": [int, float]}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KINDS = {"integer": "whole number", "array": "list", "string": "single value"}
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
    kept = {name for name, member in node.members.items() if member.required or member.nullable}
    return {name: each for name, each in members.items() if each is not None or name in kept}


def faults(node: Node, value: Any, path: Path) -> Iterator[tuple[str, str]]:
    """Why parts of a stored value do not suit the class as it now is, each with its pointer."""
    if node.item and isinstance(value, list):
        for index, item in enumerate(value):
            yield from faults(node.item, item, (*path, index))
    elif node.members and isinstance(value, dict):
        for name, member in node.members.items():
            if name not in value:
                yield (
                    tokenloom.kit.json_pointer((*path, name)),
                    "it was reviewed before the class had this field",
                )
            yield from faults(member, value.get(name), (*path, name))
    elif value is not None and not _is_plain(node, value):
        yield tokenloom.kit.json_pointer(path), refusal(node, value)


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
        self.conventions, self._text, self._given = conventions, text, list(leaves_of(given).values())
        self.reasons: dict[str, str] = {}

    def read(self, node: Node, value: Any, path: Path = ()) -> Any:
        """What cannot be read stays as it is, and has a reason."""
        if node.item and isinstance(value, list):
            return [self.read(node.item, each, (*path, index)) for index, each in enumerate(value)]
        if node.members and isinstance(value, dict):
            for name in value.keys() - node.members.keys():
                unknown = tokenloom.kit.unknown_name("field", name, node.members)
                self.reasons[tokenloom.kit.json_pointer((*path, name))] = unknown
            known = {name: member for name, member in node.members.items() if name in value}
            return value | {name: self.read(each, value[name], (*path, name)) for name, each in known.items()}
        if value is None or value != value or (isinstance(value, str) and not value.strip()):
            return None
        try:
            return self.meant(node, value)
        except ValueError as error:
            self.reasons[tokenloom.kit.json_pointer(path)] = str(error)
            return value

    def meant(self, node: Node, value: Any) -> Any:
        """A single value as JSON data, or a `ValueError` with the reason."""
        words, kind = shown(value).strip(), _kind(node)
        may_be_grouped = kind == "decimal" and isinstance(value, str) and _TWO_READINGS.fullmatch(value)
        if _is_plain(node, value) and (not may_be_grouped or value in self._given):
            return value
        choices = _TRUTHS if kind == "boolean" else {name.casefold(): it for name, it in node.labels.items()}
        if words.casefold() in choices:
            return choices[words.casefold()]
        if type(value) in (int, float) and kind in ("string", "decimal") and _is_plain(node, words):
            return words
        if isinstance(value, float) and kind == "integer" and value.is_integer():
            return int(value)
        is_a_figure = isinstance(value, str) and kind in (*NUMBER_KINDS, *MOMENTS)
        if not (mention := self._mention(kind, words) if is_a_figure else None):
            raise ValueError(refusal(node, value))
        plainly = "write it as " + ("2026-12-31" if kind in MOMENTS else "1250, or as 1.25 or 1.2500")
        if mention.rival is not None:
            raise ValueError(f"{words!r} may be {mention.value} or {mention.rival}: {plainly}")
        if mention.note and kind in MOMENTS:
            raise ValueError(f"{words!r} is not complete: {plainly}")
        return mention.value

    def _mention(self, kind: str, words: str) -> Mention | None:
        """The one that is all of the words, apart from a unit."""
        text, start = f"{self._text}\n\n{words}", len(self._text) + 2
        own = (each for each in Values(text, self.conventions).find(kind) if each.start >= start)
        return next((it for it in own if _UNIT.fullmatch(text[start : it.start] + text[it.end :])), None)


def refusal(node: Node, value: Any) -> str:
    kind = _kind(node)
    wanted = f"one of {', '.join(node.labels)}" if node.labels else f"a {_KINDS.get(kind, kind)}"
    wanted = f"the fields {', '.join(node.members)}" if node.members else wanted
    return f"expected {wanted:.200} (got {value!r:.80})"


def _kind(node: Node) -> str:
    return str(node.schema["type"]) if node.kind == "free" else node.kind


def _is_plain(node: Node, value: Any) -> bool:
    kind = _kind(node)
    if kind == "label":
        return value in node.labels.values()
    if kind == "decimal":
        return isinstance(value, str) and bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value))
    if kind in MOMENTS and isinstance(value, str) and re.match(r"\d\d:|\d{4}-\d\d-", value):
        with suppress(ValueError):
            return MOMENTS[kind].fromisoformat(value) is not None
    return type(value) in _TYPES.get(kind, ())


def _is_blank(value: Any) -> bool:
    return all(leaf in (None, [], {}) for leaf in leaves_of(value).values())


def _likeness(pointer: str, leaf: Any) -> str:
    return repr((re.sub(r"/\d+(?=/|$)", "/", pointer), leaf))
