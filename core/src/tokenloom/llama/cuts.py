"""The cuts that can read the logits directly when they open a chain."""

from __future__ import annotations

from typing import Self

from pydantic import Field

import tokenloom


class Greedy(tokenloom.Sampler):
    """Keeps only the likeliest token."""

    def apply(self, candidates: tokenloom.Candidates) -> None:
        candidates.keep_top_k(1)


class TopK(tokenloom.Sampler):
    """Keeps the k likeliest tokens; 0 keeps all."""

    k: int = Field(40, ge=0, description="how many to keep")

    def start(self, context: tokenloom.SequenceContext) -> Self | None:
        return self if self.k else None

    def apply(self, candidates: tokenloom.Candidates) -> None:
        candidates.keep_top_k(self.k or candidates.n_vocab)


class TopP(tokenloom.Sampler):
    """Keeps the fewest tokens whose probabilities reach p."""

    p: float = Field(0.95, ge=0, le=1, description="the probability mass to keep; 1 is off")
    min_keep: int = Field(0, ge=0, description="the fewest tokens to leave")

    def apply(self, candidates: tokenloom.Candidates) -> None:
        candidates.keep_top_p(self.p, self.min_keep)


class MinP(tokenloom.Sampler):
    """Keeps the tokens at least p times as likely as the likeliest."""

    p: float = Field(0.05, ge=0, le=1, description="a share of the best token's probability; 0 is off")
    min_keep: int = Field(0, ge=0, description="the fewest tokens to leave")

    def apply(self, candidates: tokenloom.Candidates) -> None:
        candidates.keep_min_p(self.p, self.min_keep)
