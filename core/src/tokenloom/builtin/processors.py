"""Other libraries' logits processors as stages."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tokenloom


class LogitsProcessor(tokenloom.Sampler):
    """A stage made of a function `(token_ids, logits) -> logits`, which sees every position.

    `token_ids` is the prompt and the output so far. `logits` spans the vocabulary, with -inf for tokens that
    are already out; the function cannot bring those back. Both are NumPy arrays, but a processor that is
    written for transformers gets a batch of one, as torch tensors.

    Such a processor is known by a base class from transformers, or by annotations that name tensors, and only
    then is torch imported.

    Where a grammar forces a token that the function bans, the text is spelt with other tokens. The function
    sees no drafts, but it sees a position again after a redraw or a rewind. All sequences share it.
    """

    function: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        tokenloom.Options.__init__(self, function=function)

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        function = self.function
        return _Stage(partial(_with_tensors, function) if _takes_tensors(function) else function, context)


class _Stage:
    sees_forced = True

    def __init__(self, function: Callable[..., Any], context: tokenloom.SequenceContext) -> None:
        self._function = function
        self._tokens = np.empty(len(context.prompt) + context.max_tokens, np.int32)
        self._tokens[: len(context.prompt)] = context.prompt
        self._length = len(context.prompt)
        self._row = np.empty(context.vocab.size, np.float32)

    def accept(self, token: int) -> None:
        self._tokens[self._length] = token
        self._length += 1

    def apply(self, candidates: tokenloom.Candidates) -> None:
        self._row.fill(-np.inf)
        self._row[candidates.ids] = candidates.logits
        row = np.asarray(self._function(self._tokens[: self._length], self._row))
        if row.shape != self._row.shape:
            raise ValueError(f"the function must return {len(self._row)} logits, not the shape {row.shape}")
        candidates.logits[:] = row[candidates.ids]


def _takes_tensors(function: Callable[..., Any]) -> bool:
    """Whether it derives from a class of transformers, or its annotations ask for tensors."""
    owner = function.func if isinstance(function, partial) else function
    if any(
        kind.__module__.startswith("transformers.") for kind in type(getattr(owner, "__self__", owner)).mro()
    ):
        return True
    with suppress(TypeError, ValueError):
        return any(
            "Tensor" in str(each.annotation) for each in inspect.signature(function).parameters.values()
        )
    return False


def _with_tensors(function: Callable[..., Any], tokens: NDArray[np.int32], row: NDArray[np.float32]) -> Any:
    torch = import_module("torch")
    with torch.no_grad():
        scores = function(torch.from_numpy(tokens).long()[None], torch.from_numpy(row)[None])
    return scores.float().cpu().numpy().squeeze(0)
