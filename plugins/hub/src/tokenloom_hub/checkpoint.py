"""What a Transformers checkpoint says of its model and tokenizer, checked for what can be converted."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenloom

_ARCHITECTURE = "LlamaForCausalLM"
_LLAMA_3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp's name for each way of splitting text before the merges apply.
_PRE_TOKENIZERS = {
    ("ByteLevel with its regex",): "gpt-2",
    ("single Digits", "ByteLevel with its regex"): "smollm",
    (f"Split {_LLAMA_3_SPLIT}", "ByteLevel"): "llama-bpe",
}


class Checkpoint:
    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        self.config = self.json("config.json")
        self.rope = self.config.get("rope_parameters") or self.config.get("rope_scaling") or {}
        self._check_model()
        self.tokenizer = self.json("tokenizer.json")
        self.tokenizer_config = self.json("tokenizer_config.json")
        self.pre_tokenizer = self._name_pre_tokenizer()

    def json(self, name: str) -> dict[str, Any]:
        return dict(json.loads(self._files[name].read_bytes())) if name in self._files else {}

    @property
    def precision(self) -> str:
        """The smallest GGUF type that holds the weights exactly."""
        dtype = self.config.get("dtype") or self.config.get("torch_dtype")
        return {"bfloat16": "BF16", "float16": "F16"}.get(str(dtype), "F32")

    @property
    def head_size(self) -> int:
        return int(self.config.get("head_dim") or self.config["hidden_size"] // self.n_heads)

    @property
    def n_heads(self) -> int:
        return int(self.config["num_attention_heads"])

    @property
    def n_kv_heads(self) -> int:
        return int(self.config.get("num_key_value_heads") or self.n_heads)

    @property
    def rope_base(self) -> float:
        return float(self.rope.get("rope_theta", self.config.get("rope_theta", 10000)))

    @property
    def rope_type(self) -> str:
        return str(self.rope.get("rope_type", self.rope.get("type", "default")))

    @property
    def chat_template(self) -> Any:
        """Text, a list of named templates, or None."""
        if file := self._files.get("chat_template.jinja"):
            return file.read_text(encoding="utf-8-sig")
        return self.tokenizer_config.get("chat_template")

    def _check_model(self) -> None:
        config = self.config
        if config.get("architectures") != [_ARCHITECTURE]:
            named = ", ".join(config.get("architectures") or [config.get("model_type", "unknown")])
            raise _unsupported(f"the architecture {named} (only {_ARCHITECTURE})")
        if "quantization_config" in config:
            raise _unsupported(f"weights quantized by {config['quantization_config'].get('quant_method')}")
        if config.get("hidden_act", "silu") != "silu":
            raise _unsupported(f"the activation {config['hidden_act']}")
        if self.rope_type not in ("default", "linear", "llama3"):
            raise _unsupported(f"RoPE scaling of type {self.rope_type}")

    def _name_pre_tokenizer(self) -> str:
        model = self.tokenizer.get("model", {})
        if model.get("type") != "BPE" or model.get("byte_fallback"):
            raise _unsupported(
                "a SentencePiece or WordPiece tokenizer (only byte-level BPE in tokenizer.json)"
            )
        if normalizer := self.tokenizer.get("normalizer"):
            raise _unsupported(f"a tokenizer with the normalizer {normalizer['type']}")
        whole = self.tokenizer.get("pre_tokenizer") or {"type": "none"}
        steps = tuple(map(_describe_step, whole.get("pretokenizers", [whole])))
        if steps not in _PRE_TOKENIZERS:
            raise _unsupported(f"the pre-tokenizer {' + '.join(steps)}")
        return _PRE_TOKENIZERS[steps]


def _describe_step(step: Mapping[str, Any]) -> str:
    match step:
        case {"type": "ByteLevel", "add_prefix_space": True}:
            return "ByteLevel with a leading space"
        case {"type": "ByteLevel"} if step.get("use_regex", True):
            return "ByteLevel with its regex"
        case {"type": "Digits", "individual_digits": True}:
            return "single Digits"
        case {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": pattern}}:
            return f"Split {pattern}"
    return str(step["type"])


def _unsupported(what: str) -> tokenloom.ModelError:
    return tokenloom.ModelError(f"cannot convert a checkpoint with {what}; use a GGUF of this model")
