"""From what was found for each field to one value, with its spans and confidences, or to an error."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import tokenloom
from tokenloom_documents import Document, Place

from ..page.layout import Parts
from ..results import AmbiguousValueError, Extraction, ExtractionError
from ..shapes import Node, Path
from .brief import Brief
from .findings import Finding, Found


class Assembly:
    def __init__(self, brief: Brief, document: Document, notes: Mapping[str, str] | None = None) -> None:
        self._shape, self._min_confidence = brief.shape, brief.options.min_confidence
        self._document, self._notes = document, dict(notes or {})
        self._kept: dict[str, Finding] = {}
        self._refusals: dict[str, str] = {}
        self._ambiguities: dict[str, tuple[tuple[Any, Any], str]] = {}

    def finish(self, found: Found) -> Extraction[Any]:
        root = self._shape.root
        data = self._data(root, found, (), is_due=root.needed)
        value, refusals = self._shape.validate(data)
        refusals = self._refusals | {
            pointer: reason for pointer, reason in refusals.items() if not self._is_explained(pointer)
        }
        kept = self._kept.items()
        spans = {pointer: (each.parts[0][0], each.parts[-1][1]) for pointer, each in kept if each.parts}
        places = {pointer: self._place(each.parts) for pointer, each in kept if each.parts}
        notes = {pointer: each.mention.note for pointer, each in kept if each.mention and each.mention.note}
        extraction = Extraction(
            data if refusals else value,
            spans,
            {pointer: each.confidence for pointer, each in kept},
            self._notes | notes | refusals,
            self._document.text,
            {pointer: place for pointer, place in places.items() if place},
        )
        if refusals and refusals.keys() == self._ambiguities.keys():
            raise AmbiguousValueError(extraction, list(refusals), *self._ambiguities[next(iter(refusals))])
        if refusals:
            error = ExtractionError(extraction, list(refusals))
            error.missing = tuple(at for at in self._refusals if at not in self._ambiguities)
            raise error
        return extraction

    def _place(self, parts: Parts) -> Place | None:
        return Place.around([place for span in parts if (place := self._document.place(*span))])

    def _is_explained(self, pointer: str) -> bool:
        """Whether the shape may refuse this only because we left a value out."""
        return any(f"{each}/".startswith(f"{pointer}/") for each in self._refusals)

    def _data(self, node: Node, found: Found, path: Path, *, is_due: bool) -> Any:
        """JSON data, or None for a part that is absent."""
        pointer = tokenloom.kit.json_pointer(path)
        if not is_due and not self._is_there(node, found):
            self._note_absence(node, found, path)
            return None
        if isinstance(found, Finding):
            self._kept[pointer] = found
            return [] if node.item else self._value(node, found, pointer)
        if isinstance(found, list):
            assert node.item is not None
            return [self._data(node.item, item, (*path, i), is_due=True) for i, item in enumerate(found)]
        data = {}
        for name, member in node.members.items():
            value = self._data(member, found[name], (*path, name), is_due=member.needed)
            has_default = member.schema.get("default") is not None
            is_refused = tokenloom.kit.json_pointer((*path, name)) in self._refusals
            if value is not None or member.required or is_refused or (member.nullable and not has_default):
                data[name] = value
            elif member.item and not member.nullable and not member.schema.get("minItems"):
                data[name] = []
        return data

    def _value(self, node: Node, found: Finding, pointer: str) -> Any:
        if found.value is None:
            kind = "value" if node.kind in ("string", "free") else node.kind
            reason = f"the text has no {kind} for this required field; make it optional"
            self._refusals[pointer] = self._notes.get(pointer or "/", reason)
        elif (mention := found.mention) and mention.rival is not None and mention.option:
            self._kept[pointer] = replace(found, confidence=0.0)
            self._ambiguities[pointer] = (mention.value, mention.rival), mention.option
            words = f"{self._document.text[mention.start : mention.end]!r}" if found.parts else "it"
            readings = f"{mention.value} or {mention.rival}"
            self._refusals[pointer] = f"{words} may be {readings}; set {mention.option}"
            return None
        return found.value

    def _note_absence(self, node: Node, found: Found, path: Path) -> None:
        if isinstance(found, Finding):
            chance = found.confidence if found.value is None else 0.0
            self._kept[tokenloom.kit.json_pointer(path)] = Finding(None, chance)
        elif isinstance(found, dict):
            chances = [
                each.confidence if each.value is None else 1 - each.confidence
                for each in found.values()
                if isinstance(each, Finding)
            ]
            self._kept[tokenloom.kit.json_pointer(path)] = Finding(None, min(chances, default=1.0))

    def _is_there(self, node: Node, found: Found) -> bool:
        if isinstance(found, Finding):
            return found.value is not None and found.confidence >= self._min_confidence
        if isinstance(found, list):
            return bool(found)
        there = {member: self._is_there(member, found[name]) for name, member in node.members.items()}
        return any(there.values()) and all(there[each] for each in there if each.needed and not each.item)
