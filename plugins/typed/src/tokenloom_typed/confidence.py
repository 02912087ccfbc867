"""For each part of a JSON result, how much the model wanted to write it."""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import tokenloom
from tokenloom_json_schema import scan_json


def value_spans(text: str) -> Iterator[tuple[str, int, int]]:
    """The pointer, start and end of each value that is finished, members before their container."""
    path: list[Any] = []
    starts: list[int] = []
    # The blank ends a number at the root.
    for kind, start, end in scan_json(f"{text} ", max_depth=len(text)).parts:
        if kind in ("{", "["):
            path.append(0)
            starts.append(start)
        elif kind == "key":
            path[-1] = json.loads(text[start:end])
        elif kind == "," and isinstance(path[-1], int):
            path[-1] += 1
        elif kind in ("value", "}", "]"):
            if kind != "value":
                path.pop()
                start = starts.pop()
            yield tokenloom.kit.json_pointer(path), start, end


def with_confidence(result: tokenloom.Result, threshold: float) -> tokenloom.Result:
    events = [event for event in result.events or () if event.text or not event.channels]
    ends = list(accumulate(len(event.text) for event in events))
    # A token that holds only part of a character has no text, and belongs to the character that follows.
    starts = [end - len(event.text) for event, end in zip(events, ends, strict=True)]
    ends = [max(end, start + 1) for start, end in zip(starts, ends, strict=True)]
    fields: dict[str, dict[str, Any]] = {}
    converted = list(result.notes.get("converted", ()))
    for pointer, start, end in value_spans(result.text):
        # A string's quotes share their tokens with punctuation, where the grammar often overrules the layout.
        inset = int(result.text[start] == '"' and end - start > 2)
        chosen = events[bisect_right(ends, start + inset) : bisect_left(starts, end - inset)]
        mass = min((event.allowed_mass for event in chosen if event.allowed_mass is not None), default=1.0)
        logprob = sum(event.logprob or 0.0 for event in chosen)
        # The tokens of a converted value were put in, so what counts is the text that the model wrote.
        value = result.text[start:end].strip('"')
        own: dict[str, Any] = next((each for each in converted if each["value"] == value), {})
        if own:
            converted.remove(own)
            logprob += own["logprob"]
        is_doubtful = math.exp(logprob) < threshold or own.get("doubt") is not None
        fields[pointer] = {
            "confidence": math.exp(logprob),
            "span": [start, end],
            "logprob": logprob,
            "allowed_mass": mass,
            "doubtful": is_doubtful and result.text[start] not in "[{",
        }
    if doubtful := [pointer or "the value" for pointer, field in fields.items() if field["doubtful"]]:
        tokenloom.kit.result_log.warning(
            "the model was unsure, or overruled by the grammar, at %s: check these", ", ".join(doubtful)
        )
    return result.model_copy(update={"notes": {**result.notes, "confidence": fields}})
