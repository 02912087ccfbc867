"""Sequential Monte Carlo. A mask alone renormalizes each token, and so overrates texts that the grammar
had to drag along. Weighting by what the model gave each text, and resampling, takes that bias out.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import tokenloom
from tokenloom import Branch

from .branches import (
    MAX_BREADTH,
    drop_default_cuts,
    drop_others,
    extend,
    has_failed,
    is_complete,
    note,
    require_survivor,
)


class _Particle(NamedTuple):
    branch: Branch
    """Particles with the same tokens share one."""
    offset: float
    """Its log-weight, less its branch's log-probability."""


class Smc(tokenloom.Search):
    """Samples the model's own distribution over valid texts, ever more exactly as `n` grows.

    A candidate's score is its share of the weight. `log_evidence` in `notes["search"]` estimates the
    log-probability that the model would write a valid text unaided.

    The default chain's top-k, top-p, min-p and temperature are off. A temperature that you set changes only
    where particles look, since the weights undo it. A cut such as top-k removes texts. Forced text is weighed
    only in its usual tokenization, and the weights are approximate where the schema guard refuses a token
    that the mask allowed.
    """

    n: int = tokenloom.option(8, "how many particles", ge=1, le=MAX_BREADTH)
    resample_below: float = tokenloom.option(
        0.5, "resample when the effective share of particles falls under this", ge=0, le=1
    )

    @property
    def breadth(self) -> int:
        return self.n

    def configure(self, plan: tokenloom.Plan) -> None:
        drop_default_cuts(plan)

    def run(self, root: Branch) -> tokenloom.kit.SearchSteps:
        random = np.random.default_rng(root.context.seed)
        particles = [_Particle(root, 0.0)] * self.n
        while True:
            yield (branches := list(dict(particles)))
            require_survivor(branches)
            if all(branch.outcome is not None for branch in branches):
                return _drawn(particles, random)
            logprobs = {branch: branch.logprob for branch in branches}
            weights = _log_weights(particles, logprobs)
            total = float(np.logaddexp.reduce(weights))
            shares = np.exp(weights - total)
            if 1 / (shares @ shares) < self.resample_below * self.n:
                # Systematic resampling: one draw, and evenly spaced points from there.
                points = (random.random() + np.arange(self.n)) / self.n
                sums = np.cumsum(shares)
                kept = [
                    particles[index].branch for index in np.searchsorted(sums / sums[-1], points, "right")
                ]
                particles = [_Particle(each, total - np.log(self.n) - logprobs[each]) for each in kept]
                drop_others(branches, kept)
            particles = _advanced(particles)


def _log_weights(particles: list[_Particle], logprobs: dict[Branch, float]) -> NDArray[np.float64]:
    """An output that has failed or was cut short has no weight, unless no other has any."""
    usable = {each for each in logprobs if each.outcome is None or is_complete(each)}
    usable = usable or {each for each in logprobs if not has_failed(each)}
    return np.array([logprobs[each] + offset if each in usable else -np.inf for each, offset in particles])


def _advanced(particles: list[_Particle]) -> list[_Particle]:
    draws = {i: branch.draw(i) for i, (branch, _) in enumerate(particles) if branch.outcome is None}
    moves = list(dict.fromkeys((particles[index].branch, draw.token) for index, draw in draws.items()))
    children = dict(zip(moves, extend(moves), strict=True))
    return [
        _Particle(children[branch, draws[index].token], offset - draws[index].chain_logprob)
        if index in draws
        else _Particle(branch, offset)
        for index, (branch, offset) in enumerate(particles)
    ]


def _drawn(particles: list[_Particle], random: np.random.Generator) -> tokenloom.kit.Ranking:
    """Each text with its share of the weight, in the order of draws without replacement."""
    weights = _log_weights(particles, {branch: branch.logprob for branch in dict(particles)})
    total = float(np.logaddexp.reduce(weights))
    texts: dict[tuple[str, ...], list[tuple[Branch, float]]] = defaultdict(list)
    for (branch, _), weight in zip(particles, weights, strict=True):
        if isinstance(branch.outcome, tokenloom.Result) and weight > -np.inf:
            texts[branch.outcome.text, *branch.outcome.channels.values()].append((branch, weight - total))
            note(branch, log_evidence=total - float(np.log(len(particles))))
    shares = [(same[0][0], np.logaddexp.reduce([weight for _, weight in same])) for same in texts.values()]
    shares.sort(key=lambda each: -(each[1] + random.gumbel()))
    return [(branch, float(np.exp(share))) for branch, share in shares]
