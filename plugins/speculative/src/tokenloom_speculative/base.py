"""What the drafters share."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar, cast

import tokenloom

from .text_index import TextIndex

T = TypeVar("T")

_RETOLD_TOKENS = 4


class Step(NamedTuple):
    """A guessed token, and the tokens that the grammar forces after it."""

    tokens: list[int]
    chance: float


class Follower:
    """A drafter's state that keeps prompt and output in one list."""

    def __init__(self, context: tokenloom.DraftContext) -> None:
        self.context = context
        self.tokens = list(context.sequence.prompt)

    def catch_up(self) -> list[int]:
        """Appends the tokens committed since the last call, and returns them."""
        sequence = self.context.sequence
        new = sequence.history[len(self.tokens) - len(sequence.prompt) :]
        self.tokens += new
        return new

    def through_grammar(self, guess: Sequence[int], limit: int) -> tokenloom.Draft:
        """Cuts a guess where the grammar refuses it, and carries it through what the grammar forces."""
        if self.context.lookahead is None or not guess:
            return tokenloom.Draft(guess)
        matcher = self.context.lookahead()
        tokens: list[int] = []
        forced: list[int] = []
        while len(tokens) < min(len(guess), limit) and matcher.consume(guess[len(tokens)]):
            start = len(tokens)
            span = consume_forced(matcher, limit - start - 1)
            tokens += [guess[start], *span]
            forced += range(start + 1, len(tokens))
            if list(guess[start + 1 : len(tokens)]) != span:
                break
        return tokenloom.Draft(tokens, forced)


class IndexingFollower(Follower):
    """Also keeps an index of that list, which outlasts rewinds: building it again would take long."""

    def __init__(self, context: tokenloom.DraftContext) -> None:
        super().__init__(context)
        self.index = TextIndex(context.sequence.vocab)
        self.index.extend(self.tokens)
        self._has_rewound = False

    def catch_up(self) -> list[int]:
        if self._has_rewound:
            # An index cannot forget, so the end of what remains is told again, for matches to start from.
            self.index.extend(self.tokens[-_RETOLD_TOKENS:])
            self._has_rewound = False
        self.index.extend(new := super().catch_up())
        return new

    def rewind(self) -> None:
        length = len(self.context.sequence.prompt) + len(self.context.sequence.history)
        self._has_rewound |= length < len(self.tokens)
        del self.tokens[length:]


def kept(context: tokenloom.DraftContext, key: Hashable, build: Callable[[], T]) -> T:
    """Builds something once for a model, however many first requests arrive together."""
    with context.model_state.setdefault((kept, key), threading.Lock()):
        if key not in context.model_state:
            context.model_state[key] = build()
        return cast(T, context.model_state[key])


def consume_forced(matcher: tokenloom.TrackedMatcher, limit: int) -> list[int]:
    """Consumes up to `limit` of the tokens that the grammar forces next, and returns them."""
    span: list[int] = []
    while len(span) < limit and (forced := matcher.forced_tokens()):
        for token in forced[: limit - len(span)]:
            if not matcher.consume(token):
                return span
            span.append(token)
    return span
