import logging
import operator
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ..api.drafter import Draft, DraftContext, Drafter, DraftRoom, DraftState
from ..api.errors import Error, OptionError
from ..api.matcher import TrackedMatcher

logger = logging.getLogger("tokenloom")

NO_DRAFT = Draft(())


class Drafting:
    """Runs one sequence's drafter, and switches it off rather than let it fail the request."""

    def __init__(self, name: str, drafter: Drafter, context: DraftContext) -> None:
        self._name, self._drafter, self._context = name, drafter, context
        self._state: DraftState | None = None
        self._off = False
        with self._guarded(passing=OptionError):
            self._state = drafter.start(context)
        self.wants_hidden = hasattr(self._state, "read_hidden")

    def decline(self, reason: str) -> None:
        self._off, self.wants_hidden = True, False
        self._context.sequence.notes["drafter"] = f"{self._name} is off: {reason}"

    def rewind(self) -> None:
        if hasattr(self._state, "rewind"):
            self.tell("rewind")
        else:
            self._state = None

    def give_hidden(self, start: int, rows: NDArray[np.float32] | None) -> None:
        if self.wants_hidden and rows is None:
            self.decline("the backend gives no hidden states")
        elif self.wants_hidden:
            self.tell("read_hidden", start, rows)

    def draft(self, room: DraftRoom, matcher: TrackedMatcher | None) -> Draft:
        if self._off:
            return NO_DRAFT
        with self._guarded():
            if self._state is None:
                self._state = self._drafter.start(self._context)
            proposal = self._state.draft(room)
            tokens, forced, width = proposal if isinstance(proposal, Draft) else Draft(proposal)
            vocab = self._context.sequence.vocab
            usable = []
            for token in map(vocab.check, tokens[: room.limit]):
                if token in vocab.end_tokens:
                    break
                usable.append(token)
            if usable and matcher is not None:
                del usable[matcher.validate(usable) :]
            # The next token is never forced, or the loop would have committed it.
            return Draft(
                usable, {index for index in forced if 0 < index < len(usable)}, operator.index(width)
            )
        return NO_DRAFT

    def tell(self, method: str, *arguments: object) -> None:
        """Calls one of the state's optional methods."""
        if not self._off and (listen := getattr(self._state, method, None)):
            with self._guarded():
                listen(*arguments)

    @contextmanager
    def _guarded(self, passing: type[Error] | tuple[()] = ()) -> Iterator[None]:
        try:
            yield
        except passing:
            raise
        except Exception as error:
            self.decline(f"{type(error).__name__}: {error}")
            logger.warning("drafter %s", self._context.sequence.notes["drafter"])
