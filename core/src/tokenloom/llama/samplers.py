"""Stages that run llama.cpp's own implementations. The defaults are llama.cpp's too."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Annotated, Any, ClassVar

from pydantic import Field, field_validator

import tokenloom
import tokenloom_native as native

Count = Annotated[int, Field(ge=0, le=2**20)]
Probability = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, le=1e6)]
Offset = Annotated[float, Field(ge=-1e6, le=1e6)]

_MAX_INFILL_CANDIDATES = 1024
_MAX_BREAKER_BYTES = 40


def _seed(context: tokenloom.SequenceContext) -> int:
    """llama.cpp's seeds have 32 bits, and the largest means "random"."""
    return context.seed % (2**32 - 1)


def _named(name: str, context: tokenloom.SequenceContext, *arguments: float) -> native.LlamaSampler:
    return native.LlamaSampler.named(name, context.vocab.size, *arguments)


class _Replayable:
    """For a sampler that changes only in `accept`, where a replay is cheaper than a copy a token."""

    def __init__(self, sampler: native.LlamaSampler) -> None:
        self.apply = sampler.apply


class _Counting(_Replayable):
    def __init__(self, sampler: native.LlamaSampler, earlier: Sequence[int]) -> None:
        super().__init__(sampler)
        sampler.accept(*earlier)
        self.accept = sampler.accept


class Temperature(tokenloom.Sampler):
    """Divides the logits; 0 is greedy. With a range, the temperature follows the entropy."""

    temperature: Amount = Field(0.8, description="higher is more random")
    range: Amount = Field(0.0, description="how far it may move, either way")
    exponent: Amount = Field(1.0, description="the power of the entropy")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage | None:
        if self.range:
            return _Replayable(_named("temp_ext", context, self.temperature, self.range, self.exponent))
        return None if self.temperature == 1 else self

    def apply(self, candidates: tokenloom.Candidates) -> None:
        # Below this, a logit divided by the temperature can overflow.
        if self.temperature < 1e-20:
            candidates.keep_top_k(1)
        else:
            candidates.divide_logits(self.temperature)


class Typical(tokenloom.Sampler):
    """Keeps the tokens whose surprise is nearest the entropy, up to a mass of p; 1 is off."""

    p: Probability = Field(1.0, description="the probability mass to keep")
    min_keep: Count = Field(0, description="the fewest tokens to leave")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage | None:
        return None if self.p == 1 else _TypicalStage(_named("typical", context, self.p, self.min_keep))


class _TypicalStage:
    def __init__(self, sampler: native.LlamaSampler) -> None:
        self._sampler = sampler

    def apply(self, candidates: tokenloom.Candidates) -> None:
        # A probability that rounds to 0 makes llama.cpp's entropy NaN, and its sort undefined.
        candidates.keep_min_p(1e-30)
        self._sampler.apply(candidates)


class TopNSigma(tokenloom.Sampler):
    """Keeps the logits within n standard deviations of the largest; 0 or less is off."""

    n: Offset = Field(-1.0, description="standard deviations")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage | None:
        return _Replayable(_named("top_n_sigma", context, self.n)) if self.n > 0 else None


class Xtc(tokenloom.Sampler):
    """With some probability, drops all tokens above a threshold except the least likely of them."""

    probability: Probability = Field(0.0, description="how often it acts; 0 is off")
    threshold: Probability = Field(0.1, description="the probability from which a token is a top choice")
    min_keep: Count = Field(0, description="the fewest tokens to leave")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage | None:
        if not self.probability:
            return None
        return _named("xtc", context, self.probability, self.threshold, self.min_keep, _seed(context))


class Penalties(tokenloom.Sampler):
    """Penalizes the tokens among the last `last_n` of the output, and with `prompt` of the prompt too."""

    repeat: float = Field(
        1.0, ge=1e-6, le=1e6, description="the factor against a repeated token's logit; 1 is off"
    )
    frequency: Offset = Field(0.0, description="taken from the logit for each repeat")
    presence: Offset = Field(0.0, description="taken from the logit once")
    last_n: Count = Field(64, description="tokens to look back; 0 is off")
    prompt: bool = Field(True, description="count the prompt too")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage | None:
        if not self.last_n or (self.repeat, self.frequency, self.presence) == (1, 0, 0):
            return None
        sampler = native.LlamaSampler.penalties(
            context.vocab.size, self.last_n, self.repeat, self.frequency, self.presence
        )
        return _Counting(sampler, context.prompt[-self.last_n :] if self.prompt else ())


