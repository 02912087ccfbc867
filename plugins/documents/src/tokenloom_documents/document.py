"""A document's text, and where its words stand."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Box(NamedTuple):
    """From the top left corner of the page as it is shown: in points, or in pixels of an upright picture."""

    left: float
    top: float
    right: float
    bottom: float


def around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


@dataclass(frozen=True)
class Place:
    """Where words stand in a PDF or a picture. In an e-mail, the page is the attachment's."""

    page: int
    """From 1."""
    box: Box

    @classmethod
    def around(cls, places: Sequence["Place"]) -> "Place | None":
        """The box around those that are on the first one's page."""
        if not places:
            return None
        return cls(places[0].page, around(each.box for each in places if each.page == places[0].page))


class Word(NamedTuple):
    """The word `text[start:end]` of a `Document`, and where it stands."""

    start: int
    end: int
    place: Place


@dataclass(frozen=True)
class Document:
    """What `read_document` gives. `extract` takes one in place of a file."""

    text: str
    """A line for each line of a page or row of a table, with a tab between cells."""
    words: tuple[Word, ...] = ()
    """In the order of the text. A format without pages has none."""

    def place(self, start: int, end: int) -> Place | None:
        """The box around `text[start:end]`, on the page where it begins. None in a format without pages."""
        first = bisect_right(self.words, start, key=lambda word: word.end)
        last = bisect_right(self.words, end - 1, key=lambda word: word.start)
        return Place.around([word.place for word in self.words[first:last]])
