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
    """A token that could have stood at a position, with its log-probability."""

    token: int
    text: str
    logprob: float


class Cut(Record):
    """What the grammar or one stage did to the candidates."""

    stage: str
    before: int
    """How many candidates it got."""
    after: int
    """How many it left."""
    removed_mass: float
    """The probability of what it removed, among the candidates that it got."""
    removed: list[Alternative]
    """The likeliest of what it removed."""
    kept: list[Alternative]
    """The likeliest of what it left, with their new log-probabilities."""


class Event(Record):
    """One generated token, and the text that became final with it.

    The events' texts add up to `Result.text`. Text is held back while it is part of a character, or may be
    the start of a stop string or a banned phrase.
    """

    token: int
    origin: Origin
    """`forced` if the grammar left no choice, and `drafted` if a drafter guessed it right."""
    text: str = ""
    channels: dict[str, str] = {}
    """New text that is kept apart from the answer, such as `reasoning`."""
    logprob: float | None = None
    """The model's own, before grammar and chain. Set in any stream or search, and with `logprobs` or `trace`.

    A forced token has none, except in a search that scores forced tokens, such as `beam`.
    """
    top: list[Alternative] | None = None
    """With `logprobs=N`, the model's N likeliest tokens, before grammar and chain."""
    chain_logprob: float | None = None
    """With `logprobs` or `trace`: in the distribution that the token was drawn from."""
    chain_top: list[Alternative] | None = None
    """With `logprobs=N`, the N likeliest tokens of that distribution."""
    allowed_mass: float | None = None
    """With `logprobs` or `trace`: the model's probability for all that the grammar allowed here."""
    trace: list[Cut] | None = None
    """With `trace`, a `Cut` for the grammar and for each stage that is on."""


class Stats(Record):
    """The counts and times of one request."""

    prompt_tokens: int
    cached_tokens: int
    """Of the prompt's tokens, those that were in the KV cache already."""
    output_tokens: int
    forced: int
    """Tokens that the grammar left no choice about."""
    drafted: int
    """Guessed tokens that went through the model."""
    accepted: int
    """Of the drafted tokens, those that were right."""
    rewinds: int
    """How often tokens were taken back, as for a banned phrase."""
    passes: int
    """Forward passes after the prompt's."""
    channel_tokens: dict[str, int]
    """The output's tokens by channel, such as `reasoning`."""
    prompt_seconds: float
    decode_seconds: float
    """Everything after the prompt's pass."""
    model_seconds: float
    """The part of `decode_seconds` that the model took."""

    @property
    def tokens_per_second(self) -> float:
        """`output_tokens` over `decode_seconds`, so without the time for the prompt."""
        return self.output_tokens / self.decode_seconds if self.decode_seconds else 0.0


class Result(Record, Generic[Value]):
    """What `generate` returns. Check `complete` before you rely on `text`."""

    text: str
    """The output, without a stop string. A character that the length limit cuts in two is left out."""
    tokens: list[int]
    """The generated ids, with those of a stop string but without the end token."""
    complete: bool
    """Whether the output ended by itself or at a stop string, and any grammar accepts `text`."""
    finish_reason: FinishReason
    """`length` if `max_tokens` or the context ran out."""
    value: Value | None = None
    """The parsed output, for a schema or a type, and only when complete."""
    channels: dict[str, str]
    """Text that is kept apart from the answer, such as `reasoning`."""
    seed: int
    """Pass it as `seed` to repeat the run."""
    stats: Stats
    notes: dict[str, Any]
    """What plugins report, by their names."""
    events: list[Event] | None = None
    """Kept when `logprobs` or `trace` was asked for."""
    prompt_logprobs: list[Event] | None = None
    """If asked for, an event for each token of the prompt. The first has no log-probability."""
