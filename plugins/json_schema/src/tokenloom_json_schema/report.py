"""Who enforces each keyword of a schema."""

from typing import Literal, NamedTuple

from tokenloom.kit import json_pointer

from .nodes import NEEDS, Node
from .rewriting import Rewriting
from .walking import DEFINITIONS, Path

# What is under these reaches the mask even when the keyword as a whole does not.
_PARTLY_MASKED = ("oneOf", "patternProperties")


class Entry(NamedTuple):
    pointer: str
    by: Literal["mask", "guard", "annotation"]
    note: str = ""


def report(rewriting: Rewriting) -> list[Entry]:
    """For the subschemas that the root uses, in the order written."""
    guarded = set().union(*rewriting.loose.values())
    guarded |= {(node, keyword) for node, whole in guarded if not whole for keyword in node.keywords}
    guarded |= {(n, key) for n, main in guarded for key, partner in NEEDS.items() if partner == main}
    masked = _masked_nodes(rewriting.document.root, guarded)
    entries: dict[Path, Entry] = {}
    for node in rewriting.document.nodes:
        read_as = {keyword: keyword for keyword in node.keywords} | {
            written: keyword for keyword, written in node.spellings.items() if keyword in node.keywords
        }
        for written in node.written if isinstance(node.written, dict) else ():
            path = (*node.path, written)
            if written in read_as:
                by_mask = node in masked and (node, read_as[written]) not in guarded
                entries[path] = Entry(json_pointer(path), "mask" if by_mask else "guard")
            elif written not in DEFINITIONS and path not in entries:
                entries[path] = Entry(
                    json_pointer(path), "annotation", rewriting.document.ignored.get(path, "")
                )
    order = _document_order(rewriting.document.root.written)
    return [entries[path] for path in sorted(entries, key=lambda path: order.get(path, len(order)))]


def _masked_nodes(root: Node, guarded: set[tuple[Node, str]]) -> set[Node]:
    queue, found = [root], {root}
    for node in queue:
        for keyword in node.keywords:
            if (node, keyword) not in guarded or keyword in _PARTLY_MASKED:
                queue += (new := set(node.children(keyword)) - found)
                found |= new
    return found


def _document_order(schema: object) -> dict[Path, int]:
    order: dict[Path, int] = {}
    stack: list[tuple[Path, object]] = [((), schema)]
    while stack:
        path, value = stack.pop()
        order[path] = len(order)
        if isinstance(value, dict | list):
            children = value.items() if isinstance(value, dict) else enumerate(value)
            stack += reversed([((*path, key), child) for key, child in children])
    return order
