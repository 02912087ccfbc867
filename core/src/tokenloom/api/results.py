import logging
from typing import Any, Generic, Literal

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeVar

Value = TypeVar("Value", covariant=True, default=Any)
Origin = Literal["sampled", "forced", "drafted"]
FinishReason = Literal["stop", "length"]

result_log = logging.getLogger("tokenloom.results")
"""For warnings about one result that its notes hold too. A job with many results turns it off."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Alternative(Record):
    token: int
    text: str
    logprob: float


class Cut(Record):
    """What the grammar or one stage did to the candidates."""

    stage: str
    before: int
    after: int
    removed_mass: float
    """The probability of what it removed, among the candidates that it got."""
    removed: list[Alternative]
    """The likeliest of what it removed."""
    kept: list[Alternative]
    """The likeliest of what it left, with their new log-probabilities."""


class Event(Record):
    """One generated token, and the text that became final with it."""

    token: int
    origin: Origin
    text: str = ""
    channels: dict[str, str] = {}
    logprob: float | None = None
    """The model's own, before grammar and chain. A forced token has none."""
    top: list[Alternative] | None = None
    chain_logprob: float | None = None
    """In the distribution that the token was drawn from."""
    chain_top: list[Alternative] | None = None
    allowed_mass: float | None = None
    """The model's probability for all that the grammar allowed here."""
    trace: list[Cut] | None = None


class Stats(Record):
    prompt_tokens: int
    cached_tokens: int
    """Of the prompt's tokens, those that needed no pass."""
    output_tokens: int
    forced: int
    drafted: int
    """Guessed tokens that went through the model."""
    accepted: int
    rewinds: int
    passes: int
    """Model passes after the prompt's."""
    channel_tokens: dict[str, int]
    prompt_seconds: float
    decode_seconds: float
    """Everything after the prompt's pass."""
    model_seconds: float
    """The part of `decode_seconds` that the model took."""

    @property
    def tokens_per_second(self) -> float:
        return self.output_tokens / self.decode_seconds if self.decode_seconds else 0.0


class Result(Record, Generic[Value]):
    text: str
    tokens: list[int]
    """Without the end token."""
    complete: bool
    """Whether the output ended by itself or at a stop string, and any grammar accepts `text`."""
    finish_reason: FinishReason
    value: Value | None = None
    """For a schema or a type, and only when complete."""
    channels: dict[str, str]
    seed: int
    stats: Stats
    notes: dict[str, Any]
    """What plugins report, by their names."""
    events: list[Event] | None = None
    """Kept when `logprobs` or `trace` was asked for."""
    prompt_logprobs: list[Event] | None = None
    """If asked for, an event for each token of the prompt. The first has no log-probability."""