class Dry(tokenloom.Sampler):
    """Penalizes a token that would extend a repeat, the more the longer the repeat; 0 is off."""

    multiplier: Amount = Field(0.0, description="the penalty for the shortest repeat")
    base: float = Field(1.75, ge=1, le=1e6, description="its growth with each further token")
    allowed_length: Count = Field(2, description="the longest repeat that is left alone")
    last_n: Count = Field(64, description="tokens to look back; 0 is off")
    breakers: tokenloom.Texts = Field(
        ("\n", ":", '"', "*"), max_length=64, description="texts that end a repeat"
    )
    prompt: bool = Field(True, description="count the prompt too")

    @field_validator("breakers")
    @classmethod
    def _refuse_what_llama_would_cut(cls, breakers: tuple[str, ...]) -> tuple[str, ...]:
        if any(len(text.encode()) > _MAX_BREAKER_BYTES or "\0" in text for text in breakers):
            raise ValueError(f"a breaker has at most {_MAX_BREAKER_BYTES} bytes, and no NUL")
        return breakers

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage | None:
        if not (self.multiplier and self.last_n):
            return None
        # Building one scans the vocabulary for each breaker, so requests copy a kept one.
        build = context.vocab.memo(
            Dry, lambda: lru_cache(8)(partial(native.LlamaSampler.dry, context.vocab.native))
        )
        pristine = build(self.multiplier, self.base, self.allowed_length, self.last_n, self.breakers)
        return _Counting(pristine.copy(), context.prompt[-self.last_n :] if self.prompt else ())


class MirostatV2(tokenloom.Sampler):
    """Picks the token, steering the surprise toward tau bits at the learning rate eta."""

    selects: ClassVar[bool] = True
    tau: Amount = Field(5.0, description="the surprise to aim at, in bits")
    eta: Amount = Field(0.1, description="the learning rate")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        return _named("mirostat_v2", context, _seed(context), self.tau, self.eta)


class Mirostat(MirostatV2):
    """The first Mirostat, which fits a Zipf law to the m likeliest tokens."""

    m: int = Field(100, ge=2, le=2**20, description="tokens for the fit")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        return _named("mirostat", context, context.vocab.size, _seed(context), self.tau, self.eta, self.m)


class AdaptiveP(tokenloom.Sampler):
    """Picks tokens whose probability is near a target, on average; a negative target is off."""

    selects: ClassVar[bool] = True
    target: float = Field(-1.0, ge=-1, le=1, description="the probability to aim at")
    decay: float = Field(0.9, ge=0, le=0.99, description="how slowly earlier choices are forgotten")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage | None:
        if self.target < 0:
            return None
        return _AdaptiveStage(_named("adaptive_p", context, self.target, self.decay, _seed(context)))


class _AdaptiveStage:
    """llama.cpp's clone of it starts its random numbers anew. It also lacks the probabilities of a
    choice under way, and would read past their end when it accepts that token."""

    def __init__(self, sampler: Any, draws: int = 0) -> None:
        self._sampler, self._draws, self._behind = sampler, draws, draws
        self._selected: int | None = None

    def apply(self, candidates: tokenloom.Candidates) -> None:
        for _ in range(self._behind):
            self._sampler.apply(native.Candidates.from_logits([0, 0]))
        # A sole candidate takes no random number.
        self._draws, self._behind = self._draws + (len(candidates) > 1), 0
        self._sampler.apply(candidates)
        self._selected = candidates.selected

    def accept(self, token: int) -> None:
        self._sampler.accept(token)
        self._selected = None

    def copy(self) -> _AdaptiveStage:
        clone = self._sampler.copy()
        if self._selected is not None:
            # Any other token ends the choice.
            clone.accept(int(self._selected == 0))
        return _AdaptiveStage(clone, self._draws)


class Infill(tokenloom.Sampler):
    """For fill-in-the-middle: merges tokens that share a prefix, and ends when none stands out.

    It compares all pairs of candidates, so it needs a `top_k` before it.
    """

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        return _InfillStage(native.LlamaSampler.infill(context.vocab.native), context.vocab)


class _InfillStage:
    def __init__(self, sampler: native.LlamaSampler, vocab: tokenloom.Vocab) -> None:
        self._sampler, self._vocab = sampler, vocab

    def apply(self, candidates: tokenloom.Candidates) -> None:
        if len(candidates) > _MAX_INFILL_CANDIDATES:
            raise tokenloom.OptionError(
                f"it compares all pairs: put a top_k of {_MAX_INFILL_CANDIDATES} or less before it"
            )
        if self._vocab.eos is None:
            raise tokenloom.OptionError("the vocabulary has no end token")
        candidates.sort()
        best = int(candidates.ids[0])
        self._sampler.apply(candidates)
        # It may put in an end token of its own, which the grammar may have ruled out.
        if len(candidates) == 1 and not candidates.mask_allows(int(candidates.ids[0])):
            candidates.llama_array().data[0].id = best
