"""Lets thoughts open under a grammar only where the model would open them without it."""

import numpy as np
from numpy.typing import NDArray

import tokenloom

from .control import ReasoningControl
from .detours import Detours
from .matcher import ReasoningMatcher


class Gate:
    """A mask that holds a few tokens of the answer and the start marker makes the marker likely,
    however unlikely it was. So the model's favourite before the mask decides."""

    def __init__(self, control: ReasoningControl, detours: Detours) -> None:
        self._control, self._detours = control, detours
        self._strayed = 0
        """How many tokens looked like the marker, and were the start of something else."""

    @property
    def _matcher(self) -> ReasoningMatcher | None:
        """Looked up each time, since a replay replaces it."""
        owner = self._control._owner and self._control._owner()
        return owner if isinstance(owner, ReasoningMatcher) else None

    def screen(self, logits: NDArray[np.float32]) -> tokenloom.Mask | None:
        matcher, detours = self._matcher, self._detours
        self._strayed = 0
        if matcher is None:
            return None
        if matcher.is_answering_after_cut():
            return detours.marker_mask
        if (offered := matcher.offered()) is None:
            return None
        favourite, willing, position = int(logits.argmax()), self._control._willing, matcher.state.position
        # A grammar may have led to the marker's first bytes, from which any model would go on.
        led = bool(matcher.state.place.held) and not willing.get(position - 1)
        willing[position] = not led and matcher.leads_to_thoughts(favourite)
        if willing[position]:
            return None if self.held() else offered & ~tokenloom.mask_of([favourite], len(logits))
        self._strayed = self.held()
        if led or not tokenloom.allows(matcher.mask(), favourite):
            # The grammar may take the marker as text, but it would open thoughts all the same.
            return offered | detours.opening_mask(matcher.state.place.held)
        return offered

    def accept(self, token: int) -> tokenloom.Rewind | None:
        return tokenloom.Rewind(self._strayed + 1) if self._strayed else None

    def vetoes(self, token: int) -> bool:
        """Nothing is forced where thoughts could open, since the logits must be seen there."""
        return (matcher := self._matcher) is not None and matcher.offered() is not None

    def held(self) -> int:
        return matcher.state.unsure if (matcher := self._matcher) else 0
