"""From a row and what a person says of it to a correction, and from that to the row's record."""

from collections.abc import Iterable, Mapping
from typing import Any

import tokenloom
from tokenloom_batch import Record

from ..records import Keyed, source_file
from ..shapes import Node
from ..sheets.parts import leaves_of, parts_of, with_part
from .corrections import Correction
from .forms import dense, faults, fitted, moved

_STALE = "it was corrected before its source changed"


def correction_for(
    row: Keyed,
    earlier: Correction | None,
    value: Any,
    changed: Iterable[str],
    spans: Mapping[str, tuple[int, int]],
    **more: Any,
) -> Correction:
    """It takes over from the row's `earlier` one what it does not replace, such as another class's fields."""
    record, text = row.record, row.record.get("text", "")
    if earlier:
        changed, more["revision"] = [*earlier.changed, *changed], earlier.revision + 1
    if earlier and earlier.is_of(row):
        parts, value = parts_of(value), earlier.value
        for path, part in parts.items():
            value = with_part(value, path, part)
        spans = moved(earlier.spans if earlier.has_text(text) else {}, earlier.value, value) | dict(spans)
        more["taken"] = earlier.taken | more.get("taken", {})
    return Correction(
        key=row.key,
        alias=row.alias,
        value=value,
        changed=list(dict.fromkeys(changed)),
        spans=dict(spans),
        file=source_file(record),
        text=text,
        **more,
    )


def laid_over(row: Keyed, correction: Correction | None, root: Node) -> Record:
    record = row.record
    if correction is None:
        return record
    is_fresh, right = correction.is_of(row), parts_of(correction.value)
    value, is_whole = dense(root, record.get("value")), is_fresh
    settled: dict[str, float] = {}
    doubts: dict[str, str] = {}
    for path, node in root.parts():
        pointer, way = tokenloom.json_pointer(path), tuple(map(str, path))
        if way in right and (is_fresh or pointer in correction.changed):
            value = with_part(value, path, right[way])
            settled |= dict.fromkeys([pointer, *leaves_of(fitted(node, right[way]), path)], 1.0)
            is_sure = is_fresh and pointer not in correction.stale
            doubts |= faults(node, right[way], path) if is_sure else {pointer: _STALE}
        else:
            is_whole = False
    if not settled:
        return record
    value = fitted(root, value)
    starts = tuple(f"{pointer}/" for pointer in settled)

    def is_open(pointer: str) -> bool:
        return not (is_whole or f"{pointer}/".startswith(starts))

    selected = correction.spans if correction.has_text(record.get("text", "")) else {}
    spans, places = (moved(record.get(name, {}), record.get("value"), value) for name in ("spans", "places"))
    chosen = {at: list(span) for at, span in moved(selected, correction.value, value).items()}
    confidence, notes = (
        {at: each for at, each in record.get(name, {}).items() if is_open(at)}
        for name in ("confidence", "notes")
    )
    outdated = ("error", "learned") if is_whole else ()
    return {name: each for name, each in record.items() if name not in outdated} | {
        "value": value,
        "spans": spans | chosen,
        "places": {at: place for at, place in places.items() if chosen.get(at) in (None, spans.get(at))},
        "confidence": confidence | settled | dict.fromkeys(doubts, 0.0),
        "notes": notes | doubts,
        "doubtful": [*filter(is_open, record.get("doubtful", ())), *doubts],
        "text": record.get("text", ""),
        "reviewed": is_whole and not doubts,
        "revision": correction.revision,
    }
