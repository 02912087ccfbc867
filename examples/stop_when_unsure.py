"""Ends the output where even the best token is unlikely. Put it first: `[StopWhenUnsure(), "default"]`."""

import tokenloom


class StopWhenUnsure(tokenloom.Sampler):
    least: float = 0.2

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        return Doubt(self.least)


class Doubt:
    def __init__(self, least: float) -> None:
        self.least, self.best = least, 1.0

    def apply(self, candidates: tokenloom.Candidates) -> None:
        self.best = float(candidates.probs.max())

    def accept(self, token: int) -> tokenloom.Stop | None:
        best, self.best = self.best, 1.0
        return tokenloom.Stop(f"the best token had {best:.0%}") if best < self.least else None
