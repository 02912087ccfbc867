"""Which field gets which words, which fields are absent, and how sure that is."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ..page.layout import Layout, Span, overlap
from ..shapes import Node
from ..weighing.cues import MOST_PLACES
from ..weighing.rivalry import are_rivals
from ..weighing.weights import Candidate, Cues, clipped, logit, missed
from .brief import Brief
from .claims import Claim
from .findings import LEAST_CHANCE, Finding, Taken

_LEAST_REQUIRED = 0.1
# Log-odds of null.
_SURE_OF_A_VALUE, _SURE_OF_NULL = -3.0, 15.0
_LEAST_RIVAL_CHANCE = 0.05
_FEW_FIELDS = 3


def choose(
    brief: Brief, layout: Layout, claims: Mapping[Node, Claim], row: Span | None = None
) -> dict[Node, Finding]:
    """Required fields first, and the surest first. No two share words, unless a required one must."""
    copied = {node: claim for node, claim in claims.items() if node.is_copied and claim.candidates}
    absent = _weigh(brief, layout, copied, row)
    ranked = []
    for node, claim in copied.items():
        least = _least_chance(node, claim, absent[node])
        ranked += [(each, node) for each in within_bounds(node, claim.candidates) if each.chance > least]
    ranked.sort(key=lambda pair: (not pair[1].is_certain or pair[0].chance < LEAST_CHANCE, -pair[0].chance))
    chosen = {node: uncopied(brief, node, claim, row) for node, claim in claims.items() if not node.is_copied}
    taken = Taken()
    for each, node in ranked:
        if node not in chosen and (parts := taken.take(node, each.places)):
            chosen[node] = Finding.of(each, parts, layout)
    for each, node in ranked:
        if node.is_certain and (node not in chosen or each.chance > 4 * chosen[node].confidence):
            chosen[node] = Finding.of(each, each.places[0], layout)
    return {node: chosen.get(node, Finding(None, absent.get(node, 1.0))) for node in claims}


def uncopied(brief: Brief, node: Node, claim: Claim, row: Span | None = None) -> Finding:
    """A label, or the model's own words. It need not stand in the text, so a required one is never absent."""
    null = -math.inf if node.is_certain else claim.null_logit
    present = 1 / (1 + math.exp(clipped(null, 30)))
    best = claim.candidates[0] if claim.candidates and present >= 0.5 else None
    chance = math.exp(min(best.logprob, 0)) * present if best else 1 - present
    if node.kind == "free":
        return Finding(best and best.value, chance)
    own: Cues = {"own": logit(chance)}
    candidate = Candidate(best.value, cues={"value": 1, **own}) if best else missed(own)
    none = brief.weights.weigh(("choice",), [node], [candidate], row)
    return Finding(candidate.value, 1 - none if best else none)


def _least_chance(node: Node, claim: Claim, absent: float) -> float:
    """The weights were fitted on a model that is seldom sure. One that is sure is believed."""
    if claim.null_logit > _SURE_OF_NULL:
        return 1
    if not node.is_certain:
        return LEAST_CHANCE
    if claim.null_logit < _SURE_OF_A_VALUE:
        return -1
    return 1 if absent > 0.5 else min(max(absent, _LEAST_REQUIRED), LEAST_CHANCE)


def _weigh(brief: Brief, layout: Layout, claims: Mapping[Node, Claim], row: Span | None) -> dict[Node, float]:
    """Gives each candidate its chance, alone and then beside the other fields'. Returns those of absence."""
    setting = "row" if row else "form" if layout.is_form else "prose"
    few = ["few fields"] if setting == "prose" and len(brief.keys) <= _FEW_FIELDS else []
    absent = {}
    for node, claim in claims.items():
        groups = ("field", "figures" if node.is_parsed else "words", setting, *few)
        absent[node] = brief.weights.weigh(groups, [node], claim.candidates, row)
    firsts = [(node, each) for node, claim in claims.items() for each in claim.candidates if each.places]
    likely = [(node, each) for node, each in firsts if each.chance > _LEAST_RIVAL_CHANCE]
    sureness = sum(each.chance**2 for _, each in likely) / (sum(each.chance for _, each in likely) or 1)
    for node, claim in claims.items():
        rivals = [(other, each) for other, each in likely if are_rivals(node, other)]
        seconds = []
        for each in claim.candidates:
            odds = math.log(max(each.chance, 1e-9) / max(absent[node], 1e-4))
            cues: Cues = {"odds": odds, "all is sure": sureness}
            if each.places:
                seconds.append(replace(each, cues=cues | _beside(brief, layout, node, each, rivals)))
            else:
                seconds.append(missed(cues))
        claim.candidates = seconds
        absent[node] = brief.weights.weigh(("field again", f"{setting} again"), [node], seconds, row)
    return absent


def _beside(
    brief: Brief, layout: Layout, node: Node, candidate: Candidate, others: list[tuple[Node, Candidate]]
) -> Cues:
    """Other fields may want the same words. A document's number and its date stand together."""
    places = candidate.places
    wants = [
        each.chance
        for _, each in others
        if len(each.places) == len(places) == 1 and overlap(*each.places, *places)
    ]
    best = max(wants, default=0)
    cues = {
        "value": 1,
        "free": math.log(1.05 - best),
        "wanted": sum(wants),
        "outbid": best > candidate.chance,
    }
    if brief.roles.get(node) in (pair := ("number", "date")):
        lines = [layout.line_at(parts[0][0]) for parts in places[:MOST_PLACES]]
        cues["number beside date"] = 2 * sum(
            each.chance / (1 + min(abs(layout.line_at(each.places[0][0][0]) - line) for line in lines))
            for other, each in others
            if brief.roles.get(other) in pair
        )
    return cues


def within_bounds(node: Node, candidates: Iterable[Candidate]) -> list[Candidate]:
    """Bounds decide between close rivals. A clear winner that breaks them stays, and the shape refuses it."""
    values = sorted((each for each in candidates if each.value is not None), key=lambda each: -each.chance)
    within = [each for each in values if node.is_within_bounds(each.value)]
    if not within or within[0] is values[0]:
        return within or values
    is_a_part = overlap(within[0].places[0], values[0].places[0])
    return values if is_a_part or 2 * within[0].chance < values[0].chance else within
