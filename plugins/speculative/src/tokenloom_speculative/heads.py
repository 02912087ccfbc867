"""Drafters that run a small head on the model's hidden states."""

from pathlib import Path

from pydantic import Field

import tokenloom

from .head_reader import HeadReader, SharedHead, shared_head


class Mtp(tokenloom.Drafter):
    """Drafts up to m choices with the model's own MTP head, stopping where that is less sure than p_min.

    Of several heads only the first is used, and it drafts one token. A head sees only the tokens that the
    model computed while it was in use, so it knows less of a prompt from the prefix cache. An architecture
    for which llama.cpp offers no hidden states is refused.
    """

    m: int = tokenloom.option(3, "the most guesses in a draft", ge=1, le=64)
    p_min: float = tokenloom.option(0.0, "stop at a token whose probability is under this", ge=0, le=1)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        return _State(context, shared_head(context, None), self.m, self.p_min)


class Eagle3(tokenloom.Drafter):
    """Like `mtp`, with an EAGLE3 head from a GGUF file that was made for the model."""

    head: Path | str = Field(description="the head's GGUF file", union_mode="smart")
    m: int = tokenloom.option(3, "the most guesses in a draft", ge=1, le=64)
    p_min: float = tokenloom.option(0.0, "stop at a token whose probability is under this", ge=0, le=1)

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
