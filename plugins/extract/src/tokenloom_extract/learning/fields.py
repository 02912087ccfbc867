"""A shape as the flat fields that are learned, and how their values compare."""

import json
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from ..parts import part_of
from ..reading.findings import Finding, Found
from ..shapes import NUMBER_KINDS, Node, Path


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    """Such as `total` or `lines.amount`."""
    node: Node
    top: Node
    """The single value or list of the shape that holds it."""
    top_path: Path
    path: Path
    """From its list's item."""

    @property
    def is_in_a_list(self) -> bool:
        return self.top is not self.node

    @property
    def choices(self) -> list[Any]:
        """Of a label or a boolean."""
        return [True, False] if self.node.kind == "boolean" else list(self.node.labels.values())

    def values_in(self, data: Any) -> Iterator[tuple[Path, Any]]:
        """With None where it is absent."""
        whole = part_of(data, self.top_path)
        if not self.is_in_a_list:
            yield self.top_path, whole
        for number, item in enumerate(whole if self.is_in_a_list and isinstance(whole, list) else ()):
            yield (*self.top_path, number, *self.path), part_of(item, self.path)

    def findings_in(self, found: Found) -> list[Finding]:
        """Those that have a value, in what was found for its `top`."""
        own = (part_of(item, self.path) for item in (found if isinstance(found, list) else [found]))
        return [each for each in own if each and each.value is not None]


def fields_of(root: Node) -> list[Field]:
    """Not the model's own words, nor lists whose items hold those, or lists, or nothing of the text."""
    fields = []
    for top_path, top in root.parts():
        parts = list((top.item or top).parts())
        nodes = [node for _, node in parts]
        if any(node.item or node.kind == "free" for node in nodes):
            continue
        if not parts[0][0] or any(node.is_copied for node in nodes):
            fields += [Field(name_of((*top_path, *path)), node, top, top_path, path) for path, node in parts]
    return fields


def name_of(path: Path) -> str:
    return ".".join(step for step in path if isinstance(step, str)) or "value"


def key_of(node: Node, value: Any) -> str:
    """The same for equal values: text apart from case and line breaks, and numbers in any spelling."""
    if node.kind in ("label", "boolean"):
        return json.dumps(value)
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    if node.kind in NUMBER_KINDS:
        with suppress(InvalidOperation):
            return str(Decimal(text).as_integer_ratio()) if abs(Decimal(text).adjusted()) < 100 else text
    return text
