"""Keeps a draft head's cache in step with one sequence, and looks ahead with it."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tokenloom

from .base import Follower, Step, consume_forced, kept

Floats = NDArray[np.float32]


@dataclass
class _Slot:
    tokens: list[int] = field(default_factory=list)
    """The text up to where the cache is right. Its start may be missing, if the model did not compute it."""
    owner: "weakref.ref[HeadReader] | None" = None
    last_use: int = 0


class SharedHead:
    def __init__(self, head: tokenloom.kit.DraftHead, n_vocab: int) -> None:
        self.head, self.slots = head, [_Slot() for _ in range(head.n_slots)]
        self.candidates = tokenloom.Candidates(n_vocab)
        self.uses = self.chances = 0
        self.gain = 0.5
        """The passes that `auto` has lately saved each time it asked this head."""


def shared_head(context: tokenloom.DraftContext, path: Path | str | None) -> SharedHead | tokenloom.Error:
    """An error is kept too, as looking for the head reads the model's file."""

    def load() -> SharedHead | tokenloom.Error:
        try:
            return SharedHead(tokenloom.kit.load_draft_head(context.model, path), context.model.vocab.size)
        except tokenloom.Error as error:
            if path is not None:
                raise tokenloom.OptionError(error, option="eagle3") from error
            return tokenloom.OptionError(error, option="mtp")

    return kept(context, (SharedHead, path), load)


class HeadReader(Follower):
    """A drafter's state with all but `draft`."""

    def __init__(self, context: tokenloom.DraftContext, shared: SharedHead) -> None:
        super().__init__(context)
        self._shared, self._head, self._vocab = shared, shared.head, context.sequence.vocab
        self._slot = 0
        self._states: dict[int, Floats] = {}
        """The model's own, by the index of their token, until the head has read them."""
        self._confirmed = 0
        """The states of the tokens before this one are those of `tokens`, and not of a wrong draft."""

    def read_hidden(self, start: int, rows: Floats) -> None:
        self.catch_up()
        self._states = {index: state for index, state in self._states.items() if index < start}
        self._states.update(enumerate(self._head.states(rows), start))
        self._confirmed = min(start + len(rows), len(self.tokens))
        if len(self._states) > len(rows) + 64 or len(rows) > 64:
            self._feed_head()

    def observe(self, report: tokenloom.PassReport) -> None:
        self._confirmed += report.confirmed

    def rewind(self) -> None:
        del self.tokens[len(self.context.sequence.prompt) + len(self.context.sequence.history) :]
        self._confirmed = min(self._confirmed, len(self.tokens))
        if self._owns_slot():
            del self._shared.slots[self._slot].tokens[len(self.tokens) :]

    def guesses(self, matcher: tokenloom.TrackedMatcher | None, limit: int) -> Iterator[Step]:
        """Each costs one step of the head, and so does each forced token before it."""
        self.catch_up()
        last = self._feed_head()
        index = len(self._shared.slots[self._slot].tokens)
        unread, drafted = self.tokens[index:], 0
        while last is not None and drafted < min(limit, self._head.depth or limit):
            # The model has not seen these yet, so the head goes by its own guess at their states.
            for known in unread:
                if (last := self._head.run(self._slot, index, [known], last[1][np.newaxis])) is None:
                    return
                index += 1
            token, probability = self._best(last[0], matcher)
            if token is None or token in self._vocab.end_tokens or (matcher and not matcher.consume(token)):
                return
            unread = [token, *(consume_forced(matcher, limit - drafted - 1) if matcher else ())]
            drafted += len(unread)
            yield Step(unread, probability)

    def _best(self, logits: Floats, matcher: tokenloom.TrackedMatcher | None) -> tuple[int | None, float]:
        candidates = self._shared.candidates
        if candidates.reset(logits, matcher.mask() if matcher else None):
            return None, 0.0
        total = candidates.log_total()
        candidates.keep_top_k(1)
        return int(candidates.ids[0]), float(np.exp(candidates.logits[0] - total))

    def _feed_head(self) -> tuple[Floats, Floats] | None:
        """Feeds each token that has the model's own state before it. The last of them is always fed."""
        stop = min(self._confirmed + 1, len(self.tokens))
        start = stop
        while start - 2 in self._states:
            start -= 1
        if start == stop:
            return None
        slot = self._claim(start)
        states = np.stack([self._states[index - 1] for index in range(start, stop)])
        last = self._head.run(self._slot, start, self.tokens[start:stop], states)
        if last is None:
            # Sequences share their prompts' cells in the model, but not here. Drafts then know less.
            for number, other in enumerate(self._shared.slots):
                other.tokens = []
                self._head.clear(number)
            last = self._head.run(self._slot, stop - 1, self.tokens[stop - 1 : stop], states[-1:])
        slot.tokens = self.tokens[:stop]
        self._states = {index: state for index, state in self._states.items() if index >= stop - 2}
        return last

    def _owns_slot(self) -> bool:
        owner = self._shared.slots[self._slot].owner
        return owner is not None and owner() is self

    def _claim(self, start: int) -> _Slot:
        """A slot that is right up to `start`, or else empty."""
        shared, tokens = self._shared, self.tokens
        if not self._owns_slot():

            def fitness(number: int) -> tuple[bool, int, int]:
                slot = shared.slots[number]
                is_free = slot.owner is None or slot.owner() is None
                return is_free, is_free * tokenloom.kit.common_prefix(slot.tokens, tokens), -slot.last_use

            self._slot = max(range(len(shared.slots)), key=fitness)
        slot = shared.slots[self._slot]
        shared.uses += 1
        slot.owner, slot.last_use = weakref.ref(self), shared.uses
        known = tokenloom.kit.common_prefix(slot.tokens, tokens)
        if known == start - 1 > 0:
            # The state before a prompt's first new token is not computed again.
            self._head.run(self._slot, known, [tokens[known]], np.zeros((1, self._head.width), np.float32))
        elif known < start:
            self._head.clear(self._slot)
        return slot

    def finish(self) -> None:
        if self._owns_slot():
            self._shared.slots[self._slot].owner = None
