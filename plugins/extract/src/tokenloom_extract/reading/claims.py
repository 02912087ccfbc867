"""All that may be a field's value, as the model proposes it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal

import numpy as np

from ..asking.asker import Asker, Steps, spaced, together
from ..asking.probing import Score
from ..page.layout import Parts
from ..shapes import NUMBER_KINDS, Node
from ..weighing.cues import label_of
from ..weighing.weights import Candidate, clipped
from .brief import Brief, Leaning
from .passage import Passage, has_its_form

_MOST_CANDIDATES = 10
# Under it, the model had nothing of the text in mind.
_LEAST_FIT = -16.0
_LEANING_SHARE = 0.5
_LEAST_CLASSIFIED, _MOST_CLASSIFIED, _MOST_NAMES = math.log(0.15), 12, 32


@dataclass
class Claim:
    """What the model made of a field in one passage."""

    null_logit: float = math.inf
    candidates: list[Candidate] = field(default_factory=list)
    """The likeliest first."""
    kinds: dict[Parts, Score] = field(default_factory=dict)
    """For a phrase, how likely the model is to call it by the field's name."""
    blank_null_logit: float = 0.0
    """The same as `null_logit`, for an empty text."""

    def suggest(self, node: Node, passage: Passage, more: Iterable[Parts]) -> None:
        """Adds runs of the text that the model did not come to."""
        known, (first, last) = {place for each in self.candidates for place in each.places}, passage.bounds
        new = [
            Candidate(passage.source.layout.quote(parts), [parts])
            for parts in dict.fromkeys(more)
            if parts not in known and first <= parts[0][0] and parts[-1][1] <= last
            if has_its_form(node, passage.source, parts)
        ]
        self.candidates = _merged(node, self.candidates + new)


def claim(
    brief: Brief,
    asker: Asker,
    passage: Passage,
    node: Node,
    key: str,
    *,
    rounds: int = 3,
    is_free: Callable[[Parts], bool] = lambda parts: True,
) -> Steps[Claim]:
    """`key` is the answer up to the field's value."""
    if node.kind == "boolean":
        true, false, null = (spaced(key) + word for word in ("true", "false", "null"))
        absent, odds = yield from together([asker.odds(null, [true, false]), asker.odds(true, [false])])
        scores = {True: Score(-float(np.logaddexp(0, -odds))), False: Score(-float(np.logaddexp(0, odds)))}
        return Claim(absent, _merged(node, [Candidate(value, [], score) for value, score in scores.items()]))
    if node.kind == "free":
        absent = -math.inf if node.is_certain else (yield from asker.null_odds(key))
        if absent > 0:
            return Claim(absent)
        value, logprob = yield from asker.write(key, brief.grammars[node])
        return Claim(absent, [Candidate(value, [], Score(logprob))])
    if not (index := passage.index(node)):
        return Claim()

    def admits(parts: Parts) -> bool:
        return node.kind == "label" or (has_its_form(node, passage.source, parts) and is_free(parts))

    probe = yield from asker.probe(key, index, rounds, admits)
    found = list(passage.candidates(node, probe))
    if node.is_copied and not node.is_certain:
        found = [each for each in found if each.score and each.score.worst_fit > _LEAST_FIT]
    return Claim(probe.null_logit, _merged(node, found))


def discount_leaning(brief: Brief, asker: Asker, passage: Passage, node: Node, found: Claim) -> Steps[None]:
    """A model favours null or a label for some fields, whatever the text says. An empty text shows it."""
    if node not in brief.leanings:
        empty, key = replace(asker, prompt=brief.prompter.prompt("N/A", is_form=False)), brief.keys[node]
        if node.is_copied:
            blank = Claim((yield from empty.null_odds(key)))
        else:
            blank = yield from claim(brief, empty, passage, node, key)
        labels = {repr(each.value): each.logprob for each in blank.candidates}
        brief.leanings[node] = Leaning(blank.null_logit, labels)
    leaning = brief.leanings[node]
    found.blank_null_logit = clipped(leaning.null_logit)
    if not node.is_copied:
        found.null_logit -= _LEANING_SHARE * found.blank_null_logit
        for each in found.candidates:
            each.add_logprob(-_LEANING_SHARE * clipped(leaning.labels.get(repr(each.value), -math.inf)))
        total = float(np.logaddexp.reduce([each.logprob for each in found.candidates]))
        for each in found.candidates:
            each.add_logprob(-total)
        found.candidates.sort(key=lambda each: -each.logprob)


def classify(asker: Asker, passage: Passage, claims: Mapping[Node, Claim]) -> Steps[None]:
    """Asks the other way round: which field is this phrase? That brings in what the model knows."""
    layout, nodes = passage.source.layout, [node for node in claims if node.is_copied]
    if len(nodes) > _MOST_NAMES:
        return
    phrases: dict[Parts, str] = {}
    for each in (each for node in nodes for each in claims[node].candidates):
        if each.logprob > _LEAST_CLASSIFIED and len(phrases) < _MOST_CLASSIFIED:
            parts = each.places[0]
            # A figure says little without the word before it.
            before = label_of(layout, parts[0][0]).split()[-1:] if each.mentions else []
            phrases[parts] = " ".join([*before, layout.phrase(*parts)])
    names = [[node.name] for node in nodes]
    answers = yield from together(asker.kinds(phrase, names) for phrase in phrases.values())
    for parts, scores in zip(phrases, answers, strict=True):
        for node, score in zip(nodes, scores, strict=True):
            claims[node].kinds[parts] = score
            if score.logprob > _LEAST_CLASSIFIED and node.kind == "string":
                claims[node].suggest(node, passage, [parts])


def joined(node: Node, claims: list[Claim]) -> Claim:
    """Those of a text's pieces as one. Each counts by how sure the model was that it has a value."""
    surest = min(claims, key=lambda each: each.null_logit)
    if len(claims) == 1 or not math.isfinite(surest.null_logit):
        return surest
    total = float(np.logaddexp.reduce([-each.null_logit for each in claims]))
    for each in claims:
        for candidate in each.candidates:
            candidate.add_logprob(-each.null_logit - total)
    candidates = _merged(node, [candidate for each in claims for candidate in each.candidates])
    kinds = {parts: score for each in claims for parts, score in each.kinds.items()}
    return Claim(surest.null_logit, candidates, kinds)


def _merged(node: Node, candidates: list[Candidate]) -> list[Candidate]:
    """One for each value, however it is spelled and wherever it stands."""
    merged: dict[object, Candidate] = {}
    for each in sorted(candidates, key=lambda each: -each.logprob):
        key = Decimal(str(each.value)) if node.kind in NUMBER_KINDS else " ".join(repr(each.value).split())
        if (first := merged.setdefault(key, each)) is not each:
            first.places = list(dict.fromkeys(first.places + each.places))
            first.mentions |= each.mentions
            if each.score:
                first.add_logprob(float(np.logaddexp(0, each.logprob - first.logprob)))
    ranked = sorted(merged.values(), key=lambda each: -each.logprob)
    scored = [each for each in ranked if each.score][: _MOST_CANDIDATES if node.kind == "string" else None]
    return scored + [each for each in ranked if not each.score]
