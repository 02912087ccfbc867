import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

import tokenloom

from .base import Follower, kept

# Models of one family pad their vocabularies to different sizes.
_MOST_PADDING = 256


class DraftModel(tokenloom.Drafter):
    """Drafts up to m tokens with a smaller model, stopping where that is less sure than p_min."""

    model: tokenloom.Model | Path | str = Field(
        description="a model with the same vocabulary, or its name", union_mode="smart"
    )
    m: int = tokenloom.option(3, "the most tokens in a draft", ge=1, le=256)
    p_min: float = tokenloom.option(0.0, "stop at a token whose probability is under this", ge=0, le=1)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        model = kept(
            context, (DraftModel, self.model), lambda: _checked(self._load(context.model), context.model)
        )
        return _State(context, model, self)

    def _load(self, target: tokenloom.kit.ModelView) -> tokenloom.Model:
        if isinstance(self.model, tokenloom.Model):
            return self.model
        options = {**target.load_options, "n_ctx": target.n_ctx, "mmproj": None}
        try:
            return tokenloom.load(self.model, registry=target.registry, **options)
        except tokenloom.Error as error:
            raise tokenloom.OptionError(f"draft model: {error}") from error


def _checked(draft: tokenloom.Model, target: tokenloom.kit.ModelView) -> tokenloom.Model:
    ours, theirs = draft.vocab, target.vocab
    if draft is target:
        raise tokenloom.OptionError("a model cannot be its own draft model")
    if abs(ours.size - theirs.size) > _MOST_PADDING:
        raise tokenloom.OptionError(
            f"the draft model's vocabulary has {ours.size} tokens, the model's {theirs.size}"
        )
    for token, (our, their) in enumerate(zip(ours.pieces, theirs.pieces, strict=False)):
        if our != their:
            raise tokenloom.OptionError(
                f"the draft model's vocabulary differs: token {token} is {our!r}, not {their!r}"
            )
    return draft


class _DeadEndError(tokenloom.GenerationError):
    pass


class _Guessing(tokenloom.MatcherWrapper):
    """A draft is never rewound, so its tokens come at once and a dead end is its end."""

    def held(self) -> int:
        return 0

    def retreat(self) -> int:
        raise _DeadEndError("the draft has no way on")


class _State(Follower):
    def __init__(self, context: tokenloom.DraftContext, model: tokenloom.Model, options: DraftModel) -> None:
        super().__init__(context)
        self._model, self._options = model, options
        self._grammar = None
        if (lookahead := context.lookahead) and model.vocab.size == context.sequence.vocab.size:
            self._grammar = tokenloom.Grammar(model.vocab, lambda: _Guessing(lookahead()))

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        self.catch_up()
        guess: list[int] = []
        chosen = 0
        request: dict[str, Any] = {
            "grammar": self._grammar,
            "samplers": "greedy",
            "drafter": "none",
            "max_tokens": room.limit,
        }
        with suppress(_DeadEndError), self._model.stream(self.tokens, **request) as events:
            for event in events:
                unsure = event.logprob is not None and math.exp(event.logprob) < self._options.p_min
                if unsure or event.token >= self.context.sequence.vocab.size:
                    break
                guess.append(event.token)
                chosen += event.origin != "forced"
                if chosen == self._options.m:
                    break
        return self.through_grammar(guess, room.limit)
