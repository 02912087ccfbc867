"""What was decided for a field, and for the objects and lists that hold it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from typing_extensions import TypeAliasType

from tokenloom_values import Mention

from ..page.layout import Layout, Parts
from ..shapes import Node
from ..weighing.weights import Candidate

LEAST_CHANCE = 0.27
"""A value that is less likely is left out. F1 is highest at about half of what F1 can be."""
_GUESS = 0.05
SURE_ITEM = 0.8
"""An item that lacks a required value is an error if it is this likely, and is otherwise no item."""


@dataclass(frozen=True)
class Finding:
    value: Any
    """None if it is absent, or an empty list."""
    confidence: float
    parts: Parts = ()
    mention: Mention | None = None

    @classmethod
    def of(cls, candidate: Candidate, parts: Parts, layout: Layout) -> "Finding":
        """As it is written at this one of its places."""
        mention = candidate.mentions.get(parts)
        value = mention.value if mention else layout.quote(parts) if parts else candidate.value
        return cls(value, candidate.chance, parts, mention)


class Taken:
    """The letters that values have. No two share any, but a field that may overlap avoids only its own."""

    def __init__(self) -> None:
        self._letters: dict[Node | None, set[int]] = defaultdict(set)

    def take(self, node: Node, places: Iterable[Parts]) -> Parts | None:
        """The first of the places that is free."""
        others = self._letters[node if node.overlapping else None]
        for parts in places:
            if others.isdisjoint(letters := [letter for span in parts for letter in range(*span)]):
                others.update(letters)
                return parts
        return None


Found = TypeAliasType("Found", "Finding | dict[str, Found] | list[Found]")


def findings_in(found: Found) -> Iterator[Finding]:
    """Those that have a value."""
    if not isinstance(found, Finding):
        for part in found.values() if isinstance(found, dict) else found:
            yield from findings_in(part)
    elif found.value is not None:
        yield found


def nested(node: Node, found: Mapping[Node, Found]) -> Found:
    """In the form of the objects that hold them."""
    return {name: nested(each, found) for name, each in node.members.items()} if node.members else found[node]


def is_whole(found: Mapping[Node, Found]) -> bool:
    """Whether an item has all of its required values, and none is a mere guess."""
    required = (each for node, each in found.items() if node.is_certain and not node.item)
    return all(any(finding.confidence > _GUESS for finding in findings_in(each)) for each in required)


def is_an_item(found: Mapping[Node, Found], chance: float) -> bool:
    has_a_value = any(any(findings_in(each)) for each in found.values())
    return has_a_value and chance > (LEAST_CHANCE if is_whole(found) else SURE_ITEM)
