"""What to say of a keyword of llama-cpp-python or llama-server. `docs/migrating.md` has the same advice."""

_OURS = {
    "n_ubatch": "n_batch",
    "use_mmap": 'load_mode="none" to turn it off',
    "use_mlock": 'load_mode="mmap_mlock"',
    "type_k": 'cache_type_k, as in cache_type_k="q8_0"',
    "type_v": 'cache_type_v, as in cache_type_v="q8_0"',
    "rope_scaling_type": 'rope_scaling, as in rope_scaling="yarn"',
    "rope_freq_scale": "rope_scale, which is its reciprocal",
    "vocab_only": "tokenloom.load_vocab",
    "verbose": 'the logger "tokenloom.llama" at INFO, or -v',
    "logits_all": "logprobs or prompt_logprobs on a request",
    "last_n_tokens_size": "repeat_last_n on a request",
    "chat_format chat_handler": "chat_template or chat_template_file on a request",
    "model_path": "the first argument of tokenloom.load",
    "mirostat_mode": "mirostat",
    "tfs_z": 'samplers="top_k:40,tail_free:0.95,temperature:0.8"',
    "stream": "model.stream",
    "top_logprobs n_probs post_sampling_probs": "logprobs, with the number of alternatives",
    "response_format json_schema": "grammar, with a schema or a class",
    "functions": "tools",
    "function_call": "tool_choice",
    "logits_processor": 'samplers=[tokenloom.LogitsProcessor(function), "default"]',
    "stopping_criteria": "model.stream, and close the stream",
    "echo": "prompt_logprobs=1",
    "n_predict max_completion_tokens": "max_tokens",
    "grammar_lazy": "grammar_triggers",
    "reasoning_budget_tokens": "reasoning_budget",
    "reasoning_budget_start_tag": "reasoning_start",
    "reasoning_budget_end_tags": "reasoning_end",
    "n_cmpl": "model.generate_many",
}
_LACKED = {
    "lora_path lora_base lora_scale": "merge the adapter first, with llama.cpp's llama-export-lora",
    "embedding pooling_type attention_type": "it only generates",
    "yarn_ext_factor yarn_attn_factor yarn_beta_fast yarn_beta_slow": "it keeps llama.cpp's default",
    "suffix": "write the model's fill-in-the-middle tokens in the prompt",
    "model": "call the method of the model that you want",
    "kv_overrides n_threads_batch offload_kqv op_offload numa no_perf tokenizer spm_infill": "leave it out",
}

ADVICE = {
    **{name: f"use {ours}" for names, ours in _OURS.items() for name in names.split()},
    **{name: f"tokenloom has none: {way}" for names, way in _LACKED.items() for name in names.split()},
}
