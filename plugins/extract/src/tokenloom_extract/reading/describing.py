"""Gives the candidates of a text's single fields, or of a row's, their cues."""

import math
from collections.abc import Mapping

from ..page.layout import Span
from ..page.source import Source
from ..page.sums import cents_of
from ..shapes import NUMBER_KINDS, Node
from ..weighing.cues import MOST_PLACES, aptness, kind_cues, place_cues, score_cues
from ..weighing.rivalry import Rivalry
from ..weighing.traits import role_cues
from ..weighing.weights import Candidate, Cues, clipped, missed
from .brief import Brief
from .claims import Claim

_MOST_FIGURES, _MOST_FIGURES_OF_A_ROLE = 12, 400
_NEVER_RATES = ("quantity", "unit price", "line total", "subtotal", "total")
_MOST_RIVALS, _MANY_FIELDS = 32, 16


def describe(
    brief: Brief, source: Source, claims: Mapping[Node, Claim], headers: Mapping[Span, str] | None = None
) -> None:
    """A row has `headers`, for those of its cells that stand under one."""
    claims = {node: claim for node, claim in claims.items() if node.is_copied}
    nulls = {node: clipped(claim.null_logit) for node, claim in claims.items() if claim.candidates}
    usual, is_form = sum(nulls.values()) / max(len(nulls), 1), source.layout.is_form
    presence = {node: 1 / (1 + math.exp(0.7 * (null - usual))) for node, null in nulls.items()}
    rivalry = Rivalry({node: claims[node].candidates for node in nulls}, presence)
    rivals, length = list(claims)[:_MOST_RIVALS], len(source.text.strip())
    for node, null in nulls.items():
        claim, role = claims[node], brief.roles.get(node) if is_form else None
        shared: Cues = {
            "null": null,
            "null over the others": null - usual,
            "null among few": null / len(claims),
            "least null": min(nulls.values()),
            "null without a text": min(max(claim.blank_null_logit, 2), 7) - 4,
            "fields": math.log(min(len(claims), _MANY_FIELDS)),
            "text": math.log1p(min(length, 2000) / 100),
        }
        claim.candidates = _worth_weighing(source, node, role, claim.candidates)
        for each in claim.candidates:
            each.cues = {"value": 1, **shared, **score_cues(each.score)}
            each.cues |= _at_its_best_place(source, node, each, rivals, headers) | rivalry.cues(node, each)
            each.cues["places"] = math.log(len(each.places))
            each.cues["all of the text"] = len(source.layout.quote(each.places[0])) > length - 4
            if role:
                each.cues |= role_cues(source, node, role, each, claim.kinds, is_row=headers is not None)
            elif not is_form:
                each.cues |= kind_cues(each, claim.kinds)
        best = max(each.cues.get("probability", 0) for each in claim.candidates)
        claim.candidates.append(missed({"best": best, **shared, **({role: 1} if role else {})}))


def _worth_weighing(
    source: Source, node: Node, role: str | None, all_found: list[Candidate]
) -> list[Candidate]:
    """For a role, the page may well overrule the model."""
    if not node.is_parsed:
        return all_found
    if role in _NEVER_RATES:
        no_rates = [each for each in all_found if not all(map(source.layout.is_a_rate, each.places))]
        all_found = no_rates or all_found
    others = all_found[_MOST_FIGURES:] if role else []
    if node.kind in NUMBER_KINDS:
        others = [each for each in others if cents_of(each.value) in source.sums.counts]
        others.sort(key=lambda each: -abs(cents_of(each.value)))
    return all_found[:_MOST_FIGURES] + others[:_MOST_FIGURES_OF_A_ROLE]


def _at_its_best_place(
    source: Source, node: Node, candidate: Candidate, rivals: list[Node], headers: Mapping[Span, str] | None
) -> Cues:
    """Also puts that place first."""
    layout, cues = source.layout, {}
    for parts in candidate.places[:MOST_PLACES]:
        header = headers.get(layout.cell_at(parts[0][0]).span, "") if headers else None
        cues[parts] = place_cues(layout, parts, node, rivals, header)
    candidate.places.sort(key=lambda parts: -aptness(cues[parts]) if parts in cues else math.inf)
    return cues[candidate.places[0]]
