"""An engine's answers, asked for once.

The engine forgets what a finished member held, and in an unordered object that it was there at all. The
outline of a text leaves out the same, so texts with equal outlines leave the engine in the same state.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import tokenloom

from .cursor import Cursor, Frame
from .rewriting import Schema, is_small
from .shapes import Term

T = TypeVar("T")

MAX_OUTLINE = 1000
_MAX_ANSWERS = 1024
_FREE_TEXT: list[Schema] = [{}, {"type": "string"}, {"type": ["string", "null"]}]


def after_key(frame: Frame, slots: Mapping[Term, Schema]) -> bytes:
    """The same for keys whose values have the same schema."""
    slot = _next_slot(frame, slots)
    return b"\0%a" % (frame.key if slot is None else slot if is_small(slot) else id(slot),)


def after_member(frame: Frame) -> bytes:
    shape, count = frame.shapes[0], len(frame.content)
    if frame.kind == "object":
        return b"\0" if frame.is_unordered else b"\0%d%a" % (count, frame.content.last_key)
    return b"\0%d\0" % (min(count, max(shape.least, len(shape.prefix))) if shape.most == math.inf else count)


def _next_slot(frame: Frame, slots: Mapping[Term, Schema]) -> Schema | None:
    return slots.get(term) if (term := frame.expected[0]) else {}


class Answers:
    """Of one grammar. All those of a vocabulary share one bounded store."""

    def __init__(self, slots: Mapping[Term, Schema], vocab: tokenloom.Vocab) -> None:
        self._slots, self._grammar = slots, object()
        self._known = vocab.memo(Answers, dict[Hashable, Any])

    def to(self, question: Callable[[], T], cursor: Cursor) -> T:
        """`question` is a method of the engine's matcher, which stands at `cursor`."""
        frame, state, scalar, _, outline, piece = cursor
        # An escape or a character that has not ended would leave the engine in another state.
        is_between_characters = state.cut == '"' and scalar[-1] < 128 and 92 not in scalar[-6:]
        is_forgotten = is_between_characters and frame.mark and state.due == "value"
        if is_forgotten and _next_slot(frame, self._slots) in _FREE_TEXT:
            scalar, piece = b'"', b""
        if len(outline) + len(scalar) >= MAX_OUTLINE:
            return question()
        # Where text is forced, the engine's choice of its first token depends on the one before.
        place = self._grammar, question.__name__, outline, scalar, piece
        if (answer := self._known.get(place)) is None:
            if len(self._known) >= _MAX_ANSWERS:
                self._known.clear()
            answer = self._known[place] = question()
        return answer
