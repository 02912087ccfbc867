"""Classifier-free guidance: a stage, and the search that runs the negative prompt beside the request."""

from typing import Any, ClassVar

import numpy as np

import tokenloom
from tokenloom import Branch, option

from .branches import note

_NEGATIVE_LOGITS = "guidance"


class Guidance(tokenloom.Sampler):
    """Moves the logits away from those that the model gives after a negative prompt.

    They become `negative + scale * (own - negative)`. It comes first in the chain, unless `samplers` places
    it.
    """

    scale: float = option(1.5, "1 changes nothing, and 0 follows the negative prompt", ge=-100, le=100)
    negative_prompt: str | tuple[int, ...] = option("", "text or token ids; empty means no prompt")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        return _Stage(self.scale, context)


class _Stage:
    def __init__(self, scale: float, context: tokenloom.SequenceContext) -> None:
        self._scale, self._memory = scale, context.memory

    def apply(self, candidates: tokenloom.Candidates) -> None:
        # There are none where only an end token can follow.
        if (row := self._memory.get(_NEGATIVE_LOGITS)) is not None:
            negative, logits = row[candidates.ids], candidates.logits
            both = np.isfinite(negative) & np.isfinite(logits)
            logits[both] += (self._scale - 1) * (logits[both] - negative[both])


class GuidanceOptions(tokenloom.RequestOptions):
    order: ClassVar[int] = 20

    # The stage checks it. Declared as a tuple, its flag would gather a list of texts.
    negative_prompt: Any = option(
        None,
        "steer away from what would follow this prompt",
        flags=["--negative-prompt", "--cfg-negative-prompt"],
    )
    guidance_scale: float | None = option(
        None,
        "how far to steer; 1 is not at all (1.5)",
        flags=["--guidance-scale", "--cfg-scale"],
        ge=-100,
        le=100,
    )

    def configure(self, plan: tokenloom.Plan) -> None:
        # It comes first unless the chain places it, as a cut would hide the tokens that it raises.
        fields = {"negative_prompt": "negative_prompt", "guidance_scale": "scale"}
        if not (stages := plan.fill(Guidance, self, fields, at=0)):
            return
        if len(stages) > 1:
            raise tokenloom.OptionError("guidance is given twice")
        if plan.search is not None:
            raise tokenloom.OptionError("guidance cannot be combined with a search")
        plan.search = Guided(negative=_tokens(stages[0].negative_prompt, plan))


def _tokens(prompt: str | tuple[int, ...], plan: tokenloom.Plan) -> tuple[int, ...]:
    model, vocab = plan.model, plan.model.vocab
    try:
        if isinstance(prompt, str):
            vocab.refuse_far_too_long(prompt, model.n_ctx)
            tokens = vocab.tokenize(prompt, prompt=True, special=True)
            if vocab.bos is not None and vocab.add_bos and tokens[:1] != [vocab.bos]:
                tokens.insert(0, vocab.bos)
        else:
            tokens = list(map(vocab.check, prompt))
    except tokenloom.OptionError as error:
        raise tokenloom.OptionError(error.reason, option="negative_prompt") from None
    if len(tokens) >= model.n_ctx:
        raise tokenloom.OptionError(f"its {len(tokens)} tokens fill the context", option="negative_prompt")
    # A model without a BOS has learnt that a text starts after the end of another.
    return tuple(tokens or [min(vocab.end_tokens) if vocab.bos is None else vocab.bos])


class Guided(tokenloom.Search):
    """Steps the negative prompt in the same passes as the request's own."""

    scores: ClassVar[bool] = False
    feeds_stages: ClassVar[bool] = True

    negative: tuple[int, ...]

    @property
    def breadth(self) -> int:
        return 2

    def run(self, root: Branch) -> tokenloom.kit.SearchSteps:
        history, memory = root.context.history, root.context.memory
        note(root, name="guidance")
        aside, fed = self._aside(root, []), list[int]()
        while root.outcome is None:
            if history[: len(fed)] != fed:
                aside.drop()
                aside = self._aside(root, history)
            elif rest := history[len(fed) :]:
                aside.push(*rest)
            fed = history.copy()
            yield [root, aside]
            if isinstance(aside.outcome, tokenloom.Error):
                raise aside.outcome
            if root.outcome is None and aside.outcome is not None:
                raise tokenloom.GenerationError("the negative prompt and the output have filled the context")
            # The pass may have met a dead end and gone back.
            if root.outcome is None and history == fed:
                memory[_NEGATIVE_LOGITS] = aside.logits
                root.step()
                del memory[_NEGATIVE_LOGITS]
        return [(root, root.logprob)]

    def _aside(self, root: Branch, written: list[int]) -> Branch:
        prompt = [*self.negative, *written]
        return root.start(
            prompt, aside=True, grammar=None, wrappers=[], samplers=[], stop=None, max_tokens=None
        )
