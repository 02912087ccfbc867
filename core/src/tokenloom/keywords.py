"""A request's keywords, for type checkers. `make signatures` writes this."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from .api.drafter import Drafter
from .api.plan import RequestOptions
from .api.sampler import Sampler
from .api.search import Search
from .api.wrappers import Wrapper


class Keywords(TypedDict, total=False):
    """Those of `generate`."""

    grammar_root: str | None
    layout: Literal["auto", "line", "indent", "compact", "free"]
    key_order: Literal["auto", "any", "schema"]
    wrappers: Sequence[Wrapper]
    edits: Sequence[RequestOptions]
    samplers: Sampler | Sequence[Sampler | str] | None
    drafter: Drafter | str | None
    search: Search | Sequence[Search | str] | None
    seed: int | None
    max_tokens: int | None
    stop: Sequence[str] | None
    logprobs: int | None
    prompt_logprobs: int | None
    trace: bool
    fuse: bool
    close_json: bool
    negative_prompt: Any
    guidance_scale: float | None
    grammar_triggers: Any
    grammar_trigger_patterns: Sequence[str] | None
    grammar_trigger_tokens: Any
    grammar_after_trigger: bool
    grammar_repeat: bool
    ban_phrases: Sequence[str] | None
    token_healing: bool
    reasoning_budget: int | None
    reasoning_start: Any
    reasoning_end: Any
    reasoning_budget_message: Any
    reasoning_forced: Any
    reasoning_total: int | None
    reasoning_grace: int | None
    reasoning_max_repeats: int | None
    reasoning_reserve: int | None
    reasoning_prefilled: bool | None
    reasoning_opens: Literal["anywhere", "first", "never"] | None
    reasoning_end_on_new_line: bool | None
    temperature: float | None
    dynatemp_range: float | None
    dynatemp_exponent: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    typical_p: float | None
    top_n_sigma: float | None
    min_keep: int | None
    xtc_probability: float | None
    xtc_threshold: float | None
    repeat_last_n: int | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    penalize_prompt: bool | None
    dry_multiplier: float | None
    dry_base: float | None
    dry_allowed_length: int | None
    dry_penalty_last_n: int | None
    dry_sequence_breakers: Sequence[str] | None
    mirostat: int | None
    mirostat_tau: float | None
    mirostat_eta: float | None
    adaptive_target: float | None
    adaptive_decay: float | None
    logit_bias: Any
    ignore_eos: bool | None
    sampler_seq: str | None
    draft_model: Any
    prediction: str | None
    confidence: bool
    confidence_threshold: float
    end_loops: bool | None


class ChatKeywords(Keywords, total=False):
    """Those of `chat`."""

    chat_template: str | None
    chat_template_file: Any
    chat_template_kwargs: Any
    enable_thinking: bool | None
    reasoning_effort: str | None
    tool_choice: Any
    parallel_tool_calls: bool | None
    tool_engine: Literal["llg", "gbnf"] | None
    add_generation_prompt: bool
    continue_final_message: bool
    retries: int
    describe_fields: bool | None
