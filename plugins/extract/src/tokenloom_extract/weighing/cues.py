"""What the model's scores and the words around a candidate say of it. No cue depends on a language."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache

import regex

from ..asking.probing import Score
from ..page.layout import Layout, Parts, overlap
from ..shapes import Node
from .weights import Candidate, Cues, clipped

MOST_PLACES = 8
"""Of a value that stands in more, only the first are looked at."""
LEAST_LOGPROB = -9.0
_WORD = regex.compile(r"\p{L}+")
_BEFORE, _AFTER = regex.compile(r"(?r)(\w+|\S)[^\S\n\t]?\Z"), regex.compile(r"[^\S\n\t]?(\w+|\S)")
_LABEL = regex.compile(r"(?r)\p{L}[^\d\t]*(?:\d+(?:[.,]\d+)? ?%)?\W*\Z")
_CURRENCY = regex.compile(r"(?:\p{Sc}|\b\p{Lu}{2,3}\p{Sc}?)?[\s:]*\Z")
_STOP, _COLON, _CUT = map(regex.compile, (r"[,.;?!]\s", r":\s", r"\w[^\w\s]\w"))
_LABEL_REACH, _LABEL_WORDS = 48, 4


def score_cues(score: Score | None) -> Cues:
    if score is None:
        return {"unscored": 1}
    return {
        "logprob": max(score.logprob, LEAST_LOGPROB),
        "probability": _probability(score.logprob),
        "own probability": _probability(score.own_logprob),
        "start": max(score.start, LEAST_LOGPROB),
        "end": max(score.end, LEAST_LOGPROB),
        "fit": score.fit,
    }


def kind_cues(candidate: Candidate, kinds: Mapping[Parts, Score]) -> Cues:
    """What the model calls the phrase itself, or else the likeliest one that shares words with it."""
    own = [score for parts, score in kinds.items() if parts in candidate.places]
    near = [score for parts, score in kinds.items() if overlap(parts, candidate.places[0])]
    if not (score := max(own or near, key=lambda each: each.logprob, default=None)):
        return {}
    return {
        "classified": 1,
        "kind": clipped(score.logprob, 8),
        "kind probability": _probability(score.logprob),
        "kind fit": clipped(score.fit),
        "named so": _probability(score.own_logprob),
    }


def place_cues(
    layout: Layout, parts: Parts, node: Node, rivals: Iterable[Node] = (), label: str | None = None
) -> Cues:
    """`label` is the header of a table's cell. Elsewhere it is found on the page."""
    edges = _of_words(layout, parts) if node.kind == "string" else _of_a_figure(layout, parts, node)
    label = label_of(layout, parts[0][0]) if label is None else label
    named, explained = likeness(node.name, label)
    best_rival = max((sum(likeness(rival.name, label)) for rival in rivals if rival is not node), default=0)
    quote, after = layout.quote(parts)[:80], _AFTER.match(layout.text, parts[-1][1], parts[-1][1] + 40)
    return edges | {
        "labelled": bool(label),
        "named": named,
        "named alone": named * explained,
        "described": likeness(str(node.schema.get("description", ""))[:200], label)[1],
        "named for another": max(best_rival - named - explained, 0),
        "name follows": bool(after and likeness(node.name, after[1])[1]),
        "holds its name": likeness(node.name, quote)[0],
        "is its name": likeness(node.name, quote)[1] == 1 and not any(map(str.isdigit, quote)),
    }


def aptness(cues: Cues) -> float:
    """Which of a value's places is meant: the one that has the field's name, and is whole."""
    whole = cues.get("whole cells", 0) - cues.get("cuts a word", 0) + cues.get("alone in its cell", 0) / 2
    return 2 * cues["named"] + cues["named alone"] + whole


def label_of(layout: Layout, start: int) -> str:
    """The words that introduce a value: those before it, or else those above it."""
    cell = layout.cell_at(start)
    before = layout.text[max(start - _LABEL_REACH, layout.line_span(cell.line)[0]) : start]
    found = _LABEL.search(_CURRENCY.sub("", before) or before)
    if found is None and (above := cell.above) and start - cell.start < 5:
        found = _LABEL.search(layout.text, max(above.end - _LABEL_REACH, above.start), above.end)
    return " ".join(found[0].split()[-_LABEL_WORDS:]) if found else ""


