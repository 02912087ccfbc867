"""Drafters that run a small head on the model's hidden states."""

from pathlib import Path

from pydantic import Field

import tokenloom

from .head_reader import HeadReader, SharedHead, shared_head


class Mtp(tokenloom.Drafter):
    """Drafts up to m choices with the model's own MTP head, stopping where that is less sure than p_min."""

    m: int = Field(3, ge=1, le=64)
    p_min: float = Field(0.0, ge=0, le=1)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        return _State(context, shared_head(context, None), self.m, self.p_min)


class Eagle3(tokenloom.Drafter):
    """The same with an EAGLE3 head, from a GGUF file that was made for the model."""

    head: Path | str = Field(union_mode="smart")
    m: int = Field(3, ge=1, le=64)
    p_min: float = Field(0.0, ge=0, le=1)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        return _State(context, shared_head(context, self.head), self.m, self.p_min)


class _State(HeadReader):
    def __init__(
        self, context: tokenloom.DraftContext, head: SharedHead | tokenloom.Error, most: int, p_min: float
    ) -> None:
        if isinstance(head, tokenloom.Error):
            raise tokenloom.OptionError(head)
        super().__init__(context, head)
        self._most, self._p_min = most, p_min

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        matcher = self.context.lookahead() if self.context.lookahead else None
        tokens: list[int] = []
        forced: list[int] = []
        for count, guess in enumerate(self.guesses(matcher, room.limit), start=1):
            if guess.chance < self._p_min:
                break
            forced += range(len(tokens) + 1, len(tokens) + len(guess.tokens))
            tokens += guess.tokens
            if count == self._most:
                break
        return tokenloom.Draft(tokens, forced)
