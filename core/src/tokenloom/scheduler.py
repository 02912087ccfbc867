"""The decode loop: each step runs one batch for all sequences, however many there are."""

import itertools
import time
from collections import deque
from typing import Any, NamedTuple

import tokenloom_native

from .backend import Backend, Logits
from .drafter import Draft, DraftRoom, PassReport
from .drafting import NO_DRAFT
from .errors import Error, GenerationError, ModelError
from .sequence import Sequence
from .slots import Slots
from .tokens import common_prefix

# A sequence starts beside others only if each could grow by this many cells.
_HEADROOM = 32
# A prompt waits for another's pass when that saves it this many tokens.
_WORTH_SHARING = 32


class Feed(NamedTuple):
    sequence: Sequence
    slot: int
    tokens: list[int]
    """The sequence's tokens that the cache lacks, or the first of them."""
    ready: bool
    """Whether `tokens` reach the sequence's end, so that its next token can be chosen."""
    draft: Draft = NO_DRAFT


class Activity(NamedTuple):
    running: int
    """Sequences that hold a slot."""
    waiting: int


class Scheduler:
    """Not thread-safe, but for adding to `waiting` and for `activity`: `Driver` holds the lock."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.candidates = tokenloom_native.Candidates(backend.vocab.size)
        self.model_state: dict[Any, Any] = {}
        self.tables: dict[Any, Any] = {}
        self.waiting: deque[Sequence] = deque()
        self._running: dict[Sequence, int] = {}
        self._slots = Slots(backend)
        self._serials = itertools.count(1)

    def step(self) -> None:
        try:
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
        groups = list(self._running), list(self.waiting)
        return Activity(*(sum(sequence.outcome is None for sequence in group) for group in groups))

    def clear_cache(self) -> None:
        self._retire()
        self._slots.forget()
        self.tables.clear()

    def close(self) -> None:
        for sequence in [*self.waiting, *self._running]:
            sequence.outcome = sequence.outcome or ModelError("the model is closed")
        self._slots.forget()
        self.model_state.clear()
        self.tables.clear()
        self.backend.close()

    def _retire(self) -> None:
        for sequence in [sequence for sequence in self._running if sequence.outcome is not None]:
            self._slots.give_back(self._running.pop(sequence))

    def _admit(self) -> None:
        while self.waiting and self._slots.idle:
            sequence = self.waiting[0]
            if sequence.outcome is None and sequence not in self._running:
                if self._running and not self._fits(sequence):
                    break
                self._start(sequence)
            self.waiting.popleft()

    def _start(self, sequence: Sequence) -> None:
        alone = not self._running
        logits = self._slots.logits_after(sequence.tokens)
        slot = self._slots.take(sequence.tokens[:-1] if logits is None else sequence.tokens)
        self._running[sequence] = slot
        sequence.cached = len(self._slots.tokens[slot])
        sequence.counts.setdefault("cached_tokens", min(sequence.cached, sequence.n_prompt))
        # Attention reads every cell up to the last in use, so stale ones cost time.
        if alone:
            self._slots.clear_idle()
        if logits is not None and sequence.cached == len(sequence.tokens):
            self._advance(sequence, {sequence.cached: logits}, NO_DRAFT, None)

    def _fits(self, sequence: Sequence) -> bool:
        _, known = self._slots.best_match(sequence.tokens)
        cells = 0
        counted: list[list[int]] = []
        for other in [*self._running, sequence]:
            shared = max((common_prefix(other.tokens, tokens) for tokens in counted), default=0)
            if self.backend.trim_obstacle:
                shared = 0
            cells += len(other.tokens) - shared + _HEADROOM
            counted.append(other.tokens)
        return cells <= self.backend.n_ctx and shared - known < _WORTH_SHARING

    def _gather(self) -> list[Feed]:
        """Fills a batch: first the sequences that are writing, then prompts, then drafts."""
        feeds = []
        room = self.backend.n_batch
        for sequence in sorted(
            (sequence for sequence in self._running if sequence.outcome is None),
            key=lambda sequence: len(sequence.tokens) - sequence.cached,
        ):
            if tokens := sequence.tokens[sequence.cached : sequence.cached + room]:
                ready = sequence.cached + len(tokens) == len(sequence.tokens)
                feeds.append(Feed(sequence, self._running[sequence], tokens, ready))
                room -= len(tokens)
        for index, feed in enumerate(feeds):
            if feed.ready:
                draft = feed.sequence.propose(DraftRoom(room, self.backend.n_batch - room, len(feeds)))
                feeds[index] = feed._replace(draft=draft)
                room -= len(draft.tokens)
        return feeds

    def _run(self, feeds: list[Feed]) -> None:
        tokens: list[int] = []
        slots: list[int] = []
        positions: list[int] = []
        wanted: list[bool] = []
        for sequence, slot, pending, ready, draft in feeds:
            count = len(pending) + len(draft.tokens)
            tokens += [*pending, *draft.tokens]
            slots += [slot] * count
            positions += range(sequence.cached, sequence.cached + count)
            wanted += [False] * (len(pending) - 1)
            wanted += [ready and index not in draft.forced for index in range(len(draft.tokens) + 1)]
        began = time.perf_counter()
        rows = self.backend.decode(tokens, slots, positions, wanted)
        if rows is None:
            self._make_room()
            return
        report = PassReport(len(tokens), len(rows), time.perf_counter() - began, 0, next(self._serials))
        logits: dict[int, dict[int, Logits]] = {feed.slot: {} for feed in feeds}
        outputs = [index for index, flag in enumerate(wanted) if flag]
        for index, row in zip(outputs, rows, strict=True):
            logits[slots[index]][positions[index] + 1] = row
        for sequence, slot, pending, ready, draft in feeds:
            self._slots.tokens[slot] += [*pending, *draft.tokens]
            sequence.cached += len(pending)
            if ready and not sequence.is_writing:
                self._slots.remember_logits(sequence.tokens, logits[slot][sequence.cached])
            if ready:
                self._advance(sequence, logits[slot], draft, report)

    def _advance(
        self, sequence: Sequence, logits: dict[int, Logits], draft: Draft, report: PassReport | None
    ) -> None:
        try:
            sequence.advance(logits, draft, report)
        except Exception as error:
            sequence.outcome = as_error(error)
        except BaseException:
            sequence.outcome = GenerationError("the request was interrupted")
            raise
        # A finished sequence keeps its cells, as the next prompt may continue it.
        if sequence.outcome is None:
            sequence.cached = self._slots.cut(self._running[sequence], sequence.cached)

    def _make_room(self) -> None:
        """Frees idle cells, or else sends the newest sequence back to wait. It loses only its cache."""
        if self._slots.clear_idle():
            return
        if len(self._running) == 1:
            raise ModelError("the context has no room for the batch: raise n_ctx or lower n_batch")
        sequence, slot = self._running.popitem()
        self._slots.wipe(slot)
        self._slots.give_back(slot)
        self.waiting.appendleft(sequence)


def as_error(error: BaseException) -> Error:
    """Makes what a plugin raised one request's `Error`."""
    if isinstance(error, Error):
        return error
    wrapped = GenerationError(f"{type(error).__name__}: {error}")
    wrapped.__cause__ = error
    return wrapped
