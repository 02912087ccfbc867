"""What a sample votes for, as a whole and field by field."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import NamedTuple

_json_at = json.JSONDecoder(strict=False, parse_int=str).raw_decode
_GAP = re.compile(r"\s*[{,:]\s*")


def ballot(text: str) -> Hashable:
    """Equal for JSON texts of the same value, and for other texts that differ only in outer blanks."""
    try:
        return _frozen(json.loads(text, parse_float=Decimal, parse_int=Decimal, parse_constant=str))
    except (ValueError, ArithmeticError, RecursionError):
        return text.strip()


def _frozen(value: object) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(each)) for key, each in value.items())
    # The type tells true from 1.
    return type(value), tuple(map(_frozen, value)) if isinstance(value, list) else value


class Member(NamedTuple):
    gap: str
    """From the previous value, or from the start of the text, to its key."""
    text: str
    ballot: Hashable


def members(text: str) -> dict[str, Member] | None:
    """Those of a JSON object, as they are spelled. None for any other text."""
    if not isinstance(value := ballot(text), frozenset):
        return None
    found, offset = {}, 0
    while value and (gap := _GAP.match(text, offset)):
        key, offset = _json_at(text, gap.end())
        colon = _GAP.match(text, offset)
        assert colon is not None
        _, offset = _json_at(text, colon.end())
        found[key] = Member(gap[0], text[gap.end() : offset], ballot(text[colon.end() : offset]))
    return found


def tallies(objects: Sequence[dict[str, Member]]) -> dict[str, Counter[Hashable]]:
    """For each key, the votes for its values. A sample that lacks the key votes for None."""
    keys = dict.fromkeys(key for each in objects for key in each)
    return {key: Counter(each[key].ballot if key in each else None for each in objects) for key in keys}


def merged(text: str, objects: Sequence[dict[str, Member]], chosen: dict[str, Hashable]) -> str:
    """`text` with the chosen value for each key. It keeps the samples' spelling, order and layout."""
    own = members(text) or {}
    order = list(own)
    for each in objects:
        place = 0
        for key in each:
            if key not in order:
                order.insert(place, key)
            place = order.index(key) + 1
    parts = [
        next(each[key].text for each in (own, *objects) if key in each and each[key].ballot == chosen[key])
        for key in order
        if chosen[key] is not None
    ]
    if not parts:
        return "{}"
    gaps = [member.gap for member in max((own, *objects), key=len).values()]
    ending = text[sum(len(member.gap + member.text) for member in own.values()) :] if own else "}"
    return gaps[0] + (gaps[1] if len(gaps) > 1 else ", ").join(parts) + ending
