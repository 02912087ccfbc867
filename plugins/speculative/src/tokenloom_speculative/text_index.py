"""The longest end of a text that occurred in it before, at constant amortized work for each byte."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import tokenloom

_FOLLOWING_BYTES = 24
# These keep the search for a word within microseconds.
_SEARCHED_BYTES, _MOST_OCCURRENCES = 2**14, 32


class Match(NamedTuple):
    state: int
    length: int
    """In bytes."""


class Place(NamedTuple):
    """Where the text's end occurred before."""

    end: int
    length: int
    is_ambiguous: bool
    """Whether it went on in more than one way."""


class TextIndex:
    """A suffix automaton over the bytes of a token sequence. Working on bytes finds a copy whose
    tokens differ, as when a value follows a quote in the output and a space in the prompt."""

    def __init__(self, vocab: tokenloom.Vocab) -> None:
        self._vocab = vocab
        self.text = bytearray()
        self._tokens, self._token_starts = array("i"), array("i")
        self.followers: dict[int, int] = {}
        """The token that last came after each."""
        # For each state: its moves by byte, its longest suffix in another state, the length of its
        # longest text, and where that text first ended.
        self._moves: list[dict[int, int]] = [{}]
        self._links, self._lengths, self._ends = array("i", [-1]), array("i", [0]), array("i", [0])
        self._last = 0

    def extend(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            if self._tokens:
                self.followers[self._tokens[-1]] = token
            self._tokens.append(token)
            self._token_starts.append(len(self.text))
            for byte in self._vocab.pieces[token]:
                self._append(byte)

    def match(self) -> Match:
        state = max(self._links[self._last], 0)
        return Match(state, self._lengths[state])

    def advanced(self, match: Match, data: bytes) -> Match:
        """The match if `data` were to follow. Nothing is indexed."""
        state, length = match
        for byte in data:
            while state and byte not in self._moves[state]:
                state = self._links[state]
                length = self._lengths[state]
            state = self._moves[state].get(byte, 0)
            length = length + 1 if state else 0
        return Match(state, length)

    def place_of(self, match: Match) -> Place:
        """Its first occurrence."""
        return Place(self._ends[match.state], match.length, len(self._moves[match.state]) > 1)

    def latest_word(self, start: bytes, n_tokens: int) -> Place | None:
        """The last word that has this start, within the first `n_tokens`."""
        stop = self._token_starts[n_tokens] if n_tokens < len(self._tokens) else len(self.text)
        floor, ends = max(stop - _SEARCHED_BYTES, 0), list[int]()
        for _ in range(_MOST_OCCURRENCES):
            if len(ends) == 2 or (at := self.text.rfind(start, floor, stop)) < 0:
                break
            if not self.text[max(at - 1, 0) : at].isalnum():
                ends.append(at + len(start))
            stop = at + len(start) - 1
        following = {bytes(self.text[end : end + 1]) for end in ends}
        return Place(ends[0], len(start), len(following) > 1) if ends else None

    def following(self, place: Place) -> bytes:
        """The start of the text that followed."""
        return bytes(self.text[place.end : place.end + _FOLLOWING_BYTES])

    def next_token(self, place: Place, *, roughly: bool = False) -> int | None:
        """The first token of the following text: as it was written, if a token began there.

        Otherwise the tokenizer decides, or with `roughly` the longest token, which is much quicker.
        """
        offset = place.end
        if not place.length or offset == len(self.text):
            return None
        index = bisect_left(self._token_starts, offset)
        if index < len(self._tokens) and self._token_starts[index] == offset:
            return self._tokens[index]
        if roughly:
            return next(iter(self._vocab.prefixes_of(self.following(place))), None)
        try:
            return self._vocab.tokenize(self.following(place))[0]
        except tokenloom.OptionError:
            return None

    def _append(self, byte: int) -> None:
        moves, links, lengths = self._moves, self._links, self._lengths
        self.text.append(byte)
        state, new = self._last, self._add_state({}, 0, len(self.text), len(self.text))
        self._last = new
        while state >= 0 and byte not in moves[state]:
            moves[state][byte] = new
            state = links[state]
        if state < 0:
            return
        target = moves[state][byte]
        if lengths[target] == lengths[state] + 1:
            links[new] = target
            return
        clone = self._add_state(moves[target].copy(), links[target], lengths[state] + 1, self._ends[target])
        links[target] = links[new] = clone
        while state >= 0 and moves[state][byte] == target:
            moves[state][byte] = clone
            state = links[state]

    def _add_state(self, moves: dict[int, int], link: int, length: int, end: int) -> int:
        self._moves.append(moves)
        self._links.append(link)
        self._lengths.append(length)
        self._ends.append(end)
        return len(self._moves) - 1
