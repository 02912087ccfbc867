"""What the model may write between two quotes: the runs of a text, or a list of entries."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import regex
from numpy.typing import NDArray

import tokenloom

from .parsing import Span

Cursors = list[tuple[int, int]]
"""For each place where the written bytes occur: where they start, and where they have got to."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_ATOM = regex.compile(rf"(?V1)\s+|\d+(?:[.,]\d+)*|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+|\X")
_LINE_JOINS = (b" ", b", ", b"\\n")
_LONGEST_TOKEN, _LONGEST_TAIL = 32, 4
# JSON escapes this byte, so no entry holds it.
_WALL = b"\0"


class Index:
    """Bytes as JSON spells them, and the places in them at which a value may start and end."""

    def __init__(self, vocab: tokenloom.Vocab, *, is_listed: bool) -> None:
        self.vocab, self.is_listed = vocab, is_listed
        self._data = bytearray()
        self._starts: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._openings: dict[bytes, dict[int, Cursors]] = {}

    @classmethod
    def of_text(cls, vocab: tokenloom.Vocab, text: str) -> "Index":
        """A model writes a line break in several ways, so a text with one is held once for each."""
        index, atoms = cls(vocab, is_listed=False), list(_ATOM.finditer(text.rstrip()))
        for join in _LINE_JOINS if "\n" in text else _LINE_JOINS[:1]:
            for atom in atoms:
                if atom[0].isspace():
                    index._data += join if "\n" in atom[0] else b" "
                else:
                    index._add(atom[0], atom.span())
            index._data += _WALL
        return index

    @classmethod
    def of_entries(cls, vocab: tokenloom.Vocab, entries: Iterable[tuple[str, Span]]) -> "Index":
        index = cls(vocab, is_listed=True)
        for text, span in entries:
            index._add(text, span)
            index._data += _WALL
        return index

    def _add(self, text: str, span: Span) -> None:
        self._starts[len(self._data)] = span[0]
        self._data += json.dumps(text, ensure_ascii=False)[1:-1].encode()
        self._ends[len(self._data)] = span[1]

    def openings(self, opening: bytes) -> dict[int, Cursors]:
        """The first tokens: the opening quote, alone or with the value's first bytes."""
        if opening in self._openings:
            return self._openings[opening]
        moves = self._openings[opening] = defaultdict(list)
        for start in self._starts:
            for token in self.vocab.prefixes_of(opening + self._ahead(start)[:_LONGEST_TAIL]):
                if (taken := len(self.vocab.pieces[token]) - len(opening)) >= 0:
                    moves[token].append((start, start + taken))
        return moves

    def moves(self, cursors: Cursors) -> dict[int, Cursors]:
        moves: dict[int, Cursors] = defaultdict(list)
        for start, at in cursors:
            for token in self.vocab.prefixes_of(self._ahead(at)):
                moves[token].append((start, at + len(self.vocab.pieces[token])))
        return moves

    def closings(self, cursors: Cursors) -> Iterator[tuple[NDArray[np.intp], list[Span]]]:
        """Tokens that end the value, such as `",` or `."}`, with the spans that it then has."""
        closers = self.vocab.memo(_closers, lambda: _closers(self.vocab))
        spans: dict[bytes, set[Span]] = defaultdict(set)
        for start, at in cursors:
            ahead = self._ahead(at)
            for size in range(min(len(ahead), _LONGEST_TAIL) + 1):
                is_end = at + size in self._ends and (self.is_listed or at + size > start)
                if is_end and ahead[:size] in closers:
                    spans[ahead[:size]].add((self._starts[start], self._ends[at + size]))
        return ((closers[tail], sorted(found)) for tail, found in spans.items())

    def certain_rest(self, cursors: Cursors) -> list[int]:
        """The tokens to the end of the entry, if only one is left."""
        rests = {self._ahead(at) for _, at in cursors} if self.is_listed else ()
        return self.vocab.longest_matches(*rests) if len(rests) == 1 else []

    def _ahead(self, at: int) -> bytes:
        return bytes(self._data[at : at + _LONGEST_TOKEN]).partition(_WALL)[0]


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
