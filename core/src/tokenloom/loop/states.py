from collections.abc import Sequence

import numpy as np

from ..api.backend import Entry, Logits
from ..api.errors import OptionError
from ..api.plan import Plan
from .generation import Generation
from .running import Shared


class StateReader(Generation):
    """Collects the hidden states of its prompt from `start` on."""

    def __init__(
        self, plan: Plan, prompt: list[Entry], shared: Shared, layers: Sequence[int], start: int
    ) -> None:
        super().__init__(plan, prompt, shared, streamed=False)
        if not 0 <= start < len(prompt):
            raise OptionError(f"the prompt has {len(prompt)} tokens (got {start})", option="start")
        self.hidden_layers, self._start, self._next = layers, start, start
        self._rows: list[Logits] = []

    @property
    def needed_from(self) -> int:
        return self._next

    def take_hidden(self, start: int, rows: Logits | None) -> None:
        if rows is None:
            self.outcome = OptionError("this model gives no hidden states")
        elif start + len(rows) > self._next:
            self._rows.append(rows[self._next - start :])
            self._next = start + len(rows)

    def states(self) -> Logits:
        return np.concatenate(self._rows).reshape(self._next - self._start, len(self.hidden_layers), -1)