@lru_cache(4096)
def likeness(name: str, label: str) -> tuple[float, float]:
    """The share of a name's words that a label has, and the share of the label's that the name has."""
    ours, theirs = _WORD.findall(name.lower()), _WORD.findall(label.lower())
    return _share(ours, theirs), _share(theirs, ours)


def _of_words(layout: Layout, parts: Parts) -> Cues:
    """Whether a run of words looks whole."""
    text, start, end = layout.text, parts[0][0], parts[-1][1]
    quote, first, last = layout.quote(parts), layout.cell_at(start), layout.cell_at(end - 1)
    words, opens, closes = quote.split(), start == first.start, end == last.end
    before = found[1] if (found := _BEFORE.search(text, max(start - 24, first.start), start)) else ""
    after = found[1] if (found := _AFTER.match(text, end, min(end + 24, last.end))) else ""
    is_long, lines = len(words) > 1, quote.split("\n")
    follows_a_name = before[:1].isupper() and start - first.start > len(before) + 1
    has_capitals = any(word[0].isupper() for word in words[opens:])
    edges = text[max(start - 2, 0) : start + 1], text[end - 1 : end + 2]
    return {
        "words": math.log(len(words)),
        "opens a cell": opens,
        "closes a cell": closes,
        "whole cells": opens and closes,
        "after a colon": before == ":",
        "lines": min(len(lines) - 1, 4),
        "goes on in lower case": any(line[:1].islower() for line in lines[1:]),
        "stops before lower case": closes and last.below is not None and text[last.below.start].islower(),
        "crosses cells": "\t" in quote or "  " in quote,
        "capital": quote[0].isupper() and not opens,
        "lower case": quote.islower(),
        "cut from capitals before": quote[0].isupper() and follows_a_name,
        "cut from capitals after": words[-1][0].isupper() and after[:1].isupper(),
        "mixed case": has_capitals and (words[0].islower() or words[-1].islower()),
        "small word": not is_long and _is_small(quote),
        "opens with a small word": is_long and _is_small(words[0]),
        "closes with a small word": is_long and _is_small(words[-1]),
        "after a small word": _is_small(before),
        "before a small word": _is_small(after),
        "before a mark": not after.isalnum(),
        "opens with a mark": not quote[0].isalnum(),
        "closes with a mark": not quote[-1].isalnum(),
        "holds a stop": bool(_STOP.search(quote)),
        "holds a colon": bool(_COLON.search(quote)),
        "open bracket": quote.count("(") != quote.count(")"),
        "digits": any(map(str.isdigit, quote)),
        "no letters": not any(map(str.isalpha, quote)),
        "cuts a word": any(map(_CUT.match, edges)),
    }


def _of_a_figure(layout: Layout, parts: Parts, node: Node) -> Cues:
    (start, end), text = parts[0], layout.text
    cell, figure = layout.cell_at(start), text[start:end]
    before, after = text[max(start - 1, 0) : start], text[end : end + 1]
    is_bare = figure.isdigit() and not regex.search(r"\p{Sc}", text[max(start - 2, 0) : end + 2])
    return {
        "figure": 1,
        "bare integer" if node.kind in ("decimal", "number") else "bare": is_bare,
        "leading zero": figure.isdigit() and figure[0] == "0" and len(figure) > 1,
        "alone in its cell": cell.end - cell.start - len(figure) < 5,
        "in a code": before in ("-", "/", "#") or after in ("-", "/"),
        "glued": before.isalpha() or after.isalpha(),
        "percent": layout.is_a_rate(parts),
        "no digits": not any(map(str.isdigit, figure)),
        "long": figure.isdigit() and len(figure) > 5,
    }


def _share(words: list[str], among: list[str]) -> float:
    return sum(any(_are_alike(word, other) for other in among) for word in words) / max(len(words), 1)


def _are_alike(word: str, other: str) -> bool:
    """Also as a part of a compound, or as an abbreviation."""
    return word == other or (min(len(word), len(other)) > 2 and (word in other or word.startswith(other)))


def _is_small(word: str) -> bool:
    return len(word) <= 3 and word.islower()


def _probability(logprob: float) -> float:
    return math.exp(min(logprob, 0))
