"""The decode loop: each step runs one batch for all sequences, however many there are."""

import sys
import time
from collections import deque
from itertools import compress, count, takewhile
from typing import NamedTuple

from ..api.backend import Batch, Entry, Logits
from ..api.drafter import Draft, DraftRoom, PassReport
from ..api.errors import GenerationError, ModelError, as_error
from ..api.tokens import common_prefix
from .checkpoints import REWIND_GAP, places_in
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
        self._paused: dict[Generation, int] = {}
        """The slots in which branches left their cells."""
        self._slots = Slots(shared.backend)
        self._keeps_checkpoints = shared.backend.rollback_depth is not None and shared.backend.has_checkpoints
        self._drafted_at: dict[int, int] = {}
        self._is_full = self._is_turn_alone = self.is_in_pass = False
        """Whether an exception would cost the sequences only their cache."""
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

    def tidy(self) -> None:
        self._retire()
        for queue in (self._waiting, self._searches):
            while queue and queue[0].outcome is not None:
                queue.popleft()

    def clear_cache(self) -> None:
        self._retire()
        self._slots.forget()
        self.shared.tables.clear()

    def close(self) -> None:
        for request in [*self._searches, *self._waiting, *self._running]:
            request.outcome = request.outcome or ModelError("the model is closed")
        self.tidy()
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
                    # A reader of states is often for the next prompt, and would take this one's slot.
                    ahead = takewhile(lambda each: not each.hidden_layers, list(self._waiting))
                    self._waiting.insert(len(list(ahead)), branch)
            if search.outcome is not None:
                self._searches.remove(search)

    def _retire(self) -> None:
        """A paused branch gives up its slot too, so that a search can be wider than there are slots."""
        for sequence in [each for each in self._running if each.outcome is not None or each.is_paused]:
            self._paused[sequence] = slot = self._running.pop(sequence)
            self._slots.give_back(slot)
        if self._paused:
            self._paused = {each: slot for each, slot in self._paused.items() if each.outcome is None}

    def _admit(self) -> None:
        while self._waiting and len(self._running) < (1 if self._is_full else self._backend.n_slots):
            sequence = self._waiting[0]
            if sequence.outcome is None and not sequence.is_paused and sequence not in self._running:
                if self._running and not self._fits(sequence):
                    break
                self._start(sequence)
            self._waiting.popleft()

    def _start(self, sequence: Generation) -> None:
        alone, entries = not self._running, sequence.entries
        logits = self._slots.logits_after(entries) if sequence.needed_from is None else None
        reusable = len(entries) - (logits is None) if sequence.needed_from is None else sequence.needed_from
        seen = self._slots.longest_match(entries) if self._keeps_checkpoints else 0
        self._paused.pop(sequence, None)
        slot = self._running[sequence] = self._slots.take(
            entries[:reusable], saves=not sequence.is_offshoot, awaited=set(self._paused.values())
        )
        sequence.cached = len(self._slots.entries[slot])
        sequence.counts.setdefault("cached_tokens", min(sequence.cached, sequence.n_prompt))
        sequence.last_checkpoint = -1
        self._drafted_at.pop(slot, None)
        if self._keeps_checkpoints and not sequence.is_writing:
            self._place_checkpoints(sequence, slot, seen)
        # Attention reads every cell up to the last in use, so stale ones cost time.
        if alone and not (sequence.is_offshoot or sequence.is_writing):
            self._slots.clear_idle()
        if logits is not None and sequence.cached == len(entries):
            self._advance(sequence, {sequence.cached: logits}, NO_DRAFT, None)

    def _place_checkpoints(self, sequence: Generation, slot: int, seen: int) -> None:
        entries, ends = sequence.entries, self._backend.vocab.end_tokens
        parting = max([seen, *(common_prefix(entries, other.entries) for other in list(self._waiting)[1:2])])
        sequence.checkpoints = deque(places_in(entries, sequence.cached, parting, ends))
        if sequence.cached:
            self._slots.checkpoint(slot)

    def _fits(self, sequence: Generation) -> bool:
        cells = 0
        counted: list[list[Entry]] = []
        for other in [*self._running, sequence]:
            shared = max((common_prefix(other.entries, entries) for entries in counted), default=0)
            # Cells that cannot be cut at will may have to be computed again.
            is_shared = self._backend.rollback_depth is None or other.is_offshoot
            cells += len(other.entries) - shared * is_shared + _HEADROOM
            counted.append(other.entries)
        known = max(common_prefix(held, sequence.entries) for held in self._slots.entries)
        return cells <= self._backend.n_ctx and shared - known < _WORTH_SHARING

    def _gather(self) -> list[Feed]:
        """Fills a batch: first the sequences that are writing, then prompts, then drafts."""
        feeds = []
        room = n_batch = self._backend.n_batch
        for sequence in sorted(self._due(), key=lambda sequence: len(sequence.entries) - sequence.cached):
            stop = min(
                sequence.cached + room, sequence.checkpoints[0] if sequence.checkpoints else sys.maxsize
            )
            if entries := sequence.pending(stop):
                ready = sequence.cached + len(entries) == len(sequence.entries)
                feeds.append(Feed(sequence, self._running[sequence], entries, ready))
                room -= len(entries)
        propose = self._propose if self._backend.rollback_depth is None else self._propose_with_way_back
        for index, feed in enumerate(feeds):
            draft = propose(feed, DraftRoom(room, n_batch - room, len(feeds))) if feed.ready else NO_DRAFT
            if draft.tokens or draft.width:
                feeds[index] = feed._replace(draft=draft)
                room -= len(draft.tokens)
        return feeds

    def _due(self) -> list[Generation]:
        """llama.cpp may reorder the states of several sequences, and attention is causal for all or none.
        So a reader of states, or a non-causal item, takes turns alone with the others."""
        active = [each for each in self._running if each.outcome is None and not each.is_paused]
        others = [each for each in active if not (each.hidden_layers or each.whole_item)]
        self._is_turn_alone = len(others) < len(active) and not (others and self._is_turn_alone)
        return [each for each in active if each not in others][:1] if self._is_turn_alone else others

    def _propose(self, feed: Feed, room: DraftRoom) -> Draft:
        return feed.sequence.propose(room)

    def _propose_with_way_back(self, feed: Feed, room: DraftRoom) -> Draft:
        """A draft past the cache's rollback needs a checkpoint. If it is wrong, the pass is fed again."""
        sequence, depth = feed.sequence, self._backend.rollback_depth or 0
        rewinds = self._keeps_checkpoints and sequence.counts["rewinds"]
        if rewinds and sequence.cached // REWIND_GAP > sequence.last_checkpoint // REWIND_GAP:
            self._slots.checkpoint(feed.slot)
            sequence.last_checkpoint = sequence.cached
        undoable = max(depth + 1 - len(feed.entries), 0)
        # What a wrong draft left to feed again goes without one, or it could grow at every pass.
        may_go_past = self._keeps_checkpoints and sequence.cached != self._drafted_at.get(feed.slot)
        draft = sequence.propose(
            room._replace(limit=room.limit if may_go_past else min(room.limit, undoable), undoable=undoable)
        )
        if len(draft.tokens) <= undoable:
            return draft
        if self._slots.checkpoint(feed.slot, is_passing=True):
            self._drafted_at[feed.slot] = sequence.cached
            return draft
        if not depth and sequence.drafting is not None:
            sequence.drafting.decline("a checkpoint of the model's state does not fit in cache_ram")
        return Draft(draft.tokens[:undoable], [index for index in draft.forced if index < undoable])

    def _batch(self, feeds: list[Feed]) -> Batch:
        first = feeds[0].sequence
        batch, width = Batch(hidden_layers=first.hidden_layers, is_causal=not first.whole_item), 0
        for sequence, slot, pending, ready, draft in feeds:
            batch.entries += pending
            batch.wanted += [is_scored := sequence.scored_from is not None] * (len(pending) - 1)
            batch.wanted.append(ready or is_scored)
            if draft.tokens:
                batch.entries += draft.tokens
                batch.wanted += [index + 1 not in draft.forced for index in range(len(draft.tokens))]
            batch.slots += [slot] * (cells := len(pending) + len(draft.tokens))
            batch.positions += sequence.positions(cells)
            if sequence.drafting is not None:
                batch.wants_hidden |= sequence.drafting.wants_hidden
                width = max(width, draft.width)
        if width > len(batch.entries):
            self._pad(batch, feeds, width)
        return batch

    def _pad(self, batch: Batch, feeds: list[Feed], width: int) -> None:
        """The padding follows the last sequence like a wrong draft, so no token can see it."""
        backend, last, padding = self._backend, batch.positions[-1], width - len(batch.entries)
        fits = width <= backend.n_batch and feeds[-1].sequence.cached + width < backend.n_ctx
        if fits and backend.rollback_depth is None and all(feed.sequence.is_writing for feed in feeds):
            batch.entries += batch.entries[-1:] * padding
            batch.slots += batch.slots[-1:] * padding
            batch.positions += range(last + 1, last + 1 + padding)
            # The count of outputs is part of a pass's shape.
            batch.wanted, batch.padding = [True] * len(batch.entries), padding

    def _run(self, feeds: list[Feed]) -> None:
        batch = self._batch(feeds)
        began = time.perf_counter()
        self.is_in_pass = True
        try:
            rows = self._backend.run_batch(batch)
        finally:
            self.is_in_pass = False
        # Until a pass has gone through, a sequence that gave way must not come back.
        self._is_full = rows is None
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
            if sequence.checkpoints and sequence.checkpoints[0] == sequence.cached:
                sequence.checkpoints.popleft()
                self._slots.checkpoint(slot)
            if batch.wants_hidden or batch.hidden_layers:
                sequence.take_hidden(first, None if batch.hidden is None else batch.hidden[start:stop])
            if ready and not sequence.is_writing:
                self._slots.remember_logits(sequence.entries, logits[sequence.cached])
            if sequence.outcome is None and (ready or sequence.scored_from is not None):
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
