"""GGUF files with random weights, one for each kind of cache."""

from pathlib import Path

import gguf
import numpy as np

WIDTH, HIDDEN, HEADS, LAYERS, WINDOW = 64, 128, 2, 2, 8
STATE, INNER, RANK, KERNEL = 8, 128, 4, 4
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
AROUND_PICTURES = ["\n\n", "<fake_token_around_image>", "<global-img>"]


def attention(*norms):
    square = dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], (WIDTH, WIDTH))
    return {
        f"{name}.weight": shape for name, shape in (square | dict.fromkeys(norms, (WIDTH // HEADS,))).items()
    }


FEED_FORWARD = {
    "ffn_norm.weight": (WIDTH,),
    "ffn_gate.weight": (HIDDEN, WIDTH),
    "ffn_up.weight": (HIDDEN, WIDTH),
    "ffn_down.weight": (WIDTH, HIDDEN),
}
MAMBA = {
    "ssm_in.weight": (2 * INNER, WIDTH),
    "ssm_conv1d.weight": (INNER, KERNEL),
    "ssm_conv1d.bias": (INNER,),
    "ssm_x.weight": (RANK + 2 * STATE, INNER),
    "ssm_dt.weight": (INNER, RANK),
    "ssm_dt.bias": (INNER,),
    "ssm_a": (INNER, STATE),
    "ssm_d": (INNER,),
    "ssm_out.weight": (WIDTH, INNER),
}
SHORT_CONVOLUTION = {
    "shortconv.conv.weight": (WIDTH, 3),
    "shortconv.in_proj.weight": (3 * WIDTH, WIDTH),
    "shortconv.out_proj.weight": (WIDTH, WIDTH),
}
EXPERTS = {
    "ffn_norm.weight": (WIDTH,),
    "ffn_gate_inp.weight": (4, WIDTH),
    "ffn_gate_exps.weight": (4, HIDDEN, WIDTH),
    "ffn_up_exps.weight": (4, HIDDEN, WIDTH),
    "ffn_down_exps.weight": (4, WIDTH, HIDDEN),
}
POST_NORMS = {"post_attention_norm.weight": (WIDTH,), "post_ffw_norm.weight": (WIDTH,)}
LAYER_TENSORS = {
    "llama": [attention() | FEED_FORWARD] * 2,
    "gemma2": [attention() | FEED_FORWARD | POST_NORMS] * 2,
    "qwen3moe": [attention("attn_q_norm", "attn_k_norm") | EXPERTS] * 2,
    "mamba": [MAMBA] * 2,
    "lfm2": [SHORT_CONVOLUTION | FEED_FORWARD, attention("attn_q_norm", "attn_k_norm") | FEED_FORWARD],
}


def write_tiny_model(path, architecture, metadata=None, controls=(), **splitting):
    """`gemma2` has a sliding window, `mamba` is recurrent, `lfm2` is hybrid, and `qwen3moe` has experts."""
    writer = gguf.GGUFWriter(path, architecture, **splitting)
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(0 if architecture == "mamba" else HIDDEN)
    writer.add_head_count(0 if architecture == "mamba" else HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    if architecture == "gemma2":
        writer.add_sliding_window(WINDOW)
    if architecture == "qwen3moe":
        writer.add_expert_count(4)
        writer.add_expert_used_count(2)
        writer.add_expert_feed_forward_length(HIDDEN)
    if architecture == "lfm2":
        writer.add_head_count_kv([0, HEADS])
        writer.add_shortconv_l_cache(3)
    if architecture == "mamba":
        writer.add_ssm_conv_kernel(KERNEL)
        writer.add_ssm_inner_size(INNER)
        writer.add_ssm_state_size(STATE)
        writer.add_ssm_time_step_rank(RANK)
    for key, value in (metadata or {}).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    add_vocabulary(writer, controls)

    last_norm = "token_embd_norm" if architecture == "lfm2" else "output_norm"
    shapes = {"token_embd.weight": (len(TOKENS) + len(controls), WIDTH), f"{last_norm}.weight": (WIDTH,)}
    for index, layer in enumerate(LAYER_TENSORS.get(architecture, LAYER_TENSORS["llama"])):
        shapes |= {
            f"blk.{index}.{name}": shape for name, shape in (layer | {"attn_norm.weight": (WIDTH,)}).items()
        }
    rng = np.random.default_rng(0)
    tensors = {
        name: np.ones(shape) if "norm" in name else rng.standard_normal(shape) * 0.2
        for name, shape in shapes.items()
    }
    write_tensors(writer, {name: -abs(v) if name.endswith("ssm_a") else v for name, v in tensors.items()})
    return path


def add_vocabulary(writer, controls=()):
    kinds = gguf.TokenType
    writer.add_tokenizer_model("llama")
    writer.add_token_list([*TOKENS, *controls])
    writer.add_token_scores([0.0] * (len(TOKENS) + len(controls)))
    usual = [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * 256, kinds.NORMAL]
    writer.add_token_types(usual + [kinds.CONTROL] * len(controls))


def write_tensors(writer, tensors):
    for name, values in tensors.items():
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(writer.path)


def write_tiny_projector(path, kind, width=WIDTH):
    """`idefics3` sees in tiles of 16 cells, `qwen2a` hears, and `gemma3` needs non-causal attention."""
    inner, side, patch, mels = 32, 32, 4, 128
    sense, short = ("audio", "a") if kind == "qwen2a" else ("vision", "v")
    own = {
        "embedding_length": inner,
        "feed_forward_length": 2 * inner,
        "block_count": 1,
        "projection_dim": width,
    }
    own |= {"attention.head_count": 1, "attention.layer_norm_epsilon": 1e-5}
    sizes = dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_out"], (inner, inner))
    sizes |= {"ffn_up": (2 * inner, inner), "ffn_down": (inner, 2 * inner), "ln1": (inner,), "ln2": (inner,)}
    shapes = {f"{short}.blk.0.{name}.weight": shape for name, shape in sizes.items()}
    shapes |= {f"{short}.blk.0.{name}.bias": shape[:1] for name, shape in sizes.items() if name != "attn_k"}
    if sense == "audio":
        own["num_mel_bins"] = mels
        shapes |= {"a.conv1d.1.weight": (inner, mels, 3), "a.conv1d.2.weight": (inner, inner, 3)}
        shapes |= {"a.conv1d.1.bias": (inner, 1), "a.conv1d.2.bias": (inner, 1)}
        shapes |= {
            "a.position_embd.weight": (1500, inner),
            "mm.a.fc.weight": (width, inner),
            "mm.a.fc.bias": (width,),
        }
    else:
        own |= {
            "image_size": side,
            "patch_size": patch,
            "preproc_image_size": 2 * side,
            "projector.scale_factor": 2,
        }
        own |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
        shapes |= {"v.patch_embd.weight": (inner, 3, patch, patch), "v.position_embd.weight": (64, inner)}
        if kind == "gemma3":
            shapes |= {"mm.input_projection.weight": (inner, width), "mm.soft_emb_norm.weight": (inner,)}
        else:
            shapes["mm.model.fc.weight"] = (width, 4 * inner)
    writer = gguf.GGUFWriter(path, "clip")
    keys = {"projector_type": kind, f"has_{sense}_encoder": True, "use_gelu": True}
    for key, value in (keys | {f"{sense}.{key}": value for key, value in own.items()}).items():
        stored = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(f"clip.{key}", value, stored)
    rng = np.random.default_rng(1)
    tensors = {name: rng.standard_normal(shape) * 0.3 for name, shape in shapes.items()}
    for name in [name for name in tensors if "conv1d" in name and name.endswith("weight")]:
        writer.add_tensor(name, tensors.pop(name).astype(np.float16))
    return write_tensors(writer, tensors)
