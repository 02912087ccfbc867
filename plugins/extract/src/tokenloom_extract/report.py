"""A job's records as one page: each text with its values marked, the doubtful ones first."""

import json
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

from tokenloom_batch import Record

from .records import name_of, replacing, shown
from .sheets.parts import leaves_of

_PAGE_START = (
    '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<meta name="generator" content="tokenloom">\n'
)
_HEAD = """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Extracted values</title>
<style>{style}</style>
<h1>Extracted values</h1>
<p>Texts: {texts}. With doubtful values: {doubtful}. Failed: {failed}.
Those with <mark class="doubtful">doubtful values</mark> come first. Click a value to see its place.</p>
"""
_DOUBTFUL, _FAILED, _SURE = range(3)


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(200).startswith(_PAGE_START.encode())


def write_report(records: Path, path: Path) -> None:
    with (
        records.open("rb") as source,
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", newline="") as page,
    ):
        # Only the order is held in memory, and not the texts.
        order, offset = [], 0
        for data in source:
            order.append((*_rank(json.loads(data)), offset))
            offset += len(data)
        kinds = [kind for kind, _, _ in order]
        style = files(__package__).joinpath("report.css").read_text("utf-8")
        counts = {"texts": len(kinds), "doubtful": kinds.count(_DOUBTFUL), "failed": kinds.count(_FAILED)}
        page.write(_PAGE_START + _HEAD.format(style=style, **counts))
        for number, (_, _, offset) in enumerate(sorted(order)):
            source.seek(offset)
            page.write(_article(json.loads(source.readline()), f"t{number}"))
        page.write("</html>\n")


def _rank(record: Record) -> tuple[int, float]:
    kind = _FAILED if "error" in record else _DOUBTFUL if record["doubtful"] else _SURE
    return kind, min(record.get("confidence", {}).values(), default=1.0)


def _article(record: Record, anchor: str) -> str:
    title = name_of(record) + ", reviewed" * record.get("reviewed", False)
    findings = f'<p class="error">{escape(record["error"])}</p>' if "error" in record else ""
    if "value" in record:
        head = "<thead><tr><th>Field<th>Value<th>Confidence</thead>"
        findings += f"<table>{head}{''.join(_rows(record, anchor))}</table>"
    text = f'<div class="text" dir="auto">{"".join(_marked(record, anchor))}</div>'
    return f"<article><h2>{escape(title)}</h2>{text}<div>{findings}</div></article>\n"


def _marked(record: Record, anchor: str) -> Iterator[str]:
    """Spans may overlap, so the text is cut at each of their ends."""
    text, doubtful = record.get("text", ""), set(record.get("doubtful", ()))
    edges: defaultdict[int, set[str]] = defaultdict(set, {0: set(), len(text): set()})
    for pointer, span in record.get("spans", {}).items():
        for edge in span:
            edges[edge] ^= {pointer}
    inside: set[str] = set()
    for start, end in pairwise(sorted(edges)):
        inside ^= edges[start]
        piece = escape(text[start:end])
        if inside:
            kind = "doubtful" if inside & doubtful else "sure"
            title = escape(", ".join(sorted(inside)))
            piece = f'<mark id="{anchor}-{start}" class="{kind}" title="{title}">{piece}</mark>'
        yield piece


def _rows(record: Record, anchor: str) -> Iterator[str]:
    doubtful, confidence = set(record["doubtful"]), record["confidence"]
    leaves = leaves_of(record["value"])
    # A doubt may be about a whole list or object, or about a field that the value leaves out.
    pointers = dict.fromkeys([*leaves, *record["doubtful"]])
    for pointer in sorted(pointers, key=lambda each: confidence.get(each, 0) if each in doubtful else 2):
        value = leaves.get(pointer)
        if any(leaf.startswith(f"{pointer}/") for leaf in (() if pointer in leaves else leaves)):
            cell = '<span class="absent">as a whole</span>'
        else:
            cell = '<span class="absent">none</span>' if value in (None, [], {}) else escape(shown(value))
        if span := record["spans"].get(pointer):
            cell = f'<a href="#{anchor}-{span[0]}">{cell}</a>'
        if place := record.get("places", {}).get(pointer):
            cell += f' <span class="absent">page {place["page"]}</span>'
        if note := record["notes"].get(pointer):
            cell += f'<div class="note">{escape(note)}</div>'
        figure = f"{confidence[pointer]:.0%}" if pointer in confidence else ""
        kind = "doubtful" if pointer in doubtful else "sure"
        yield f'<tr class="{kind}"><td>{escape(pointer[1:] or "value")}<td dir="auto">{cell}<td>{figure}'
