from __future__ import annotations

from itertools import count, filterfalse, islice
from typing import NamedTuple, Self

import tokenloom
from tokenloom import TrackedMatcher

from .budget import Budget, Meter, State, unfinished_in
from .control import ReasoningControl
from .detours import Detours
from .markers import Opens, Part, Place

_COUNTING = State.COUNTING


class _Step(NamedTuple):
    """The state after a token. The grammar is fed what may yet be a marker, to keep its mask right."""

    position: int
    size: int
    place: Place
    meter: Meter
    quoted: frozenset[int] = frozenset()
    unsure: int = 0
    """How many tokens in a row the grammar has refused. They must become the start marker."""


class _Read(NamedTuple):
    place: Place
    parts: list[Part]
    quoted: frozenset[int]
    in_step: bool
    inner: TrackedMatcher | None
    """The grammar's new matcher, if the token needed one."""


class ReasoningMatcher(tokenloom.PartialWrapper[_Step]):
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
        self._detours, self._budget, self._control, self._opens = detours, budget, control, opens
        self._vocab, self._markers = inner.vocab, detours.markers
        self._constrained = control._constrained
        self._output = bytearray()
        self._plain_mask = (
            None if self._constrained and detours.end_fits_in_a_token else detours.thinking_mask
        )
        meter = budget.judged(budget.opened(Meter()), 0, self._output, b"") if place.thinking else Meter()
        super().__init__(inner, _Step(0, 0, place, meter))
        self._moved()

    def mask(self) -> tokenloom.Mask:
        if self._is_plain and self._plain_mask is not None and not self._control._intervenes:
            return self._plain_mask
        self._control._follows(self)  # after a replay, the gate must find this matcher
        meter, detours = self._meter(), self._detours
        place = self.state.place
        if meter.closing:
            return tokenloom.mask_of(meter.closing[:1], self._vocab.size)
        if place.thinking:
            usual = detours.finishing_mask if meter.state is State.WAITING_UTF8 else detours.thinking_mask
            return detours.mask(usual, self.inner, place, may_open=False) if self._constrained else usual
        if self.state.unsure:
            return detours.mask(tokenloom.mask_of([], self._vocab.size), self.inner, place, may_open=True)
        if not self._may_detour():
            return self.inner.mask()
        return detours.mask(self.inner.mask(), self.inner, place, may_open=self._may_open())

    def consume(self, token: int) -> bool:
        step, piece = self.state, self._vocab.pieces[token]
        if self._is_plain and self._markers.end[0] not in piece and piece and not self._control._intervenes:
            self._output += piece
            budget, position = self._budget, step.position + 1
            meter = budget.judged(budget.charged(step.meter, piece), position, self._output, b"")
            self.advance(_Step(position, len(self._output), step.place, meter, step.quoted), is_read=False)
            self._moved()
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
        place, parts, quoted, in_step, inner = read
        self._output += piece
        meter, unsure = self._metered(meter, place, parts), 0 if in_step else step.unsure + 1
        after = _Step(step.position + 1, len(self._output), place, meter, quoted, unsure)
        self.advance(after, is_read=in_step and not place.thinking, inner=inner)
        self._moved()
        return True

    def is_accepting(self) -> bool:
        step = self.state
        if step.place.thinking or step.meter.closing or step.unsure:
            return False
        return self.inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        if self._is_plain and not self._control._intervenes:
            return []
        if closing := self._meter().closing:
            return list(closing)
        if self.state.place.thinking or not self._constrained or self._may_detour():
            return []
        return self.inner.forced_tokens()

    def rollback(self, count: int) -> None:
        super().rollback(count)
        del self._output[self.state.size :]
        self._moved()

    def copy(self) -> Self:
        twin = super().copy()
        twin._output = self._output.copy()
        return twin

    def offered(self) -> tokenloom.Mask | None:
        """The tokens that are allowed here only as a way into thoughts. None where none can open."""
        step = self.state
        if step.place.thinking or step.meter.closing or not self._may_open():
            return None
        if step.unsure:
            return self.mask()
        return self.mask() & ~self._detours.mask(self.inner.mask(), self.inner, step.place, may_open=False)

    def leads_to_thoughts(self, token: int) -> bool:
        after, parts = self._markers.scan(self.state.place, self._vocab.pieces[token])
        if token in self._vocab.end_tokens or not after.blank:
            return False
        return ("open", b"") in parts or self._markers.is_opening(after)

    def is_answering_after_cut(self) -> bool:
        """Whether a marker that the model writes now, to end its thoughts, would land in the answer."""
        step = self.state
        return step.meter.was_cut and not step.place.thinking and not self.inner.is_accepting()

    def _is_opening(self, place: Place) -> bool:
        return self._markers.is_opening(place) and (self._may_open() or not place.held.isspace())

    def _may_detour(self) -> bool:
        step = self.state
        return self._constrained and (step.place.gap > 0 or step.unsure > 0 or self._may_open())

    def _may_open(self) -> bool:
        # A model that was cut short would often start thinking again, and never answer.
        return self.state.place.blank and not self.state.meter.was_cut and self._opens != "never"

    def _moved(self) -> None:
        _, _, place, meter, quoted, _ = self.state
        # Nearly every step of thought is plain, and skips the scan and the grammar.
        self._is_plain = meter.state is _COUNTING and not (place.held or meter.wants_word_end)
        if self._control._follows(self):
            self._control._show(meter, quoted)

    def _meter(self) -> Meter:
        """The step's meter, with any cut that came from outside the tokens."""
        step, control = self.state, self._control
        meter = step.meter
        if meter.state is not _COUNTING or not control._intervenes:
            return meter
        if control._asked and control._follows(self):
            control._cuts[step.position] = "force"
        reason = control._cuts.get(step.position)
        if reason == "force" or (reason is not None and meter.wants_word_end):
            self.state = step._replace(meter=self._budget.cut(meter, reason, step.place.held))
            self._moved()
        return self.state.meter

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
            return budget.judged(meter, self.state.position + 1, self._output, place.held)
        if meter.state is State.FORCING and not meter.closing:
            return meter._replace(state=State.DONE)
        return meter

    def _read(self, token: int, piece: bytes, was_cut: bool) -> _Read | None:
        """Scans a token and gives the grammar its share. None, and no change, if that is refused."""
        before, quoted, in_step = self.state.place, self.state.quoted, not self.state.unsure
        while True:
            place, parts = self._markers.scan(before, piece, quoted)
            if not parts or (len(parts) == 1 and parts[0][1]):
                break
            inner = _without(self.inner, before.held if in_step and not before.thinking else b"")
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
            return _Read(place, parts, quoted, in_step, inner)
        if place.thinking or (in_step and self.inner.consume(token)):
            return _Read(place, parts, quoted, True, None)
        if not self._is_opening(place):
            return None
        # The held bytes come out of a grammar that has refused to go on with them.
        return _Read(place, parts, quoted, False, _without(self.inner, before.held) if in_step else None)

    def _feed(
        self, matcher: TrackedMatcher, parts: list[Part], *, was_cut: bool, has_quoted: bool
    ) -> int | None:
        """How many parts come before a marker that belongs to the answer's text; None if text is refused.

        A marker counts as one where the answer is empty or could end: not, say, in a JSON string.
        """
        blank, anywhere = self.state.place.blank, self._opens == "anywhere"
        last = bytes(self._output[-len(self.state.place.held) - 1 :][:1])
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


def _without(original: TrackedMatcher, held: bytes) -> TrackedMatcher:
    """A copy that has not read the held bytes, which may begin inside a token."""
    matcher, size = original.copy(), len(held)
    pieces, taken, n_tokens = matcher.vocab.pieces, b"", 0
    while len(taken) < size:
        n_tokens += 1
        taken = pieces[matcher.tokens[-n_tokens]] + taken
    matcher.rollback(n_tokens)
    if not matcher.consume_text(taken[: len(taken) - size]):
        raise tokenloom.GenerationError("a reasoning marker cuts a token that the grammar takes only whole")
    return matcher
