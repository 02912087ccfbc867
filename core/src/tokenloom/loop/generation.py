import secrets
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from ..api.backend import Cell, Entry, Logits
from ..api.drafter import Draft, DraftContext, DraftRoom, PassReport
from ..api.errors import GenerationError
from ..api.masks import Mask
from ..api.plan import Plan
from ..api.results import Event, FinishReason, Origin, Result, Stats
from ..api.sampler import Rewind, SequenceContext, Stop
from .chooser import Chooser
from .drafting import NO_DRAFT, Drafting
from .inspection import Inspector
from .output import Output, Step, event_of
from .positions import positions_of
from .routing import TEXT
from .running import Running, Shared

MAX_REWINDS = 10_000


class Generation(Running):
    """One sequence's progress: it takes the logits of each pass and commits as many tokens as they allow."""

    is_paused = False
    is_offshoot = False
    """Whether it lives on the cells of other sequences, as a fork does."""
    _needs_end = False
    """Whether a finished grammar still waits for the logits of its end token."""
    hidden_layers: Sequence[int] = ()
    """Those whose states it reads. It then gets passes of its own."""

    def __init__(self, plan: Plan, prompt: list[Entry], shared: Shared, *, streamed: bool) -> None:
        options, backend = plan.options, shared.backend
        room = backend.n_ctx - len(prompt)
        limit = room if options.max_tokens in (None, -1) else min(options.max_tokens or 0, room)
        seed = secrets.randbits(32) if options.seed in (None, -1) else options.seed or 0
        tokens = tuple(entry for entry in prompt if not isinstance(entry, Cell))
        self.context = context = SequenceContext(backend.vocab, tokens, [], seed, limit)
        self._plan, self._shared, self._judge = plan, shared, plan.wrapped()
        self._chooser = Chooser(plan, context, shared.candidates, inspected=streamed or bool(plan.search))
        self.output = Output(self._chooser.chain.routing, options.stop or (), streamed=streamed)
        super().__init__(self.output.events, context.controls)
        if self._judge and self._judge.parse:
            self.finishers.append(partial(_with_value, self._judge.parse))
        self.finishers += plan.finishers
        trimmed = max((sampler.trim_prompt(context) for sampler in plan.samplers), default=0)
        if not 0 <= trimmed < len(prompt) or isinstance(prompt[-1 - trimmed], Cell):
            raise GenerationError(f"a stage trimmed {trimmed} of the prompt's {len(prompt)} tokens")

        self.entries = prompt[: len(prompt) - trimmed]
        """The prompt and the committed output."""
        self.n_prompt, self._prompt = len(self.entries), prompt
        self.cached = 0
        """How many of `entries` the model's cache holds."""
        self.checkpoints: deque[int] = deque()
        """The lengths at which a pass must end, for the state to be kept there."""
        self.last_checkpoint = -1
        self.counts: Counter[str] = Counter()
        self.drafting: Drafting | None = None
        self._positions = positions_of(self.entries)[:-1] if len(tokens) < len(prompt) else None
        self._prompt_scores: dict[int, dict[str, Any]] = {}
        self.scored_from: int | None = None if options.prompt_logprobs is None else 0
        """While the prompt is being scored, the first of its entries whose logits are still needed."""
        self._unreleased: deque[Step] = deque()
        self._forced: deque[int] = deque()
        self._inserter: str | None = None
        """Who asked for the tokens in `_forced`, unless the grammar did."""
        self._draft: deque[int] = deque()
        self._weighs_forced = self._chooser.chain.sees_forced
        """Whether a forced token waits for its logits."""
        self._open_mask: Mask | None = None
        self._began = time.perf_counter()
        self._prompt_done: float | None = None
        self._model_seconds = 0.0

    def begin(self) -> None:
        self._start_drafting()
        if self.scored_from is None:
            self._run_forced()

    @property
    def cached_tokens(self) -> int | None:
        return self.counts.get("cached_tokens")

    @property
    def is_writing(self) -> bool:
        """Whether the prompt's pass is done."""
        return self._prompt_done is not None

    @property
    def whole_item(self) -> int:
        """The cells of the item that comes next, if it needs a pass of its own, or else 0."""
        if self._positions is None or self.cached >= self.n_prompt:
            return 0
        entry = self.entries[self.cached]
        return entry.item.cells if isinstance(entry, Cell) and not entry.item.is_causal else 0

    @property
    def needed_from(self) -> int | None:
        """The first entry that must go through the model even if the cache has it."""
        return self.scored_from

    def take_hidden(self, start: int, rows: Logits | None) -> None:
        if self.drafting is not None:
            self.drafting.give_hidden(start, rows)

    def pending(self, stop: int) -> list[Entry]:
        """What the next pass can take of the entries before `stop` that the cache lacks."""
        if cells := self.whole_item:
            return self.entries[self.cached : self.cached + cells]
        entries = self.entries[self.cached : stop]
        if self._positions is None:
            return entries
        return list(takewhile(lambda entry: not isinstance(entry, Cell) or entry.item.is_causal, entries))

    def positions(self, count: int) -> Sequence[int]:
        """Of the next `count` cells after those in the cache."""
        cells, known = range(self.cached, self.cached + count), self._positions
        if known is None:
            return cells
        return [known[cell] if cell < len(known) else known[-1] + 1 + cell - len(known) for cell in cells]

    def propose(self, room: DraftRoom) -> Draft:
        left = self.context.max_tokens - len(self.context.history)
        if self._forced:
            return self._forced_draft(min(room.limit, left))
        # The prompt's pass gets no draft: its cost and timing stay those of the prompt.
        if self.drafting is None or not self.is_writing or (limit := min(room.limit, left - 1)) < 1:
            return NO_DRAFT
        draft = self.drafting.draft(room._replace(limit=limit), self._chooser.matcher)
        return draft._replace(forced=()) if self._weighs_forced else draft

    def score_prompt(self, logits: Mapping[int, Logits]) -> None:
        top = self._plan.options.prompt_logprobs
        inspector = Inspector(self.context.vocab, self._shared.candidates, top=top, trace=False)
        for index, row in logits.items():
            if index < len(self._prompt) and isinstance(token := self._prompt[index], int):
                inspector.before_mask(row)
                self._prompt_scores[index] = inspector.given(token)
        self.scored_from = self.cached if self.cached < self.n_prompt else None
        if self.scored_from is None:
            self._run_forced()

    def advance(self, logits: Mapping[int, Logits], draft: Draft, report: PassReport | None) -> None:
        """Walks a pass's results. `logits[n]` predicts what follows the first n entries."""
        if self._prompt_done is None:
            self._prompt_done = time.perf_counter()
        elif report is not None:
            self.counts["passes"] += 1
            self._model_seconds += report.seconds
        self.counts["drafted"] += len(draft.tokens) - len(draft.forced)
        self._draft = deque(draft.tokens)
        committed = self.cached
        while self.outcome is None and self.cached == len(self.entries) and self.cached in logits:
            self._choose(logits[self.cached])
            if self.is_paused:
                break
            self._run_forced()
        self._draft.clear()
        if self.drafting is not None and report is not None:
            self.drafting.tell("observe", report._replace(confirmed=max(self.cached - committed, 0)))

    def _start_drafting(self) -> None:
        drafter, matcher, shared = self._plan.drafter, self._chooser.matcher, self._shared
        if drafter is not None:
            model, lookahead = self._plan.model, matcher.copy if matcher else None
            context = DraftContext(model, self.context, lookahead, shared.model_state, shared.tables)
            self.drafting = Drafting(model.registry.name_of("drafters", type(drafter)), drafter, context)
            if shared.backend.rollback_depth == 0 and not shared.backend.has_checkpoints:
                self.drafting.decline("the cache cannot take tokens back")
            elif self.drafting.wants_hidden and self._positions is not None:
                self.drafting.decline("a draft head cannot follow a prompt with pictures or sound")

    def _forced_draft(self, limit: int) -> Draft:
        """Forced tokens that wait for their logits get them in one pass, as a draft."""
        tokens, matcher = list(self._forced), self._chooser.matcher
        if matcher is not None and all(map((matcher := matcher.copy()).consume, tokens)):
            while (
                len(tokens) < limit and (more := matcher.forced_tokens()) and all(map(matcher.consume, more))
            ):
                tokens += more
        self.counts["drafted"] -= len(tokens[:limit])
        return Draft(tokens[:limit])

    def _choose(self, logits: Logits) -> None:
        if self._forced and self._force("forced", {}, logits):
            return
        mask = self._chooser.allowed()
        if mask is not None and mask is not self._open_mask and not np.count_nonzero(mask):
            self._leave_dead_end()
        else:
            self._open_mask = mask
            self._choose_among(logits, mask)

    def _choose_among(self, logits: Logits, mask: Mask | None) -> None:
        chooser, matcher = self._chooser, self._chooser.matcher
        token, fields = chooser.draw(logits, mask)
        if matcher is None or matcher.consume(token):
            self._commit(token, "drafted" if self._draft and self._draft[0] == token else "sampled", fields)
        else:
            chooser.refuse(token)

    def _run_forced(self) -> None:
        """Commits tokens until a choice is needed or the output ends."""
        while self._find_forced() and not self._weighs_forced and self._force("forced", {}, None):
            pass

    def _find_forced(self) -> bool:
        """Whether a token is forced next."""
        if self.outcome is not None:
            return False
        matcher, forced = self._chooser.matcher, self._forced
        at_limit = len(self.context.history) >= self.context.max_tokens
        if matcher is not None and not forced and not at_limit:
            forced.extend(matcher.forced_tokens())
            self._inserter = None
        if matcher is not None and (at_limit or not (forced or self._needs_end)) and matcher.is_finished():
            self._finish("stop")
        elif at_limit:
            self._finish("length")
        return bool(forced) and self.outcome is None

    def _force(self, origin: Origin, fields: dict[str, Any], logits: Logits | None) -> bool:
        """False if a stage objects to what the grammar forces: the model then spells it in another way."""
        token = self._forced.popleft()
        if self._chooser.force(token, logits):
            self._commit(token, origin, fields)
            return True
        if self._inserter is not None:
            text = self.context.vocab.pieces[token].decode(errors="replace")
            raise GenerationError(
                f"{self._inserter} inserted {text!r} {self._where()}, which the grammar or a ban rules out"
            )
        self._forced.clear()
        return False

    def _commit(self, token: int, origin: Origin, fields: dict[str, Any]) -> None:
        if token in self.context.vocab.end_tokens:
            self._finish("stop")
            return
        if self._draft and self._draft.popleft() == token:
            self.cached += 1
        else:
            self._draft.clear()
        self.entries.append(token)
        self.context.history.append(token)
        self._unreleased.append(Step(token, origin, fields))
        if wish := self._chooser.chain.accept(token):
            self._grant(*wish)
            return
        self._release(keep=self._chooser.held())
        if self.output.stopped:
            self._finish("stop")

    def _grant(self, stage: str, wish: Rewind | Stop) -> None:
        if isinstance(wish, Stop):
            self.context.notes["stopped"] = {"stage": stage, "reason": wish.reason}
            self._finish("stop", cut_short=True)
            return
        vocab, insert = self.context.vocab, wish.insert
        tokens = vocab.tokenize(insert) if isinstance(insert, str) else list(map(vocab.check, insert))
        rest = list(self._forced) if self._inserter and not wish.count else []
        self._rewind(wish.count, stage, bans=not tokens)
        if tokens:
            self._forced.extend([*tokens, *rest])
            self._inserter = None if wish.is_optional else f"the stage {stage}"

    def _release(self, keep: int) -> None:
        while len(self._unreleased) > keep and not self.output.stopped:
            self._chooser.chain.forget(len(self.output.steps))
            self.output.release(self._unreleased.popleft())
            self.context.released += 1

    def _leave_dead_end(self) -> None:
        matcher = self._chooser.matcher
        count = (matcher.retreat() if matcher else 0) or min(len(self._unreleased), 1)
        if not count:
            raise GenerationError(f"the grammar allows no token of this vocabulary {self._where()}")
        self._rewind(count, None, bans=True)

    def _rewind(self, count: int, stage: str | None, *, bans: bool) -> None:
        asker = f"the stage {stage}" if stage else "the grammar"
        history, released, held = self.context.history, len(self.output.steps), len(self._unreleased)
        if bans and min(count, held) < 1:
            raise GenerationError(f"{asker} asked for a rewind with no token to take back")
        if not bans and not 0 <= count <= held:
            raise GenerationError(f"{asker} would replace {count} tokens, but its held() kept only {held}")
        self.counts["rewinds"] += 1
        if self.counts["rewinds"] > MAX_REWINDS:
            raise GenerationError(f"{asker} went past the limit of {MAX_REWINDS} rewinds")
        self._forced.clear()
        if not count:
            return
        if not bans:
            self._chooser.go_back(len(history) - count)
        elif not self._chooser.rewind(len(history) - min(count, held), released, stage):
            if stage is None and self._chooser.matcher is not None:
                # The matcher now stands at the floor, where a guard raises to name what it could not get.
                self._chooser.matcher.retreat()
            raise GenerationError(f"{asker} leaves no way to go on {self._where()}")
        while released + len(self._unreleased) > len(history):
            self._unreleased.pop()
        del self.entries[self.n_prompt + len(history) :]
        self.cached = min(self.cached, len(self.entries))
        self._draft.clear()
        if self.drafting is not None:
            self.drafting.rewind()

    def _where(self) -> str:
        recent = self.context.vocab.detokenize(self.context.history[-16:]).decode(errors="replace")
        return f"after {recent!r}" if recent else "at the start"

    def _finish(self, reason: FinishReason, *, cut_short: bool = False) -> None:
        cut_short |= reason == "length"
        if self.drafting is not None and self.is_writing:
            self.drafting.tell("finish")
        self._release(keep=0)
        self.output.close(cut_short=cut_short)
        channels, steps, options = self.output.texts(), self.output.steps, self._plan.options
        text, complete = channels.pop(TEXT, ""), not cut_short
        if self.output.stopped and "stopped" not in self.context.notes:
            reason, complete = "stop", self._judge is None or self._judge.accepts(text)
        self.outcome = Result(
            text=text,
            tokens=[step.token for step in steps],
            complete=complete,
            finish_reason=reason,
            channels=channels,
            seed=self.context.seed,
            stats=self._stats(),
            notes=self.context.notes,
            events=list(map(event_of, steps)) if options.trace or options.logprobs is not None else None,
            prompt_logprobs=self._prompt_events(),
        )

    def _prompt_events(self) -> list[Event] | None:
        if self._plan.options.prompt_logprobs is None:
            return None
        pieces, scores = self.context.vocab.pieces, self._prompt_scores
        return [
            Event(
                token=token, origin="forced", text=pieces[token].decode(errors="replace"), **scores.get(i, {})
            )
            for i, token in enumerate(self._prompt)
            if isinstance(token, int)
        ]

    def _stats(self) -> Stats:
        now = time.perf_counter()
        prompt_done = self._prompt_done or now
        origins = Counter(step.origin for step in self.output.steps)
        return Stats(
            prompt_tokens=len(self._prompt),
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


def _with_value(parse: Callable[[str], Any], result: Result) -> Result:
    return result.model_copy(update={"value": parse(result.text)}) if result.complete else result
