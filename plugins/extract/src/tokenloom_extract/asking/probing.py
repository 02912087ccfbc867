"""One field's likeliest values, by a best-first walk of an index under the model's probabilities."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tokenloom

from ..page.layout import Parts
from .index import Cursor, Index, starting_with

MAX_VALUE_TOKENS = 256
_MOST_FORKS = 6
# A path is left once it is this much less likely, in nats, than a value that is known.
_MARGIN = 3.5
_LEAST_LOGPROB = -12.0
# A value of this many tokens is likely to run to the end of its cell, so the rest is drafted.
_LONG_VALUE = 4


class Score(NamedTuple):
    """A value's log-probability, given that there is one, in parts."""

    start: float = 0.0
    """Of its first token, among those that the index allows."""
    onward: float = 0.0
    """Of its other tokens, likewise."""
    end: float = 0.0
    """Of stopping there, likewise."""
    fit: float = 0.0
    """That the model would keep to the index by itself."""
    worst_fit: float = 0.0
    """The same, at the one token where that is least likely."""

    @property
    def logprob(self) -> float:
        return self.start + self.onward + self.end

    @property
    def own_logprob(self) -> float:
        """That the model would write it with no index to hold it."""
        return self.logprob + self.fit


class Path(NamedTuple):
    score: Score
    tokens: tuple[int, ...]
    cursors: list[Cursor]


@dataclass(eq=False)
class Probe:
    """What is known so far of the values that may follow `prompt`."""

    prompt: list[int]
    opening: bytes
    """What stands between the prompt and the value, up to its quote."""
    index: Index
    admits: Callable[[Parts], bool]
    null_logit: float = -math.inf
    """The log-odds that the model would write null."""
    values: dict[tuple[Parts, ...], Score] = field(default_factory=dict)
    """Under all the places of each."""
    untried: list[Path] = field(default_factory=lambda: [Path(Score(), (), [])])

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
    def floor(self) -> float:
        return max([_LEAST_LOGPROB, *(score.logprob - _MARGIN for score in self.values.values())])

    @property
    def is_promising(self) -> bool:
        return bool(self.untried) and self.untried[-1].score.logprob > self.floor

    def note(self, places: tuple[Parts, ...], score: Score) -> None:
        """Another spelling of a known value adds to its probability."""
        if not (places := tuple(filter(self.admits, places))):
            return
        if known := self.values.get(places):
            both = float(np.logaddexp(known.logprob, score.logprob))
            score = max(known, score, key=lambda each: each.logprob)
            score = score._replace(onward=score.onward + both - score.logprob)
        self.values[places] = score

    def close(self) -> None:
        """The entries of a list that were not reached share what is left."""
        for score, _, cursors in self.untried if self.index.is_listed else ():
            for places in (entries := self.index.entries(cursors)):
                self.note(places, score._replace(onward=score.onward - math.log(len(entries))))
        self.untried = []


class _Walk:
    """A stage that notes every value which could end here, and goes on along the likeliest token."""

    def __init__(self, probe: Probe, path: Path) -> None:
        self.path, self._probe, self._vocab = path, probe, probe.index.vocab

    def apply(self, candidates: tokenloom.Candidates) -> None:
        row = np.full(self._vocab.size, -np.inf, np.float32)
        row[candidates.ids] = candidates.logits
        probe, onward = self._probe, self._look(row, candidates.log_total())
        if onward and onward[-1].score.logprob > probe.floor:
            self.path = onward.pop()
            token = self.path.tokens[-1]
        else:
            token = max(self._vocab.end_tokens, key=row.item)
        probe.untried = sorted([*probe.untried, *onward], key=lambda path: path.score.logprob)
        candidates.keep(candidates.ids == token)

    def draft(self, room: tokenloom.DraftRoom) -> Sequence[int]:
        index, tokens = self._probe.index, self.path.tokens
        if not tokens:
            return self._vocab.longest_matches(self._probe.opening)
        return index.likely_rest(self.path.cursors) if len(tokens) > _LONG_VALUE else ()

    def _look(self, row: NDArray[np.float32], total: float) -> list[Path]:
        probe, index, vocab = self._probe, self._probe.index, self._vocab
        (start, onward, _, fit, worst), tokens, cursors = self.path
        if tokens:
            moves = index.moves(cursors)
        else:
            null = log_mass(row, vocab.memo(_null_tokens, lambda: _null_tokens(vocab)))
            probe.null_logit = null - total - math.log(max(-math.expm1(null - total), 1e-9))
            moves, total = index.openings(probe.opening), log_mass(row, starting_with(vocab, probe.opening))
        closings = [(log_mass(row, closers), places) for closers, places in index.closings(cursors)]
        allowed = float(np.logaddexp.reduce([*row[list(moves)], *(mass for mass, _ in closings), -np.inf]))
        if allowed == -math.inf:
            return []
        fit, worst = fit + allowed - total, min(worst, allowed - total)
        for mass, places in closings:
            probe.note(tuple(places), Score(start, onward, mass - allowed, fit, worst))
        written = sum(len(vocab.pieces[token]) for token in tokens) - len(probe.opening)
        paths = []
        for token in sorted(moves, key=row.item)[0 if index.is_listed else -_MOST_FORKS :]:
            step = row.item(token) - allowed
            chances = (start + step, onward) if written <= 0 else (start, onward + step)
            score = Score(*chances, 0, fit, worst)
            has_begun = index.is_listed and written + len(vocab.pieces[token]) > 0
            if has_begun and len(entries := index.entries(moves[token])) == 1:
                probe.note(entries[0], score)
            else:
                paths.append(Path(score, (*tokens, token), moves[token]))
        return paths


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
