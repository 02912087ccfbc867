"""A document with its layout, its values and their sums."""

from bisect import bisect_left
from functools import cached_property

from tokenloom_documents import Document
from tokenloom_values import Conventions, Mention, Values

from ..shapes import Node
from .layout import Layout, Parts, Span
from .sums import Sums


class Source:
    def __init__(self, document: Document, conventions: Conventions) -> None:
        self.document, self.text, self.layout = document, document.text, Layout(document)
        self.values = Values(document.text, conventions)
        self._places: dict[str, dict[Parts, Mention]] = {}

    @cached_property
    def sums(self) -> Sums:
        return Sums(self.layout, self.values.find("decimal"))

    @cached_property
    def days(self) -> dict[str, int]:
        """Each date, with the number of other dates that come before its first mention."""
        days = dict.fromkeys(each.value for each in self.values.find("date"))
        return {day: rank for rank, day in enumerate(days)}

    def mentions(self, kind: str, bounds: Span) -> list[Mention]:
        """Those that start within the bounds. They are whole, also if they end beyond."""
        found = self.values.find(kind)
        first, last = (bisect_left(found, place, key=lambda each: each.start) for place in bounds)
        return found[first:last]

    def mentions_by_place(self, node: Node) -> dict[Parts, Mention]:
        """All that a field of numbers, dates or times may be."""
        if node.is_parsed and node.kind not in self._places:
            self._places[node.kind] = {((it.start, it.end),): it for it in self.values.find(node.kind)}
        return self._places.get(node.kind, {})

    def lines_from_a_date(self, place: int) -> int:
        """From the nearest of the first few."""
        line, dates = self.layout.line_at(place), self.values.find("date")[:4]
        return min((abs(line - self.layout.line_at(each.start)) for each in dates), default=3)
