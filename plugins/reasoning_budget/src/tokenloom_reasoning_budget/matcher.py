from __future__ import annotations

import copy
from itertools import count, filterfalse, islice
from typing import NamedTuple, Self

import tokenloom
from tokenloom import TrackedMatcher

from .budget import Budget, Meter, State, unfinished_in
from .control import ReasoningControl
from .detours import Detours
from .markers import Opens, Part, Place

_COUNTING = State.COUNTING


class _Answer(NamedTuple):
    """The grammar's side. It is fed what may yet be a marker too, so that its mask stays right."""

    run: int = 0
    """How many of the last tokens it took one for one."""
    in_step: bool = True
    """False if it refused the held bytes, which must then become the start marker."""
    quoted: frozenset[int] = frozenset()
    retired: TrackedMatcher | None = None
    """Its matcher as it was before this token, if the token made a new one."""


class _Step(NamedTuple):
    """The state after one token. Steps never change, so copies of a matcher share them."""

    previous: _Step | None
    position: int
    size: int
    place: Place
    meter: Meter
    answer: _Answer


class ReasoningMatcher(tokenloom.Matcher):
    """Gives the grammar the answer alone, and forces the end of thoughts."""

    def __init__(
        self,
        inner: TrackedMatcher,
        detours: Detours,
        budget: Budget,
        control: ReasoningControl,
        place: Place,
        opens: Opens,
    ) -> None:
        self._opens = opens
        self._inner, self._detours, self._budget, self._control = inner, detours, budget, control
        self._vocab, self._markers = inner.vocab, detours.markers
        self._constrained = control._constrained
        self._output = bytearray()
        self._plain_mask = (
            None if self._constrained and detours.end_fits_in_a_token else detours.thinking_mask
        )
        meter = budget.judged(budget.opened(Meter()), 0, self._output, b"") if place.thinking else Meter()
        self._move_to(_Step(None, 0, 0, place, meter, _Answer()))

    def mask(self) -> tokenloom.Mask:
        if self._is_plain and self._plain_mask is not None and not self._control._intervenes:
            return self._plain_mask
        self._control._follows(self)  # after a replay, the gate must find this matcher
        meter, detours = self._meter(), self._detours
        _, _, _, place, _, answer = self._step
        if meter.closing:
            return tokenloom.mask_of(meter.closing[:1], self._vocab.size)
        if place.thinking:
            usual = detours.finishing_mask if meter.state is State.WAITING_UTF8 else detours.thinking_mask
            return detours.mask(usual, self._inner, place, may_open=False) if self._constrained else usual
        if not answer.in_step:
            return detours.mask(tokenloom.mask_of([], self._vocab.size), self._inner, place, may_open=True)
        if not self._may_detour():
            return self._inner.mask()
        return detours.mask(self._inner.mask(), self._inner, place, may_open=self._may_open())

    def consume(self, token: int) -> bool:
        step, piece = self._step, self._vocab.pieces[token]
        if self._is_plain and self._markers.end[0] not in piece and piece and not self._control._intervenes:
            self._output += piece
            budget, position = self._budget, step.position + 1
            meter = budget.judged(budget.charged(step.meter, piece), position, self._output, b"")
            self._move_to(_Step(step, position, len(self._output), step.place, meter, step.answer))
            return True
        meter = self._meter()
        if meter.wants_word_end and piece[:1].isspace():
            # Only now is it known that the word has ended. The loop asks for forced tokens after a refusal.
            meter = self._budget.cut(meter, meter.reason, step.place.held)
            if self._control._follows(self):
                self._control._cuts[step.position], self._control._intervenes = meter.reason, True
        if meter.closing:
            if (rest := self._budget.after_forced(meter, token)) is None:
                return False
            meter = rest
        elif meter.state is State.WAITING_UTF8 and unfinished_in(piece):
            return False
        if (read := self._read(token, piece, meter.was_cut)) is None:
            return False
        place, parts, answer = read
        self._output += piece
        meter = self._metered(meter, place, parts)
        self._move_to(_Step(step, step.position + 1, len(self._output), place, meter, answer))
        return True

    def is_accepting(self) -> bool:
        step = self._step
        if step.place.thinking or step.meter.closing or not step.answer.in_step:
            return False
        return self._inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        if self._is_plain and not self._control._intervenes:
            return []
        if closing := self._meter().closing:
            return list(closing)
        if self._step.place.thinking or not self._constrained or self._may_detour():
            return []
        return self._inner.forced_tokens()

    def rollback(self, count: int) -> None:
        step, inner, extra = self._step, self._inner, 0
        for _ in range(count):
            if step.answer.retired is not None:
                inner, extra = step.answer.retired, 0
            elif step.answer.run:
                extra += 1
            step = step.previous or step
        if inner is not self._inner:
            self._inner = inner.copy()
        self._inner.rollback(extra)
        del self._output[step.size :]
        self._move_to(step)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._inner, twin._output = self._inner.copy(), self._output.copy()
        return twin

    def held(self) -> int:
        run = self._step.answer.run
        return run and min(self._inner.held(), run)

    def retreat(self) -> int:
        return 0 if self._step.place.thinking else min(self._inner.retreat(), self._step.answer.run)

    @property
    def place(self) -> Place:
        return self._step.place

    @property
    def position(self) -> int:
        return self._step.position

    def offered(self) -> tokenloom.Mask | None:
        """The tokens that are allowed here only as a way into thoughts. None where none can open."""
        step = self._step
        if step.place.thinking or step.meter.closing or not self._may_open():
            return None
        if not step.answer.in_step:
            return self.mask()
        return self.mask() & ~self._detours.mask(self._inner.mask(), self._inner, step.place, may_open=False)

    def leads_to_thoughts(self, token: int) -> bool:
        after, parts = self._markers.scan(self.place, self._vocab.pieces[token])
        if token in self._vocab.end_tokens or not after.blank:
            return False
        return ("open", b"") in parts or self._markers.is_opening(after)

    def n_unsure(self, back: int = 0) -> int:
        """How many tokens in a row, `back` tokens ago, were only good as a part of the start marker."""
        step, found = self._step, 0
        for _ in range(back):
            step = step.previous or step
        while not step.answer.in_step and step.previous:
            step, found = step.previous, found + 1
        return found

    def is_answering_after_cut(self) -> bool:
        """Whether a marker that the model writes now, to end its thoughts, would land in the answer."""
        step = self._step
        return step.meter.was_cut and not step.place.thinking and not self._inner.is_accepting()

    def _is_opening(self, place: Place) -> bool:
        return self._markers.is_opening(place) and (self._may_open() or not place.held.isspace())

    def _may_detour(self) -> bool:
        step = self._step
        return self._constrained and (step.place.gap > 0 or not step.answer.in_step or self._may_open())

    def _may_open(self) -> bool:
        # A model that was cut short would often start thinking again, and never answer.
        return self._step.place.blank and not self._step.meter.was_cut and self._opens != "never"

    def _move_to(self, step: _Step) -> None:
        self._step = step
        _, _, _, place, meter, answer = step
        # Nearly every step of thought is plain, and skips the scan and the grammar.
        self._is_plain = meter.state is _COUNTING and not (
            place.held or meter.wants_word_end or answer.retired
        )
        if self._control._follows(self):
            self._control._show(meter, answer.quoted)

    def _meter(self) -> Meter:
        """The step's meter, with any cut that came from outside the tokens."""
        step, control = self._step, self._control
        meter = step.meter
        if meter.state is not _COUNTING or not control._intervenes:
            return meter
        if control._asked and control._follows(self):
            control._cuts[step.position] = "force"
        reason = control._cuts.get(step.position)
        if reason == "force" or (reason is not None and meter.wants_word_end):
            self._move_to(step._replace(meter=self._budget.cut(meter, reason, step.place.held)))
        return self._step.meter

    def _metered(self, meter: Meter, place: Place, parts: list[Part]) -> Meter:
        budget = self._budget
        if not parts and place.thinking:
            meter = budget.charged(meter, b"")
        for kind, data in parts:
            if kind == "thought":
                meter = budget.charged(meter, data)
            elif kind == "open":
                meter = budget.opened(meter)
            elif kind == "close":
                meter = budget.closed(meter)
        if place.thinking:
            return budget.judged(meter, self._step.position + 1, self._output, place.held)
        if meter.state is State.FORCING and not meter.closing:
            return meter._replace(state=State.DONE)
        return meter

    def _read(self, token: int, piece: bytes, was_cut: bool) -> tuple[Place, list[Part], _Answer] | None:
        """Scans a token and gives the grammar its share. None, and no change, if that is refused."""
        before, (run, in_step, quoted, _) = self._step.place, self._step.answer
        while True:
            place, parts = self._markers.scan(before, piece, quoted)
            if not parts or (len(parts) == 1 and parts[0][1]):
                break
            inner = self._inner.copy()
            if in_step and not before.thinking:
                _take_back(inner, len(before.held))
            fed = self._feed(inner, parts, was_cut=was_cut, has_quoted=bool(quoted))
            if fed is None:
                return None
            if fed < len(parts):
                earlier = sum(kind in ("open", "stray") for kind, _ in parts[:fed])
                numbers = filterfalse(quoted.__contains__, count(before.seen))
                quoted |= {next(islice(numbers, earlier, None))}
                continue
            in_step = place.thinking or inner.consume_text(place.held)
            if not in_step and not self._is_opening(place):
                return None
            answer = _Answer(int(not place.thinking), in_step, quoted, retired=self._inner)
            self._inner = inner
            return place, parts, answer
        if place.thinking:
            return place, parts, _Answer(0, True, quoted)
        if in_step and self._inner.consume(token):
            return place, parts, _Answer(run + 1, True, quoted)
        if self._is_opening(place):
            return place, parts, _Answer(0, False, quoted, retired=self._retire_held(in_step))
        return None

    def _feed(
        self, matcher: TrackedMatcher, parts: list[Part], *, was_cut: bool, has_quoted: bool
    ) -> int | None:
        """How many parts come before a marker that belongs to the answer's text; None if text is refused.

        A marker counts as one where the answer is empty or could end: not, say, in a JSON string.
        """
        blank, anywhere = self.place.blank, self._opens == "anywhere"
        last = bytes(self._output[-len(self.place.held) - 1 :][:1])
        for index, (kind, data) in enumerate(parts):
            if kind == "text":
                if not matcher.consume_text(data):
                    return None
                blank, last = False, data[-1:]
            elif kind in ("open", "stray"):
                if kind == "open":
                    counts = blank or (anywhere and matcher.is_accepting())
                elif was_cut:
                    counts = blank or (matcher.is_accepting() and not has_quoted and last != b"`")
                else:
                    counts = blank and matcher.is_accepting()
                if not counts:
                    return index
        return len(parts)

    def _retire_held(self, in_step: bool) -> TrackedMatcher | None:
        """Takes the held bytes out of a grammar that has refused to go on with them."""
        if not in_step:
            return None
        retired, self._inner = self._inner, self._inner.copy()
        _take_back(self._inner, len(self._step.place.held))
        return retired


def _take_back(matcher: TrackedMatcher, size: int) -> None:
    """Undoes the last `size` bytes, which may begin inside a token."""
    pieces, taken, n_tokens = matcher.vocab.pieces, b"", 0
    while len(taken) < size:
        n_tokens += 1
        taken = pieces[matcher.tokens[-n_tokens]] + taken
    matcher.rollback(n_tokens)
    if not matcher.consume_text(taken[: len(taken) - size]):
        raise tokenloom.GenerationError("a reasoning marker cuts a token that the grammar takes only whole")
