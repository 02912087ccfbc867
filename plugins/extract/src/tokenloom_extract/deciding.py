"""Which field gets which words, which fields are absent, and how sure that is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .parsing import Span
from .shapes import Node

LEAST_SCORE = -2.0
"""Under it, an optional field is absent."""
_NULL_WEIGHT = 0.25
_NEEDED_BONUS = 1000.0
_MOST_RIVALS = 8
_MOST_STEPS = 20_000


@dataclass(frozen=True)
class Finding:
    value: Any
    span: Span | None
    score: float
    """The log-probability that the field has this value, if it has any."""
    note: str | None = None
    null_logit: float = -math.inf
    share: float = 1.0
    """Its part of all the claims on its words."""

    @property
    def confidence(self) -> float:
        presence = 1 / (1 + math.exp(min(self.null_logit, 100)))
        return min(math.exp(self.score) * self.share * math.pow(presence, _NULL_WEIGHT), 1.0)


def overlap(first: Span | None, second: Span | None) -> bool:
    return first is not None and second is not None and first[0] < second[1] and second[0] < first[1]


def assign(claims: Mapping[Node, Sequence[Finding]]) -> dict[Node, Finding]:
    """The best set of findings in which no two share words. A needed field shares them if it must."""
    ranked = {
        node: sorted(
            (each for each in found if node.is_certain or each.score > LEAST_SCORE),
            key=lambda each: -each.score,
        )[:_MOST_RIVALS]
        for node, found in claims.items()
    }
    ranked = {node: found for node, found in ranked.items() if found}
    rivals = {node: found for node, found in ranked.items() if found[0].span and not node.overlapping}
    chosen = _best_set(rivals)
    for node, found in ranked.items():
        if node not in rivals or node.is_certain:
            chosen.setdefault(node, found[0])
    return {node: _with_share(node, finding, rivals) for node, finding in chosen.items()}


def _with_share(node: Node, finding: Finding, rivals: Mapping[Node, Sequence[Finding]]) -> Finding:
    others = [each for other, found in rivals.items() if other is not node for each in found]
    against = [each.score for each in others if node in rivals and overlap(each.span, finding.span)]
    own = math.exp(max(finding.score, -100))
    return replace(finding, share=own / (own + sum(map(math.exp, against))))


def _best_set(claims: Mapping[Node, Sequence[Finding]]) -> dict[Node, Finding]:
    """Branch and bound. Its first answer is the greedy one, so a cut search is still a fair one."""

    def gain(node: Node, finding: Finding) -> float:
        return math.exp(finding.score) - math.exp(LEAST_SCORE) + _NEEDED_BONUS * (node.is_certain)

    nodes = sorted(claims, key=lambda node: -gain(node, claims[node][0]))
    hopes = [gain(node, claims[node][0]) for node in nodes]
    best: tuple[Finding | None, ...] = ()
    best_total = -math.inf
    stack: list[tuple[float, tuple[Finding | None, ...]]] = [(0.0, ())]
    for _ in range(_MOST_STEPS):
        if not stack:
            break
        total, taken = stack.pop()
        if total + sum(hopes[len(taken) :]) <= best_total:
            continue
        if len(taken) == len(nodes):
            best, best_total = taken, total
            continue
        node = nodes[len(taken)]
        stack.append((total, (*taken, None)))
        for finding in reversed(claims[node]):
            if not any(other and overlap(other.span, finding.span) for other in taken):
                stack.append((total + gain(node, finding), (*taken, finding)))
    return {node: finding for node, finding in zip(nodes, best, strict=True) if finding}
