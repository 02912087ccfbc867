"""From what was read in each piece to one value, with its spans and confidences."""

import json
from collections import defaultdict
from typing import Any

import tokenloom

from .deciding import Finding, assign, overlap
from .reading import Found, Reading, findings_in
from .results import Extraction
from .shapes import Node, Path, Shape


class Assembly:
    def __init__(self, shape: Shape, min_confidence: float) -> None:
        self._shape, self._min_confidence = shape, min_confidence
        self._claims: dict[Node, list[Finding]] = defaultdict(list)
        self._lists: dict[Node, list[Found]] = defaultdict(list)
        self._kept: dict[str, Finding] = {}

    def add(self, reading: Reading) -> None:
        for node, findings in reading.claims.items():
            self._claims[node] += findings
        for node, items in reading.lists.items():
            _merge(self._lists[node], items)

    def finish(self) -> Extraction[Any]:
        root = self._shape.root
        chosen = assign(self._claims)
        data = self._data(root, self._found(root, chosen), (), is_due=root.needed)
        kept = self._kept.items()
        return Extraction(
            self._shape.validate(data),
            {pointer: finding.span for pointer, finding in kept if finding.span},
            {pointer: finding.confidence for pointer, finding in kept},
            {pointer: finding.note for pointer, finding in kept if finding.note},
        )

    def _found(self, node: Node, chosen: dict[Node, Finding]) -> Found:
        if node.item:
            return self._lists[node][: node.schema.get("maxItems")]
        if node.members:
            return {name: self._found(member, chosen) for name, member in node.members.items()}
        return chosen.get(node)

    def _data(self, node: Node, found: Found, path: Path, *, is_due: bool) -> Any:
        """JSON data, or None for a part that is absent and may be."""
        if not is_due and not self._is_there(node, found):
            return None
        if isinstance(found, Finding):
            self._kept[tokenloom.json_pointer(path)] = found
            return found.value
        if isinstance(found, list) and node.item:
            return [self._data(node.item, item, (*path, i), is_due=True) for i, item in enumerate(found)]
        if not isinstance(found, dict):
            so_far = json.dumps({pointer: finding.value for pointer, finding in self._kept.items()})
            reason = f"the text has no {node.kind} for this required field; let it be None"
            raise tokenloom.InvalidValueError(reason, text=so_far, pointer=tokenloom.json_pointer(path))
        data = {}
        for name, member in node.members.items():
            value = self._data(member, found[name], (*path, name), is_due=member.needed)
            has_default = member.schema.get("default") is not None
            if value is not None or member.required or (member.nullable and not has_default):
                data[name] = value
            elif member.item and not member.nullable and not member.schema.get("minItems"):
                data[name] = []
        return data

    def _is_there(self, node: Node, found: Found) -> bool:
        if isinstance(found, Finding):
            return found.confidence >= self._min_confidence
        if not isinstance(found, dict):
            return bool(found)
        there = {member: self._is_there(member, found[name]) for name, member in node.members.items()}
        return any(there.values()) and all(there[each] for each in there if each.needed and not each.item)


def _merge(items: list[Found], more: list[Found]) -> None:
    """An item that two pieces both hold is kept once, in its fuller reading."""
    earlier = range(max(len(items) - 4 * len(more) - 64, 0), len(items))
    for item in more:
        twin = next((index for index in earlier if _are_twins(items[index], item)), None)
        if twin is None:
            items.append(item)
        else:
            items[twin] = max(items[twin], item, key=_fullness)


def _are_twins(first: Found, second: Found) -> bool:
    ours, theirs = list(findings_in(first)), list(findings_in(second))
    if spans := [each.span for each in ours if each.span]:
        return 2 * sum(any(overlap(span, other.span) for other in theirs) for span in spans) >= len(spans)
    return [each.value for each in ours] == [each.value for each in theirs]


def _fullness(item: Found) -> int:
    return sum(each.span[1] - each.span[0] for each in findings_in(item) if each.span)
