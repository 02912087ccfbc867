"""Stages that look only at the shape of the distribution."""

import math

import numpy as np

import tokenloom


class TopA(tokenloom.Sampler):
    """Keeps the tokens whose probability reaches a times the square of the largest."""

    a: float = tokenloom.option(0.2, "0 is off", ge=0, le=1)

    def apply(self, candidates: tokenloom.Candidates) -> None:
        probs = candidates.probs
        candidates.keep(probs >= self.a * probs.max() ** 2)


class TailFree(tokenloom.Sampler):
    """Cuts where the sorted probabilities have spent the share z of their curvature; 1 is off."""

    z: float = tokenloom.option(0.95, "the share of the absolute second differences to keep", gt=0, le=1)

    def apply(self, candidates: tokenloom.Candidates) -> None:
        if self.z == 1 or len(candidates) < 3:
            return
        candidates.sort()
        spent = np.abs(np.diff(candidates.probs, 2)).cumsum(dtype=np.float64)
        # With no curvature there is no tail. Otherwise the first difference is centred on the second token.
        if spent[-1] > 1e-6:
            candidates.keep_top_k(1 + int(np.count_nonzero(spent <= self.z * spent[-1])))


class Epsilon(tokenloom.Sampler):
    """Drops the tokens whose probability is under epsilon."""

    epsilon: float = tokenloom.option(3e-4, "the least probability; the best token always stays", ge=0, le=1)

    def apply(self, candidates: tokenloom.Candidates) -> None:
        probs = candidates.probs
        candidates.keep(probs >= min(self.epsilon, probs.max()))


class Eta(tokenloom.Sampler):
    """Like epsilon, with a lower cut-off where the entropy is high."""

    epsilon: float = tokenloom.option(
        9e-4, "the cut-off is min(epsilon, sqrt(epsilon) * exp(-entropy))", ge=0, le=1
    )

    def apply(self, candidates: tokenloom.Candidates) -> None:
        entropy = candidates.log_total() - float(candidates.probs @ candidates.logits)
        probs = candidates.probs
        cutoff = min(self.epsilon, math.sqrt(self.epsilon) * math.exp(-entropy), probs.max())
        candidates.keep(probs >= cutoff)


class Smoothing(tokenloom.Sampler):
    """Bends the logits into a parabola from the largest: near ties get nearer, the tail falls away.

    A logit `d` below the largest moves to `factor * d**2 * (3 - curve + (curve - 1) * d) / 2` below it.
    """

    factor: float = tokenloom.option(0.3, "how sharply the logits fall", gt=0, le=100)
    curve: float = tokenloom.option(1.0, "1 is quadratic, and more adds a cubic term", ge=1, le=3)

    def apply(self, candidates: tokenloom.Candidates) -> None:
        logits = candidates.logits
        peak = logits.max()
        gap = peak - logits
        logits[:] = peak - self.factor / 2 * gap**2 * (3 - self.curve + (self.curve - 1) * gap)
