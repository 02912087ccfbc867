"""Turning a checkpoint into a GGUF, without llama.cpp's converter."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
from tiny_checkpoints import CONFIG, HEAD, HEADS, write_checkpoint
from tiny_models import write_tiny_model

import tokenloom
from tokenloom_hub.checkpoint import Checkpoint
from tokenloom_hub.convert import convert
from tokenloom_hub.steps import run

LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def reference_logprobs(weights, tokens, frequencies):
    """The one-layer model as Transformers defines it, rotating each head's two halves."""

    def norm(x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5)

    def heads(name, rotate):
        x = (norm(state) @ weights[name].T).reshape(len(tokens), -1, HEAD)
        angles = np.arange(len(tokens))[:, None, None] * np.tile(frequencies, 2) * rotate
        turned = np.concatenate([-x[..., HEAD // 2 :], x[..., : HEAD // 2]], -1)
        return np.repeat(x * np.cos(angles) + turned * np.sin(angles), HEADS // x.shape[1], 1)

    state = weights["embed_tokens"][tokens]
    scores = np.exp(np.einsum("hd,thd->ht", heads("q_proj", 1)[-1], heads("k_proj", 1)) / HEAD**0.5)
    mixed = np.einsum("ht,thd->hd", scores / scores.sum(1, keepdims=True), heads("v_proj", 0))
    last = state[-1] + weights["o_proj"] @ mixed.ravel()
    gate = weights["gate_proj"] @ norm(last)
    last = last + weights["down_proj"] @ (gate / (1 + np.exp(-gate)) * (weights["up_proj"] @ norm(last)))
    logits = weights["embed_tokens"] @ norm(last)
    return logits - np.log(np.exp(logits).sum())


@pytest.mark.parametrize(
    ("scaling", "divisors"),
    [
        (None, 1),
        ({"type": "linear", "factor": 4.0}, 4),
        # The wavelengths are 6.3, 11.2, 19.9, 35.3 and on: under 8 they stay, over 32 they stretch by 8.
        (LLAMA_3_ROPE, [1, 1.496, 3.298, 8, 8, 8, 8, 8]),
    ],
)
@pytest.mark.parametrize(("quant", "error"), [("Q8_0", 0.2), ("BF16", 0.1), ("F16", 0.02), ("F32", 0.02)])
def test_a_converted_checkpoint_computes_what_the_original_does(tmp_path, scaling, divisors, quant, error):
    weights = write_checkpoint(tmp_path, CONFIG | {"rope_scaling": scaling})
    checkpoint = Checkpoint({name: tmp_path / name for name in ("config.json", "tokenizer.json")})
    convert(checkpoint, [tmp_path / "model.safetensors"], tmp_path / "out.gguf", name="tiny", quant=quant)
    with tokenloom.load(tmp_path / "out.gguf", n_threads=1) as model:
        tokens = model.vocab.tokenize("abc, the rest é")
        (event,) = model.generate(
            tokens, logprobs=260, max_tokens=1, samplers="greedy", ignore_eos=True
        ).events
    assert tokens[:2] == [256, ord("c")]
    expected = reference_logprobs(weights, tokens, 100.0 ** (-np.arange(0, HEAD, 2) / HEAD) / divisors)
    got = [each.logprob for each in sorted(event.top, key=lambda each: each.token)]
    np.testing.assert_allclose(got, expected, atol=error)


def test_unquantized_converts_the_checkpoint_in_its_own_precision(hub):
    repo = hub.repo("acme/both")
    write_checkpoint(repo, CONFIG | {"torch_dtype": "float16"})
    write_tiny_model(repo / "tiny-Q8_0.gguf", "llama")
    assert "no GGUF is Q4_0; available: tiny-Q8_0" in hub.generate("hf:acme/both:Q4_0").stderr
    assert len(hub.generate("hf:acme/both:unquantized").stdout) == 4
    (converted,) = hub.home.rglob("*.gguf")
    assert {tensor.tensor_type.name for tensor in gguf.GGUFReader(converted).tensors} == {"F16", "F32"}


def test_a_checkpoint_is_converted_once(hub):
    write_checkpoint(hub.repo("acme/plain"))
    assert len(hub.generate("hf:acme/plain").stdout) == 4
    (converted,) = hub.home.rglob("*.gguf")
    written = converted.stat().st_mtime_ns
    assert len(hub.generate("hf:acme/plain", HF_HUB_OFFLINE="1").stdout) == 4
    assert len(hub.generate("hf:acme/plain:Q8_0").stdout) == 4
    assert converted.stat().st_mtime_ns == written


def test_a_failed_conversion_leaves_no_file(hub):
    repo = hub.repo("acme/cut")
    write_checkpoint(repo)
    weights = repo / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    done = hub.generate("hf:acme/cut")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert [*hub.home.rglob("*.gguf"), *hub.home.rglob("*.partial")] == []


def test_without_the_extra_the_error_names_it_before_any_weights_download(hub, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    write_checkpoint(hub.repo("acme/other"), CONFIG | {"architectures": ["GPT2LMHeadModel"]})
    refusal = hub.generate("hf:acme/other", PYTHONPATH=str(tmp_path)).stderr
    assert "GPT2LMHeadModel needs the extra tokenloom[convert]" in refusal
    assert not any("safetensors" in path for path in hub.requests)


@pytest.mark.parametrize(
    ("config", "tokenizer", "cause"),
    [
        ({"quantization_config": {"quant_method": "awq"}}, {}, "awq"),
        ({"rope_scaling": {"type": "yarn"}}, {}, "yarn"),
        ({}, {"model": {"type": "Unigram"}}, "SentencePiece"),
        ({}, {"pre_tokenizer": {"type": "Whitespace"}}, "Whitespace"),
    ],
)
def test_what_would_convert_wrongly_is_refused_by_name(tmp_path, config, tokenizer, cause):
    write_checkpoint(tmp_path, CONFIG | config, **tokenizer)
    with pytest.raises(tokenloom.ModelError, match=cause):
        Checkpoint({name: tmp_path / name for name in ("config.json", "tokenizer.json")})


def test_conversion_keeps_sampling_settings_and_named_templates(hub):
    write_checkpoint(repo := hub.repo("acme/set"))
    settings = {"temperature": 0.6, "top_k": 20, "top_p": None, "repetition_penalty": 2}
    (repo / "generation_config.json").write_text(json.dumps(settings))
    (repo / "chat_template.jinja").write_text("plain")
    (repo / "additional_chat_templates").mkdir()
    for name in ("tool_use", "rag"):
        (repo / f"additional_chat_templates/{name}.jinja").write_text(name)
    fields = gguf.GGUFReader(hub.path("hf:acme/set")).fields
    assert {key: field.contents() for key, field in fields.items() if "sampl" in key or "templ" in key} == {
        "general.sampling.temp": pytest.approx(0.6),
        "general.sampling.top_k": 20,
        "general.sampling.penalty_repeat": 2,
        "tokenizer.chat_template": "plain",
        "tokenizer.chat_template.rag": "rag",
        "tokenizer.chat_template.tool_use": "tool_use",
        "tokenizer.chat_templates": ["rag", "tool_use"],
    }


def test_two_processes_quantize_a_checkpoint_and_clear_what_a_killed_one_left(hub):
    write_checkpoint(hub.repo("acme/plain"))
    folder = hub.home / "assets/tokenloom/acme--plain"
    (folder / "work-killed.partial").mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        (path,) = set(pool.map(hub.path, ["hf:acme/plain:q4_0"] * 2))
    assert "Q4_0" in {tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}
    assert {each.name for each in folder.iterdir()} - {"lock"} == {"resolved", path.name}
    assert len(hub.generate("hf:acme/plain:Q4_0").stdout) == 4


@pytest.mark.parametrize(("quant", "cause"), [("Q4_KM", "Q4_K_M"), ("IQ2_XS", "importance matrix")])
def test_a_type_that_cannot_be_made_is_refused_before_any_download(hub, quant, cause):
    write_checkpoint(hub.repo("acme/plain"))
    assert cause in hub.generate(f"hf:acme/plain:{quant}").stderr
    assert not any("resolve" in path for path in hub.requests)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("print('Writing:  50%'); exit('no room')", "it failed:\n  no room$"),
        ("import os; os.kill(os.getpid(), 9)", "killed by signal 9"),
    ],
)
def test_a_failed_step_says_why(program, cause):
    with pytest.raises(tokenloom.ModelError, match=cause):
        run("Step", [sys.executable, "-c", program], failure="it failed")
