import os
import signal
import threading

import numpy as np
import pytest

import tokenloom
from tokenloom import ModelError, OptionError
from tokenloom.testing.conformance import Oracle

CAPITAL = "The capital of France is"


def test_greedy_text(model):
    assert model.generate(CAPITAL, samplers="greedy", max_tokens=1).text == " Paris"


def test_a_seed_repeats_even_when_a_long_prompt_comes_from_the_cache(model):
    prompt = "Once upon a time there was a fox. " * 9
    model.clear_cache()
    first, second = (
        model.generate(prompt, seed=3, max_tokens=6, logprobs=0, drafter="none") for _ in range(2)
    )
    assert (first.stats.cached_tokens, second.stats.cached_tokens) == (0, first.stats.prompt_tokens)
    assert first.events == second.events


def test_generate_many(model):
    prompts = [CAPITAL, "One, two, three,", [10**6], "The capital of Japan is"]
    paris, four, error, tokyo = model.generate_many(prompts, samplers="greedy", max_tokens=1)
    assert [paris.text, four.text, tokyo.text] == [" Paris", " four", " Tokyo"]
    assert isinstance(error, OptionError)


@pytest.mark.parametrize(
    "request_",
    [
        {"prompt": "word " * 2000},
        {"prompt": [49152]},
        {"prompt": "Hi", "grammar": "root ::= missing"},
        {"prompt": "Hi", "grammar": 'gbnf:llama:root ::= root "a" | "a"'},
        {"prompt": "Hi", "grammar": "llg:regex:("},
        {"prompt": "Hi", "temprature": 1},
    ],
    ids=lambda request: str(request)[:60],
)
def test_the_model_stays_usable_after_a_bad_request(model, request_):
    with pytest.raises(tokenloom.Error):
        model.generate(**request_)
    assert model.generate(CAPITAL, samplers="greedy", max_tokens=1).text == " Paris"


def test_ctrl_c_breaks_into_a_pass(model_file, monkeypatch):
    model = tokenloom.load(model_file, n_ctx=1024, n_threads=1, devices=())
    decode, finished = model.backend.decode, []

    def interrupted_decode(*batch):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            return decode(*batch)
        finally:
            finished.append(model.backend.truncate(batch[1][0], len(batch[0])) > 0)

    monkeypatch.setattr(model.backend, "decode", interrupted_decode)
    with pytest.raises(KeyboardInterrupt):
        model.generate("one two three four " * 200)
    monkeypatch.undo()
    assert finished == [False]
    assert model.generate(CAPITAL, samplers="greedy", max_tokens=1).text == " Paris"


@pytest.mark.parametrize(
    ("size", "cause"), [(0, "not a GGUF"), (20, "truncated"), (200_000, "truncated"), (-1000, "truncated")]
)
def test_a_truncated_file(model_file, tmp_path, size, cause):
    with model_file.open("rb") as source:
        (tmp_path / "cut.gguf").write_bytes(source.read(size % model_file.stat().st_size))
    with pytest.raises(ModelError, match=cause):
        tokenloom.load(tmp_path / "cut.gguf")


def test_files_that_are_no_model(tmp_path, tiny_model):
    (tmp_path / "page.gguf").write_text("<html>")
    causes = {
        tmp_path / "absent.gguf": "absent.gguf: No such file",
        tmp_path: "Is a directory",
        tmp_path / "page.gguf": "not a GGUF file",
        tiny_model("madeup9"): r"unknown architecture 'madeup9'.*llama.cpp .*newer.*TOKENLOOM_LLAMA_CPP",
        "nope:a/b": "unknown model source 'nope'",
    }
    for path, cause in causes.items():
        with pytest.raises(tokenloom.Error, match=cause):
            tokenloom.load(path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"n_ctxx": 1}, "did you mean 'n_ctx'"), ({"n_threads": 0}, "n_threads"), ({"devices": "GPU9"}, "GPU9")],
)
def test_bad_load_options(tiny_model, options, cause):
    with pytest.raises(tokenloom.Error, match=cause):
        tokenloom.load(tiny_model("llama"), **options)


