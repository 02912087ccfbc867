"""Writes a Llama-architecture checkpoint as a GGUF, one tensor in memory at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, which safetensors asks for by name)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from tqdm import tqdm

import tokenloom

from .checkpoint import Checkpoint, UnsupportedError
from .vocabulary import write_vocabulary

FILE_TYPES = {
    "Q8_0": gguf.LlamaFileType.MOSTLY_Q8_0,
    "BF16": gguf.LlamaFileType.MOSTLY_BF16,
    "F16": gguf.LlamaFileType.MOSTLY_F16,
    "F32": gguf.LlamaFileType.ALL_F32,
}
_INT, _FLOAT = gguf.GGUFValueType.INT32, gguf.GGUFValueType.FLOAT32
_TAKES: dict[gguf.GGUFValueType, tuple[type, ...]] = {_INT: (int,), _FLOAT: (int, float)}
# The settings of generation_config.json that llama.cpp's converter keeps.
_SAMPLING = {
    "sequence": gguf.GGUFValueType.STRING,
    **dict.fromkeys(["top_k", "penalty_last_n", "mirostat"], _INT),
    **dict.fromkeys(["temperature", "top_p", "min_p", "penalty_repeat"], _FLOAT),
    **dict.fromkeys(["xtc_probability", "xtc_threshold", "mirostat_tau", "mirostat_eta"], _FLOAT),
}


def convert(checkpoint: Checkpoint, shards: Sequence[Path], target: Path, *, name: str, quant: str) -> None:
    kind = gguf.GGMLQuantizationType[quant]
    block, _ = gguf.GGML_QUANT_SIZES[kind]
    # With a temporary file the writer keeps no tensor in memory.
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    # It goes beside the target, as the system's folder for such files is often small, or in memory.
    writer.temp_file = SpooledTemporaryFile(1 << 20, dir=str(target.parent))  # noqa: SIM115 (closed below)
    try:
        writer.add_name(name)
        writer.add_file_type(FILE_TYPES[quant])
        _write_shape(writer, checkpoint)
        _write_sampling(writer, checkpoint)
        write_vocabulary(writer, checkpoint)
        for tensor_name, tensor in _tensors(checkpoint, shards):
            if tensor.ndim == 2 and tensor.shape[1] % block == 0:
                writer.add_tensor(tensor_name, gguf.quantize(tensor, kind), raw_dtype=kind)
            else:
                writer.add_tensor(tensor_name, tensor)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
        writer.temp_file.close()


def _write_shape(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(checkpoint.n_heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or checkpoint.n_heads)
    writer.add_key_length(checkpoint.head_size)
    writer.add_value_length(checkpoint.head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(checkpoint.head_size)
    writer.add_rope_freq_base(checkpoint.rope_base)
    if checkpoint.rope_type == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(checkpoint.rope["factor"])


def _write_sampling(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    given = checkpoint.json("generation_config.json")
    given.setdefault("penalty_repeat", given.get("repetition_penalty"))
    for name, kind in _SAMPLING.items():
        if (value := given.get(name)) is None:
            continue
        if not isinstance(value, _TAKES.get(kind, str)):
            raise tokenloom.ModelError(f"generation_config.json has {value!r:.80} for {name}")
        writer.add_key_value(f"general.sampling.{name.replace('temperature', 'temp')}", value, kind)


def _tensors(checkpoint: Checkpoint, shards: Sequence[Path]) -> Iterator[tuple[str, NDArray[Any]]]:
    if checkpoint.rope_type == "llama3":
        yield "rope_freqs.weight", _llama_3_rope_divisors(checkpoint)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, checkpoint.config["num_hidden_layers"])
    for shard in shards:
        with safe_open(shard, "numpy") as file:
            keys = [key for key in file.keys() if not key.endswith(".inv_freq")]  # noqa: SIM118
            for key in tqdm(keys, desc=f"Converting {shard.name}", unit="tensor", leave=False, disable=None):
                name = names.get_name(key, try_suffixes=(".weight", ".bias"))
                if name is None:
                    raise UnsupportedError(f"the tensor {key}")
                tensor = file.get_tensor(key).astype(np.float32)
                if ".q_proj." in key or ".k_proj." in key:
                    tensor = _pair_rotary_rows(tensor, checkpoint.head_size)
                yield name, tensor


def _pair_rotary_rows(tensor: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    rows = np.arange(len(tensor)).reshape(-1, 2, head_size // 2)
    return tensor[rows.transpose(0, 2, 1).ravel()]


def _llama_3_rope_divisors(checkpoint: Checkpoint) -> NDArray[np.float32]:
    """Slow rotations are slowed by `factor`, fast ones are kept, and those between are blended."""
    rope, size = checkpoint.rope, checkpoint.head_size
    frequencies = checkpoint.rope_base ** (-np.arange(0, size, 2) / size)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)
