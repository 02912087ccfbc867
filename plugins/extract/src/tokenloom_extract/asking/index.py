"""What the model may write between two quotes: the runs of a text, or a list of entries."""

import json
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

import tokenloom

from ..page.layout import Cell, Parts, Span

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_ATOM = regex.compile(rf"(?V1)\s+|\d+(?:[.,]\d+)*|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+|\X")
_LINE_JOINS = (b" ", b", ", b"\\n")
_LONGEST_TOKEN, _LONGEST_TAIL = 32, 4
# JSON escapes this byte, so no entry holds it.
_WALL = b"\0"


class Cursor(NamedTuple):
    """One place where the written bytes occur."""

    earlier: Parts
    start: int
    """In the text, of the part that is being written."""
    at: int
    """In the index's bytes."""


class _Link(NamedTuple):
    at: int
    new_start: int | None
    """Where the next part starts, unless the text goes straight on."""


class Index:
    """Bytes as JSON spells them, and the places in them at which a value may start and end."""

    def __init__(self, vocab: tokenloom.Vocab, *, is_listed: bool) -> None:
        self.vocab, self.is_listed = vocab, is_listed
        self._data = bytearray()
        self._starts: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._links: dict[int, list[_Link]] = {}
        self._openings: dict[bytes, dict[int, list[Cursor]]] = {}

    @classmethod
    def of_cells(
        cls,
        vocab: tokenloom.Vocab,
        text: str,
        cells: Sequence[Cell],
        bounds: Span,
        starts: Container[int] | None = None,
    ) -> "Index":
        """A value may go on from a cell to the next one, or to the one below. A model writes that break
        in several ways, so a cell is held once after each."""
        index = cls(vocab, is_listed=False)
        heads: dict[Cell, list[int]] = defaultdict(list)
        tails: dict[Cell, list[int]] = defaultdict(list)
        for cell in cells:
            atoms = list(atoms_of(text, cell, bounds))
            for join in _LINE_JOINS[: 1 if cell is cells[0] else None]:
                heads[cell].append(len(index._data))
                index._data += join
                for atom in atoms:
                    if atom[0].isspace():
                        index._data += b" "
                    else:
                        may_start = join == _LINE_JOINS[0] and (starts is None or atom.start() in starts)
                        index._add(atom[0], atom.span(), may_start=may_start)
                tails[cell].append(len(index._data))
                index._data += _WALL
        for cell, following in pairwise(cells):
            links = [_Link(at, None) for at in heads[following][: 1 if following.line == cell.line else None]]
            if cell.below in heads and cell.below is not following:
                links += [_Link(at, cell.below.start) for at in heads[cell.below]]
            index._links |= dict.fromkeys(tails[cell], links)
        return index

    @classmethod
    def of_entries(cls, vocab: tokenloom.Vocab, entries: Iterable[tuple[str, Span]]) -> "Index":
        index = cls(vocab, is_listed=True)
        for text, span in entries:
            index._add(text, span, may_start=True)
            index._data += _WALL
        return index

    def __bool__(self) -> bool:
        return bool(self._starts)

    def _add(self, text: str, span: Span, *, may_start: bool) -> None:
        if may_start:
            self._starts[len(self._data)] = span[0]
        self._data += json.dumps(text, ensure_ascii=False)[1:-1].encode()
        self._ends[len(self._data)] = span[1]

    def openings(self, opening: bytes) -> dict[int, list[Cursor]]:
        """The first tokens: the opening quote, alone or with the value's first bytes."""
        if opening in self._openings:
            return self._openings[opening]
        moves = self._openings[opening] = defaultdict(list)
        for at, start in self._starts.items():
            for token in self.vocab.prefixes_of(opening + self._ahead(at)[:_LONGEST_TAIL]):
                if (taken := len(self.vocab.pieces[token]) - len(opening)) >= 0:
                    moves[token].append(Cursor((), start, at + taken))
        return moves

    def moves(self, cursors: Iterable[Cursor]) -> dict[int, list[Cursor]]:
        moves: dict[int, list[Cursor]] = defaultdict(list)
        for earlier, start, at in cursors:
            ahead = self._ahead(at)
            for token in self.vocab.prefixes_of(ahead):
                moves[token].append(Cursor(earlier, start, at + len(self.vocab.pieces[token])))
            for link in self._links.get(at + len(ahead), ()):
                done = earlier if link.new_start is None else (*earlier, (start, self._ends[at + len(ahead)]))
                for token in self.vocab.prefixes_of(ahead + self._ahead(link.at)):
                    if (taken := len(self.vocab.pieces[token]) - len(ahead)) > 0:
                        moves[token].append(Cursor(done, link.new_start or start, link.at + taken))
        return moves

    def closings(self, cursors: Iterable[Cursor]) -> Iterator[tuple[NDArray[np.intp], list[Parts]]]:
        """Tokens that end the value, such as `",` or `."}`, with the places that it then has."""
        closers = self.vocab.memo(_closers, lambda: _closers(self.vocab))
        places: dict[bytes, set[Parts]] = defaultdict(set)
        for earlier, start, at in cursors:
            ahead = self._ahead(at)
            for size in range(min(len(ahead), _LONGEST_TAIL) + 1):
                end = self._ends.get(at + size, -1)
                if end > start and ahead[:size] in closers:
                    places[ahead[:size]].add((*earlier, (start, end)))
        return ((closers[tail], sorted(found)) for tail, found in places.items())

    def entries(self, cursors: Iterable[Cursor]) -> list[tuple[Parts, ...]]:
        """In a list, the places of each entry that can still be written."""
        places: dict[bytes, list[Parts]] = defaultdict(list)
        for _, start, at in cursors:
            wall = self._data.index(_WALL, at)
            places[bytes(self._data[at:wall])].append(((start, self._ends[wall]),))
        return list(map(tuple, places.values()))

    def likely_rest(self, cursors: Iterable[Cursor]) -> list[int]:
        """The tokens towards the end of the cell, if all places agree on them."""
        rests = {self._ahead(cursor.at) for cursor in cursors}
        return self.vocab.longest_matches(*rests) if len(rests) == 1 else []

    def _ahead(self, at: int) -> bytes:
        return bytes(self._data[at : at + _LONGEST_TOKEN]).partition(_WALL)[0]


def atoms_of(text: str, cell: Cell, bounds: Span) -> Iterator["regex.Match[str]"]:
    """Words, numbers, marks and spaces. No value starts or ends inside one."""
    return _ATOM.finditer(text, max(cell.start, bounds[0]), min(cell.end, bounds[1]))


def opening_of(vocab: tokenloom.Vocab) -> bytes:
    """A value's quote with the space before it, if the vocabulary has them as one token."""
    return b' "' if len(vocab.longest_matches(b' "')) == 1 else b'"'


def starting_with(vocab: tokenloom.Vocab, *starts: bytes) -> NDArray[np.intp]:
    return vocab.memo(
        (starting_with, starts), lambda: np.flatnonzero([piece.startswith(starts) for piece in vocab.pieces])
    )


def _closers(vocab: tokenloom.Vocab) -> dict[bytes, NDArray[np.intp]]:
    """The tokens that hold a quote, by what comes before it."""
    tokens = defaultdict(list)
    for token, piece in enumerate(vocab.pieces):
        if b'"' in piece and token not in vocab.control_tokens:
            tokens[piece.partition(b'"')[0]].append(token)
    return {tail: np.array(each) for tail, each in tokens.items()}