@pytest.mark.parametrize("options", [{"n_ctx": 3}, {"n_batch": 1}, {"n_ctx": 0, "n_parallel": 256}], ids=str)
def test_extreme_load_options_work(tiny_model, options):
    with tokenloom.load(tiny_model("llama"), n_threads=1, **options) as model:
        assert len(model.generate([5], max_tokens=2, ignore_eos=True).tokens) == 2


def test_named_chat_templates(tiny_model):
    templates = {"tokenizer.chat_template": "plain", "tokenizer.chat_template.tool_use": "tools"}
    with tokenloom.load(tiny_model("llama", templates)) as model:
        assert model.metadata["tokenizer.chat_template"] == "plain"
        assert model.metadata["tokenizer.chat_template.tool_use"] == "tools"


def test_closing_twice_and_using_a_closed_model(tiny_model):
    model = tokenloom.load(tiny_model("llama"))
    model.close()
    model.close()
    for use in (lambda: model.generate("a"), lambda: model.vocab.tokenize("a")):
        with pytest.raises(ModelError, match="closed"):
            use()


@pytest.mark.parametrize(
    ("architecture", "options", "obstacle"),
    [
        ("llama", {}, None),
        ("gemma2", {}, None),
        ("gemma2", {"swa_full": False}, "sliding-window"),
        ("mamba", {}, "recurrent"),
        ("lfm2", {}, "recurrent"),
    ],
)
def test_every_kind_of_cache_gives_the_logits_of_a_plain_run(tiny_model, architecture, options, obstacle):
    path, request = tiny_model(architecture), {"seed": 1, "max_tokens": 24, "ignore_eos": True, "logprobs": 0}
    prompts = ["0123456789" * 30, "0123456789abc", "0123456789" * 2]

    def load():
        return tokenloom.load(path, n_ctx=512, n_batch=8, n_parallel=2, n_threads=1, **options)

    def assert_same(result, plain):
        assert result.tokens == plain.tokens
        logprobs = [[event.logprob for event in each.events] for each in (result, plain)]
        np.testing.assert_allclose(*logprobs, atol=0.02)

    plains = [load().generate(prompt, drafter="none", **request) for prompt in prompts]
    model = load()
    for prompt, plain in zip(prompts, plains, strict=True):
        drafted = model.generate(prompt, drafter=Oracle(tokens=plain.tokens, wrong_every=3), **request)
        assert_same(drafted, plain)
        assert drafted.stats.accepted > 0
    assert (model.backend.rollback_depth is None) == (obstacle is None)
    for together, plain in zip(model.generate_many(prompts, **request), plains, strict=True):
        assert_same(together, plain)


@pytest.mark.parametrize(
    "options",
    [
        {"rope_freq_base": 100},
        {"rope_scaling": "linear", "rope_scale": 4},
        {"rope_scaling": "yarn", "rope_scale": 4, "yarn_orig_ctx": 64},
        *({"cache_type_k": name} for name in ("q8_0", "q5_1", "q5_0", "q4_1", "q4_0")),
        {"cache_type_v": "q4_0"},
    ],
    ids=str,
)
def test_context_options_reach_the_model(tiny_model, options):
    def logprob(**options):
        with tokenloom.load(tiny_model("llama"), n_threads=1, devices=(), **options) as model:
            result = model.generate(range(5, 45), max_tokens=1, logprobs=0, logit_bias={70: 100})
            return result.events[0].logprob

    assert logprob(load_mode="none", override_tensor="ffn=CPU") == logprob() != logprob(**options)


def test_lists_of_devices_and_shares_take_commas():
    options = tokenloom.LoadOptions(devices=["CUDA0,CUDA1", "CUDA2"], tensor_split="3,1")
    assert (options.devices, options.tensor_split) == (("CUDA0", "CUDA1", "CUDA2"), (3, 1))
