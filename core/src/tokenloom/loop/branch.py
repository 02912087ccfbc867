"""A sequence that a search steers. `api.search.Branch` says what its methods do."""

import copy
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..api.backend import Entry, Logits
from ..api.drafter import Draft, DraftRoom
from ..api.errors import GenerationError, OptionError, as_error
from ..api.masks import Mask
from ..api.plan import GenerateOptions, Plan
from ..api.results import Origin
from ..api.search import Choice
from .generation import Generation
from .output import Step
from .running import Shared

MAX_BRANCHES = 1024
_SEED_STEP = 0x9E3779B97F4A7C15


class _Pause(NamedTuple):
    logits: Logits
    log_total: float
    ids: NDArray[np.int32]
    chain_logprobs: NDArray[np.float32]


@dataclass
class Tree:
    """What the branches of one search share."""

    shared: Shared
    streamed: bool
    scores: bool
    branches: dict["SteeredGeneration", None] = field(default_factory=dict)
    """Those that were not dropped."""
    woken: dict["SteeredGeneration", None] = field(default_factory=dict)
    """Those that were made or moved since the scheduler last looked."""
    serials: Iterator[int] = field(default_factory=lambda: itertools.count(1))


class SteeredGeneration(Generation):
    def __init__(self, plan: Plan, prompt: list[Entry], tree: Tree, *, aside: bool = False) -> None:
        if len(tree.branches) >= MAX_BRANCHES:
            raise GenerationError(f"the search went past the limit of {MAX_BRANCHES} branches at once")
        super().__init__(plan, prompt, tree.shared, streamed=tree.streamed and not aside)
        self.is_aside, self.is_offshoot, self._tree = aside, bool(tree.woken or tree.branches), tree
        self._pause: _Pause | None = None
        self._row: Logits | None = None
        self._runs_on, self._end_logprob = False, 0.0
        tree.branches[self] = tree.woken[self] = None

    def begin(self) -> None:
        if self.scored_from is None:
            self._run_forced()

    @property
    def logprob(self) -> float:
        steps = itertools.chain(self.output.steps, self._unreleased)
        return float(sum(step.fields.get("logprob", 0.0) for step in steps)) + self._end_logprob

    @property
    def logits(self) -> Logits:
        return self._paused().logits

    def choices(self, count: int) -> list[Choice]:
        pause = self._paused()
        # A few more are looked at, as the grammar may refuse what its mask allowed.
        most = min(2 * count + 16, len(pause.ids))
        best = np.argpartition(-pause.chain_logprobs, most - 1)[:most]
        ordered = best[np.lexsort((pause.ids[best], -pause.chain_logprobs[best]))]
        fitting = (index for index in ordered if self._chooser.takes(int(pause.ids[index])))
        return [self._choice(pause, index) for index in itertools.islice(fitting, count)]

    def draw(self) -> Choice:
        pause, candidates, context = self._paused(), self._shared.candidates, self.context
        row = np.full(context.vocab.size, -np.inf, np.float32)
        row[pause.ids] = pause.chain_logprobs
        for attempt in itertools.count():
            candidates.reset(row)
            token = candidates.draw(context.seed, len(context.history), attempt)
            if self._chooser.takes(token):
                break
            row[token] = -np.inf
        return self._choice(pause, int(np.argmax(pause.ids == token)))

    def push(self, *tokens: int) -> None:
        if self.outcome is not None or not tokens:
            raise OptionError("push needs tokens, and a branch that has not ended")
        with self._moving() as pause:
            self._forced, self._inserter = deque(map(self.context.vocab.check, tokens)), "the search"
            if pause is not None:
                self._row = pause.logits
                self._force("sampled", {"logprob": pause.logits.item(tokens[0]) - pause.log_total})
            self._run_forced()

    def run_on(self) -> None:
        if self.outcome is None and not self._runs_on:
            self._runs_on = True
            self._start_drafting()
            if self.is_paused:
                self.push(self.draw().token)

    def drop(self) -> None:
        self.cancel()
        self._tree.branches.pop(self, None)

    def fork(self) -> Self:
        if self.outcome is not None:
            raise OptionError("a branch that has ended cannot fork")
        twin = self._offshoot(self._plan, self._prompt, self.is_aside)
        twin.context.notes.update(copy.deepcopy(self.context.notes))
        twin.context.memory.update(copy.deepcopy(self.context.memory))
        twin._chooser.follow(self._chooser)
        for step in self.output.steps:
            twin.output.release(Step(step.token, step.origin, step.fields))
        twin._unreleased = deque(Step(step.token, step.origin, step.fields) for step in self._unreleased)
        twin.entries, twin._forced, twin.counts = self.entries.copy(), self._forced.copy(), self.counts.copy()
        twin._pause, twin.is_paused, twin._inserter = self._pause, self.is_paused, self._inserter
        twin._began, twin._prompt_done, twin._model_seconds = (
            self._began,
            self._prompt_done,
            self._model_seconds,
        )
        twin.scored_from, twin._prompt_scores = self.scored_from, self._prompt_scores
        return twin

    def start(self, prompt: Sequence[int], *, aside: bool = False, **changes: Any) -> Self:
        entries: list[Entry] = list(map(self.context.vocab.check, prompt))
        if not 0 < len(entries) < self._shared.backend.n_ctx:
            raise OptionError(f"a branch's prompt of {len(entries)} tokens does not fit the context")
        own = {name: changes.pop(name) for name in vars(self._plan).keys() & changes.keys()}
        options = GenerateOptions(**{**dict(self._plan.options), "prompt_logprobs": None, **changes})
        branch = self._offshoot(replace(self._plan, **{"options": options, **own}), entries, aside)
        branch.begin()
        return branch

    def propose(self, room: DraftRoom) -> Draft:
        if not self._tree.scores:
            return super().propose(room)
        if not self._forced:
            return Draft(super().propose(room).tokens)
        # Forced tokens go as a draft, which is how each gets the logits that score it.
        limit = min(room.limit, self.context.max_tokens - len(self.context.history))
        tokens, matcher = list(self._forced), self._chooser.matcher
        if matcher is not None and all(map((matcher := matcher.copy()).consume, tokens)):
            while (
                len(tokens) < limit and (more := matcher.forced_tokens()) and all(map(matcher.consume, more))
            ):
                tokens += more
        self.counts["drafted"] -= len(tokens[:limit])
        return Draft(tokens[:limit])

    def _run_forced(self) -> None:
        if self._tree.scores:
            self._find_forced(ends_early=False)
        else:
            super()._run_forced()

    def _choose(self, logits: Logits) -> None:
        self._row = logits
        if self._forced:
            logprob = logits.item(self._forced[0]) - self._log_total(logits)
            if self._force("forced", {"logprob": logprob}):
                return
        super()._choose(logits)

    def _choose_among(self, logits: Logits, mask: Mask | None) -> None:
        chooser, matcher = self._chooser, self._chooser.matcher
        if self._runs_on or (matcher is not None and matcher.is_finished()):
            return super()._choose_among(logits, mask)
        ids, chain_logprobs = chooser.distribution(logits, mask)
        if chooser.takes(best := int(ids[chain_logprobs.argmax()])):
            self._pause, self.is_paused = (
                _Pause(logits.copy(), self._log_total(logits), ids, chain_logprobs),
                True,
            )
        else:
            chooser.refuse(best)

    def _commit(self, token: int, origin: Origin, fields: dict[str, Any]) -> None:
        row, self._row, ends = self._row, None, self.context.vocab.end_tokens
        if token in ends and row is not None:
            # Every end token gives the same text.
            self._end_logprob = float(np.logaddexp.reduce(row[list(ends)])) - self._log_total(row)
        super()._commit(token, origin, fields)

    def _offshoot(self, plan: Plan, prompt: list[Entry], aside: bool) -> Self:
        seed = (self.context.seed + _SEED_STEP * next(self._tree.serials)) % 2**64
        plan = replace(plan, options=plan.options.model_copy(update={"seed": seed}))
        return type(self)(plan, prompt, self._tree, aside=aside)

    def _paused(self) -> _Pause:
        if self._pause is None:
            raise OptionError("the branch is not paused at a choice: yield it first")
        return self._pause

    def _choice(self, pause: _Pause, index: int) -> Choice:
        token = int(pause.ids[index])
        return Choice(token, pause.logits.item(token) - pause.log_total, float(pause.chain_logprobs[index]))

    def _log_total(self, logits: Logits) -> float:
        self._shared.candidates.reset(logits)
        return self._shared.candidates.log_total()

    @contextmanager
    def _moving(self) -> Iterator[_Pause | None]:
        pause, self._pause, self.is_paused = self._pause, None, False
        self._tree.woken[self] = None
        try:
            yield pause
        except Exception as error:
            self.outcome = as_error(error)
