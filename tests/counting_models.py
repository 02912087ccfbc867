"""Tiny models that count through the byte tokens, and draft heads that are right by construction.

A hidden state is its token, one-hot. The heads read the state alone, so one that is fed out of step fails.
"""

import gguf
import numpy as np
from tiny_models import TOKENS, add_vocabulary, write_tensors

WIDTH, HEADS, HEAD_WIDTH = 288, 2, 32
FIRST, LAST = 3 + 33, 3 + 126
_ATTENDED = HEADS * HEAD_WIDTH


def following(token):
    return token + 1 if FIRST <= token < LAST else FIRST


def _step(wrong_every=0):
    """The matrix from a token's state to the next one's. It skips a token after each `wrong_every`-th."""
    matrix = np.zeros((WIDTH, WIDTH))
    for token in range(len(TOKENS)):
        skips = wrong_every and token % wrong_every == 0
        matrix[following(following(token)) if skips else following(token), token] = 1
    return matrix


def _block(index, inputs=WIDTH, queries=_ATTENDED, norm="ffn_norm"):
    """It leaves the state as it is."""
    shapes = {"attn_q": (queries, inputs), "attn_k": (_ATTENDED, inputs), "attn_v": (_ATTENDED, inputs)}
    shapes |= {
        "attn_output": (WIDTH, _ATTENDED),
        **dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"], (WIDTH, WIDTH)),
    }
    tensors = {name: np.zeros(shape) for name, shape in shapes.items()}
    tensors |= dict.fromkeys(["attn_norm", norm], np.ones(WIDTH))
    return {f"blk.{index}.{name}.weight": values for name, values in tensors.items()}


def _writer(path, architecture, n_layers):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(n_layers)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_key_length(HEAD_WIDTH)
    writer.add_value_length(HEAD_WIDTH)
    writer.add_rope_dimension_count(HEAD_WIDTH)
    writer.add_layer_norm_rms_eps(1e-6)
    add_vocabulary(writer)
    return writer


def _ends():
    ends = {
        "token_embd": np.eye(len(TOKENS), WIDTH),
        "output": _step()[: len(TOKENS)],
        "output_norm": np.ones(WIDTH),
    }
    return {f"{name}.weight": values for name, values in ends.items()}


def write_target(path):
    return write_tensors(_writer(path, "llama", 3), _ends() | _block(0) | _block(1) | _block(2))


def write_eagle3_head(path, wrong_every=0, layers=(0, 1, 2)):
    writer, identity = _writer(path, "eagle3", 1), np.eye(WIDTH)
    writer.add_array("eagle3.target_layers", list(layers))
    writer.add_uint32("eagle3.target_hidden_size", WIDTH)
    tensors = _block(0, inputs=2 * WIDTH) | {"blk.0.attn_norm_2.weight": np.ones(WIDTH)}
    # A normalized one-hot state is the root of the width, and the gate squares it.
    feed_forward = {"gate": identity, "up": identity, "down": (_step(wrong_every) - identity) / WIDTH}
    tensors |= {f"blk.0.ffn_{name}.weight": values for name, values in feed_forward.items()}
    tensors |= {"fc.weight": np.hstack([identity / 3] * 3), "output_norm.weight": np.ones(WIDTH)}
    return write_tensors(writer, tensors)


def write_with_mtp_head(path, wrong_every=0, *, has_head=True):
    """A hybrid Qwen3.5: a recurrent layer, an attention layer, and the head."""
    writer = _writer(path, "qwen35", 3)
    writer.add_nextn_predict_layers(1)
    writer.add_rope_dimension_sections([6, 5, 5, 0])
    writer.add_uint32("qwen35.full_attention_interval", 2)
    writer.add_ssm_conv_kernel(4)
    writer.add_ssm_inner_size(_ATTENDED)
    writer.add_ssm_state_size(HEAD_WIDTH)
    writer.add_ssm_time_step_rank(HEADS)
    writer.add_ssm_group_count(HEADS)
    tensors = _ends()
    for index in range(2 + has_head):
        block = _block(index, queries=2 * _ATTENDED, norm="post_attention_norm")
        if index:
            block |= {f"blk.{index}.attn_{name}_norm.weight": np.ones(HEAD_WIDTH) for name in "qk"}
        else:
            block = {name: values for name, values in block.items() if "ffn" in name or "norm" in name}
            shapes = {
                "attn_qkv": (3 * _ATTENDED, WIDTH),
                "attn_gate": (_ATTENDED, WIDTH),
                "ssm_out": (WIDTH, _ATTENDED),
            }
            shapes |= {
                "ssm_conv1d": (3 * _ATTENDED, 4),
                "ssm_beta": (HEADS, WIDTH),
                "ssm_alpha": (HEADS, WIDTH),
            }
            block |= {f"blk.0.{name}.weight": np.zeros(shape) for name, shape in shapes.items()}
            block |= {"blk.0.ssm_dt.bias": np.zeros(HEADS), "blk.0.ssm_a": -np.ones(HEADS)}
            block["blk.0.ssm_norm.weight"] = np.ones(HEAD_WIDTH)
        tensors |= block
    if has_head:
        tensors["blk.2.nextn.eh_proj.weight"] = np.hstack([np.zeros((WIDTH, WIDTH)), _step(wrong_every)])
        tensors |= {f"blk.2.nextn.{name}.weight": np.ones(WIDTH) for name in ("enorm", "hnorm")}
    return write_tensors(writer, tensors)
