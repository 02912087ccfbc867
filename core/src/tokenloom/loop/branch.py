"""A sequence that a search steers. `api.search.Branch` says what its methods do."""

import copy
import hashlib
import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..api.backend import Entry, Logits
from ..api.errors import GenerationError, OptionError, as_error
from ..api.masks import Mask
from ..api.plan import GenerateOptions, Plan
from ..api.results import Event, FinishReason, Origin, Result
from ..api.search import Choice
from .chooser import Distribution
from .generation import Generation
from .output import Step
from .running import Shared

MAX_BRANCHES = 1024
_SEARCH = "the search"


@dataclass
class _Pause:
    logits: Logits
    mask: Mask | None
    distribution: Distribution | None
    """None until the chain has run."""


class _Earlier(NamedTuple):
    """The output that a branch goes on from."""

    result: Result
    events: tuple[Event, ...]


@dataclass
class Tree:
    """What the branches of one search share."""

    shared: Shared
    streamed: bool
    scores: bool
    feeds_stages: bool
    branches: dict["SteeredGeneration", None] = field(default_factory=dict)
    """Those that were not dropped."""
    woken: dict["SteeredGeneration", None] = field(default_factory=dict)
    """Those that were made or moved since the scheduler last looked."""


class SteeredGeneration(Generation):
    def __init__(self, plan: Plan, prompt: list[Entry], tree: Tree, *, aside: bool = False) -> None:
        if len(tree.branches) >= MAX_BRANCHES:
            raise GenerationError(f"the search went past the limit of {MAX_BRANCHES} branches at once")
        super().__init__(plan, prompt, tree.shared, streamed=tree.streamed and not aside)
        self.is_aside, self.is_offshoot, self._tree = aside, bool(tree.branches), tree
        self._pause: _Pause | None = None
        self._row: Logits | None = None
        self._earlier: _Earlier | None = None
        self._serials = itertools.count()
        self._runs_on, self._end_logprob = False, 0.0
        self._weighs_forced |= tree.scores
        self._needs_end = tree.scores
        tree.branches[self] = tree.woken[self] = None

    def begin(self) -> None:
        if self.scored_from is None:
            self._run_forced()

    @property
    def plan(self) -> Plan:
        return self._plan

    @property
    def logprob(self) -> float:
        steps = itertools.chain(self.output.steps, self._unreleased)
        return float(sum(step.fields.get("logprob", 0.0) for step in steps)) + self._end_logprob

    @property
    def logits(self) -> Logits:
        return self._paused().logits

    def choices(self, count: int) -> list[Choice]:
        ids, logprobs, *_ = self._distribution()
        ends, found = self.context.vocab.end_tokens, dict[int, Choice]()
        # A few more are looked at, and then all, as the grammar may refuse what its mask allowed.
        for most in sorted({min(2 * count + 16, len(ids)), len(ids)}):
            best = np.argpartition(-logprobs, most - 1)[:most]
            for index in best[np.lexsort((ids[best], -logprobs[best]))]:
                token = int(ids[index])
                if len(found) >= count or logprobs[index] == -np.inf:
                    return list(found.values())
                if (key := -1 if token in ends else token) not in found and self._chooser.takes(token):
                    found[key] = self._choice(token)
        return list(found.values())

    def draw(self, variant: int = 0) -> Choice:
        distribution, candidates, context = self._distribution(), self._shared.candidates, self.context
        row = np.full(context.vocab.size, -np.inf, np.float32)
        row[distribution.ids] = distribution.logprobs
        seed = _derived(context.seed, b"draw", variant) if variant else context.seed
        for attempt in itertools.count():
            if candidates.reset(row):
                raise GenerationError(f"the grammar refuses all that the chain leaves {self._where()}")
            token = candidates.draw(seed, len(context.history), attempt)
            if self._chooser.takes(token):
                break
            row[token] = -np.inf
        return self._choice(token)

    def push(self, *tokens: int) -> None:
        if self.outcome is not None or not tokens:
            raise OptionError("push needs tokens, and a branch that has not ended")
        with self._moving() as pause:
            self._forced, self._inserter = deque(map(self.context.vocab.check, tokens)), _SEARCH
            if pause is not None:
                self._row = pause.logits
                self._force("sampled", self._fields(pause, self._forced[0]), None)
            self._run_forced()

    def step(self) -> None:
        if (pause := self._paused()).distribution is not None:
            return self.push(self.draw().token)
        place, runs_on = self._place(), self._runs_on
        self._runs_on = True
        with self._moving():
            while self.outcome is None and self._place() == place:
                self._choose(pause.logits)
            self._run_forced()
        self._runs_on = runs_on

    def run_on(self) -> None:
        if self.outcome is None and not self._runs_on:
            self._runs_on = True
            self._start_drafting()
            if self.is_paused:
                self.step()

    def drop(self) -> None:
        self.cancel()
        self._tree.branches.pop(self, None)

    def fork(self) -> Self:
        if self.outcome is not None:
            raise OptionError("a branch that has ended cannot fork")
        twin = self._offshoot(self._plan, self._prompt, self.is_aside, self._earlier)
        twin.context.notes.update(copy.deepcopy(self.context.notes))
        twin.context.memory.update(copy.deepcopy(self.context.memory))
        twin._chooser.follow(self._chooser)
        twin.output.follow(self.output)
        twin.context.released = self.context.released
        twin._unreleased = deque(Step(step.token, step.origin, step.fields) for step in self._unreleased)
        twin.entries, twin._forced, twin.counts = self.entries.copy(), self._forced.copy(), self.counts.copy()
        twin._pause, twin.is_paused, twin._inserter = copy.copy(self._pause), self.is_paused, self._inserter
        twin._began, twin._prompt_done, twin._model_seconds = (
            self._began,
            self._prompt_done,
            self._model_seconds,
        )
        twin.scored_from, twin._prompt_scores = self.scored_from, self._prompt_scores
        return twin

    def start(self, prompt: Sequence[int] | None = None, *, aside: bool = False, **changes: Any) -> Self:
        if prompt is None:
            return self._begun(self._prompt, aside, self._earlier, changes)
        entries: list[Entry] = list(map(self.context.vocab.check, prompt))
        return self._begun(entries, aside, None, {"prompt_logprobs": None, **changes})

    def then(self, bridge: Sequence[int], **changes: Any) -> Self:
        if not isinstance(self.outcome, Result):
            raise self.outcome or OptionError("only a branch that has ended can be gone on from")
        entries = [*self.entries, *map(self.context.vocab.check, bridge)]
        earlier = _Earlier(self.outcome, tuple(self.events))
        branch = self._begun(entries, self.is_aside, earlier, {"prompt_logprobs": None, **changes})
        branch.is_offshoot = True
        return branch

    def _force(self, origin: Origin, fields: dict[str, Any], logits: Logits | None) -> bool:
        matcher, token = self._chooser.matcher, self._forced[0]
        if logits is not None and not fields and self._tree.scores:
            fields = {"logprob": logits.item(token) - self._log_total(logits)}
        # A stage's veto asks for a choice, which the search has made.
        if self._inserter is _SEARCH and (matcher is None or matcher.consume(token)):
            self._commit(self._forced.popleft(), origin, fields)
            return True
        return super()._force(origin, fields, logits)

    def _choose(self, logits: Logits) -> None:
        self._row = logits
        super()._choose(logits)

    def _choose_among(self, logits: Logits, mask: Mask | None) -> None:
        chooser, matcher = self._chooser, self._chooser.matcher
        if self._runs_on or (matcher is not None and matcher.is_finished()):
            return super()._choose_among(logits, mask)
        distribution = None if self._tree.feeds_stages else chooser.distribution(logits, mask)
        if distribution is None or chooser.takes(distribution.best):
            self._pause, self.is_paused = _Pause(logits.copy(), mask, distribution), True
        else:
            chooser.refuse(distribution.best)

    def _commit(self, token: int, origin: Origin, fields: dict[str, Any]) -> None:
        row, self._row, ends = self._row, None, self.context.vocab.end_tokens
        if token in ends and row is not None:
            # Every end token gives the same text.
            self._end_logprob = float(np.logaddexp.reduce(row[list(ends)])) - self._log_total(row)
        super()._commit(token, origin, fields)

    def _finish(self, reason: FinishReason, *, cut_short: bool = False) -> None:
        super()._finish(reason, cut_short=cut_short)
        if self._earlier is not None and isinstance(self.outcome, Result):
            self.outcome = _joined(self._earlier.result, self.outcome)

    def _begun(
        self, prompt: list[Entry], aside: bool, earlier: _Earlier | None, changes: dict[str, Any]
    ) -> Self:
        if not 0 < len(prompt) < self._shared.backend.n_ctx:
            raise OptionError(f"a branch's prompt of {len(prompt)} tokens does not fit the context")
        own = {name: changes.pop(name) for name in vars(self._plan).keys() & changes.keys()}
        checked = GenerateOptions(**changes)
        options = self._plan.options.model_copy(update={name: getattr(checked, name) for name in changes})
        branch = self._offshoot(replace(self._plan, **{"options": options, **own}), prompt, aside, earlier)
        branch.begin()
        return branch

    def _offshoot(self, plan: Plan, prompt: list[Entry], aside: bool, earlier: _Earlier | None) -> Self:
        # A seed depends on the line of descent alone, and not on which branch got its pass first.
        seed = _derived(self.context.seed, b"branch", next(self._serials))
        plan = replace(plan, options=plan.options.model_copy(update={"seed": seed}))
        branch = type(self)(plan, prompt, self._tree, aside=aside)
        branch._earlier = earlier
        branch.events += earlier.events if earlier else ()
        return branch

    def _place(self) -> tuple[int, int]:
        return len(self.context.history), self.counts["rewinds"]

    def _paused(self) -> _Pause:
        if self._pause is None:
            raise OptionError("the branch is not paused at a choice: yield it first")
        return self._pause

    def _distribution(self) -> Distribution:
        pause = self._paused()
        pause.distribution = pause.distribution or self._chooser.distribution(pause.logits, pause.mask)
        return pause.distribution

    def _choice(self, token: int) -> Choice:
        logits, ends = self.logits, self.context.vocab.end_tokens
        ids, logprobs, best, fields = self._distribution()
        log_total = logits.item(best) - fields["logprob"]
        if token not in ends:
            return Choice(token, logits.item(token) - log_total, logprobs.item(np.argmax(ids == token)))
        own, chained = logits[list(ends)], logprobs[np.isin(ids, list(ends))]
        return Choice(token, float(np.logaddexp.reduce(own)) - log_total, float(np.logaddexp.reduce(chained)))

    def _fields(self, pause: _Pause, token: int) -> dict[str, Any]:
        """Of the event of a token that the search chose."""
        logits = pause.logits
        if pause.distribution is None:
            return {"logprob": logits.item(token) - self._log_total(logits)}
        ids, logprobs, best, fields = pause.distribution
        fields = {**fields, "logprob": fields["logprob"] + logits.item(token) - logits.item(best)}
        if "chain_logprob" in fields:
            fields["chain_logprob"] = next(map(float, logprobs[ids == token]), None)
        return fields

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


def _derived(seed: int, purpose: bytes, serial: int) -> int:
    return int.from_bytes(hashlib.blake2b(b"%d %s %d" % (seed, purpose, serial), digest_size=8).digest())


def _joined(first: Result, second: Result) -> Result:
    """One result of two outputs, of which the second's prompt went on from the first."""
    a, b = first.stats, second.stats
    summed = ("output_tokens", "forced", "drafted", "accepted", "rewinds", "passes", "model_seconds")
    stats = {name: getattr(a, name) + getattr(b, name) for name in summed}
    stats["channel_tokens"] = dict(Counter(a.channel_tokens) + Counter(b.channel_tokens))
    stats["decode_seconds"] = a.decode_seconds + b.prompt_seconds + b.decode_seconds
    names = {**first.channels, **second.channels}
    return second.model_copy(
        update={
            "text": first.text + second.text,
            "tokens": first.tokens + second.tokens,
            "channels": {
                name: first.channels.get(name, "") + second.channels.get(name, "") for name in names
            },
            "stats": a.model_copy(update=stats),
            "notes": {**first.notes, **second.notes},
            "events": None if second.events is None else (first.events or []) + second.events,
            "prompt_logprobs": first.prompt_logprobs,
        }
    )
