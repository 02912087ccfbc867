"""What a Transformers checkpoint says of its model and tokenizer, checked for what converts without torch."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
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


class UnsupportedError(tokenloom.ModelError):
    """The checkpoint needs llama.cpp's converter. The message says what it has that does."""


def read_json(files: Mapping[str, Path], name: str) -> dict[str, Any]:
    """Empty if the checkpoint has no such file."""
    try:
        return dict(json.loads(files[name].read_bytes())) if name in files else {}
    except (TypeError, ValueError) as error:
        raise tokenloom.ModelError(f"{name} is not a JSON object: {error}") from None


def precision(config: Mapping[str, Any]) -> str:
    """The smallest GGUF type that holds the weights exactly."""
    both = {**(config.get("text_config") or {}), **config}
    dtype = both.get("dtype") or both.get("torch_dtype")
    return {"bfloat16": "BF16", "float16": "F16"}.get(str(dtype), "F32")


class Checkpoint:
    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        self.config = config = self.json("config.json")
        self.rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        self.rope_type = str(self.rope.get("rope_type", self.rope.get("type", "default")))
        self._check_model()
        self.tokenizer = self.json("tokenizer.json")
        self.tokenizer_config = self.json("tokenizer_config.json")
        self.pre_tokenizer = self._name_pre_tokenizer()
        self.rope_base = float(self.rope.get("rope_theta", config.get("rope_theta", 10000)))
        self.n_heads = int(config["num_attention_heads"])
        self.head_size = int(config.get("head_dim") or config["hidden_size"] // self.n_heads)

    def json(self, name: str) -> dict[str, Any]:
        return read_json(self._files, name)

    @property
    def chat_template(self) -> Any:
        """Text, a list of named templates, or None."""
        if "chat_template.jinja" not in self._files:
            return (self.json("chat_template.json") or self.tokenizer_config).get("chat_template")
        named = {"default": self._files["chat_template.jinja"]} | {
            PurePosixPath(name).stem: file
            for name, file in sorted(self._files.items())
            if PurePosixPath(name).match("additional_chat_templates/*.jinja")
        }
        return [{"name": name, "template": file.read_text("utf-8-sig")} for name, file in named.items()]

    def _check_model(self) -> None:
        config = self.config
        if config.get("architectures") != [_ARCHITECTURE]:
            named = ", ".join(config.get("architectures") or [config.get("model_type", "unknown")])
            raise UnsupportedError(f"the architecture {named}")
        if "quantization_config" in config:
            raise UnsupportedError(
                f"weights quantized by {config['quantization_config'].get('quant_method')}"
            )
        if config.get("hidden_act", "silu") != "silu":
            raise UnsupportedError(f"the activation {config['hidden_act']}")
        if self.rope_type not in ("default", "linear", "llama3"):
            raise UnsupportedError(f"RoPE scaling of type {self.rope_type}")

    def _name_pre_tokenizer(self) -> str:
        model = self.tokenizer.get("model", {})
        if model.get("type") != "BPE" or model.get("byte_fallback"):
            raise UnsupportedError("a SentencePiece or WordPiece tokenizer")
        if normalizer := self.tokenizer.get("normalizer"):
            raise UnsupportedError(f"a tokenizer with the normalizer {normalizer['type']}")
        whole = self.tokenizer.get("pre_tokenizer") or {"type": "none"}
        steps = tuple(map(_describe_step, whole.get("pretokenizers", [whole])))
        if steps not in _PRE_TOKENIZERS:
            raise UnsupportedError(f"the pre-tokenizer {' + '.join(steps)}")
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
