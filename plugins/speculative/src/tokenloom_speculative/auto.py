import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

import tokenloom

from .acceptance import PRIORS, Acceptance, Traits
from .base import IndexingFollower, Step, consume_forced
from .costs import LARGEST, PassCosts
from .guesses import TAIL, Guess, follower_guess, guesses_at, hinted_guess, recalled_guess
from .head_reader import HeadReader, SharedHead, shared_head
from .recall import Reading, Recall
from .replay import SETTLING_PASSES, GraphReplay

# Estimates are noisy and a draft takes time to make, so a smaller gain is not worth having.
_LEAST_GAIN = 1.05
# A wrong draft that ends a replay slows three passes down, so there the estimate must be well above even.
_LEAST_GAIN_OVER_REPLAY = 1.25
# A longer draft follows only a long one that was right, since one wrong guess wastes it all.
_UNPROVEN_LENGTH = 31
# It holds most runs of forced tokens, and costs a GPU little more than one token.
_STEADY_WIDTH = 16
# Of a pass: what a checkpoint costs, roughly.
_CHECKPOINT_COST = 0.05
_MAX_PREDICTION = 2**20
# While a head does not pay, it is tried at one pass in this many, with a short draft.
_RETRY_HEAD, _RETRY_LENGTH = 16, 2
_MOST_FROM_HEAD = 8


class Auto(tokenloom.Drafter):
    """Drafts copied text and the grammar's structure, as far as it pays on this machine.

    It builds the likeliest continuation, token by token, from:

    - what followed the longest earlier match, in the prompt or the output;
    - the same in the prediction, and in the model's recent outputs. It keeps 32,768 tokens of those, and then
      their latest quarter, until `Model.clear_cache`;
    - for a value under a grammar, the prompt's last word that starts as the value does;
    - in free text, the token that last followed the last token;
    - text that the grammar has fixed but not yet split into tokens, the key that the schema lists next, and
      the end of a string or a number;
    - the model's own draft head, where the text gives no draft. A head that does not pay is seldom asked.

    A small logistic model gives each guess's chance. It starts from weights fitted on
    `benchmarks/generation_more.jsonl`, and learns from every guess, drafted or not. The cost of each batch
    size comes from timing every pass. The draft has the length with the best expected speed-up, and is empty
    if that is under 5%. With many sequences in a batch, a saved pass is worth less, so it drafts less.

    CUDA replays a pass whose shape repeats, and a draft changes the shape. So in free text it drafts only
    where it expects to beat the replay. Under a grammar it has each pass padded to 16 tokens, and fills that
    width with drafts.
    """

    max: int = tokenloom.option(LARGEST - 1, "the most tokens in a draft", ge=1, le=LARGEST - 1)
    prediction: str = tokenloom.option(
        "", "text that the output is expected to be like", max_length=_MAX_PREDICTION
    )

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        head = shared_head(context, None)
        return _HeadedState(context, self, head) if isinstance(head, SharedHead) else _State(context, self)


