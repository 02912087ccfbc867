"""What a drafter implements. A draft can only change the speed, never the tokens."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .matcher import TrackedMatcher
from .model_view import ModelView
from .options import Options
from .sampler import SequenceContext


class Draft(NamedTuple):
    """A guess of the next tokens. A drafter may also return plain token ids."""

    tokens: Sequence[int]
    forced: Collection[int] = ()
    """Indices of the tokens that the grammar will force, for which no logits are computed."""
    width: int = 0
    """What to pad the pass to, for a device that replays a repeated shape."""


class DraftRoom(NamedTuple):
    """What the coming forward pass has room for."""

    limit: int
    """The most tokens that fit."""
    batch_tokens: int
    """How many tokens the coming pass holds so far, over all sequences."""
    batch_sequences: int
    undoable: int | None = None
    """If set, a longer draft with a wrong token makes the next pass feed this one's tokens again."""


class PassReport(NamedTuple):
    """One model pass, as a whole, and how many tokens of this sequence's draft it confirmed."""

    tokens: int
    outputs: int
    """How many of its tokens needed logits."""
    seconds: float
    confirmed: int
    serial: int = 0
    """Counts the model's passes. Sequences that shared a pass get the same number."""


@dataclass(frozen=True)
class DraftContext:
    """What a drafter gets for one sequence."""

    model: ModelView
    sequence: SequenceContext
    lookahead: Callable[[], TrackedMatcher] | None
    """Gives a copy of the sequence's matcher, if it has one."""
    model_state: dict[Any, Any]
    """Kept across the model's requests: for what is learnt about the machine, and for draft models."""
    tables: dict[Any, Any]
    """Kept until `Model.clear_cache`: for what is learnt from text."""


class DraftState(Protocol):
    """A drafter's state for one sequence. It reads new tokens from the context's history.

    It may also have any of these:

    - `observe(report: PassReport)`: gets each pass's size and time.
    - `rewind()`: the history has become shorter. Without it the drafter is started anew.
    - `finish()`: the output has ended.
    - `read_hidden(start, rows)`: gets the model's hidden states for each pass's cells, from cell `start`.
    """

    def draft(self, room: DraftRoom) -> Draft | Sequence[int]: ...


class Drafter(Options):
    """Guesses tokens for speculative decoding. Its fields are its options.

    A draft changes only the speed. A drafter that raises or proposes a bad token id is switched off with a
    warning, and `notes["drafter"]` of the result says why.
    """

    def start(self, context: DraftContext) -> DraftState:
        """An `OptionError` from here fails the request; any other error only switches drafts off."""
        raise NotImplementedError(f"{type(self).__name__} does not define start()")
