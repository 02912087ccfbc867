"""From a row and what a person says of it to a correction, and from that to the row's record."""

from collections.abc import Iterable
from typing import Any

import tokenloom
from tokenloom_batch import Record

from ..forms import dense, faults, fitted, moved
from ..parts import leaves_of, parts_of, with_parts
from ..records import Keyed, source_file
from ..shapes import Node, Path
from .corrections import Correction

_STALE = "it was corrected before its source changed"


def correction_for(
    row: Keyed, earlier: Correction | None, value: Any, changed: Iterable[Path], **more: Any
) -> Correction:
    """It takes over from the row's `earlier` one what it does not replace, such as another class's fields."""
    file, text = source_file(row.record), row.record.get("text", "")
    new = Correction(key=row.key, alias=row.alias, value=value, file=file, text=text, **more)
    pointers = map(tokenloom.kit.json_pointer, changed)
    new.changed = list(dict.fromkeys([*(earlier.changed if earlier else ()), *pointers]))
    new.revision += earlier.revision if earlier else 0
    if earlier and earlier.is_of(row):
        new.value, new.taken = with_parts(earlier.value, parts_of(value)), earlier.taken | new.taken
        spans = earlier.spans if earlier.has_text(text) else {}
        new.spans = moved(spans, earlier.value, new.value) | new.spans
    return new


def laid_over(row: Keyed, correction: Correction | None, root: Node) -> Record:
    record = row.record
    if correction is None:
        return record
    is_fresh, right = correction.is_of(row), parts_of(correction.value)
    value, is_whole = dense(root, record.get("value")), is_fresh
    settled: dict[str, float] = {}
    doubts: dict[str, str] = {}
    for path, node in root.parts():
        pointer = tokenloom.kit.json_pointer(path)
        if path in right and (is_fresh or pointer in correction.changed):
            value = with_parts(value, {path: right[path]})
            settled |= dict.fromkeys([pointer, *leaves_of(fitted(node, right[path]), path)], 1.0)
            is_sure = is_fresh and pointer not in correction.stale
            doubts |= dict(faults(node, right[path], path)) if is_sure else {pointer: _STALE}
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
