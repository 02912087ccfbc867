"""The fields that shape a response. All others are options for the model."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

import tokenloom

from .fields import MAX_ALTERNATIVES, Fields

Alternatives = Annotated[int, Field(ge=0, le=MAX_ALTERNATIVES)]


def _each_prompt(given: Any) -> list[Any]:
    """Text, token ids, ids mixed with text, or a list of prompts."""
    is_list = isinstance(given, list) and given and not any(isinstance(part, int) for part in given)
    prompts = given if is_list else [given]
    for prompt in prompts:
        if not all(type(part) in (int, str) for part in (prompt if isinstance(prompt, list) else [prompt])):
            raise ValueError("expected text, token ids, or a list of those")
        if isinstance(prompt, int):
            raise ValueError("token ids come in a list")
    return prompts


class ModelBody(tokenloom.Options):
    model: str | None = None


class JobBody(ModelBody):
    harmless: ClassVar[tuple[str, ...]] = ()
    """The API's further fields that cannot change the output."""
    stream: bool = False

    @property
    def choices(self) -> int:
        """For each prompt."""
        return 1


class GenerationBody(JobBody):
    stream_options: dict[str, bool | None] = Field({})
    n: int = Field(1, ge=1)
    n_probs: Alternatives = 0
    post_sampling_probs: bool = False
    return_events: bool = False
    return_tokens: bool = False
    reasoning_format: Literal["auto", "deepseek", "deepseek-legacy", "none"] = "auto"

    @property
    def choices(self) -> int:
        return self.n

    @property
    def alternatives(self) -> int | None:
        """How many to report for each token. None if no log-probabilities are wanted."""
        return self.n_probs or None

    def ask_for_events(self, fields: Fields) -> None:
        """Adds the option that records what the response needs."""
        if self.alternatives is not None or self.return_events:
            fields["logprobs"] = self.alternatives or 0
        if "trace" in fields:
            fields["trace"] = tokenloom.kit.GenerateOptions(trace=fields["trace"]).trace

    def shows_events(self, keywords: Fields) -> bool:
        return self.return_events or keywords.get("trace", False)


class ChatBody(GenerationBody):
    messages: list[Any]
    logprobs: Alternatives | bool = False
    top_logprobs: Alternatives | None = None

    @property
    def alternatives(self) -> int | None:
        if self.top_logprobs or self.logprobs is True:
            return self.top_logprobs or self.n_probs
        return self.logprobs or self.n_probs or None


class CompletionBody(GenerationBody):
    prompt: Annotated[list[Any], BeforeValidator(_each_prompt)]
    logprobs: Alternatives | Literal[False] = False
    echo: bool = False
    best_of: int = 1
    response_fields: tuple[str, ...] = ()

    @property
    def alternatives(self) -> int | None:
        return self.n_probs or (None if self.logprobs is False else self.logprobs)

    @property
    def scores_prompt(self) -> bool:
        return self.echo and self.alternatives is not None


class TokenizeBody(ModelBody):
    content: str | list[str | int] = ""
    add_special: bool = False
    parse_special: bool = True
    with_pieces: bool = False


class DetokenizeBody(ModelBody):
    tokens: tuple[int, ...] = ()


class ControlBody(ModelBody):
    id: str
    action: Literal["reasoning_end"]
