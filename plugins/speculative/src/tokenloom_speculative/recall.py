"""Texts from outside a sequence that its output may repeat: earlier outputs, and the caller's prediction."""

from collections.abc import Callable, Sequence

import tokenloom

from .text_index import Match, TextIndex

MOST_TOKENS = 2**15
_NO_MATCH = Match(0, 0)


class Recall:
    """At the limit it keeps only the latest quarter. Each text opens with an end token, as its anchor."""

    def __init__(self, vocab: tokenloom.Vocab) -> None:
        self._vocab, self._anchor = vocab, sorted(vocab.end_tokens)[:1]
        self._tokens: list[int] = []
        self.index = TextIndex(vocab)

    def add(self, text: Sequence[int]) -> None:
        new = [*self._anchor, *text[:MOST_TOKENS]]
        if self._tokens and len(self._tokens) + len(new) > MOST_TOKENS:
            new, self._tokens = [*self._tokens[-MOST_TOKENS // 4 :], *new][-MOST_TOKENS:], []
            self.index = TextIndex(self._vocab)
        self._tokens += new
        self.index.extend(new)

    def start(self) -> Match:
        return self.index.advanced(_NO_MATCH, self._vocab.detokenize(self._anchor))


class Reading:
    """Where one sequence's output stands in a `Recall`."""

    def __init__(self, source: str, recall: Recall) -> None:
        self.source, self._recall = source, recall
        self.index: TextIndex | None = None
        self.match = _NO_MATCH

    def follow(self, new: bytes, tail: Callable[[], bytes]) -> None:
        """`tail` gives the end of the output, with `new`. It serves where the place was lost."""
        if self.index is not self._recall.index:
            self.index, self.match, new = self._recall.index, self._recall.start(), tail()
        self.match = self.index.advanced(self.match, new)
