"""Cues that mean something only for a field with a role, such as "it is the sum of two others"."""

import math
from collections.abc import Mapping

import regex

from ..asking.probing import Score
from ..page.layout import Cell, Layout, Parts, overlap
from ..page.source import Source
from ..page.sums import cents_of
from ..shapes import Node
from .cues import MOST_PLACES, label_of
from .roles import LABELS, RECIPIENT
from .weights import Candidate, Cues, clipped

LEGAL_FORM = regex.compile(
    r"(?i)\b(?:ltd|limited|llc|llp|inc|corp|plc|pty|pte|bhd|berhad|co|gmbh|ag|kg|sarl|sas"
    r"|s\.?[alp]\.?|s\.?r\.?l|b\.?v)\b"
)
_STREET = regex.compile(r"(?=.*\d)(?=.*\p{L}{3})[^:@]{,60}\Z")
_POSTCODE = regex.compile(r"\b(?:\d{4,6}|[A-Z]\w?\d\w? ?\d[A-Z]\w)\b")
_NO_ADDRESS = -8.0
_PARTIES = ("issuer", "recipient")
# The general cues that each role weighs anew.
_REWEIGHED = {
    "address": ("whole cells", "lines", "support", "holds a colon"),
    "number": ("digits", "words", "cuts a word"),
    **dict.fromkeys(_PARTIES, ("whole cells", "digits", "words", "lines", "places", "holds a colon")),
}


def role_cues(
    source: Source, node: Node, role: str, candidate: Candidate, kinds: Mapping[Parts, Score], *, is_row: bool
) -> Cues:
    if role == "address":
        traits = _of_an_address(source.layout, node, candidate, kinds)
    elif role in _PARTIES:
        traits = _of_a_party(source.layout, candidate)
    elif role == "number":
        traits = _of_a_number(source, candidate)
    else:
        traits = _of_a_figure(source, role, candidate, is_row=is_row)
    if role in LABELS:
        labels = (
            _introduction(source.layout, role, parts).lower() for parts in candidate.places[:MOST_PLACES]
        )
        found = [[bool(regex.search(words, label)) for words in LABELS[role]] for label in labels]
        own, other = max(found, key=lambda each: (not each[1], each[0]))
        traits |= {"own label": own and not other, "other label": other}
    for name in ("value", "logprob", "unscored", "named", *_REWEIGHED.get(role, ())):
        traits[name] = candidate.cues.get(name, 0)
    return {f"{role}: {name}": size for name, size in traits.items()}


def heads_an_address(layout: Layout, cell: Cell) -> bool:
    """Words alone, over a street and a town that both have numbers."""
    name, *rest = (layout.quote((each.span,))[:80] for each in cell.stack(4))
    return not regex.search(r"[\d:]", name) and sum(bool(_STREET.match(each)) for each in rest) > 1


def _introduction(layout: Layout, role: str, parts: Parts) -> str:
    """A party is introduced from further up, and a number or a date by all that is before it in its cell."""
    start, cell = parts[0][0], layout.cell_at(parts[0][0])
    if role in _PARTIES and cell.above:
        return layout.phrase(*(each.span for each in (cell.above.above, cell.above) if each))[-200:]
    before = layout.text[max(cell.start, start - 60) : start] if role in ("number", "date") else ""
    return before + label_of(layout, start)


def _of_a_party(layout: Layout, candidate: Candidate) -> Cues:
    parts = min(candidate.places)
    cell = layout.cell_at(parts[0][0])
    return {
        "line": math.log1p(cell.line),
        "first line": cell.line == 0,
        "legal form": bool(LEGAL_FORM.search(candidate.value)),
        "heads an address": heads_an_address(layout, layout.cell_at(parts[-1][1] - 1)),
        "under a heading": cell.above is not None
        and cell.above.end - cell.above.start < 25
        and cell.line > 1,
    }


def _of_a_number(source: Source, candidate: Candidate) -> Cues:
    parts, dates = min(candidate.places), source.values.find("date")[:4]
    distance = min(source.lines_from_a_date(each[0][0]) for each in candidate.places[:MOST_PLACES])
    return {
        "from a date": math.log1p(distance),
        "beside a date": distance == 0,
        "before the first date": bool(dates) and parts[0][0] < dates[0].start,
        "is a date": overlap(parts, tuple((each.start, each.end) for each in dates)),
        "line": math.log1p(source.layout.line_at(parts[0][0])),
        "length": math.log(min(len(candidate.value), 8)),
    }


def _of_a_figure(source: Source, role: str, candidate: Candidate, *, is_row: bool) -> Cues:
    """The field may be a string, so the figure is looked up by its place."""
    first, last = min(candidate.places), max(candidate.places)
    kind = "date" if "date" in role else "decimal"
    if not (mentions := source.mentions(kind, (first[0][0], first[-1][1]))):
        return {"no such value": 1}
    mention, sums = mentions[0], source.sums
    if kind == "date":
        return {
            "rank": math.log1p(source.days[mention.value]),
            "first": mention is source.values.find(kind)[0],
            "earliest": mention.value == min(source.days),
            "latest": mention.value == max(source.days),
            "assumed": bool(mention.note),
            "only": len(source.days) == 1,
        }
    here = {name: 1.0 for parts in candidate.places for name in sums.at.get(parts[0], ())}
    anywhere = sums.of.get(cents_of(mention.value), {})
    if is_row:
        amounts = sums.amounts_in(source.layout.line_at(last[0][0]))
        is_last = bool(amounts) and (amounts[-1].span,) in candidate.places
        return here | {"amount": anywhere.get("amount", 0), "last amount": is_last}
    in_a_row = {name: 1.0 for name in ("product", "price", "in first run") if name in here}
    return anywhere | in_a_row | {"depth": last[0][0] / len(source.text)}


def _of_an_address(layout: Layout, node: Node, candidate: Candidate, kinds: Mapping[Parts, Score]) -> Cues:
    def kind_of(cell: Cell | None) -> float:
        score = kinds.get((cell.span,)) if cell else None
        return clipped(score.own_logprob, -_NO_ADDRESS) if score else _NO_ADDRESS

    cells = [cell for span in candidate.places[0] for cell in layout.within(span)]
    inside, above = list(map(kind_of, cells)), cells[0].above
    head, tail = (layout.quote((cell.span,)) for cell in (cells[0], cells[-1]))
    whose = "line of the recipient" if regex.search(RECIPIENT, node.name) else "line"
    return {
        "kinds": sum(each + 3 for each in inside) / 2,
        "first kind": inside[0],
        "last kind": inside[-1],
        "best kind": max(inside),
        "kind above": max(kind_of(above), -5),
        "kind below": max(kind_of(cells[-1].below), -5),
        "long number first": bool(regex.search(r"\d{6}|\d{5}-", head)) and len(cells) > 1,
        "many digits last": sum(map(str.isdigit, tail)) > 6,
        "few letters first": sum(map(str.isalpha, head)) < 4,
        "no digits first": not any(map(str.isdigit, head)),
        "legal form": bool(LEGAL_FORM.search(head)),
        "has a postcode": bool(_POSTCODE.search(candidate.value)),
        "ends with a comma": tail.endswith(","),
        "follows a comma": above is not None and layout.text[above.end - 1] == ",",
        whose: math.log1p(cells[0].line) - 1.5,
    }
