"""What the searches share: moving branches, and reading those that have ended."""

from collections.abc import Iterable, Sequence

import tokenloom
from tokenloom import Branch

MAX_BREADTH = 256
_PROSE = 'So: 1 + 1 = 2, "é".\n'


def extend(moves: Sequence[tuple[Branch, int]]) -> list[Branch]:
    """A child for each parent and token. A parent becomes its own last child, which saves a fork."""
    last = {parent: index for index, (parent, _) in enumerate(moves)}
    children = [parent if last[parent] == index else parent.fork() for index, (parent, _) in enumerate(moves)]
    for child, (_, token) in zip(children, moves, strict=True):
        child.push(token)
    return children


def drop_others(branches: Iterable[Branch], kept: Iterable[Branch]) -> None:
    for branch in set(branches).difference(kept):
        branch.drop()


def is_complete(branch: Branch) -> bool:
    return isinstance(branch.outcome, tokenloom.Result) and branch.outcome.complete


def has_failed(branch: Branch) -> bool:
    return isinstance(branch.outcome, tokenloom.Error)


def require_survivor(branches: Sequence[Branch]) -> None:
    """One branch's error ends only that branch, unless no other is left."""
    if all(map(has_failed, branches)):
        assert isinstance(branches[0].outcome, tokenloom.Error)
        raise branches[0].outcome


def per_length(logprob: float, length: int, penalty: float) -> float:
    return float(logprob / max(length, 1) ** penalty)


def note(branch: Branch, **facts: object) -> None:
    """They reach `notes["search"]` if the branch wins."""
    branch.context.notes.setdefault("search", {}).update(facts)


def takes_prose(plan: tokenloom.Plan) -> bool:
    """Whether the model may write freely: with no grammar, with optional tools, or before a trigger."""
    grammar = plan.wrapped()
    return grammar is None or grammar.accepts(_PROSE)


def drop_default_cuts(plan: tokenloom.Plan) -> None:
    """Takes out the stages that nobody asked for and that would hide tokens from a search."""
    if plan.options.samplers is None:
        defaults = tokenloom.kit.parse_samplers("top_k,top_p,min_p,temperature", plan.model.registry)
        plan.samplers = [stage for stage in plan.samplers if stage not in defaults or stage.model_fields_set]
