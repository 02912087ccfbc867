from __future__ import annotations

import secrets
import time
from collections import Counter, deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .backend import Logits
from .chooser import Chooser
from .drafter import Draft, DraftContext, DraftRoom, PassReport
from .drafting import NO_DRAFT, Drafting
from .errors import Error, GenerationError
from .masks import Mask
from .output import TEXT, Output, Step, event_of
from .plan import Plan
from .results import FinishReason, Origin, Result, Stats
from .sampler import Context

if TYPE_CHECKING:
    from .scheduler import Scheduler

MAX_REWINDS = 10_000
_GRAMMAR = "the grammar"


class Sequence:
    """One request's progress: it takes the logits of each pass and commits as many tokens as they allow."""

    def __init__(self, plan: Plan, prompt: list[int], scheduler: Scheduler, *, streamed: bool) -> None:
        options, backend = plan.options, scheduler.backend
        room = backend.n_ctx - len(prompt)
        limit = room if options.max_tokens in (None, -1) else min(options.max_tokens or 0, room)
        seed = secrets.randbits(32) if options.seed in (None, -1) else options.seed or 0
        self.context = context = Context(backend.vocab, tuple(prompt), [], seed, limit)
        self._plan = plan
        self._chooser = Chooser(plan, context, scheduler.candidates, streamed=streamed)
        layers = sorted(plan.samplers, key=lambda sampler: sampler.layer)
        routers = [router for sampler in layers if (router := sampler.route(context))]
        self.output = Output(backend.vocab, routers, options.stop or (), streamed=streamed)
        trimmed = max((sampler.trim_prompt(context) for sampler in layers), default=0)
        if not 0 <= trimmed < len(prompt):
            raise GenerationError(f"a stage trimmed {trimmed} of the prompt's {len(prompt)} tokens")
        self._drafting = self._start_drafting(scheduler)

        self.tokens = prompt[: len(prompt) - trimmed]
        """The prompt and the committed output."""
        self.n_prompt = len(self.tokens)
        self.cached = 0
        """How many of `tokens` the model's cache holds."""
        self.outcome: Result | Error | None = None
        self.counts: Counter[str] = Counter()
        self._unreleased: deque[Step] = deque()
        self._draft: deque[int] = deque()
        self._open_mask: Mask | None = None
        self._began = time.perf_counter()
        self._prompt_done: float | None = None
        self._model_seconds = 0.0
        self._run_forced()

    @property
    def is_writing(self) -> bool:
        """Whether the prompt's pass is done."""
        return self._prompt_done is not None

    def propose(self, room: DraftRoom) -> Draft:
        # The prompt's pass gets no draft: its cost and timing stay those of the prompt.
        if self._drafting is None or not self.is_writing:
            return NO_DRAFT
        left = self.context.max_tokens - len(self.context.history) - 1
        if min(room.limit, left) < 1:
            return NO_DRAFT
        return self._drafting.draft(room._replace(limit=min(room.limit, left)), self._chooser.matcher)

    def advance(self, logits: Mapping[int, Logits], draft: Draft, report: PassReport | None) -> None:
        """Walks a pass's results. `logits[n]` predicts what follows the first n tokens that were fed."""
        if self._prompt_done is None:
            self._prompt_done = time.perf_counter()
        elif report is not None:
            self.counts["passes"] += 1
            self._model_seconds += report.seconds
        self.counts["drafted"] += len(draft.tokens) - len(draft.forced)
        self._draft = deque(draft.tokens)
        committed = self.cached
        while self.outcome is None and self.cached == len(self.tokens) and self.cached in logits:
            self._choose(logits[self.cached])
            self._run_forced()
        self._draft.clear()
        if self._drafting is not None and report is not None:
            self._drafting.observe(report._replace(confirmed=max(self.cached - committed, 0)))
        # Logits come only from feeding a token, so one must be left to feed.
        self.cached = min(self.cached, len(self.tokens) - 1)

    def _start_drafting(self, scheduler: Scheduler) -> Drafting | None:
        drafter, matcher = self._plan.drafter, self._chooser.matcher
        if drafter is None:
            return None
        model, lookahead = self._plan.model, matcher.copy if matcher else None
        name = model.registry.name_of("drafters", type(drafter))
        context = DraftContext(model, self.context, lookahead, scheduler.model_state, scheduler.tables)
        drafting = Drafting(name, drafter, context)
        if obstacle := scheduler.backend.trim_obstacle:
            drafting.decline(obstacle)
        return drafting

    def _choose(self, logits: Logits) -> None:
        chooser, matcher = self._chooser, self._chooser.matcher
        mask = chooser.allowed()
        if mask is not None and mask is not self._open_mask and not np.count_nonzero(mask):
            self._leave_dead_end()
            return
        self._open_mask = mask
        token, fields = chooser.draw(logits, mask)
        if matcher is not None and not matcher.consume(token):
            chooser.ban(token)
            chooser.chain.restore()
        elif token in self.context.vocab.end_tokens:
            self._finish("stop")
        else:
            guessed = bool(self._draft) and self._draft[0] == token
            self._commit(token, "drafted" if guessed else "sampled", fields)

    def _run_forced(self) -> None:
        """Commits tokens until a choice is needed or the output ends."""
        matcher, history = self._chooser.matcher, self.context.history
        forced: deque[int] = deque()
        while self.outcome is None:
            at_limit = len(history) >= self.context.max_tokens
            if matcher is not None and not forced and not at_limit:
                forced.extend(matcher.forced_tokens())
            if matcher is not None and (at_limit or not forced) and matcher.is_finished():
                self._finish("stop")
            elif at_limit:
                self._finish("length")
            elif not forced or not self._chooser.force(forced[0]):
                return
            elif not self._commit(forced.popleft(), "forced", {}):
                forced.clear()

    def _commit(self, token: int, origin: Origin, fields: dict[str, Any]) -> bool:
        """Returns False if a stage took the token back."""
        if self._draft and self._draft.popleft() == token:
            self.cached += 1
        else:
            self._draft.clear()
        self.tokens.append(token)
        self.context.history.append(token)
        self._unreleased.append(Step(token, origin, fields))
        if rewind := self._chooser.chain.accept(token):
            self._rewind(rewind[1], f"the stage {rewind[0]}")
            return False
        self._release(keep=self._chooser.held())
        if self.output.stopped:
            self._finish("stop")
        return True

    def _release(self, keep: int) -> None:
        while len(self._unreleased) > keep and not self.output.stopped:
            self._chooser.chain.forget(len(self.output.steps))
            self.output.release(self._unreleased.popleft())

    def _leave_dead_end(self) -> None:
        matcher = self._chooser.matcher
        count = (matcher.retreat() if matcher else 0) or min(len(self._unreleased), 1)
        if not count:
            raise GenerationError(f"the grammar allows no token of this vocabulary {self._where()}")
        self._rewind(count, _GRAMMAR)

    def _rewind(self, count: int, asker: str) -> None:
        history, released = self.context.history, len(self.output.steps)
        count = min(count, len(self._unreleased))
        if count < 1:
            raise GenerationError(f"{asker} asked for a rewind with no token to take back")
        self.counts["rewinds"] += 1
        if self.counts["rewinds"] > MAX_REWINDS:
            raise GenerationError(f"{asker} went past the limit of {MAX_REWINDS} rewinds")
        if not self._chooser.rewind(len(history) - count, floor=released):
            if asker == _GRAMMAR and self._chooser.matcher is not None:
                # The matcher now stands at the floor, where a guard raises to name what it could not get.
                self._chooser.matcher.retreat()
            raise GenerationError(f"{asker} leaves no way to go on {self._where()}")
        while released + len(self._unreleased) > len(history):
            self._unreleased.pop()
        del self.tokens[self.n_prompt + len(history) :]
        self.cached = min(self.cached, len(self.tokens))
        self._draft.clear()
        if self._drafting is not None:
            self._drafting.restart()

    def _where(self) -> str:
        recent = self.context.vocab.detokenize(self.context.history[-16:]).decode(errors="replace")
        return f"after {recent!r}" if recent else "at the start"

    def _finish(self, reason: FinishReason) -> None:
        self._release(keep=0)
        self.output.close(cut_short=reason == "length")
        channels = self.output.texts()
        text = channels.pop(TEXT, "")
        grammar, options = self._plan.grammar, self._plan.options
        complete = reason == "stop"
        if self.output.stopped:
            reason, complete = "stop", grammar is None or grammar.accepts(text)
        steps = self.output.steps
        result = Result(
            text=text,
            tokens=[step.token for step in steps],
            complete=complete,
            finish_reason=reason,
            value=grammar.parse(text) if complete and grammar and grammar.parse else None,
            channels=channels,
            seed=self.context.seed,
            stats=self._stats(),
            notes=self.context.notes,
            events=list(map(event_of, steps)) if options.trace or options.logprobs is not None else None,
        )
        for finisher in self._plan.finishers:
            result = finisher(result)
        self.outcome = result

    def _stats(self) -> Stats:
        now = time.perf_counter()
        prompt_done = self._prompt_done or now
        origins = Counter(step.origin for step in self.output.steps)
        return Stats(
            prompt_tokens=len(self.context.prompt),
            cached_tokens=self.counts["cached_tokens"],
            output_tokens=len(self.output.steps),
            forced=origins["forced"],
            drafted=self.counts["drafted"],
            accepted=origins["drafted"],
            rewinds=self.counts["rewinds"],
            passes=self.counts["passes"],
            channel_tokens=self.output.channel_tokens,
            prompt_seconds=prompt_done - self._began,
            decode_seconds=now - prompt_done,
            model_seconds=self._model_seconds,
        )
