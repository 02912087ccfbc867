"""llama.cpp's converter on tiny checkpoints. These need the extra `convert`, and pip's index once."""

import json
import os
from pathlib import Path

import gguf
import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download
from safetensors.numpy import save_file

from tokenloom_hub.converter_source import PIN, converter_source

pytestmark = pytest.mark.skipif(not os.environ.get("TOKENLOOM_TEST_MODELS"), reason="needs torch")


@pytest.fixture
def fetched(hub):
    source = converter_source(Path(constants.HF_ASSETS_CACHE, "tokenloom"))
    (folder := hub.home / "assets/tokenloom").mkdir(parents=True)
    (folder / "converter").symlink_to(source.parent)


def write_checkpoint(folder, architecture, **more):
    """With a real tokenizer, as the converter takes only those that it knows."""
    tokenizer = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    (folder / "tokenizer.json").symlink_to(tokenizer)
    config = {
        "architectures": [architecture],
        "vocab_size": 49152,
        "max_position_embeddings": 128,
        "rms_norm_eps": 1e-5,
        **dict.fromkeys(["hidden_size", "intermediate_size"], 32),
        **dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1),
    }
    shapes = {
        "embed_tokens": (49152, 32),
        **{f"layers.0.self_attn.{name}_proj": (32, 32) for name in "qkvo"},
        **{f"layers.0.mlp.{name}_proj": (32, 32) for name in ("gate", "up", "down")},
        **dict.fromkeys(["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"], 32),
    }
    rng = np.random.default_rng(0)
    weights = {
        f"model.{name}.weight": rng.standard_normal(shape, np.float32) for name, shape in shapes.items()
    }
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | more))


def test_another_architecture_converts_with_its_settings(hub, fetched):
    write_checkpoint(repo := hub.repo("acme/qwen"), "Qwen2ForCausalLM")
    (repo / "tokenizer_config.json").write_text('{"eos_token": "<|im_end|>"}')
    (repo / "generation_config.json").write_text('{"temperature": 0.5}')
    (repo / "chat_template.jinja").write_text("plain")
    (repo / "additional_chat_templates").mkdir()
    (repo / "additional_chat_templates/tool_use.jinja").write_text("tools")
    fields = gguf.GGUFReader(hub.path("hf:acme/qwen:Q4_0")).fields
    keys = ["general.architecture", "general.sampling.temp", "tokenizer.chat_template.tool_use"]
    assert [fields[key].contents() for key in keys] == ["qwen2", 0.5, "tools"]
    assert len(hub.generate("hf:acme/qwen:Q4_0").stdout) == 4


def test_an_unknown_architecture_is_refused_before_its_weights_download(hub, fetched):
    write_checkpoint(hub.repo("acme/new"), "NewForCausalLM")
    assert "does not know the architecture NewForCausalLM" in hub.generate("hf:acme/new").stderr
    assert not any("safetensors" in path for path in hub.requests)


def test_a_checkpoints_own_code_is_neither_fetched_nor_run(hub, fetched, tmp_path):
    """The converter asks to trust the code of this architecture's tokenizer."""
    write_checkpoint(repo := hub.repo("acme/coded"), "DreamModel")
    (other := hub.repo("acme/code") / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (repo / "own.py").symlink_to(other)
    settings = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["acme/code--own.Own", None]}}
    (repo / "tokenizer_config.json").write_text(json.dumps(settings))
    assert "needs its own Python code" in hub.generate("hf:acme/coded").stderr
    assert not (tmp_path / "ran").exists()
    assert not any(path.endswith(".py") for path in hub.requests)
    assert [*hub.home.glob("assets/*/acme*/*.gguf"), *hub.home.glob("assets/*/acme*/*.partial")] == []


def test_a_source_with_another_hash_is_refused(hub, tmp_path):
    write_checkpoint(hub.repo("acme/qwen"), "Qwen2ForCausalLM")
    (tmp_path / f"llama_cpp_python-{PIN.partition('==')[2]}.tar.gz").write_text("something else")
    refusal = hub.generate("hf:acme/qwen", PIP_NO_INDEX="1", PIP_FIND_LINKS=str(tmp_path)).stderr
    assert "DO NOT MATCH THE HASHES" in refusal
    assert {each.name for each in (hub.home / "assets/tokenloom/converter").iterdir()} <= {"lock"}
