from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import Field

import tokenloom

from .acceptance import Acceptance
from .base import Follower, consume_forced
from .costs import LARGEST, PassCosts
from .guesses import TAIL, Guess, guesses_at
from .replay import SETTLING_PASSES, GraphReplay
from .text_index import TextIndex

# Estimates are noisy and a draft takes time to make, so a smaller gain is not worth having.
_LEAST_GAIN = 1.1


class Auto(tokenloom.Drafter):
    """Drafts copied text and the grammar's structure, as far as it pays on this machine."""

    max: int = Field(31, ge=1, le=LARGEST - 1)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        return _State(context, self.max)


class _Step(NamedTuple):
    """A guessed token, and the tokens that the grammar forces after it."""

    tokens: list[int]
    chance: float
    """That this step and all before it are right."""


class _State(Follower):
    def __init__(self, context: tokenloom.DraftContext, most: int) -> None:
        super().__init__(context)
        self._most = most
        self._vocab = context.sequence.vocab
        self._index = TextIndex(self._vocab)
        self._index.extend(self.tokens)
        self._costs: PassCosts = context.model_state.setdefault(PassCosts, PassCosts())
        self._replay: GraphReplay = context.model_state.setdefault(GraphReplay, GraphReplay())
        self._acceptance = Acceptance(context.tables.setdefault(Acceptance, Acceptance.prior_weights()))
        # The path last looked along, drafted or not, with the guesses at each token: free to check.
        self._path: list[tuple[int, list[Guess]]] = []

    def observe(self, report: tokenloom.PassReport) -> None:
        replay = self._replay
        replay.record(report)
        self._costs.record(report.tokens, report.seconds / (replay.discount if replay.is_settled else 1))

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        self._learn_from(self.catch_up())
        cost, batch, sequences = self._costs, room.batch_tokens, room.batch_sequences
        # The speed-up is the time that plain decoding would need for the tokens expected to be right,
        # over the time taken. Each right step saves this sequence's share of one pass.
        share = cost(sequences) / sequences
        matcher = self.context.lookahead() if self.context.lookahead else None
        # Free text would run as replayed passes, and a draft ends that. Forced tokens end it anyway.
        discount = (
            1.0 if self._replay.discount == 1 or _constraint(matcher) is not None else self._replay.discount
        )
        upset = SETTLING_PASSES * (1 - discount) * cost(sequences) if self._replay.is_settled else 0.0
        saved, best_gain, best_length = share, _LEAST_GAIN / discount, 0
        tokens: list[int] = []
        forced: list[int] = []
        limit = min(room.limit, self._most)
        least_chance = (cost(batch + limit) - cost(batch)) / limit / share
        for step in self._steps(matcher, limit, least_chance):
            forced += range(len(tokens) + 1, len(tokens) + len(step.tokens))
            tokens += step.tokens
            saved += step.chance * (share + cost(sequences + len(step.tokens) - 1) - cost(sequences))
            gain = saved / (share + upset + cost(batch + len(tokens)) - cost(batch))
            if gain > best_gain:
                best_gain, best_length = gain, len(tokens)
            elif saved + step.chance * share * (limit - len(tokens)) < best_gain * (share + upset):
                break
        return tokenloom.Draft(tokens[:best_length], forced)

    def _steps(
        self, matcher: tokenloom.TrackedMatcher | None, limit: int, least_chance: float
    ) -> Iterator[_Step]:
        """The likeliest way on, until it is too unlikely to pay for another token in the batch."""
        vocab, index = self._vocab, self._index
        match, tail = index.match(), bytes(index.text[-TAIL:])
        chance = 1.0
        while len(self._path) < limit:
            guesses = guesses_at(vocab, index, match, tail, _constraint(matcher))
            if not guesses:
                return
            probability, token = max((self._acceptance.probability(g.traits), g.token) for g in guesses)
            self._path.append((token, guesses))
            chance *= probability
            if chance < least_chance or (matcher and not matcher.consume(token)):
                return
            span = consume_forced(matcher, limit - len(self._path) + 1) if matcher else []
            if len(self._path) + len(span) > limit or (matcher and matcher.is_finished()):
                return
            self._path.extend((forced, []) for forced in span)
            data = vocab.detokenize([token, *span])
            match, tail = index.advanced(match, data), (tail + data)[-TAIL:]
            yield _Step([token, *span], chance)

    def _learn_from(self, new: list[int]) -> None:
        self._index.extend(new)
        for token, (expected, guesses) in zip(new, self._path, strict=False):
            for guess in guesses:
                self._acceptance.learn(guess.traits, guess.token == token)
            if token != expected:
                break
        self._path.clear()


def _constraint(matcher: tokenloom.TrackedMatcher | None) -> tokenloom.Mask | None:
    """The matcher's mask, unless it leaves the text free, as while a model thinks."""
    if matcher is None:
        return None
    mask = matcher.mask()
    line_ends = matcher.vocab.prefixes_of(b"\n")
    broad = np.count_nonzero(mask) > len(mask) // 2
    return None if broad and any(tokenloom.allows(mask, token) for token in line_ends) else mask
