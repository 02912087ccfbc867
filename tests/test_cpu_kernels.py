"""Whole models on our CPU kernels. `native/tests` checks each operation."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from any_batch import check_any_batch, feed, needs_our_kernels

import tokenloom
from tokenloom.cli.main import main
from tokenloom.llama import kernels
from tokenloom_quantize import quantize

pytestmark = needs_our_kernels
TEXT = "The ferry leaves the north pier at seven, and calls at three islands on its way. " * 3


@pytest.fixture
def quantized_model(tiny_model, tmp_path):
    def make(architecture, kind):
        quantize(tiny_model(architecture), path := tmp_path / f"{architecture}-{kind}.gguf", kind)
        return path

    return make


def logits_of(path, **options):
    with tokenloom.load(path, n_ctx=256, **{"n_threads": 1} | options) as model:
        return feed(model.backend, (0, model.vocab.tokenize(TEXT), 0, 40))


def logs(logits):
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


@pytest.mark.parametrize("options", [{}, {"cache_type_k": "q8_0", "cache_type_v": "q4_0"}])
def test_a_real_model_has_one_answer_in_any_batch(model_file, options):
    with tokenloom.load(model_file, n_ctx=512, n_threads=1, **options) as model:
        check_any_batch(model.backend)


@pytest.mark.parametrize("architecture", ["qwen3moe", "gemma2"])
@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M"])
def test_experts_and_windows_have_one_answer_that_is_near_ggmls(quantized_model, architecture, kind):
    path = quantized_model(architecture, kind)
    with tokenloom.load(path, n_ctx=512, n_threads=3) as model:
        check_any_batch(model.backend)
    ours, theirs = logits_of(path), logits_of(path, kernels="ggml")
    assert 0 < np.median(abs(ours - theirs)) < 0.05 * theirs.std()


def test_threads_and_load_modes_change_no_bit(model_file):
    plain = logits_of(model_file)
    for options in ({"n_threads": 3}, {"load_mode": "none"}, {"load_mode": "mmap_mlock"}):
        np.testing.assert_array_equal(logits_of(model_file, **options), plain)


def test_drafts_and_other_requests_change_no_log_probability(model):
    prompts = [TEXT[:length] for length in (30, 55, 120, 200)]

    def scores(prompt, drafter="longest_match:min_bytes=1"):
        result = model.generate(prompt, seed=1, max_tokens=12, logprobs=1, drafter=drafter)
        return [(event.token, event.logprob) for event in result.events]

    alone = []
    for prompt in prompts:
        model.clear_cache()
        alone.append(scores(prompt, "none"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scores, prompts)) == alone


def test_both_kinds_of_kernel_serve_one_process(model_file):
    theirs, ours, again = (logs(logits_of(model_file, kernels=kind)) for kind in ("ggml", "auto", "ggml"))
    np.testing.assert_array_equal(again, theirs)
    assert 0 < (np.exp(theirs) * (theirs - ours)).sum(1).mean() < 0.02


def test_other_types_are_left_to_ggml(quantized_model):
    path = quantized_model("llama", "F16")
    np.testing.assert_array_equal(logits_of(path), logits_of(path, kernels="ggml"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of resident pages")
@pytest.mark.parametrize("load_mode", ["auto", "none"])
def test_the_weights_stand_in_memory_once(model_file, load_mode):
    script = """
import sys, psutil, tokenloom
tokenloom.load_vocab(sys.argv[1])
before = psutil.Process().memory_info().rss
model = tokenloom.load(sys.argv[1], n_ctx=64, n_threads=1, load_mode=sys.argv[2])
print(psutil.Process().memory_info().rss - before, tokenloom.memory_use(model)[-1].model)
"""
    grown, counted = map(
        int, subprocess.check_output([sys.executable, "-c", script, model_file, load_mode]).split()
    )
    size = model_file.stat().st_size
    assert grown < 1.4 * size and counted < size
    assert counted == pytest.approx(tokenloom.memory_use(model_file, load_mode=load_mode)[-1].model, rel=0.01)


def test_a_model_that_is_larger_than_the_free_memory_stays_mapped(model_file, monkeypatch):
    monkeypatch.setattr(kernels, "available_memory", lambda: model_file.stat().st_size // 2)
    np.testing.assert_array_equal(logits_of(model_file), logits_of(model_file, kernels="ggml"))


@pytest.mark.parametrize(
    ("kind", "flags", "said"),
    [
        ("Q8_0", [], "% of the weights"),
        ("Q8_0", ["--kernels", "ggml"], "turned off"),
        ("F16", [], "no weights"),
    ],
)
def test_the_doctor_says_which_kernels_a_model_runs_on(quantized_model, capsys, kind, flags, said):
    main(["doctor", "-m", str(quantized_model("llama", kind)), "-t", "1", "--json", *flags])
    assert said in json.loads(capsys.readouterr().out)["model"]["model kernels"]
