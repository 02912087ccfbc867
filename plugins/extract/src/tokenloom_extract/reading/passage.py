"""A piece of a document or a row of a table, and what the model may copy from it."""

from collections.abc import Iterator

import regex

import tokenloom

from ..asking.index import Index, atoms_of
from ..asking.probing import Probe
from ..page.layout import Parts, Span
from ..page.source import Source
from ..shapes import Node
from ..weighing.weights import Candidate

_CURRENCY = regex.compile(r"(?r)(?:\p{Sc} ?|\b\p{Lu}{2,3} ?)\Z")
_WORTH_COPYING = regex.compile(r"[\p{L}\p{N}\p{S}%]")
_LONGEST_MATCH = 24


def has_its_form(node: Node, source: Source, parts: Parts) -> bool:
    """A pattern or a format says what to look for. Bounds and lengths only judge what was found."""
    if node.kind != "string":
        return True
    text = source.layout.quote(parts)
    return bool(_WORTH_COPYING.search(text)) and (node.form is None or node.form.is_valid(text))


class Passage:
    def __init__(self, source: Source, bounds: Span, vocab: tokenloom.Vocab) -> None:
        self.source, self.bounds, self._vocab = source, bounds, vocab
        self.cells = source.layout.within(bounds)
        self._indexes: dict[Node | str, Index] = {}

    def index(self, node: Node) -> Index:
        key = node if node.kind == "label" or node.form else node.kind
        if key not in self._indexes:
            self._indexes[key] = self._index(node)
        return self._indexes[key]

    def candidates(self, node: Node, probe: Probe) -> Iterator[Candidate]:
        mentions = self.source.mentions_by_place(node)
        for places, score in probe.values.items():
            if node.kind == "label":
                yield Candidate(list(node.labels.values())[places[0][0][0]], [], score)
            elif node.kind == "string":
                yield Candidate(self.source.layout.quote(places[0]), list(places), score)
            else:
                known = {place: mentions[place] for place in places}
                yield Candidate(mentions[places[0]].value, list(places), score, known)

    def _index(self, node: Node) -> Index:
        if node.kind == "label":
            entries = [(label, (number, number + 1)) for number, label in enumerate(node.labels)]
            return Index.of_entries(self._vocab, entries)
        if node.is_parsed:
            return Index.of_entries(self._vocab, self._spellings(node))
        starts = {*self._starts(node)} if node.form else None
        return Index.of_cells(self._vocab, self.source.text, self.cells, self.bounds, starts or None)

    def _spellings(self, node: Node) -> Iterator[tuple[str, Span]]:
        """The model may copy an amount with its currency."""
        for start, end, *_ in self.source.mentions(node.kind, self.bounds):
            yield self.source.layout.phrase((start, end)), (start, end)
            if sign := _CURRENCY.search(self.source.text, max(start - 5, 0), start):
                yield self.source.layout.phrase((sign.start(), end)), (start, end)

    def _starts(self, node: Node) -> Iterator[int]:
        """Those of the short runs that have the field's form."""
        for cell in self.cells:
            atoms = [atom.span() for atom in atoms_of(self.source.text, cell, self.bounds)]
            for number, (start, _) in enumerate(atoms):
                runs = (((start, end),) for _, end in atoms[number : number + _LONGEST_MATCH])
                if any(has_its_form(node, self.source, parts) for parts in runs):
                    yield start
