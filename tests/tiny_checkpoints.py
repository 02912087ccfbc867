"""A one-layer Llama checkpoint with random weights, as the Hub holds them."""

import json

import gguf
import numpy as np
from safetensors.numpy import save_file

WIDTH, HEADS, KV_HEADS, HEAD = 64, 4, 2, 16
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 260,
    "hidden_size": WIDTH,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "max_position_embeddings": 128,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100.0,
    "eos_token_id": 257,
}


def write_checkpoint(folder, config=CONFIG, **tokenizer):
    byte_names = gguf.vocab.bytes_to_unicode()
    tokenizer = {
        "model": {
            "type": "BPE",
            "vocab": {byte_names[b]: b for b in range(256)} | {"ab": 256},
            "merges": [["a", "b"]],
        },
        "added_tokens": [{"id": 257, "content": "<|endoftext|>", "special": True}],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        **tokenizer,
    }
    shapes = {
        "embed_tokens": (260, WIDTH),
        "layers.0.self_attn.q_proj": (WIDTH, WIDTH),
        "layers.0.self_attn.k_proj": (KV_HEADS * HEAD, WIDTH),
        "layers.0.self_attn.v_proj": (KV_HEADS * HEAD, WIDTH),
        "layers.0.self_attn.o_proj": (WIDTH, WIDTH),
        "layers.0.mlp.gate_proj": (96, WIDTH),
        "layers.0.mlp.up_proj": (96, WIDTH),
        "layers.0.mlp.down_proj": (WIDTH, 96),
    }
    rng = np.random.default_rng(0)
    weights = {name: rng.standard_normal(shape, np.float32) * 0.15 for name, shape in shapes.items()}
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    weights |= dict.fromkeys(norms, np.ones(WIDTH, np.float32))
    save_file(
        {f"model.{name}.weight": tensor for name, tensor in weights.items()}, folder / "model.safetensors"
    )
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return {name.rpartition(".")[2]: tensor for name, tensor in weights.items()}
