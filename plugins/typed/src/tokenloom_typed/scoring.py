"""The probability of whole texts, through the decode loop: each is drafted, and then made the only choice."""

import math
from collections.abc import Collection, Sequence
from enum import Enum
from typing import Any

import numpy as np

import tokenloom
from tokenloom import Scores

MAX_LABELS = 10_000


def score(model: tokenloom.Model, prompt: tokenloom.Prompt, continuations: Collection[Any]) -> Scores:
    """The probability of each continuation of a raw prompt, after which the text may go on.

    Each is tokenized by itself, so include its leading space. They are distinct strings or an enum's members.
    The prompt is read once, and the continuations are batched.
    """
    return _scores(model, prompt, continuations, then_end=False)


def choose(
    model: tokenloom.Model, messages: Sequence[Any], labels: Collection[Any], **options: Any
) -> Scores:
    """The probability of each label as the whole answer to a conversation.

    Labels are distinct strings or an enum's members. The end of the turn is scored too, or a label would also
    count for every answer that it starts. `options` go to `chat_prompt`, with thinking off by default.
    """
    # A model that is asked to think first gives every label next to nothing.
    prompt = model.chat_prompt(messages, **{"enable_thinking": False, **options})
    return _scores(model, prompt, labels, then_end=True)


def _scores(
    model: tokenloom.Model, prompt: tokenloom.Prompt, labels: Collection[Any], *, then_end: bool
) -> Scores:
    spellings = [tuple(model.vocab.tokenize(text)) for text in _texts(labels)]
    requests = (
        {
            "prompt": prompt,
            "samplers": [_Follow(tokens=tokens)],
            "drafter": _Known(tokens=tokens),
            "max_tokens": len(tokens) + then_end,
        }
        for tokens in spellings
    )
    logprobs = {}
    for label, tokens, result in zip(labels, spellings, model.generate_many(requests), strict=True):
        if isinstance(result, tokenloom.Error):
            raise result
        steps = result.notes["score"]
        if len(steps) < len(tokens) + then_end:
            raise tokenloom.OptionError(f"the context of {model.n_ctx} tokens has no room for {label!r:.80}")
        logprobs[label] = sum(steps)
    total = float(np.logaddexp.reduce(list(logprobs.values())))
    probabilities = {label: math.exp(logprob - total) for label, logprob in logprobs.items()}
    return Scores(probabilities=probabilities, logprobs=logprobs, mass=math.exp(total))


def _texts(labels: Collection[Any]) -> list[str]:
    """A member of an enum is written as its value if that is text, and else as its name."""
    if isinstance(labels, str) or not isinstance(labels, Collection) or not 0 < len(labels) <= MAX_LABELS:
        raise tokenloom.OptionError(f"expected a list of 1 to {MAX_LABELS} labels")
    texts: dict[str, None] = {}
    for index, label in enumerate(labels):
        if isinstance(label, Enum):
            label = label.value if isinstance(label.value, str) else label.name
        if not isinstance(label, str) or not label:
            raise tokenloom.OptionError(f"label {index} is {'empty' if label == '' else 'not text'}")
        if label in texts:
            raise tokenloom.OptionError(f"the label {label!r:.80} is given twice")
        texts[label] = None
    return list(texts)


class _Follow(tokenloom.Sampler):
    tokens: tuple[int, ...]

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        return _Following(self.tokens, context)


class _Following:
    def __init__(self, tokens: tuple[int, ...], context: tokenloom.SequenceContext) -> None:
        self._tokens, self._context = tokens, context
        self._logprobs: list[float] = context.notes.setdefault("score", [])

    def apply(self, candidates: tokenloom.Candidates) -> None:
        wanted = self._tokens[len(self._logprobs) :][:1] or tuple(self._context.vocab.end_tokens)
        total = candidates.log_total()
        candidates.keep(np.isin(candidates.ids, wanted))
        self._logprobs.append(candidates.log_total() - total)


class _Known(tokenloom.Drafter):
    tokens: tuple[int, ...]

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        return _Rest(self.tokens, context.sequence.history)


class _Rest:
    def __init__(self, tokens: tuple[int, ...], history: list[int]) -> None:
        self._tokens, self._history = tokens, history

    def draft(self, room: tokenloom.DraftRoom) -> Sequence[int]:
        return self._tokens[len(self._history) :]
