from typing import NamedTuple

import tokenloom
from tokenloom import Branch

from .branches import (
    MAX_BREADTH,
    drop_default_cuts,
    drop_others,
    extend,
    has_failed,
    is_complete,
    per_length,
    require_survivor,
    takes_prose,
)


class _Move(NamedTuple):
    score: float
    branch: Branch
    token: int | None
    """None for a branch that has ended, and only keeps its place."""


def _score(branch: Branch, penalty: float) -> float:
    return per_length(branch.logprob, len(branch.context.history) + 1, penalty)


class Beam(tokenloom.Search):
    """Keeps the `n` likeliest texts at each choice.

    It ends when finished texts hold all places, or when `n` have finished and one of them leads. The default
    chain's top-k, top-p and min-p are off. Samplers that you ask for decide which tokens are tried, and do
    not change their scores.
    """

    n: int = tokenloom.option(4, "how many beams", ge=1, le=MAX_BREADTH)
    length_penalty: float | None = tokenloom.option(
        None, "0 ranks by the sum, and 1 by the mean (0 under a grammar, else 1)", ge=-8, le=8
    )

    @property
    def breadth(self) -> int:
        return self.n

    def configure(self, plan: tokenloom.Plan) -> None:
        drop_default_cuts(plan)
        # Beams draw nothing, and `temperature=0` would leave them one token to choose from.
        drawing = tuple(map(type, tokenloom.kit.parse_samplers("temperature,greedy", plan.model.registry)))
        plan.samplers = [stage for stage in plan.samplers if not isinstance(stage, drawing)]

    def run(self, root: Branch) -> tokenloom.kit.SearchSteps:
        # What a grammar imposes costs every beam alike, and a mean would reward padding that dilutes it.
        penalty = float(takes_prose(root.plan)) if self.length_penalty is None else self.length_penalty
        live, ended = [root], list[tuple[Branch, float]]()
        while live:
            yield live
            require_survivor([*live, *dict(ended)])
            before = [*live, *dict(ended)]
            ended += [(each, _score(each, penalty)) for each in live if each.outcome and not has_failed(each)]
            ended = sorted(ended, key=lambda each: (not is_complete(each[0]), -each[1]))[: self.n]
            moves = self._best_moves([branch for branch in live if branch.outcome is None], ended, penalty)
            drop_others(before, kept=[*dict(moves), *dict(ended)])
            live = extend(moves)
        return ended

    def _best_moves(
        self, live: list[Branch], ended: list[tuple[Branch, float]], penalty: float
    ) -> list[tuple[Branch, int]]:
        """Complete texts compete for the places, so the beam narrows as good ones are found."""
        moves = [_Move(score, branch, None) for branch, score in ended if is_complete(branch)]
        is_full = len(moves) == self.n
        for branch in live:
            logprob, length = branch.logprob, len(branch.context.history) + 1
            moves += [
                _Move(per_length(logprob + choice.logprob, length, penalty), branch, choice.token)
                for choice in branch.choices(self.n)
            ]
        best = sorted(moves, key=lambda move: -move.score)[: self.n]
        if is_full and best[0].token is None:
            return []
        return [(branch, token) for _, branch, token in best if token is not None]
