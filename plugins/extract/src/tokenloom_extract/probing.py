"""One field's likeliest values, by a best-first walk of an index under the model's probabilities."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tokenloom

from .index import Cursors, Index, starting_with
from .parsing import Span

MAX_VALUE_TOKENS = 256
# A path is left once it is this much less likely, in nats, than a value that is known.
_MARGIN = 3.0
_MOST_FORKS = 4
# Among listed entries, the model may prefer another spelling of the same value: that counts only in part.
_SPELLING_WEIGHT = 0.3


class Path(NamedTuple):
    logprob: float
    tokens: tuple[int, ...]
    cursors: Cursors


@dataclass(eq=False)
class Probe:
    """What is known so far of the values that may follow `prompt`."""

    prompt: list[int]
    opening: bytes
    """What stands between the prompt and the value, up to its quote."""
    index: Index
    admits: Callable[[Span], bool]
    floor: float
    """The log-probability under which a value is of no use."""
    most_null_logit: float
    """Over it, the model is believed when it says that there is no value."""
    null_logit: float = -math.inf
    """The log-odds that the model would write null."""
    values: dict[tuple[Span, ...], float] = field(default_factory=dict)
    """Each value's places, and its log-probability given that there is a value."""
    untried: list[Path] = field(default_factory=lambda: [Path(0.0, (), [])])

    def start(self, root: tokenloom.Branch) -> tokenloom.Branch:
        """Follows the likeliest path that is still untried."""
        walk = _Walk(self, self.untried.pop())
        branch = root.start(
            [*self.prompt, *walk.path.tokens],
            aside=True,
            samplers=[_Walking(walk=walk)],
            drafter=_Drafting(walk=walk),
            max_tokens=MAX_VALUE_TOKENS,
        )
        branch.run_on()
        return branch

    @property
    def best(self) -> float:
        return max(self.values.values(), default=-math.inf)

    @property
    def best_untried(self) -> float:
        return self.untried[-1].logprob if self.untried else -math.inf


class _Walk:
    """A stage that notes every value which could end here, and goes on along the likeliest token."""

    def __init__(self, probe: Probe, path: Path) -> None:
        self.path, self._probe, self._vocab = path, probe, probe.index.vocab

    def apply(self, candidates: tokenloom.Candidates) -> None:
        row = np.full(self._vocab.size, -np.inf, np.float32)
        row[candidates.ids] = candidates.logits
        probe, onward = self._probe, self._look(row, candidates.log_total())
        if onward and onward[-1].logprob > max(probe.floor, probe.best - _MARGIN):
            self.path = onward.pop()
            token = self.path.tokens[-1]
        else:
            token = max(self._vocab.end_tokens, key=row.item)
        probe.untried = sorted([*probe.untried, *onward], key=lambda path: path.logprob)
        candidates.keep(candidates.ids == token)

    def draft(self, room: tokenloom.DraftRoom) -> Sequence[int]:
        return self._probe.index.certain_rest(self.path.cursors)

    def _look(self, row: NDArray[np.float32], total: float) -> list[Path]:
        probe, index, path, vocab = self._probe, self._probe.index, self.path, self._vocab
        if path.tokens:
            moves = index.moves(path.cursors)
        else:
            null = log_mass(row, vocab.memo(_null_tokens, lambda: _null_tokens(vocab)))
            probe.null_logit = null - total - math.log(max(-math.expm1(null - total), 1e-9))
            if probe.null_logit > probe.most_null_logit:
                return []
            moves, total = index.openings(probe.opening), log_mass(row, starting_with(vocab, probe.opening))
        closings = [(log_mass(row, tokens), spans) for tokens, spans in index.closings(path.cursors)]
        if index.is_listed:
            allowed = np.logaddexp.reduce([*row[list(moves)], *(mass for mass, _ in closings)])
            total = _SPELLING_WEIGHT * total + (1 - _SPELLING_WEIGHT) * float(allowed)
        for mass, spans in closings:
            if places := tuple(filter(probe.admits, spans)):
                known = probe.values.get(places, -math.inf)
                probe.values[places] = float(np.logaddexp(known, path.logprob + mass - total))
        likeliest = sorted(moves, key=row.item)[-_MOST_FORKS:]
        return [
            Path(path.logprob + row.item(token) - total, (*path.tokens, token), moves[token])
            for token in likeliest
        ]


class _Walking(tokenloom.Sampler):
    walk: Any

    def start(self, context: tokenloom.SequenceContext) -> Any:
        return self.walk


class _Drafting(tokenloom.Drafter):
    walk: Any

    def start(self, context: tokenloom.DraftContext) -> Any:
        return self.walk


def _null_tokens(vocab: tokenloom.Vocab) -> NDArray[np.intp]:
    firsts = [vocab.prefixes_of(word)[0] for word in (b" null", b"null")]
    return np.union1d(firsts, starting_with(vocab, b" null", b" None")).astype(np.intp)


def log_mass(row: NDArray[np.float32], tokens: NDArray[np.intp]) -> float:
    return float(np.logaddexp.reduce(row[tokens]))