class _State(IndexingFollower):
    def __init__(self, context: tokenloom.DraftContext, options: Auto) -> None:
        super().__init__(context)
        self._most, self._confirmed = options.max, 0
        self._vocab = vocab = context.sequence.vocab
        self._earlier: Recall = context.tables.get(Recall) or context.tables.setdefault(Recall, Recall(vocab))
        self._readings = [Reading("recalled", self._earlier)]
        if options.prediction:
            (predicted := Recall(vocab)).add(vocab.tokenize(options.prediction))
            self._readings.append(Reading("predicted", predicted))
        self._costs: PassCosts = context.model_state.setdefault(PassCosts, PassCosts())
        self._replay: GraphReplay = context.model_state.setdefault(GraphReplay, GraphReplay())
        self._acceptance = Acceptance(context.tables.setdefault(Acceptance, PRIORS.copy()))
        # The path last looked along, drafted or not, with the guesses at each token: free to check.
        self._path: list[tuple[int, list[Guess]]] = []

    def observe(self, report: tokenloom.PassReport) -> None:
        replay, self._confirmed = self._replay, report.confirmed
        replay.record(report)
        seconds = report.seconds / (replay.discount if replay.is_settled else 1)
        self._costs.record(report.tokens, seconds, may_be_replay=replay.is_settled)

    def rewind(self) -> None:
        super().rewind()
        self._path.clear()
        for reading in self._readings:
            reading.index = None

    def finish(self) -> None:
        self._earlier.add(self.context.sequence.history)

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        self._learn_from(self.catch_up())
        matcher = self.context.lookahead() if self.context.lookahead else None
        discount = self._replay.discount
        if discount == 1 or _constraint(matcher) is None:
            return self._best_draft(partial(self._steps, matcher), room, discount)
        # Forced tokens would end the replay at nearly every pass, unless all passes have one width.
        width = -(-room.batch_tokens // _STEADY_WIDTH) * _STEADY_WIDTH
        if room.undoable is not None or discount * self._costs(width) > self._costs(room.batch_tokens):
            return self._best_draft(partial(self._steps, matcher), room, 1.0)
        steps = self._steps(matcher, min(room.limit, self._most, width - room.batch_tokens), 0.02)
        # A padded pass has all its logits, so none is marked as forced.
        return tokenloom.Draft([token for step in steps for token in step.tokens], width=width)

    def _best_draft(
        self, steps: Callable[[int, float], Iterator[Step]], room: tokenloom.DraftRoom, discount: float
    ) -> tokenloom.Draft:
        """A step's chance is that it and all before it are right.

        `discount` is what plain passes would cost, if they are replayed and a draft would end that.
        """
        cost, batch, sequences = self._costs, room.batch_tokens, room.batch_sequences
        # The speed-up is the time that plain decoding would need for the tokens expected to be right,
        # over the time taken. Each right step saves this sequence's share of one pass.
        share = cost(sequences) / sequences
        upset = SETTLING_PASSES * (1 - discount) * cost(sequences) if self._replay.is_settled else 0.0
        saved, best_length = share, 0
        best_gain = (_LEAST_GAIN_OVER_REPLAY if upset else _LEAST_GAIN) / discount
        tokens: list[int] = []
        forced: list[int] = []
        limit = min(room.limit, self._most, max(_UNPROVEN_LENGTH, 2 * self._confirmed + 1))
        least_chance = (cost(batch + limit) - cost(batch)) / limit / share
        for step in steps(limit, least_chance):
            forced += range(len(tokens) + 1, len(tokens) + len(step.tokens))
            tokens += step.tokens
            saved += step.chance * (share + cost(sequences + len(step.tokens) - 1) - cost(sequences))
            added = cost(batch + len(tokens)) - cost(batch)
            if room.undoable is not None and len(tokens) > room.undoable:
                again = cost(batch + 1 + len(tokens) // 2) - cost(batch)
                added += _CHECKPOINT_COST + (1 - step.chance) * again
            gain = saved / (share + upset + added)
            if gain > best_gain:
                best_gain, best_length = gain, len(tokens)
            elif saved + step.chance * share * (limit - len(tokens)) < best_gain * (share + upset):
                break
        return tokenloom.Draft(tokens[:best_length], forced)

    def _steps(
        self, matcher: tokenloom.TrackedMatcher | None, limit: int, least_chance: float
    ) -> Iterator[Step]:
        """The likeliest way on, until it is too unlikely to pay for another token in the batch."""
        vocab, index = self._vocab, self.index
        match, tail = index.match(), bytes(index.text[-TAIL:])
        outside = [(each.source, each.index, each.match) for each in self._readings if each.index is not None]
        chance, last = 1.0, self.tokens[-1]
        while len(self._path) < limit:
            guesses = guesses_at(
                vocab, index, match, tail, mask := _constraint(matcher), len(self.context.sequence.prompt)
            )
            for source, other, place in outside:
                guesses += recalled_guess(source, vocab, other, place, tail, mask)
            if mask is None:
                guesses += follower_guess(vocab, index, match, last)
            if matcher is not None:
                guesses += hinted_guess(matcher, tail)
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
            tokens = [token, *span]
            data, last = vocab.detokenize(tokens), tokens[-1]
            match, tail = index.advanced(match, data), (tail + data)[-TAIL:]
            outside = [(source, other, other.advanced(place, data)) for source, other, place in outside]
            yield Step(tokens, chance)

    def _learn_from(self, new: list[int]) -> None:
        data, history = self._vocab.detokenize(new), self.context.sequence.history
        for reading in self._readings:
            reading.follow(data, lambda: self._vocab.detokenize(history[-16:]))
        for token, (expected, guesses) in zip(new, self._path, strict=False):
            for guess in guesses:
                self._acceptance.learn(guess.traits, guess.token == token)
            if token != expected:
                break
        self._path.clear()


class _HeadedState(_State):
    """Asks the model's own head where the text gives no draft, for as long as that saves time."""

    def __init__(self, context: tokenloom.DraftContext, options: Auto, head: SharedHead) -> None:
        super().__init__(context, options)
        self._reader, self._head = HeadReader(context, head), head
        self._guessed: list[tuple[int, Traits]] = []
        """Where each of the head's last guesses stands in the draft."""
        self._n_drafted = 0
        self._spent: float | None = None

    def read_hidden(self, start: int, rows: NDArray[np.float32]) -> None:
        self._reader.read_hidden(start, rows)

    def rewind(self) -> None:
        super().rewind()
        self._reader.rewind()

    def finish(self) -> None:
        super().finish()
        self._reader.finish()

    def observe(self, report: tokenloom.PassReport) -> None:
        super().observe(report)
        self._reader.observe(report)
        if self._spent is not None:
            guesses = [(index, traits) for index, traits in self._guessed if index < self._n_drafted]
            for index, traits in guesses:
                if index <= report.confirmed:
                    self._acceptance.learn(traits, index < report.confirmed)
            right, cost = sum(index < report.confirmed for index, _ in guesses), self._costs
            added = cost(report.tokens) - cost(max(report.tokens - self._n_drafted, 1))
            self._head.gain += 0.2 * (right - added - cost.in_passes(self._spent) - self._head.gain)
            self._spent = None

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        draft, head = super().draft(room), self._head
        head.chances += not draft.tokens
        if draft.tokens or (head.gain < 0 and head.chances % _RETRY_HEAD):
            return draft
        if head.gain < 0:
            room = room._replace(limit=min(room.limit, _RETRY_LENGTH))
        began, self._guessed = time.perf_counter(), []
        draft = self._best_draft(
            self._head_steps, room, 1.0 if draft.width else self._replay.discount
        )._replace(width=draft.width)
        self._spent, self._n_drafted = time.perf_counter() - began, len(draft.tokens)
        return draft

    def _head_steps(self, limit: int, least_chance: float) -> Iterator[Step]:
        matcher = self.context.lookahead() if self.context.lookahead else None
        chance, index = 1.0, 0
        for guess in self._reader.guesses(matcher, min(limit, _MOST_FROM_HEAD)):
            traits = "head", f"head.{int(5 * min(guess.chance, 0.99))}"
            self._guessed.append((index, traits))
            chance, index = chance * self._acceptance.probability(traits), index + len(guess.tokens)
            yield Step(guess.tokens, chance)
            if chance < max(least_chance, 0.5):
                return


def _constraint(matcher: tokenloom.TrackedMatcher | None) -> tokenloom.Mask | None:
    """The matcher's mask, unless it leaves the text free, as while a model thinks."""
    if matcher is None:
        return None
    mask = matcher.mask()
    line_ends = matcher.vocab.prefixes_of(b"\n")
    broad = np.count_nonzero(mask) > len(mask) // 2
    return None if broad and any(tokenloom.allows(mask, token) for token in line_ends) else mask
