"""Lists of copied values. Each proposes runs of the text, and a run goes to the list that it suits best."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import regex

from ..asking.asker import Asker, Steps, together
from ..asking.probing import Score
from ..asking.prompting import spelled
from ..page.layout import Parts, overlap
from ..page.source import Source
from ..shapes import Node
from ..weighing.cues import LEAST_LOGPROB, place_cues, score_cues
from ..weighing.weights import Candidate, Cues, clipped
from .brief import Brief
from .claims import Claim
from .findings import LEAST_CHANCE, Finding, Found, Taken
from .passage import Passage, has_its_form
from .serial import LEAST_FIRST_ODDS, MOST_STRAYS, Serial

# A list is read past where the model would close it, since the weights judge each item afterwards.
_LEAST_ODDS = -1.5
_LEAST_LOGPROB, _LEAST_RUNNER_UP, _LEAST_OWN_KIND = -4.0, -2.5, -2.5
_LEAST_NEEDED_CHANCE = 0.02
_NEIGHBOURS = 8


@dataclass
class _Proposal:
    candidate: Candidate
    kind: str
    by: dict[Node, Cues] = field(default_factory=dict)
    """How each list came to it."""
    names: dict[Node, Score] = field(default_factory=dict)
    """How likely the model is to call it by each list's name."""

    @property
    def parts(self) -> Parts:
        return self.candidate.places[0]

    @property
    def demand(self) -> float:
        return sum(cues["probability"] for cues in self.by.values())


class Contest:
    def __init__(self, brief: Brief, source: Source, keys: Mapping[Node, str]) -> None:
        self._brief, self._source, self._keys = brief, source, keys
        self._items = {node: node.item for node in keys if node.item}
        self._proposals: dict[tuple[str, Parts], _Proposal] = {}
        self._first_odds = dict.fromkeys(keys, -10.0)
        self.claims = {node: Claim() for node in keys}
        """Once it is decided, all that each list might have taken."""

    def read(self, asker: Asker, passage: Passage) -> Steps[None]:
        yield from together(
            self._propose(Serial(self._brief, asker, passage), asker, node) for node in self._keys
        )
        yield from together(
            self._classify(asker, each) for each in self._proposals.values() if not each.names
        )

    def decide(self) -> dict[Node, Found]:
        items: dict[Node, list[Finding]] = {node: [] for node in self._keys}
        emptiness, taken = dict.fromkeys(self._keys, 1.0), Taken()
        for each, node in sorted(self._weighed(), key=lambda pair: -pair[0].chance):
            emptiness[node] *= 1 - each.chance
            self.claims[node].candidates.append(each)
            is_needed = len(items[node]) < node.schema.get("minItems", 0)
            least = _LEAST_NEEDED_CHANCE if is_needed else LEAST_CHANCE
            if each.chance > least and (parts := taken.take(node, each.places[:1])):
                items[node].append(Finding.of(each, parts, self._source.layout))
        return {
            node: [*sorted(found, key=lambda each: each.parts)] or Finding(None, emptiness[node])
            for node, found in items.items()
        }

    def _propose(self, serial: Serial, asker: Asker, node: Node) -> Steps[None]:
        """A list that keeps taking what the model calls something else has run out."""
        item, written, strays = self._items[node], list[str](), 0
        while strays < MOST_STRAYS:
            odds, more = yield from serial.goes_on(node, self._keys[node], written)
            if not written:
                self._first_odds[node] = max(self._first_odds[node], odds)
            if odds < (_LEAST_ODDS if written else LEAST_FIRST_ODDS):
                return
            options = (yield from serial.options(item, more)).candidates
            if not options or options[0].logprob < _LEAST_LOGPROB:
                return
            shared: Cues = {"goes on": odds, "items": math.log1p(len(written))}
            best = self._note(node, options[0], shared)
            for each in options[1:3]:
                if each.logprob > _LEAST_RUNNER_UP:
                    self._note(node, each, shared | {"runner-up": 1})
            if not best.names:
                yield from self._classify(asker, best)
            strays = strays + 1 if best.names[node].logprob < _LEAST_OWN_KIND and not node.overlapping else 0
            serial.used.append(best.parts)
            written.append(spelled(self._source.layout.phrase(*best.parts)))

    def _note(self, node: Node, candidate: Candidate, cues: Cues) -> _Proposal:
        kind, cues = self._items[node].kind, cues | score_cues(candidate.score)
        proposal = self._proposals.setdefault((kind, candidate.places[0]), _Proposal(candidate, kind))
        proposal.by[node] = max(cues, proposal.by.get(node, cues), key=lambda each: each["logprob"])
        return proposal

    def _classify(self, asker: Asker, proposal: _Proposal) -> Steps[None]:
        nodes = [node for node, item in self._items.items() if item.kind == proposal.kind]
        names = [sorted({node.name, _singular(node.name)}) for node in nodes]
        scores = yield from asker.kinds(self._source.layout.phrase(*proposal.parts), names)
        proposal.names = dict(zip(nodes, scores, strict=True))

    def _weighed(self) -> Iterator[tuple[Candidate, Node]]:
        proposals = sorted(self._proposals.values(), key=lambda each: each.parts)
        for index, proposal in enumerate(proposals):
            near = proposals[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS]
            around = sum(each.demand for each in near if overlap(each.parts, proposal.parts))
            options = {
                node: replace(proposal.candidate, cues=self._cues(node, proposal, around))
                for node in proposal.names
                if has_its_form(self._items[node], self._source, proposal.parts)
            }
            rivals = [node for node in options if not node.overlapping]
            for nodes in filter(None, [rivals, *([node] for node in options if node.overlapping)]):
                groups = ("member", "rival" if len(nodes) > 1 else "sole")
                self._brief.weights.weigh(groups, nodes, [options[node] for node in nodes])
            yield from ((each, node) for node, each in options.items())

    def _cues(self, node: Node, proposal: _Proposal, around: float) -> Cues:
        """`around` is the demand for all the runs that share its words."""
        name, first_odds = proposal.names[node], self._first_odds
        return {
            "value": 1,
            "kind": max(name.logprob, LEAST_LOGPROB),
            "kind probability": math.exp(min(name.logprob, 0)),
            "kind fit": clipped(name.fit),
            "has items": first_odds[node],
            "has items over the others": first_odds[node] - sum(first_odds.values()) / len(first_odds),
            "proposed": node in proposal.by,
            "best probability": max(cues["probability"] for cues in proposal.by.values()),
            "best end": max(cues["end"] for cues in proposal.by.values()),
            "wanted": math.log(proposal.demand + 0.01),
            "same ends": math.log((proposal.demand + 0.01) / (around + 0.01)),
            "lists": math.log(len(proposal.names)),
            **proposal.by.get(node, {}),
            **place_cues(self._source.layout, proposal.parts, self._items[node]),
        }


def _singular(name: str) -> str:
    """The model names one thing, and a list's name is often a plural."""
    return regex.sub(r"(?<=.)s\Z", "", regex.sub(r"ies\Z", "y", name))
