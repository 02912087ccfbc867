"""A request from its caller's side, and what all of a model's requests share."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..api.backend import BatchBackend
from ..api.errors import Error, GenerationError, as_error
from ..api.results import Event, Result
from .signals import Signals

if TYPE_CHECKING:
    from ..api.native import Candidates


@dataclass(frozen=True)
class Shared:
    backend: BatchBackend
    candidates: "Candidates"
    model_state: dict[Any, Any] = field(default_factory=dict)
    tables: dict[Any, Any] = field(default_factory=dict)


class Running:
    def __init__(self, events: deque[Event], controls: dict[str, Any]) -> None:
        self.events, self.controls = events, controls
        self.outcome: Result | Error | None = None
        self.finishers: list[Callable[[Result], Result]] = []
        self._settling = threading.Lock()

    @property
    def cached_tokens(self) -> int | None:
        raise NotImplementedError

    def cancel(self) -> Result | Error:
        """Ends it if it still runs, and returns its outcome. The next step frees its slot."""
        if self.outcome is None:
            self.outcome = GenerationError("the request was cancelled")
        return self.outcome

    def settle(self) -> Result | Error:
        """The final outcome. Validators are users' code, so they run here, outside the shared step."""
        with self._settling, Signals():
            outcome = self.cancel()
            try:
                for finisher in self.finishers if isinstance(outcome, Result) else ():
                    outcome = finisher(outcome)  # type: ignore[arg-type]
            except Exception as error:
                outcome = as_error(error)
            self.outcome, self.finishers = outcome, []
            return outcome
