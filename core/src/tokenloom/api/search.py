"""What a search implements, and the branches that it steers."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from .backend import Logits
from .errors import Error
from .options import Options
from .results import Result
from .sampler import SequenceContext


class Choice(NamedTuple):
    """A token that a paused branch could write next."""

    token: int
    logprob: float
    """The model's own. An end token stands for all of them, as they give the same text."""
    chain_logprob: float
    """After the grammar and the chain."""


class Branch(Protocol):
    """A sequence that pauses at each choice. It is *settled* while it is paused or has an outcome."""

    context: SequenceContext
    """What its samplers see."""
    outcome: Result | Error | None
    """Its result has no `value` yet: validators run for the winner, on the caller's side."""
    finishers: list[Callable[[Result], Result]]
    """They edit its result if it wins."""

    @property
    def plan(self) -> Any:
        """Its `Plan`, to be read only."""

    @property
    def logprob(self) -> float:
        """The model's own, of all its output and of its end token."""

    @property
    def logits(self) -> Logits:
        """The model's, where it is paused."""

    def choices(self, count: int) -> list[Choice]:
        """Where it is paused, the likeliest tokens that the grammar and the chain leave. Never none."""

    def draw(self, variant: int = 0) -> Choice:
        """Where it is paused, a token drawn by its own seed. Each `variant` is an independent draw."""

    def step(self) -> None:
        """Where it is paused, writes the token that a request without a search would, and what is forced."""

    def push(self, *tokens: int) -> None:
        """Writes tokens, and then what the grammar forces. One that the grammar refuses is an error."""

    def fork(self) -> Self:
        """A copy with a seed of its own. They share their cells."""

    def run_on(self) -> None:
        """From now on it draws by itself, with drafts, to its end."""

    def drop(self) -> None:
        """Frees it. A branch that is not dropped holds a stream back."""

    def start(self, prompt: Sequence[int] | None = None, *, aside: bool = False, **changes: Any) -> Self:
        """A branch from another prompt, or anew from its own. `changes` replace fields of the `Plan` or
        of its `options`. One that is `aside` cannot win, so a stream does not wait for it to agree.
        """

    def then(self, bridge: Sequence[int], **changes: Any) -> Self:
        """Once it has ended: a branch whose prompt goes on with this output and `bridge`.

        Its result and its stream open with this output. Its `logprob` and `history` are only its own.
        """


Ranking = Sequence[tuple[Branch, float]]
"""Ended branches with their scores. The winner is the first whose value its validators accept."""
SearchSteps = Generator[Iterable[Branch], None, Ranking]
"""What `Search.run` is: it yields the branches to wait for, and returns their `Ranking`."""


class Search(Options):
    """Steers several branches of one request, and ranks them. Its fields are its options.

    The request gets the winner's result. Its `notes["search"]` has the `score`, and the `candidates`, each
    with `text`, `complete` and `score`. A stream's `controls` do not reach the branches.
    """

    scores: ClassVar[bool] = True
    """Whether forced tokens count in `Branch.logprob`. They then need logits, which takes some time."""
    feeds_stages: ClassVar[bool] = False
    """If so, a branch pauses before its chain runs, so that the search can fill `context.memory` for it."""

    @property
    def breadth(self) -> int:
        """How many branches run at once. A server counts them toward its queue."""
        return 1

    def configure(self, plan: Any) -> None:
        """May edit the request's `Plan`, or refuse it, after all request options."""

    def around(self, inner: "Search") -> "Search | None":
        """The search that runs when both are named, as in `free_first,vote:5`, if this one can lead."""
        return None

    def judge(self) -> Callable[[Result], float] | None:
        """A function that scores the ranking's results anew. It runs on the caller's side, with values."""
        return None

    def run(self, root: Branch) -> SearchSteps:
        """Runs inside the loop. `yield branches` goes on once they are all settled, after shared passes.

        `yield ()` goes on after the next pass.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define run()")
