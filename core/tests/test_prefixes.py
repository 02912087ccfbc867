import random

import pytest

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab

VOCAB = toy_vocab()
OPTIONS = {"max_tokens": 3, "seed": 1, "ignore_eos": True}


def cached(model, *prompts):
    return [model.generate(prompt, **OPTIONS).stats.cached_tokens for prompt in prompts]


@pytest.mark.parametrize(
    ("backend", "expected"),
    [
        ({}, [60, 60]),
        ({"cache_ram": 0}, [0, 0]),
        ({"cache_ram": 300}, [0, 0]),
        ({"cache_ram": 800}, [60, 60]),
    ],
)
def test_earlier_prompts_stay_cached_under_the_cap(backend, expected):
    model = scripted_model(VOCAB, random_logits(VOCAB), **backend)
    assert cached(model, *(mark * 60 + "1" for mark in "xyz")) == [0, 0, 0]
    assert cached(model, "x" * 60 + "2", "y" * 60 + "2") == expected
    model.clear_cache()
    assert cached(model, "z" * 60 + "2") == [0]


def test_the_least_recently_used_prompt_goes_first():
    model = scripted_model(VOCAB, random_logits(VOCAB), n_ctx=150)
    assert cached(model, *(mark * 60 + "1" for mark in "wxyz")) == [0] * 4
    assert cached(model, "y" * 60 + "2", "w" * 60 + "2") == [60, 0]


@pytest.mark.parametrize("backend", [{"n_ctx": 200}, {"n_slots": 1}, {"trim_obstacle": "recurrent"}], ids=str)
def test_the_cache_never_changes_the_output(backend):
    choices, model = random.Random(0), scripted_model(VOCAB, random_logits(VOCAB), **backend)
    for _ in range(15):
        prompts = [
            "".join(choices.choice("xy") * 35 for _ in range(choices.randint(1, 3)))
            for _ in range(choices.randint(1, 4))
        ]
        fresh = [scripted_model(VOCAB, random_logits(VOCAB)).generate(p, **OPTIONS).tokens for p in prompts]
        assert [result.tokens for result in model.generate_many(prompts, **OPTIONS)] == fresh


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "mamba", "lfm2"])
def test_a_restored_state_gives_the_logits_of_a_fresh_run(tiny_model, architecture):
    model = tokenloom.load(tiny_model(architecture), n_threads=1)
    start = model.vocab.tokenize("0123456789" * 5)
    longer = [*start, *model.generate(start, **OPTIONS).tokens, 50]
    model.generate("x" * 60, **OPTIONS)
    restored = model.generate(longer, logprobs=0, **OPTIONS)
    model.clear_cache()
    fresh = model.generate(longer, logprobs=0, **OPTIONS)
    assert (restored.stats.cached_tokens > 50, fresh.stats.cached_tokens) == (True, 0)
    assert [e.logprob for e in restored.events] == pytest.approx([e.logprob for e in fresh.events], abs=0.02)
