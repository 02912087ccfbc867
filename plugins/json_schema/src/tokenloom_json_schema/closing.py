"""Keeps a valid ending within reach of `max_tokens`, and writes it when the room runs out."""

from typing import ClassVar, NamedTuple, Self

import tokenloom

from .cursor import Cursor, Refusal
from .endings import Endings
from .rewriting import Rewriting
from .transform import SchemaGrammar

# With no slack, nearly every token would be drawn and refused in turn at the last free step.
_SLACK = 2
# A search that fails is the longest kind, so it is not repeated for every token.
_RETRY_EVERY = 16
_MAX_REFUSALS = 16
# For the line breaks after thoughts, and the end of a character within them.
_AFTER_THOUGHTS = 6


class Closing(tokenloom.Sampler):
    layer: ClassVar[int] = tokenloom.Phase.VALUE

    rewriting: Rewriting

    def wrap(
        self, matcher: tokenloom.TrackedMatcher, context: tokenloom.SequenceContext
    ) -> tokenloom.Matcher:
        return _ClosingMatcher(matcher, Endings(self.rewriting, context.vocab), context)


def reserve_shortest_value(plan: tokenloom.Plan, grammar: SchemaGrammar) -> None:
    """Raises the reserve that thoughts leave by default, a quarter up to 512, to what that value takes."""
    limit = plan.options.max_tokens or 0
    for at, stage in enumerate(plan.samplers):
        if limit > 0 and stage.layer == tokenloom.Phase.THOUGHTS and getattr(stage, "reserve", 0) is None:
            endings = Endings(grammar.rewriting, grammar.vocab)
            shortest = endings.find(grammar.matcher(), endings.reader.first, limit)
            if shortest and (needed := len(shortest) + _SLACK + _AFTER_THOUGHTS) > min(limit // 4, 512):
                plan.samplers[at] = stage.model_copy(update={"reserve": needed})


class _Place(NamedTuple):
    cursor: Cursor
    room: int
    ending: list[int] | None

    @property
    def must_end(self) -> bool:
        return self.ending is not None and len(self.ending) + _SLACK >= self.room


class _ClosingMatcher(tokenloom.MatcherWrapper):
    def __init__(
        self, inner: tokenloom.TrackedMatcher, endings: Endings, context: tokenloom.SequenceContext
    ) -> None:
        super().__init__(inner)
        self._endings, self._context = endings, context
        self._places: list[_Place] = []
        self._is_copy = False
        self._refusals = 0
        """Of tokens at this place, for leaving no ending. After too many, only the ending is offered."""

    @property
    def _place(self) -> _Place:
        if not self.inner.tokens:
            # Reasoning or free text may come first, and take some of the room.
            room = self._context.max_tokens - len(self._context.history)
            if not self._places or self._places[0].room != room:
                self._places = [self._place_at(self._endings.reader.first, room, [])]
        return self._places[-1]

    def mask(self) -> tokenloom.Mask:
        place = self._place
        if place.ending is None:
            return self.inner.mask()
        first = tokenloom.mask_of(place.ending[:1], self.inner.vocab.size)
        if not place.must_end and self._refusals < _MAX_REFUSALS:
            return first | self.inner.mask()
        if not place.ending and not self.inner.is_finished():
            self._note(place)
        return first

    def consume(self, token: int) -> bool:
        place, endings = self._place, self._endings
        follows = place.ending is not None and place.ending[:1] == [token]
        if (place.must_end and not follows) or not self.inner.consume(token):
            return False
        old, room = place.ending or [], place.room - 1
        try:
            cursor = endings.reader.feed(place.cursor, self.inner.vocab.pieces[token], 0)
        except Refusal:
            self.inner.rollback(1)
            return False
        if follows:
            new = _Place(cursor, room, old[1:])
        elif place.ending is None and room % _RETRY_EVERY and not endings.is_far(place.cursor, place.room):
            new = _Place(cursor, room, None)
        else:
            new = self._place_at(cursor, room, old)
        stranded = place.ending is not None and new.ending is None and not endings.is_far(cursor, room)
        if place.must_end or stranded:
            self._note(place)
        self._refusals = self._refusals + 1 if stranded else 0
        if stranded:
            self.inner.rollback(1)
        else:
            self._places.append(new)
        return not stranded

    def forced_tokens(self) -> list[int]:
        place = self._place
        return list(place.ending or ()) if place.must_end else self.inner.forced_tokens()

    def rollback(self, count: int) -> None:
        self.inner.rollback(count)
        self._refusals = 0
        del self._places[len(self._places) - count :]

    def copy(self) -> Self:
        twin = super().copy()
        twin._places, twin._is_copy = self._places.copy(), True
        return twin

    def _place_at(self, cursor: Cursor, room: int, old: list[int]) -> _Place:
        if self._endings.is_far(cursor, room):
            return _Place(cursor, room, None)
        if old and len(old) + _SLACK < room:
            trial = self.inner.copy()
            if all(map(trial.consume, old)) and trial.is_accepting():
                return _Place(cursor, room, old)
        return _Place(cursor, room, self._endings.find(self.inner, cursor, room))

    def _note(self, place: _Place) -> None:
        position = self._context.max_tokens - place.room
        # A drafter's copy runs ahead of the output, and what it meets there may never happen.
        if not self._is_copy or position == len(self._context.history):
            self._context.notes.setdefault("close_json", {"steered_from_token": position})
