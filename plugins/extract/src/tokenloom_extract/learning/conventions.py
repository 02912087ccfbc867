"""The order of dates and the decimal mark that reviewed values show, for texts that leave them open."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tokenloom_values import Conventions, Values

from ..reading.findings import Found
from ..shapes import NUMBER_KINDS, Node
from .evidence import Example
from .fields import key_of

_SETTINGS = {"date_order": ("DMY", "MDY", "YMD"), "decimal_mark": (".", ",")}
_LEAST_DOCUMENTS, _LEAST_SHARE = 2, 0.9


def shown_by(example: Example) -> Counter[str]:
    """Each option that its values say something of, and each `option=setting` that suits them all."""
    fitting: dict[str, set[str]] = {}
    for due in (due for due in example.dues if due.field.node.is_parsed and due.places):
        node, phrase = due.field.node, example.words.source.layout.quote(due.places[0])
        option = "decimal_mark" if node.kind in NUMBER_KINDS else "date_order"
        if node.kind != "time" and any(mark in phrase for mark in "./-,"):
            key = key_of(node, due.value)
            fits = {each for each in _SETTINGS[option] if key in _readings(node, phrase, option, each)}
            if 0 < len(fits) < len(_SETTINGS[option]):
                fitting[option] = fitting.get(option, fits) & fits
    return Counter([*fitting, *(f"{option}={each}" for option, fits in fitting.items() for each in fits)])


def settled(node: Node, found: Found, text: str, shown: Mapping[str, int]) -> Found:
    """With one of the two readings of each ambiguous value, where the reviewed documents agree on it."""
    if isinstance(found, dict):
        return {name: settled(node.members[name], each, text, shown) for name, each in found.items()}
    if isinstance(found, list):
        return [settled(node.item or node, each, text, shown) for each in found]
    if not (mention := found.mention) or mention.rival is None or mention.option not in _SETTINGS:
        return found
    option, phrase, count = mention.option, text[mention.start : mention.end], shown.get(mention.option, 0)
    agreeing = {each: shown.get(f"{option}={each}", 0) for each in _SETTINGS[option]}
    usual = [each for each in agreeing if agreeing[each] >= max(_LEAST_SHARE * count, _LEAST_DOCUMENTS)]
    keys = {key for each in usual for key in _readings(node, phrase, option, each)}
    values = [each for each in (mention.value, mention.rival) if key_of(node, each) in keys]
    if len(values) != 1:
        return found
    note = mention.note
    if (agreed := agreeing[usual[0]]) < count:
        note = f"read with {option} {usual[0]}, as {agreed} of {count} reviewed documents are"
    known = mention._replace(value=values[0], rival=None, option=None, note=note)
    confidence = found.confidence * (agreed + 1) / (count + 1.5)
    return replace(found, value=values[0], confidence=confidence, mention=known)


def _readings(node: Node, phrase: str, option: str, setting: Any) -> Iterator[str]:
    """One with a note does not count: the phrase has then forced another order."""
    for each in Values(phrase, Conventions(**{option: setting})).find(node.kind):
        if each.rival is None and each.end - each.start == len(phrase) and not each.note:
            yield key_of(node, each.value)
