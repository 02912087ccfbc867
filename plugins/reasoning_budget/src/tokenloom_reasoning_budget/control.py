from __future__ import annotations

import threading
import weakref
from typing import Any

from .budget import Meter, Reason, State

NAME = "reasoning_budget"


class ReasoningControl:
    """A running request's thoughts: `stream.controls["reasoning_budget"]`. Any thread may use it."""

    def __init__(self, notes: dict[str, Any]) -> None:
        self._notes = notes
        self._meter = Meter()
        self._quoted: frozenset[int] = frozenset()
        self._cuts: dict[int, Reason] = {}
        """By position, the cuts that the tokens alone do not explain. A replay needs them."""
        self._asked = self._intervenes = False
        self._lock = threading.Lock()
        self._owner: weakref.ref[object] | None = None
        self._constrained = False
        self._willing: dict[int, bool] = {}
        """By position, whether the model was heading for thoughts of its own accord."""
        notes.setdefault(NAME, {"blocks": []})

    @property
    def state(self) -> State:
        """It shows a `force()` at once, before the loop has acted on it."""
        meter = self._meter
        if self._asked and meter.state is State.COUNTING:
            return State.WAITING_UTF8 if meter.unfinished else State.FORCING
        return meter.state

    @property
    def tokens(self) -> int:
        """How many tokens the model has thought, over all blocks."""
        meter = self._meter
        return meter.used + sum(block.tokens for block in meter.blocks)

    def force(self) -> bool:
        """Ends the thoughts before their next token. False, and no effect, unless the state is counting."""
        with self._lock:
            if self.state is not State.COUNTING:
                return False
            self._asked = self._intervenes = True
            return True

    def _follows(self, matcher: object) -> bool:
        """The sequence's own matcher is the oldest alive: copies and replays come later."""
        owner = self._owner and self._owner()
        if owner is None:
            self._owner = weakref.ref(owner := matcher)
        return owner is matcher

    def _show(self, meter: Meter, quoted: frozenset[int]) -> None:
        if meter.blocks is not self._meter.blocks:
            self._notes[NAME] = {"blocks": [block._asdict() for block in meter.blocks]}
        self._meter, self._quoted = meter, quoted
        if self._asked and meter.state is not State.COUNTING:
            self._asked = False
