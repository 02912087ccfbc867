"""What a chain stage implements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from .matcher import Matcher, TrackedMatcher
from .options import Options
from .vocab import Vocab
from .wrappers import Phase

if TYPE_CHECKING:
    from .native import Candidates


@dataclass
class SequenceContext:
    """One sequence, as its stages and its drafter see it."""

    vocab: Vocab
    prompt: Sequence[int]
    history: list[int]
    """The tokens generated so far. The loop keeps it current; plugins only read it."""
    seed: int
    max_tokens: int
    """The request's limit, or less if the model's context ends first."""
    notes: dict[str, Any] = field(default_factory=dict)
    """JSON data that plugins report, each under its own name; it becomes `Result.notes`."""
    controls: dict[str, Any] = field(default_factory=dict)
    """Live objects that plugins offer to the caller as `Stream.controls`."""
    memory: dict[Any, Any] = field(default_factory=dict)
    """What plugins keep to themselves, each under its own key. A rewind leaves it as it is."""
    matcher: TrackedMatcher | None = None
    """The sequence's own, around all wrappers, once they are made. Plugins change only a copy of it."""
    released: int = 0
    """How many tokens of `history` are final. After another's rewind, `held` may count some of them."""


@dataclass(frozen=True)
class Rewind:
    """Returned from `accept` to take back the last `count` tokens and ban the first of them there.

    Only the newest token and those that the stage's `held` counts can be taken back. Where the token had no
    alternative, the ban moves to the nearest one that had.
    """

    count: int
    insert: Sequence[int] | str = ()
    """Tokens, or plain text, to force in their place. Nothing is banned then, and `count` may be 0."""
    is_optional: bool = False
    """Whether the model goes on by itself where an inserted token is ruled out, in place of an error."""


@dataclass(frozen=True)
class Stop:
    """Returned from `accept` to end the output with this token, even inside thoughts or a grammar.

    The result is not complete, and its `notes["stopped"]` has the stage and the reason.
    """

    reason: str = ""


class Written(NamedTuple):
    """Bytes of the result: without markers, or the part of the prompt that the model wrote anew."""

    channel: str
    data: bytes
    position: int
    """Where the token that they came from stands in the history. It can still be rewound."""


class Stage(Protocol):
    """A sampler's state for one sequence. Besides `apply` it may have any of these:

    - `accept(token) -> Rewind | Stop | None`: gets every committed token, forced ones too.
    - `accept_text(written)`: like `accept` and after it, for each `Written`. It needs `copy`.
    - `copy()`: without it, the state is restored by `start` and a replay of `accept`.
    - `vetoes(token) -> bool`: whether `apply` would ban a token that a grammar is about to force.
    - `held() -> int`: how many of the last tokens it may still rewind. They are not yet streamed.
    - `screen(logits) -> Mask | None`: sees the model's own logits before a grammar's mask, and names
      tokens to take out of that mask. It is ignored if nothing would be left.
    - `sees_forced = True`: `apply` also gets each forced token, as the only candidate, and may veto it.
    """

    def apply(self, candidates: Candidates) -> None: ...


class Watcher(Protocol):
    """A stage that leaves the candidates alone."""

    def accept(self, token: int) -> Rewind | Stop | None: ...


class Router(Protocol):
    """Sorts output into channels. `"text"` is the result's text; bytes that it omits are dropped.

    An optional `copy()` saves a replay at each rewind, where a stage has `accept_text`.
    """

    def feed(self, data: bytes) -> Sequence[tuple[str, bytes]]:
        """Takes one token's bytes. The token counts toward each channel named, even with no bytes."""

    def holding(self) -> bool:
        """Whether `flush` would give anything."""

    def flush(self) -> Sequence[tuple[str, bytes]]:
        """Gives up what it held, as the output has ended."""


class Sampler(Options):
    """A chain stage's options. A stateless one overrides `apply`; a stateful one, `start`."""

    selects: ClassVar[bool] = False
    """Whether it sets `candidates.selected`, so that no stage may change the candidates after it."""
    layer: ClassVar[int] = Phase.TOKENS
    """Where it stands if it has `wrap` or `route`: a `Phase`, or a number between two."""

    def apply(self, candidates: Candidates) -> None:
        """Removes or reweighs candidates, each time that a token is sampled."""
        raise NotImplementedError(f"{type(self).__name__} defines neither apply() nor start()")

    def start(self, context: SequenceContext) -> Stage | Watcher | None:
        """The state for one sequence, or None if the stage leaves the candidates alone."""
        hooks = ("wrap", "route", "trim_prompt")
        acts_elsewhere = any(getattr(type(self), name) is not getattr(Sampler, name) for name in hooks)
        is_stage = type(self).apply is not Sampler.apply or hasattr(self, "accept")
        return None if acts_elsewhere and not is_stage else self

    def wrap(self, matcher: TrackedMatcher, context: SequenceContext) -> Matcher:
        """A matcher around the request's. Called again when the loop needs a replay."""
        return matcher

    def route(self, context: SequenceContext) -> Router | None:
        """What sorts this sequence's output into channels such as `reasoning`, if anything."""
        return None

    def imposes(self, token: int, context: SequenceContext) -> bool:
        """Whether its wrapper forces this token next, as no part of the answer. No stage can ban it then."""
        return False

    def trim_prompt(self, context: SequenceContext) -> int:
        """How many of the prompt's last tokens to keep from the model, for it to write them anew."""
        return 0
