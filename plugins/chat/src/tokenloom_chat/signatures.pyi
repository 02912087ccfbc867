# Written by `make signatures`.
# fmt: off
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeAlias, overload

from typing_extensions import TypeForm, TypeVar

from tokenloom import Delta, Drafter, Grammar, KeyOrder, Layout, Model, Sampler, Search, ToolCall, Wrapper

from .tool_run import ToolRun

F = TypeVar("F")
Value = TypeVar("Value", default=Any)
GrammarOf: TypeAlias = Grammar[Value] | str | Mapping[str, Any] | None
Chain: TypeAlias = Sampler | Sequence[Sampler | str]

class typed_as(Generic[F]):
    def __init__(self, signature: F) -> None: ...
    def __call__(self, function: Any) -> F: ...

@overload
def run_tools(
    model: Model, messages: Sequence[Any], tools: Sequence[Any], *, max_turns: int = ...,
    on_delta: Callable[[Delta], object] | None = ...,
    on_result: Callable[[ToolCall, str], object] | None = ..., grammar: GrammarOf[Value] = ...,
    grammar_root: str | None = ..., layout: Layout = ..., key_order: KeyOrder = ...,
    wrappers: Sequence[Wrapper] = ..., samplers: Chain | None = ..., drafter: Drafter | str | None = ...,
    search: Search | str | None = ..., seed: int | None = ..., max_tokens: int | None = ...,
    stop: Sequence[str] | None = ..., logprobs: int | None = ..., prompt_logprobs: int | None = ...,
    trace: bool = ..., fuse: bool = ..., temperature: float | None = ..., dynatemp_range: float | None = ...,
    dynatemp_exponent: float | None = ..., top_k: int | None = ..., top_p: float | None = ...,
    min_p: float | None = ..., typical_p: float | None = ..., top_n_sigma: float | None = ...,
    min_keep: int | None = ..., xtc_probability: float | None = ..., xtc_threshold: float | None = ...,
    repeat_last_n: int | None = ..., repeat_penalty: float | None = ..., presence_penalty: float | None = ...,
    frequency_penalty: float | None = ..., penalize_prompt: bool | None = ...,
    dry_multiplier: float | None = ..., dry_base: float | None = ..., dry_allowed_length: int | None = ...,
    dry_penalty_last_n: int | None = ..., dry_sequence_breakers: Sequence[str] | None = ...,
    mirostat: int | None = ..., mirostat_tau: float | None = ..., mirostat_eta: float | None = ...,
    adaptive_target: float | None = ..., adaptive_decay: float | None = ...,
    logit_bias: Mapping[Any, Any] | Sequence[Any] | None = ..., ignore_eos: bool | None = ...,
    sampler_seq: str | None = ..., **options: Any,
) -> ToolRun[Value]: ...
@overload
def run_tools(
    model: Model, messages: Sequence[Any], tools: Sequence[Any], *, max_turns: int = ...,
    on_delta: Callable[[Delta], object] | None = ...,
    on_result: Callable[[ToolCall, str], object] | None = ..., grammar: TypeForm[Value],
    grammar_root: str | None = ..., layout: Layout = ..., key_order: KeyOrder = ...,
    wrappers: Sequence[Wrapper] = ..., samplers: Chain | None = ..., drafter: Drafter | str | None = ...,
    search: Search | str | None = ..., seed: int | None = ..., max_tokens: int | None = ...,
    stop: Sequence[str] | None = ..., logprobs: int | None = ..., prompt_logprobs: int | None = ...,
    trace: bool = ..., fuse: bool = ..., temperature: float | None = ..., dynatemp_range: float | None = ...,
    dynatemp_exponent: float | None = ..., top_k: int | None = ..., top_p: float | None = ...,
    min_p: float | None = ..., typical_p: float | None = ..., top_n_sigma: float | None = ...,
    min_keep: int | None = ..., xtc_probability: float | None = ..., xtc_threshold: float | None = ...,
    repeat_last_n: int | None = ..., repeat_penalty: float | None = ..., presence_penalty: float | None = ...,
    frequency_penalty: float | None = ..., penalize_prompt: bool | None = ...,
    dry_multiplier: float | None = ..., dry_base: float | None = ..., dry_allowed_length: int | None = ...,
    dry_penalty_last_n: int | None = ..., dry_sequence_breakers: Sequence[str] | None = ...,
    mirostat: int | None = ..., mirostat_tau: float | None = ..., mirostat_eta: float | None = ...,
    adaptive_target: float | None = ..., adaptive_decay: float | None = ...,
    logit_bias: Mapping[Any, Any] | Sequence[Any] | None = ..., ignore_eos: bool | None = ...,
    sampler_seq: str | None = ..., **options: Any,
) -> ToolRun[Value]: ...
@overload
async def arun_tools(
    model: Model, messages: Sequence[Any], tools: Sequence[Any], *, max_turns: int = ...,
    on_delta: Callable[[Delta], object] | None = ...,
    on_result: Callable[[ToolCall, str], object] | None = ..., grammar: GrammarOf[Value] = ...,
    grammar_root: str | None = ..., layout: Layout = ..., key_order: KeyOrder = ...,
    wrappers: Sequence[Wrapper] = ..., samplers: Chain | None = ..., drafter: Drafter | str | None = ...,
    search: Search | str | None = ..., seed: int | None = ..., max_tokens: int | None = ...,
    stop: Sequence[str] | None = ..., logprobs: int | None = ..., prompt_logprobs: int | None = ...,
    trace: bool = ..., fuse: bool = ..., temperature: float | None = ..., dynatemp_range: float | None = ...,
    dynatemp_exponent: float | None = ..., top_k: int | None = ..., top_p: float | None = ...,
    min_p: float | None = ..., typical_p: float | None = ..., top_n_sigma: float | None = ...,
    min_keep: int | None = ..., xtc_probability: float | None = ..., xtc_threshold: float | None = ...,
    repeat_last_n: int | None = ..., repeat_penalty: float | None = ..., presence_penalty: float | None = ...,
    frequency_penalty: float | None = ..., penalize_prompt: bool | None = ...,
    dry_multiplier: float | None = ..., dry_base: float | None = ..., dry_allowed_length: int | None = ...,
    dry_penalty_last_n: int | None = ..., dry_sequence_breakers: Sequence[str] | None = ...,
    mirostat: int | None = ..., mirostat_tau: float | None = ..., mirostat_eta: float | None = ...,
    adaptive_target: float | None = ..., adaptive_decay: float | None = ...,
    logit_bias: Mapping[Any, Any] | Sequence[Any] | None = ..., ignore_eos: bool | None = ...,
    sampler_seq: str | None = ..., **options: Any,
) -> ToolRun[Value]: ...
@overload
async def arun_tools(
    model: Model, messages: Sequence[Any], tools: Sequence[Any], *, max_turns: int = ...,
    on_delta: Callable[[Delta], object] | None = ...,
    on_result: Callable[[ToolCall, str], object] | None = ..., grammar: TypeForm[Value],
    grammar_root: str | None = ..., layout: Layout = ..., key_order: KeyOrder = ...,
    wrappers: Sequence[Wrapper] = ..., samplers: Chain | None = ..., drafter: Drafter | str | None = ...,
    search: Search | str | None = ..., seed: int | None = ..., max_tokens: int | None = ...,
    stop: Sequence[str] | None = ..., logprobs: int | None = ..., prompt_logprobs: int | None = ...,
    trace: bool = ..., fuse: bool = ..., temperature: float | None = ..., dynatemp_range: float | None = ...,
    dynatemp_exponent: float | None = ..., top_k: int | None = ..., top_p: float | None = ...,
    min_p: float | None = ..., typical_p: float | None = ..., top_n_sigma: float | None = ...,
    min_keep: int | None = ..., xtc_probability: float | None = ..., xtc_threshold: float | None = ...,
    repeat_last_n: int | None = ..., repeat_penalty: float | None = ..., presence_penalty: float | None = ...,
    frequency_penalty: float | None = ..., penalize_prompt: bool | None = ...,
    dry_multiplier: float | None = ..., dry_base: float | None = ..., dry_allowed_length: int | None = ...,
    dry_penalty_last_n: int | None = ..., dry_sequence_breakers: Sequence[str] | None = ...,
    mirostat: int | None = ..., mirostat_tau: float | None = ..., mirostat_eta: float | None = ...,
    adaptive_target: float | None = ..., adaptive_decay: float | None = ...,
    logit_bias: Mapping[Any, Any] | Sequence[Any] | None = ..., ignore_eos: bool | None = ...,
    sampler_seq: str | None = ..., **options: Any,
) -> ToolRun[Value]: ...
