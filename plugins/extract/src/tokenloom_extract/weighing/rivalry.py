"""Fields compete for words: what one field wants says something of the others."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..page.layout import Parts, overlap
from ..shapes import Node
from .weights import Candidate, Cues

_MOST_VALUES = 8
_LEAST_WORTH = 0.12
_MOST_STEPS = 5_000


class Rivalry:
    def __init__(self, claims: Mapping[Node, Sequence[Candidate]], presence: Mapping[Node, float]) -> None:
        self._presence = presence
        self._wants: dict[Parts, dict[Node, float]] = defaultdict(dict)
        self._around: dict[Parts, dict[Node, float]] = {}
        bids: dict[Node, list[tuple[float, Parts]]] = defaultdict(list)
        for node, candidates in claims.items():
            for each in candidates[:_MOST_VALUES]:
                if each.score and each.places:
                    self._wants[min(each.places)][node] = math.exp(each.logprob)
                    gain = math.exp(each.score.own_logprob) - _LEAST_WORTH
                    bids[node] += [(gain, min(each.places))] * (gain > 0)
        self._best = _best_set({node: sorted(each, reverse=True) for node, each in bids.items() if each})

    def cues(self, node: Node, candidate: Candidate) -> Cues:
        parts = min(candidate.places)
        if parts not in self._around:
            self._around[parts] = defaultdict(float)
            for wants in (wants for other, wants in self._wants.items() if overlap(parts, other)):
                for other, mass in wants.items():
                    self._around[parts][other] += mass
        around, same = self._around[parts], sum(self._wants.get(parts, {}).values())
        rivals = [mass * self._presence[other] for other, mass in around.items() if are_rivals(node, other)]
        own = around.get(node, 0) * self._presence[node]
        return {
            "support": math.log(around.get(node, 0) + 0.01),
            "share": math.log((own + 1e-3) / (own + sum(rivals) + 1e-3)),
            "lead": math.log((own + 0.01) / (max(rivals, default=0) + 0.01)),
            "same ends": math.log((same + 0.003) / (sum(around.values()) + 0.03)),
            "wanted": math.log(same + 0.01),
            "in the best set": self._best.get(node) == parts,
            "near the best set": overlap(self._best.get(node, ()), parts),
            "another's in the best set": any(
                are_rivals(node, other) and overlap(parts, taken) for other, taken in self._best.items()
            ),
        }


def are_rivals(first: Node, second: Node) -> bool:
    return first is not second and not (first.overlapping or second.overlapping)


def _best_set(bids: Mapping[Node, Sequence[tuple[float, Parts]]]) -> dict[Node, Parts]:
    """The most gain with no words shared, by branch and bound. Its first answer is the greedy one."""
    nodes = sorted(bids, key=lambda node: -bids[node][0][0])
    hopes = [bids[node][0][0] for node in nodes]
    best: tuple[Parts, ...] = ()
    best_total = -math.inf
    stack: list[tuple[float, tuple[Parts, ...]]] = [(0.0, ())]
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
        stack.append((total, (*taken, ())))
        for gain, parts in reversed(bids[node]):
            if not any(
                overlap(parts, each) and are_rivals(node, other)
                for other, each in zip(nodes, taken, strict=False)
            ):
                stack.append((total + gain, (*taken, parts)))
    return dict(zip(nodes, best, strict=False))
