"""The decode loop: each step runs one batch for all sequences, however many there are."""

import time
from collections import deque
from itertools import compress, count
from typing import NamedTuple

from ..api.backend import Batch, Entry, Logits
from ..api.drafter import Draft, DraftRoom, PassReport
from ..api.errors import GenerationError, ModelError, as_error
from ..api.tokens import common_prefix
from .drafting import NO_DRAFT
from .generation import Generation
from .running import Shared
from .searching import Searching
from .slots import Slots

# A sequence starts beside others only if each could grow by this many cells.
_HEADROOM = 32
# A prompt waits for another's pass when that saves it this many tokens.
_WORTH_SHARING = 32


class Feed(NamedTuple):
    sequence: Generation
    slot: int
    entries: list[Entry]
    """The sequence's entries that the cache lacks, or the first of them."""
    ready: bool
    """Whether `entries` reach the sequence's end, so that its next token can be chosen."""
    draft: Draft = NO_DRAFT


class Activity(NamedTuple):
    running: int
    """Sequences that hold a slot."""
    waiting: int


class Scheduler:
    """Not thread-safe, but for `submit` and `activity`: `Driver` holds the lock."""

    def __init__(self, shared: Shared) -> None:
        self.shared, self._backend = shared, shared.backend
        self._waiting: deque[Generation] = deque()
        self._searches: deque[Searching] = deque()
        self._running: dict[Generation, int] = {}
        self._slots = Slots(shared.backend)
        self._serials = count(1)

    def submit(self, request: Generation | Searching) -> None:
        if isinstance(request, Searching):
            self._searches.append(request)
        else:
            self._waiting.append(request)

    def step(self) -> None:
        try:
            if self._searches:
                self._resume_searches()
            self._retire()
            self._admit()
            if feeds := self._gather():
                self._run(feeds)
        except BaseException as error:
            # The step may have stopped anywhere, so the cache is rebuilt for whoever goes on.
            self._slots.reset(taken=self._running.values())
            for sequence in self._running:
                sequence.cached = 0
                if isinstance(error, Exception):
                    sequence.outcome = sequence.outcome or as_error(error)
            if not (isinstance(error, Exception) and self._running):
                raise

    def activity(self) -> Activity:
        groups = list(self._running), list(self._waiting)
        return Activity(*(sum(sequence.outcome is None for sequence in group) for group in groups))

    def clear_cache(self) -> None:
        self._retire()
        self._slots.forget()
        self.shared.tables.clear()

    def close(self) -> None:
        for request in [*self._searches, *self._waiting, *self._running]:
            request.outcome = request.outcome or ModelError("the model is closed")
        self._slots.forget()
        self.shared.model_state.clear()
        self.shared.tables.clear()
        self._backend.close()

    def _resume_searches(self) -> None:
        for search in list(self._searches):
            for branch in reversed(search.resume()):
                if branch in self._running:
                    self._trim(branch)
                elif branch.is_offshoot or branch.is_writing:
                    self._waiting.appendleft(branch)
                else:
                    self._waiting.append(branch)
            if search.outcome is not None:
                self._searches.remove(search)

    def _retire(self) -> None:
        """A paused branch gives up its slot too, so that a search can be wider than there are slots."""
        for sequence in [each for each in self._running if each.outcome is not None or each.is_paused]:
            self._slots.give_back(self._running.pop(sequence))

    def _admit(self) -> None:
        while self._waiting and self._slots.idle:
            sequence = self._waiting[0]
            if sequence.outcome is None and not sequence.is_paused and sequence not in self._running:
                if self._running and not self._fits(sequence):
                    break
                self._start(sequence)
            self._waiting.popleft()

    def _start(self, sequence: Generation) -> None:
        alone, entries = not self._running, sequence.entries
        logits = self._slots.logits_after(entries) if sequence.scored_from is None else None
        reusable = len(entries) - (logits is None) if sequence.scored_from is None else sequence.scored_from
        slot = self._running[sequence] = self._slots.take(entries[:reusable], saves=not sequence.is_offshoot)
        sequence.cached = len(self._slots.entries[slot])
        sequence.counts.setdefault("cached_tokens", min(sequence.cached, sequence.n_prompt))
        # Attention reads every cell up to the last in use, so stale ones cost time.
        if alone and not (sequence.is_offshoot or sequence.is_writing):
            self._slots.clear_idle()
        if logits is not None and sequence.cached == len(entries):
            self._advance(sequence, {sequence.cached: logits}, NO_DRAFT, None)

    def _fits(self, sequence: Generation) -> bool:
        _, known = self._slots.best_match(sequence.entries)
        cells = 0
        counted: list[list[Entry]] = []
        for other in [*self._running, sequence]:
            shared = max((common_prefix(other.entries, entries) for entries in counted), default=0)
            if self._backend.rollback_depth is not None and not other.is_offshoot:
                shared = 0
            cells += len(other.entries) - shared + _HEADROOM
            counted.append(other.entries)
        return cells <= self._backend.n_ctx and shared - known < _WORTH_SHARING

    def _gather(self) -> list[Feed]:
        """Fills a batch: first the sequences that are writing, then prompts, then drafts."""
        feeds = []
        room = n_batch = self._backend.n_batch
        for sequence in sorted(
            (sequence for sequence in self._running if sequence.outcome is None and not sequence.is_paused),
            key=lambda sequence: len(sequence.entries) - sequence.cached,
        ):
            if entries := sequence.entries[sequence.cached : sequence.cached + room]:
                ready = sequence.cached + len(entries) == len(sequence.entries)
                feeds.append(Feed(sequence, self._running[sequence], entries, ready))
                room -= len(entries)
        depth = self._backend.rollback_depth
        for index, feed in enumerate(feeds):
            if feed.ready:
                limit = room if depth is None else max(min(room, depth + 1 - len(feed.entries)), 0)
                draft = feed.sequence.propose(DraftRoom(limit, n_batch - room, len(feeds)))
                if draft.tokens:
                    feeds[index] = feed._replace(draft=draft)
                    room -= len(draft.tokens)
        return feeds

    def _batch(self, feeds: list[Feed]) -> Batch:
        batch = Batch([], [], [], [])
        for sequence, slot, pending, ready, draft in feeds:
            batch.entries += pending
            batch.wanted += [is_scored := sequence.scored_from is not None] * (len(pending) - 1)
            batch.wanted.append(ready or is_scored)
            if draft.tokens:
                batch.entries += draft.tokens
                batch.wanted += [index + 1 not in draft.forced for index in range(len(draft.tokens))]
            batch.slots += [slot] * (cells := len(pending) + len(draft.tokens))
            batch.positions += sequence.positions(cells)
            if sequence.drafting is not None and sequence.drafting.wants_hidden:
                batch.wants_hidden = True
        if (padding := self._backend.steady_width - len(batch.entries)) > 0:
            self._pad(batch, feeds, padding)
        return batch

    def _pad(self, batch: Batch, feeds: list[Feed], padding: int) -> None:
        """The padding follows the last sequence like a wrong draft, so no token can see it."""
        backend, last = self._backend, batch.positions[-1]
        fits = (
            backend.rollback_depth is None
            and feeds[-1].sequence.cached + backend.steady_width < backend.n_ctx
        )
        if fits and backend.steady_width <= backend.n_batch and all(f.sequence.is_writing for f in feeds):
            batch.entries += batch.entries[-1:] * padding
            batch.slots += batch.slots[-1:] * padding
            batch.positions += range(last + 1, last + 1 + padding)
            # The count of outputs is part of a pass's shape.
            batch.wanted, batch.padding = [True] * len(batch.entries), padding

    def _run(self, feeds: list[Feed]) -> None:
        batch = self._batch(feeds)
        began = time.perf_counter()
        rows = self._backend.run_batch(batch)
        if rows is None:
            self._make_room()
            return
        report = PassReport(
            len(batch.entries), len(rows), time.perf_counter() - began, 0, next(self._serials)
        )
        unread, start = iter(rows), 0
        for sequence, slot, pending, ready, draft in feeds:
            stop, first = start + len(pending) + len(draft.tokens), sequence.cached
            logits = dict(zip(compress(count(first + 1), batch.wanted[start:stop]), unread, strict=False))
            self._slots.entries[slot] += batch.entries[start : None if slot == batch.slots[-1] else stop]
            sequence.cached += len(pending)
            if batch.wants_hidden and sequence.drafting is not None:
                sequence.drafting.give_hidden(
                    first, None if batch.hidden is None else batch.hidden[start:stop]
                )
            if ready and not sequence.is_writing:
                self._slots.remember_logits(sequence.entries, logits[sequence.cached])
            if ready or sequence.scored_from is not None:
                self._advance(sequence, logits, draft if ready else None, report)
            start = stop

    def _advance(
        self, sequence: Generation, logits: dict[int, Logits], draft: Draft | None, report: PassReport | None
    ) -> None:
        """Without a draft, the sequence is still within its prompt."""
        try:
            if sequence.scored_from is not None:
                sequence.score_prompt(logits)
            if draft is not None:
                sequence.advance(logits, draft, report)
        except Exception as error:
            sequence.outcome = as_error(error)
        except BaseException:
            sequence.outcome = GenerationError("the request was interrupted")
            raise
        # A finished sequence keeps its cells, as the next prompt may continue it.
        if sequence.outcome is None:
            self._trim(sequence)

    def _trim(self, sequence: Generation) -> None:
        # Logits come only from feeding a token, so one must be left to feed.
        length = min(sequence.cached, len(sequence.entries) - (not sequence.is_paused))
        sequence.cached = self._slots.cut(self._running[sequence], length)

    def _make_room(self) -> None:
        """Frees idle cells, or else sends the newest sequence back to wait. It loses only its cache."""
        if self._slots.clear_idle():
            return
        if len(self._running) == 1:
            raise ModelError("the context has no room for the batch: raise n_ctx or lower n_batch")
        sequence, slot = self._running.popitem()
        self._slots.wipe(slot)
        self._slots.give_back(slot)
        self._waiting.appendleft(sequence)
