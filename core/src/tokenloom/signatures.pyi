# Written by `make signatures`.
# fmt: off
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, TypeAlias, overload

from typing_extensions import TypeForm, TypeVar

from .api.drafter import Drafter
from .api.engine import KeyOrder, Layout
from .api.errors import Error
from .api.matcher import Grammar
from .api.results import Result
from .api.sampler import Sampler
from .api.search import Search
from .api.wrappers import Wrapper
from .replies import AsyncChatStream, ChatStream, Reply
from .request.prompts import Prompt
from .streams import AsyncStream, Stream

F = TypeVar("F")
Value = TypeVar("Value", default=Any)
GrammarOf: TypeAlias = Grammar[Value] | str | Mapping[str, Any] | None
Chain: TypeAlias = Sampler | Sequence[Sampler | str]

class typed_as(Generic[F]):
    def __init__(self, signature: F) -> None: ...
    def __call__(self, function: Any) -> F: ...

@overload
def generate(
    self: Any, prompt: Prompt, *, grammar: GrammarOf[Value] = ..., grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> Result[Value]: ...
@overload
def generate(
    self: Any, prompt: Prompt, *, grammar: TypeForm[Value], grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> Result[Value]: ...
@overload
def stream(
    self: Any, prompt: Prompt, *, grammar: GrammarOf[Value] = ..., grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> Stream[Value]: ...
@overload
def stream(
    self: Any, prompt: Prompt, *, grammar: TypeForm[Value], grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> Stream[Value]: ...
@overload
async def agenerate(
    self: Any, prompt: Prompt, *, grammar: GrammarOf[Value] = ..., grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> Result[Value]: ...
@overload
async def agenerate(
    self: Any, prompt: Prompt, *, grammar: TypeForm[Value], grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> Result[Value]: ...
@overload
async def astream(
    self: Any, prompt: Prompt, *, grammar: GrammarOf[Value] = ..., grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> AsyncStream[Value]: ...
@overload
async def astream(
    self: Any, prompt: Prompt, *, grammar: TypeForm[Value], grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> AsyncStream[Value]: ...
@overload
def generate_many(
    self: Any, prompts: Iterable[Prompt | Mapping[str, Any] | Error], *, grammar: GrammarOf[Value] = ...,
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
) -> Iterator[Result[Value] | Error]: ...
@overload
def generate_many(
    self: Any, prompts: Iterable[Prompt | Mapping[str, Any] | Error], *, grammar: TypeForm[Value],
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
) -> Iterator[Result[Value] | Error]: ...
@overload
def chat_many(
    self: Any, conversations: Iterable[Any], *, grammar: GrammarOf[Value] = ...,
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
) -> Iterator[Reply[Value] | Error]: ...
@overload
def chat_many(
    self: Any, conversations: Iterable[Any], *, grammar: TypeForm[Value], grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> Iterator[Reply[Value] | Error]: ...
@overload
def chat(
    self: Any, messages: Sequence[Any], *, stream: Literal[False] = ..., grammar: GrammarOf[Value] = ...,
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
) -> Reply[Value]: ...
@overload
def chat(
    self: Any, messages: Sequence[Any], *, stream: Literal[False] = ..., grammar: TypeForm[Value],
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
) -> Reply[Value]: ...
@overload
def chat(
    self: Any, messages: Sequence[Any], *, stream: Literal[True], grammar: GrammarOf[Value] = ...,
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
) -> ChatStream[Value]: ...
@overload
def chat(
    self: Any, messages: Sequence[Any], *, stream: Literal[True], grammar: TypeForm[Value],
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
) -> ChatStream[Value]: ...
@overload
def chat(
    self: Any, messages: Sequence[Any], *, stream: bool, grammar: Any = ..., grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> Any: ...
@overload
async def achat(
    self: Any, messages: Sequence[Any], *, stream: Literal[False] = ..., grammar: GrammarOf[Value] = ...,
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
) -> Reply[Value]: ...
@overload
async def achat(
    self: Any, messages: Sequence[Any], *, stream: Literal[False] = ..., grammar: TypeForm[Value],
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
) -> Reply[Value]: ...
@overload
async def achat(
    self: Any, messages: Sequence[Any], *, stream: Literal[True], grammar: GrammarOf[Value] = ...,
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
) -> AsyncChatStream[Value]: ...
@overload
async def achat(
    self: Any, messages: Sequence[Any], *, stream: Literal[True], grammar: TypeForm[Value],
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
) -> AsyncChatStream[Value]: ...
@overload
async def achat(
    self: Any, messages: Sequence[Any], *, stream: bool, grammar: Any = ..., grammar_root: str | None = ...,
    layout: Layout = ..., key_order: KeyOrder = ..., wrappers: Sequence[Wrapper] = ...,
    samplers: Chain | None = ..., drafter: Drafter | str | None = ..., search: Search | str | None = ...,
    seed: int | None = ..., max_tokens: int | None = ..., stop: Sequence[str] | None = ...,
    logprobs: int | None = ..., prompt_logprobs: int | None = ..., trace: bool = ..., fuse: bool = ...,
    temperature: float | None = ..., dynatemp_range: float | None = ...,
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
) -> Any: ...
