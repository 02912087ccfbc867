"""Checkpoints of picture models with random weights, made GGUF by llama.cpp's own converter."""

import json
import subprocess
import sys

import sentencepiece
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from tokenloom_hub.converter_source import converter_source

MARKERS = [
    "<|im_start|>",
    "<|im_end|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<start_of_image>",
    "<end_of_image>",
]
WORDS = (
    "what is this? compare them: first one and then the other, which is red, and where the quick fox jumps."
)
N_VOCAB, N_WORDS = 340, 60
TEXT = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 4096,
    "initializer_range": 0.12,
}
ROPE = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [8, 12, 12]}
QWEN_3 = {"depth": 3, "hidden_size": 64, "intermediate_size": 128, "num_heads": 2, "out_hidden_size": 128}
QWEN_3 |= {"num_position_embeddings": 64, "patch_size": 16, "initializer_range": 0.12}
QWEN_2_5 = {"depth": 3, "hidden_size": 64, "intermediate_size": 128, "num_heads": 2, "out_hidden_size": 128}
LINEAR = {"linear_key_head_dim": 32, "linear_value_head_dim": 32, "linear_num_key_heads": 2}
LINEAR |= {"linear_num_value_heads": 2, "layer_types": ["linear_attention", "full_attention"]}
SIGLIP = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}

KINDS = {
    "qwen2vl": (
        "Qwen2VL",
        {"rope_parameters": ROPE},
        {"depth": 3, "embed_dim": 64, "hidden_size": 128, "num_heads": 2, "initializer_range": 0.12},
    ),
    "qwen2.5vl": (
        "Qwen2_5_VL",
        {"rope_parameters": ROPE},
        QWEN_2_5 | {"fullatt_block_indexes": [1], "initializer_range": 0.12},
    ),
    "qwen3vl": (
        "Qwen3VL",
        {"rope_parameters": ROPE | {"mrope_interleaved": True}, "head_dim": 64},
        QWEN_3 | {"deepstack_visual_indexes": [0]},
    ),
    "qwen3.5": (
        "Qwen3_5",
        {
            "rope_parameters": ROPE | {"partial_rotary_factor": 1.0},
            "head_dim": 64,
            "full_attention_interval": 2,
        }
        | LINEAR,
        QWEN_3,
    ),
    "gemma3": (
        "Gemma3",
        {"head_dim": 64, "sliding_window": 512, "query_pre_attn_scalar": 64, "tie_word_embeddings": False},
        SIGLIP | {"image_size": 224, "patch_size": 14},
    ),
}
# The converter would insist on Qwen3.5's own tokenizer, and join tensors that the peer reads apart.
CONVERT = """
import runpy, sys
sys.path.insert(0, "gguf-py")
from conversion.qwen import Qwen3_5TextModel as Model
Model.set_vocab = Model._set_vocab_sentencepiece
Model._SHARED_INPUT_MERGES = ()
runpy.run_path("convert_hf_to_gguf.py", run_name="__main__")
"""


def convert(kind, folder):
    """The model's file and its projector's."""
    name, text, vision = KINDS[kind]
    ids = {"vocab_size": N_VOCAB, "eos_token_id": 2, "bos_token_id": 1, "pad_token_id": 0}
    own = {"mm_tokens_per_image": 16} if kind == "gemma3" else {}
    config = getattr(hf, f"{name}Config")(
        text_config=TEXT | text | ids, vision_config=vision, tie_word_embeddings=False, **own
    )
    torch.manual_seed(0)
    model = getattr(hf, f"{name}ForConditionalGeneration")(config)
    # It writes no bytes or markers, for which the peer reports no tokens.
    model.lm_head.weight.data[:-N_WORDS] = 0
    if kind == "gemma3":
        torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight, std=0.3)
    model.save_pretrained(source := folder / kind)
    # The converter knows the names that published checkpoints have.
    weights = load_file(source / "model.safetensors")
    published = {
        name.replace("vision_tower.", "vision_tower.vision_model."): each for name, each in weights.items()
    }
    save_file(published, source / "model.safetensors")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([WORDS]),
        model_prefix=source / "tokenizer",
        model_type="bpe",
        vocab_size=N_VOCAB,
        control_symbols=MARKERS,
        byte_fallback=True,
        minloglevel=2,
    )
    colours = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "image_seq_length": 16}
    (source / "preprocessor_config.json").write_text(json.dumps(colours))
    files = folder / f"{kind}.gguf", folder / f"mmproj-{kind}.gguf"
    for file, flags in zip(files, (["--no-mtp"] * (kind == "qwen3.5"), ["--mmproj"]), strict=True):
        options = ["--outfile", file, "--outtype", "f32", *flags]
        program = [sys.executable, "-c", CONVERT, source, *options]
        subprocess.run(program, cwd=converter_source(folder.parent), check=True)
    return files
