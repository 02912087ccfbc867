from collections import defaultdict

import tokenloom

from .healing import is_healed


class NoRepeatNgram(tokenloom.Sampler):
    """Bans each token that would repeat a run of n tokens from the output or, by default, the prompt.

    Text that a grammar forces is then spelt with other tokens.
    """

    n: int = tokenloom.option(3, "the length of a run", ge=1, le=256)
    prompt: bool = tokenloom.option(True, "whether the prompt's runs count")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        stage = _Stage(self.n)
        prompt, healed = context.prompt if self.prompt else (), is_healed(context)
        for token in prompt[:-1] if healed else prompt:
            stage.accept(token)
        if healed:
            stage.spare(context.prompt[-1])
        return stage


class _Stage:
    def __init__(self, n: int) -> None:
        self._n = n
        self._recent: tuple[int, ...] = ()
        self._followers: dict[tuple[int, ...], set[int]] = defaultdict(set)
        self._spared: int | None = None

    def accept(self, token: int) -> None:
        self._spared = None
        if len(self._recent) == self._n - 1:
            self._followers[self._recent].add(token)
            self._recent = (*self._recent, token)[1:]
        else:
            self._recent += (token,)

    def spare(self, token: int) -> None:
        """Allows it next: to write the prompt's own end again repeats nothing."""
        self._spared = token

    def apply(self, candidates: tokenloom.Candidates) -> None:
        candidates.ban([token for token in self._followers.get(self._recent, ()) if token != self._spared])

    def vetoes(self, token: int) -> bool:
        return token != self._spared and token in self._followers.get(self._recent, ())
