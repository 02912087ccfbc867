from collections import defaultdict

from pydantic import Field

import tokenloom


class NoRepeatNgram(tokenloom.Sampler):
    """Bans each token that would repeat a run of n tokens from the output or, by default, the prompt."""

    n: int = Field(3, ge=1, le=256)
    prompt: bool = True

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        stage = _Stage(self.n)
        for token in context.prompt if self.prompt else ():
            stage.accept(token)
        return stage


class _Stage:
    def __init__(self, n: int) -> None:
        self._n = n
        self._recent: tuple[int, ...] = ()
        self._followers: dict[tuple[int, ...], set[int]] = defaultdict(set)

    def accept(self, token: int) -> None:
        if len(self._recent) == self._n - 1:
            self._followers[self._recent].add(token)
            self._recent = (*self._recent, token)[1:]
        else:
            self._recent += (token,)

    def apply(self, candidates: tokenloom.Candidates) -> None:
        candidates.ban(list(self._followers.get(self._recent, ())))

    def vetoes(self, token: int) -> bool:
        return token in self._followers.get(self._recent, ())
