"""A document's text, and where its words stand."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple


class Box(NamedTuple):
    """In points, from the top left corner of the page as it is shown."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Place:
    page: int
    """From 1."""
    box: Box


class Word(NamedTuple):
    start: int
    end: int
    place: Place


@dataclass(frozen=True)
class Document:
    text: str
    """A line for each line of a page or row of a table, with a tab between cells."""
    words: tuple[Word, ...] = ()
    """In the order of the text. A format without pages has none."""

    def place(self, start: int, end: int) -> Place | None:
        """The box around `text[start:end]`, on the page where it begins."""
        first = bisect_right(self.words, start, key=lambda word: word.end)
        last = bisect_right(self.words, end - 1, key=lambda word: word.start)
        places = [word.place for word in self.words[first:last]]
        if not places:
            return None
        lefts, tops, rights, bottoms = zip(
            *(each.box for each in places if each.page == places[0].page), strict=True
        )
        return Place(places[0].page, Box(min(lefts), min(tops), max(rights), max(bottoms)))
