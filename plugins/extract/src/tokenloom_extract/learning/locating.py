"""Finds a person's values in their text."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, islice, product, starmap
from typing import Any

import tokenloom

from ..page.layout import Parts, Span, overlap
from ..shapes import Path
from .fields import Field, key_of
from .words import Spelling, Words

_MOST_PLACES = 2000
_LEAST_LIKENESS, _SHORTEST_MISSPELT, _LONGEST_MISSPELT = 0.85, 8, 300
_MOST_WRAPPED_LINES = 8


@dataclass(eq=False)
class Due:
    """A right value."""

    field: Field
    path: Path
    value: Any
    places: list[Parts]
    """Each place that may be the one that is meant."""


def locate(words: Words, fields: Sequence[Field], data: Any, spans: Mapping[str, Span]) -> list[Due]:
    """A span that a person selected settles where a value stands."""
    finder, dues = _Finder(words), []
    for field in fields:
        for path, value in field.values_in(data):
            if value is not None:
                places = finder.places(field, value) if field.node.is_copied else []
                if (span := spans.get(tokenloom.kit.json_pointer(path))) and words.within((span,)):
                    chosen = [each for each in places if overlap(each, (span,))]
                    places = chosen or [(span,)] * (field.node.kind == "string") or places
                dues.append(Due(field, path, value, places))
    _leave_out_taken(dues)
    items: dict[tuple[Path, Path], list[Due]] = defaultdict(list)
    for due in dues:
        if due.field.path and due.places:
            items[due.field.top_path, due.path[: -len(due.field.path)]].append(due)
    used: set[Parts] = set()
    for key in sorted(items):
        _keep_together(words, items[key], used)
    _leave_out_taken(dues)
    return dues


def _leave_out_taken(dues: list[Due]) -> None:
    """`Paris` is not meant where it is a part of `Paris Hilton`, if that stands only once."""
    sure = [each for each in dues if len(each.places) == 1 and not each.field.node.overlapping]
    taken = {letter for each in sure for span in each.places[0] for letter in range(*span)}
    for due in dues:
        if len(due.places) > 1 and not due.field.node.overlapping:
            due.places = [each for each in due.places if each[0][0] not in taken] or due.places


def _keep_together(words: Words, item: list[Due], used: set[Parts]) -> None:
    """An item's values stand near one another, and where no earlier item's do."""
    free = {due: [each for each in due.places if each not in used] or due.places for due in item}
    lines = {due: [words.source.layout.line_at(parts[0][0]) for parts in free[due]] for due in item}

    def distances(due: Due, anchor: Parts) -> list[float]:
        start, line = anchor[0][0], words.source.layout.line_at(anchor[0][0])
        return [
            min(abs(other - line), 6) + min(abs(parts[0][0] - start) / 400, 0.9)
            for parts, other in zip(free[due], lines[due], strict=True)
        ]

    anchors = min(free.values(), key=len)
    anchor = min(anchors, key=lambda each: round(sum(min(distances(due, each)) for due in item)))
    for due in item:
        far = distances(due, anchor)
        reach = min(far) + (0.5 if words.source.layout.is_form else 0.02)
        due.places = [parts for parts, each in zip(free[due], far, strict=True) if each <= reach]
        if len(anchors) > 1 and anchor in due.places:
            due.places = [anchor]
        used.update(due.places)


class _Finder:
    """Text is matched by its letters and digits alone, from the start of a word to the end of one."""

    def __init__(self, words: Words) -> None:
        self._words, letters = words, list(map(_letters, words.folded))
        self._spelling, self._edges = Spelling.of(letters), [0, *accumulate(map(len, letters))]
        self._flat, self._firsts, self._lasts = self._spelling
        self._figures: dict[str, dict[str, list[Parts]]] = {}

    def places(self, field: Field, value: Any) -> list[Parts]:
        if field.node.is_parsed:
            return self._mentions(field).get(key_of(field.node, value), [])[:_MOST_PLACES]
        text, words = " ".join(str(value).split()), self._words
        if not (letters := _letters(text)):
            return [words.run(at, at) for at, word in enumerate(words.folded) if word == text.casefold()]
        runs = starmap(words.run, islice(self._spelling.runs(letters), _MOST_PLACES))
        found = [*runs] or [*self._wrapped(letters)] or self._misspelt(letters)
        found = [self._with_marks(parts, text) for parts in found]
        for same in (str, str.casefold):
            if exact := [parts for parts in found if same(words.source.layout.phrase(*parts)) == same(text)]:
                return exact
        return found

    def _mentions(self, field: Field) -> dict[str, list[Parts]]:
        if (node := field.node).kind not in self._figures:
            found = self._figures[node.kind] = defaultdict(list)
            for parts, each in self._words.source.mentions_by_place(node).items():
                for reading in (it for it in (each.value, each.rival) if it is not None):
                    found[key_of(node, reading)].append(parts)
        return self._figures[node.kind]

    def _wrapped(self, letters: str) -> Iterator[Parts]:
        """From a word to the end of its cell, and on down the column."""
        words = self._words
        for at, first in self._firsts.items():
            if self._flat[at] != letters[0]:
                continue
            parts, rest = list[Span](), letters
            for cell in words.cells[first].stack(_MOST_WRAPPED_LINES):
                own = words.within(((max(cell.start, words.starts[first]), cell.end),))
                begin, end = self._edges[own[0]], self._edges[own[-1] + 1]
                if self._flat.startswith(rest, begin, end) and begin + len(rest) in self._lasts:
                    yield (*parts, *words.run(own[0], self._lasts[begin + len(rest)]))
                if end - begin >= len(rest) or not rest.startswith(self._flat[begin:end]):
                    break
                parts, rest = [*parts, *words.run(own[0], own[-1])], rest[end - begin :]

    def _misspelt(self, letters: str) -> list[Parts]:
        """A person mends what OCR misread, and the place is still the right one."""
        if not _SHORTEST_MISSPELT <= len(letters) <= _LONGEST_MISSPELT or not any(map(str.isalpha, letters)):
            return []
        match = SequenceMatcher(None, self._flat, letters, autojunk=False).find_longest_match()
        start, slack = match.a - match.b, 1 + len(letters) // 8
        starts, ends = (
            sorted(
                filter(edges.__contains__, range(at - slack, at + slack + 1)), key=lambda each: abs(each - at)
            )
            for edges, at in ((self._firsts, start), (self._lasts, start + len(letters)))
        )
        likeness = {
            (start, end): SequenceMatcher(None, self._flat[start:end], letters, autojunk=False).ratio()
            for start, end in product(starts[:3], ends[:3])
        }
        if max(likeness.values(), default=0) < _LEAST_LIKENESS:
            return []
        start, end = max(likeness, key=likeness.__getitem__)
        return [self._words.run(self._firsts[start], self._lasts[end])]

    def _with_marks(self, parts: Parts, value: str) -> Parts:
        """Adds those with which the value opens and closes, where the text has them too."""
        text, start, end = self._words.text, parts[0][0], parts[-1][1]
        inner = [at for at, letter in enumerate(value) if _letters(letter)] or [0, len(value) - 1]
        head, tail = value[: inner[0]], value[inner[-1] + 1 :]
        spans = [list(span) for span in parts]
        spans[0][0] -= len(head) * text.endswith(head, 0, start)
        spans[-1][1] += len(tail) * text.startswith(tail, end)
        return tuple((start, end) for start, end in spans)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))
