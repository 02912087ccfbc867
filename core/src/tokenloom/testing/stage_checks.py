"""Runs a stage by hand, as the loop would, and compares what it does in ways that must not differ."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..api.backend import Logits
from ..api.masks import mask_of
from ..api.matcher import FreeMatcher, TrackedMatcher
from ..api.sampler import Rewind, Sampler, SequenceContext, Stop, Written
from ..api.vocab import Vocab
from ..llama.candidates import Candidates
from .expecting import expect, expect_right_spelling
from .scripts import random_logits

_STAGE_METHODS = ("apply", "accept", "accept_text", "copy", "vetoes", "held", "screen")
_SAMPLER_METHODS = ("apply", "accept", "start", "wrap", "route", "imposes", "trim_prompt")
_STEPS = 12
_BY_ID = (
    "candidates come in no fixed order, and some tokens are missing, so an index is no token id: use "
    "`candidates.logits[candidates.ids == token]` or `candidates.ban(tokens)`, and call `candidates.sort()` "
    "before relying on rank"
)


class _Seen(NamedTuple):
    """What a stage did at one position."""

    logits: Logits
    token: int | None
    wish: Rewind | Stop | None = None


class _Run:
    def __init__(
        self, sampler: Sampler, vocab: Vocab, prompt: Sequence[int], seed: int, sequence_seed: int = 1
    ) -> None:
        self.context = context = SequenceContext(vocab, prompt, [], sequence_seed, 4 * _STEPS)
        self._matcher = sampler.wrap(TrackedMatcher(vocab, partial(FreeMatcher, vocab)), context)
        self.stage: Any = sampler.start(context)
        self._script = random_logits(vocab, seed, memory=1)

    def steps(self, count: int, *, ranked: bool = False, masked: bool = False) -> list[_Seen]:
        """Fewer than `count` if the stage wishes to stop or go back."""
        seen: list[_Seen] = []
        while len(seen) < count and not _has_ended(seen):
            seen.append(self._step(ranked, masked))
        return seen

    def accept(self, token: int) -> Rewind | Stop | None:
        history = self.context.history
        history.append(token)
        wishes = [self.stage.accept(token)] if hasattr(self.stage, "accept") else []
        if hasattr(self.stage, "accept_text"):
            piece = self.context.vocab.pieces[token]
            wishes.append(self.stage.accept_text(Written("text", piece, len(history) - 1)))
        return next((wish for wish in wishes if isinstance(wish, Rewind | Stop)), None)

    def _step(self, ranked: bool, masked: bool) -> _Seen:
        vocab, history = self.context.vocab, self.context.history
        logits = np.asarray(self._script([*self.context.prompt, *history]), np.float32)
        # A few favourites make the text repeat, which is what many stages look for.
        logits[list(self.context.prompt)] += 8
        mask = mask_of(np.flatnonzero(logits > 0), vocab.size) if masked else None
        candidates = Candidates.from_logits(logits, mask)
        if ranked:
            candidates.sort()
        apply = getattr(self.stage, "apply", None)
        if apply is not None and getattr(apply, "__func__", None) is not Sampler.apply:
            apply(candidates)
        problem, after = candidates.settle(), np.full(vocab.size, -np.inf, np.float32)
        after[candidates.ids] = candidates.logits
        token = None if problem else candidates.draw(0, len(history))
        if token is None or token in vocab.end_tokens:
            return _Seen(after, None)
        return _Seen(after, token, self.accept(token))


class StageChecks:
    def __init__(self, sampler: Sampler, vocab: Vocab, prompt: str, seed: int) -> None:
        self._sampler, self._name = sampler, type(sampler).__name__
        self._new_run = partial(_Run, sampler, vocab, tuple(vocab.tokenize(prompt)), seed)

    def spelling(self) -> None:
        sampler = self._sampler
        expect_right_spelling(sampler, _SAMPLER_METHODS, base=Sampler)
        if (stage := self._new_run().stage) is sampler:
            expect_right_spelling(sampler, _STAGE_METHODS, base=Sampler)
        elif stage is not None:
            expect_right_spelling(stage, _STAGE_METHODS)

    def order(self) -> None:
        if self._sampler.selects and self._draws():
            return
        for masked in (False, True):
            with self._by_id():
                in_id_order = self._new_run().steps(2 * _STEPS, masked=masked)
                best_first = self._new_run().steps(2 * _STEPS, masked=masked, ranked=True)
            if difference := _difference(in_id_order, best_first):
                self._expect_repeats()
                expected = f"{self._name} to do the same with its candidates in any order, but {difference}"
                expect(False, expected, _BY_ID)

    def restoring(self) -> None:
        """The loop puts a stage back after a redraw, a rewind or a fork."""
        self._expect_repeats()
        for length in (0, 1, 3, _STEPS):
            run = self._new_run()
            if run.stage is None or _has_ended(run.steps(length)):
                return
            if hasattr(run.stage, "copy") and not isinstance(run.stage, Sampler):
                self._by_copy(run)
            else:
                self._by_replay(run)

    def _by_copy(self, run: _Run) -> None:
        context, kind = run.context, type(run.stage).__name__
        twin, length, memory = run.stage.copy(), len(context.history), copy.deepcopy(context.memory)
        expect(twin is not None, f"{kind}.copy() to return a stage, but it gave None", "return the copy")
        first = run.steps(_STEPS)
        del context.history[length:]
        context.memory.clear()
        context.memory.update(memory)
        run.stage = twin
        difference = _difference(first, run.steps(_STEPS))
        expect(
            not difference,
            f"a copy of {kind} to go on as the original did from there, but {difference}",
            "copy() must keep all of the state and share none that changes: `copy.copy(self)` shares lists, "
            "dicts, sets, arrays and random generators, so copy each of those too",
        )

    def _by_replay(self, run: _Run) -> None:
        replayed, kind = self._new_run(), type(run.stage).__name__
        for token in run.context.history:
            replayed.accept(token)
        replayed.context.memory.update(copy.deepcopy(run.context.memory))
        difference = _difference(run.steps(_STEPS), replayed.steps(_STEPS))
        expect(
            not difference,
            f"start() and a replay of accept() to restore {kind}, which has no copy(), but {difference}",
            "apply() changes its state: give it a copy() method, or make the change in accept()",
        )

    def _draws(self) -> bool:
        """A stage that draws for itself may walk down the list, and be right in any order."""
        first, second = self._new_run(), self._new_run(sequence_seed=2**31 - 1)
        return _difference(first.steps(2 * _STEPS), second.steps(2 * _STEPS)) is not None

    def _expect_repeats(self) -> None:
        difference = _difference(self._new_run().steps(_STEPS), self._new_run().steps(_STEPS))
        expect(
            not difference,
            f"{self._name} to do the same in two sequences with one seed, but {difference}",
            "keep state in a new object that start() returns, and seed any randomness with context.seed",
        )

    @contextmanager
    def _by_id(self) -> Iterator[None]:
        try:
            yield
        except (IndexError, ValueError) as error:
            expect(False, f"{self._name} to take any set of candidates, but it raised {error!r}", _BY_ID)


def _has_ended(seen: list[_Seen]) -> bool:
    return bool(seen) and (seen[-1].token is None or seen[-1].wish is not None)


def _difference(first: list[_Seen], second: list[_Seen]) -> str | None:
    for step, (one, other) in enumerate(zip(first, second, strict=False), start=1):
        unlike = np.flatnonzero(~np.isclose(one.logits, other.logits, atol=1e-3, equal_nan=True))
        if len(unlike):
            logits = f"{one.logits[unlike[0]]:.4g} and then {other.logits[unlike[0]]:.4g}"
            return f"at step {step} it gave token {unlike[0]} the logit {logits}"
        if one.token != other.token:
            return f"at step {step} it chose token {one.token} and then {other.token}"
        if one.wish != other.wish:
            return f"at step {step} it returned {one.wish} and then {other.wish}"
    return None
