"""A job's records as one page: each text with its values marked, the doubtful ones first."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from tokenloom_batch import Record

from .parts import leaves_of
from .records import name_of, replacing, shown

_PAGE_START = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="tokenloom">
"""


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_PAGE_START)) == _PAGE_START


def write_report(records: Path, path: Path) -> None:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    templates.globals.update(name_of=name_of, shown=shown, pieces_of=_pieces_of, values_of=_values_of)
    with records.open("rb") as source, replacing(path) as draft, draft.open("wb") as page:
        # Only the order is held in memory, and not the texts.
        order = sorted((*_rank(json.loads(line)), source.tell() - len(line)) for line in source)

        def ranked() -> Iterator[Record]:
            for *_, offset in order:
                source.seek(offset)
                yield json.loads(source.readline())

        counts = Counter(kind for kind, *_ in order)
        page.write(_PAGE_START)
        templates.get_template("report.html").stream(records=ranked(), counts=counts).dump(page, "utf-8")


def _rank(record: Record) -> tuple[str, float]:
    kind = "failed" if "error" in record else "doubtful" if record["doubtful"] else "sure"
    return kind, min(record.get("confidence", {}).values(), default=1.0)


def _pieces_of(record: Record) -> Iterator[tuple[int, str, list[str]]]:
    """Spans may overlap, so the text is cut at each of their ends. A piece has its start and its pointers."""
    text, inside = record.get("text", ""), set[str]()
    edges: defaultdict[int, set[str]] = defaultdict(set, {0: set(), len(text): set()})
    for pointer, span in record.get("spans", {}).items():
        for edge in span:
            edges[edge] ^= {pointer}
    for start, end in pairwise(sorted(edges)):
        inside ^= edges[start]
        yield start, text[start:end], sorted(inside)


def _values_of(record: Record) -> Iterator[tuple[str, Any, bool]]:
    """A doubt may be about a whole list or object, or about a field that the value leaves out."""
    doubtful = sorted(record["doubtful"], key=lambda at: record["confidence"].get(at, 0))
    leaves = leaves_of(record["value"])
    for at in dict.fromkeys([*doubtful, *leaves]):
        yield at, leaves.get(at), at not in leaves and any(each.startswith(f"{at}/") for each in leaves)
