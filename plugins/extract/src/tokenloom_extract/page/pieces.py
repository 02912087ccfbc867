"""A long text as overlapping pieces."""

from collections.abc import Iterator

import regex

import tokenloom

from .layout import Span

_OVERLAP = 1 / 8
_MOST_CHARACTERS_A_TOKEN = 8
_BREAKS = [regex.compile(mark) for mark in (r"\n\s*", r"[.!?]\s+|[。！？]", r"\s+")]


def pieces_of(text: str, vocab: tokenloom.Vocab, most_tokens: int) -> Iterator[Span]:
    """Each has at most so many tokens, and ends with a line, a sentence or a word where it can."""
    start = 0
    while True:
        size = min(len(text) - start, most_tokens * _MOST_CHARACTERS_A_TOKEN)
        while (count := len(vocab.tokenize(text[start : start + size]))) > most_tokens:
            size = max(min(size * most_tokens // count, size - 1), 1)
        if start + size == len(text):
            yield start, len(text)
            return
        margin = int(size * _OVERLAP)
        end = _break_in(text, start + size - margin, start + size)
        yield start, end
        start = _break_in(text, end - 2 * margin, end - margin)


def _break_in(text: str, first: int, last: int) -> int:
    for pattern in _BREAKS:
        if found := list(pattern.finditer(text, first, last)):
            return int(found[-1].end())
    return last
