"""For each part of a JSON result, how much the model wanted to write it."""

import json
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import tokenloom

_PIECE = re.compile(
    r'\s*(?:("(?:[^"\\]|\\.)*+")|([\[{])|([\]}])|([,:])|(true|false|null|-?[0-9][0-9.eE+-]*))'
)


def value_spans(text: str) -> Iterator[tuple[str, int, int]]:
    """The pointer, start and end of each value that is finished, members before their container."""
    path: list[str | int | None] = []
    starts: list[int] = []
    offset = 0
    while piece := _PIECE.match(text, offset):
        string, opener, closer, mark, _ = piece.groups()
        start, offset = piece.span(piece.lastindex or 0)
        if opener:
            path.append(0 if opener == "[" else None)
            starts.append(start)
        elif (mark or closer) and not path:
            return
        elif mark == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif string and path and path[-1] is None:
            path[-1] = json.loads(string, strict=False)
        elif not mark:
            if closer:
                path.pop()
                start = starts.pop()
            yield tokenloom.json_pointer(map(str, path)), start, offset


def with_confidence(result: tokenloom.Result, threshold: float) -> tokenloom.Result:
    events = [event for event in result.events or () if event.text or not event.channels]
    ends = list(accumulate(len(event.text) for event in events))
    # A token that holds only part of a character has no text, and belongs to the character that follows.
    starts = [end - len(event.text) for event, end in zip(events, ends, strict=True)]
    ends = [max(end, start + 1) for start, end in zip(starts, ends, strict=True)]
    fields: dict[str, dict[str, Any]] = {}
    for pointer, start, end in value_spans(result.text):
        # A string's quotes share their tokens with punctuation, where the grammar often overrules the layout.
        inset = int(result.text[start] == '"' and end - start > 2)
        chosen = events[bisect_right(ends, start + inset) : bisect_left(starts, end - inset)]
        mass = min((event.allowed_mass for event in chosen if event.allowed_mass is not None), default=1.0)
        logprob = sum(event.logprob or 0.0 for event in chosen)
        fields[pointer] = {
            "confidence": math.exp(logprob),
            "span": [start, end],
            "logprob": logprob,
            "allowed_mass": mass,
            "doubtful": math.exp(logprob) < threshold and result.text[start] not in "[{",
        }
    if doubtful := [pointer or "the value" for pointer, field in fields.items() if field["doubtful"]]:
        tokenloom.result_log.warning(
            "the model was unsure, or overruled by the grammar, at %s: check these", ", ".join(doubtful)
        )
    return result.model_copy(update={"notes": {**result.notes, "confidence": fields}})
