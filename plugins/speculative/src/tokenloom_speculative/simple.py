from collections.abc import Sequence

from pydantic import Field

import tokenloom

from .base import Follower


def ngram_simple(history: Sequence[int], sampled: int, n: int = 12, m: int = 48) -> list[int]:
    """Up to m tokens that followed the latest earlier occurrence of the last n, `sampled` included."""
    if n < 1 or m < 1:
        raise tokenloom.OptionError("n and m must be at least 1")
    key = [*history[len(history) - n + 1 :], sampled]
    starts = range(len(history) - n - 1, 0, -1)
    start = next((start for start in starts if list(history[start : start + n]) == key), None)
    return _continuation(history, len(history), start, n, m)


def _continuation(tokens: Sequence[int], length: int, start: int | None, n: int, m: int) -> list[int]:
    """As in llama.cpp, a short history or fewer than n tokens to copy gives no draft."""
    if start is None or length <= n + m + 1:
        return []
    following = list(tokens[start + n : min(start + n + m, length)])
    return following if len(following) >= n else []


class NgramSimple(tokenloom.Drafter):
    """Drafts the m tokens that followed the last n tokens before."""

    n: int = Field(12, ge=1, le=1024)
    m: int = Field(48, ge=1, le=1024)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        if self.m < self.n:
            raise tokenloom.OptionError("ngram_simple drafts at least n tokens, so m must not be less than n")
        return _State(context, self.n, self.m)


class _State(Follower):
    """Gives the function's drafts from an index, where the function searches."""

    def __init__(self, context: tokenloom.DraftContext, n: int, m: int) -> None:
        super().__init__(context)
        self._n, self._m = n, m
        self._latest: dict[int, int] = {}
        self._unindexed = 1

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        self.catch_up()
        tokens, n = self.tokens, self._n
        while self._unindexed < len(tokens) - 1 - n:
            self._latest[hash(tuple(tokens[self._unindexed : self._unindexed + n]))] = self._unindexed
            self._unindexed += 1
        start = self._latest.get(hash(tuple(tokens[-n:])))
        return self.through_grammar(_continuation(tokens, len(tokens) - 1, start, n, self._m), room.limit)
