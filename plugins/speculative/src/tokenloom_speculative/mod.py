from collections import deque

import tokenloom

from .base import Follower

_SLOTS = 4 * 2**20
_MULTIPLIER = 6364136223846793005
_POOR_ROUNDS = 5
# The largest prime below _SLOTS. A power of two would let only a token's low bits pick its slot.
_MODULUS = _SLOTS - 3


class NgramMod(tokenloom.Drafter):
    """Follows a table from n-gram hashes to next tokens, which all of a model's requests share.

    `Model.clear_cache` empties the table.
    """

    n: int = tokenloom.option(24, "how many of the last tokens must match", ge=1, le=1024)
    min: int = tokenloom.option(48, "the fewest tokens in a draft", ge=1, le=1024)
    max: int = tokenloom.option(64, "the most tokens in a draft", ge=1, le=1024)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        if self.min > self.max:
            raise tokenloom.OptionError("ngram_mod: min is larger than max")
        return _State(context, self)


class _State(Follower):
    def __init__(self, context: tokenloom.DraftContext, options: NgramMod) -> None:
        super().__init__(context)
        self._options = options
        self._next: dict[int, int] = context.tables.setdefault((NgramMod, options.n), {})
        # Collisions go unchecked, so a crowded table guesses wrong.
        if len(self._next) > _SLOTS // 4:
            self._next.clear()
        self._window, self._slot = deque([0] * options.n), 0
        """The last n tokens, each plus one, and their rolling hash."""
        self._oldest_weight = pow(_MULTIPLIER, options.n, _MODULUS)
        self._drafted = self._poor_rounds = 0
        self._index(self.tokens)

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        self._index(self.catch_up())
        window, slot = self._window.copy(), self._slot
        guess: list[int] = []
        while len(guess) < self._options.max and (token := self._next.get(slot)) is not None:
            guess.append(token)
            slot = self._rolled(window, slot, token)
        draft = self.through_grammar(
            guess[: room.limit] if len(guess) >= self._options.min else [], room.limit
        )
        self._drafted = len(draft.tokens)
        return draft

    def observe(self, report: tokenloom.PassReport) -> None:
        if self._drafted:
            self._poor_rounds = self._poor_rounds + 1 if report.confirmed < self._drafted / 4 else 0
            self._drafted = 0
        if self._poor_rounds == _POOR_ROUNDS:
            self._next.clear()
            self._poor_rounds = 0

    def _index(self, tokens: list[int]) -> None:
        for token in tokens:
            self._next[self._slot] = token
            self._slot = self._rolled(self._window, self._slot, token)

    def _rolled(self, window: deque[int], slot: int, token: int) -> int:
        window.append(token + 1)
        return (slot * _MULTIPLIER + token + 1 - window.popleft() * self._oldest_weight) % _MODULUS
