"""Caches that cannot be cut: tiny real models of each kind, and a strict scripted one."""

import random
from types import SimpleNamespace

import pytest

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab
from tokenloom.testing.conformance import Oracle

VOCAB = toy_vocab()
KINDS = {
    "recurrent": ("mamba", {}),
    "hybrid": ("lfm2", {}),
    "hybrid without rollback": ("lfm2", {"n_rollback": 0}),
    "window": ("gemma2", {"swa_full": False}),
    "scripted": (None, {}),
    "scripted with rollback": (None, {"rollback_depth": 2}),
}
OPTIONS = {"max_tokens": 40, "ignore_eos": True, "seed": 1, "logprobs": 0}
END = 2


@pytest.fixture(params=KINDS)
def load(request, tiny_model):
    architecture, own = KINDS[request.param]
    if architecture is None:
        kind = {"trim_obstacle": "recurrent", "has_checkpoints": True, **own}
        return lambda n_parallel=4, **more: scripted_model(
            VOCAB, random_logits(VOCAB), n_slots=n_parallel, **kind, **more
        )
    path = tiny_model(architecture)
    return lambda **more: tokenloom.load(
        path, **{"n_ctx": 2048, "n_threads": 1, "n_batch": 32, **own, **more}
    )


def text(seed, length):
    return random.Random(seed).choices(range(10, 250), k=length)


def plain(load, prompt, **options):
    return load(n_batch=1, n_parallel=1, cache_ram=0).generate(prompt, drafter="none", **OPTIONS | options)


def assert_same(result, expected):
    assert result.tokens == expected.tokens
    logprobs = [[event.logprob for event in each.events] for each in (result, expected)]
    assert logprobs[0] == pytest.approx(logprobs[1], abs=0.03)


@pytest.mark.parametrize("wrong_every", [3, 4, 7])
def test_drafts_give_the_plain_loops_tokens(load, wrong_every):
    expected = plain(load, text(0, 20))
    result = load().generate(
        text(0, 20), drafter=Oracle(tokens=expected.tokens, wrong_every=wrong_every), **OPTIONS
    )
    assert_same(result, expected)
    assert result.stats.accepted >= 10


def test_the_third_question_reuses_the_document(load):
    model, prompts = load(), [[*text(0, 900), *text(seed, 90)] for seed in (1, 2, 3)]
    *_, third = [model.generate(prompt, **OPTIONS) for prompt in prompts]
    assert third.stats.cached_tokens == 900
    assert_same(third, plain(load, prompts[2]))


def test_a_new_last_word_reuses_the_rest(load):
    model = load()
    model.generate([*text(0, 200), 7], **OPTIONS)
    assert model.generate([*text(0, 200), 8], **OPTIONS).stats.cached_tokens >= 192


def test_the_next_turn_reuses_a_chat_whose_thoughts_were_dropped(load):
    model, earlier, thinking = load(), [*text(0, 400), END, 5, 6], text(1, 12)
    earlier[-3] = model.vocab.eos
    answer = model.generate([*earlier, *thinking], **OPTIONS).tokens[-10:]
    model.generate(text(9, 50), **OPTIONS)
    prompt = [*earlier, *answer, model.vocab.eos, *text(2, 10), model.vocab.eos, 5, 6, *thinking]
    result = model.generate(prompt, **OPTIONS)
    assert result.stats.cached_tokens >= 0.9 * len(prompt)
    assert_same(result, plain(load, prompt))


class EveryNinth(tokenloom.Sampler):
    def start(self, context):
        def accept(token):
            if len(context.history) == 9 * context.memory.setdefault(EveryNinth, 1):
                context.memory[EveryNinth] += 1
                return tokenloom.Rewind(3)

        return SimpleNamespace(accept=accept, held=lambda: 6)


def test_a_rewind_does_not_compute_the_prompt_again(load, monkeypatch):
    options, model, fed = {"samplers": [EveryNinth(), "temperature:2"]}, load(), []
    decode = model.backend.decode
    monkeypatch.setattr(model.backend, "decode", lambda *lists: fed.append(len(lists[0])) or decode(*lists))
    result = model.generate(text(0, 600), **OPTIONS, **options)
    assert result.stats.rewinds > 1
    assert sum(fed) < 1200
    assert_same(result, plain(load, text(0, 600), **options))


def test_requests_that_overlap_and_part_change_no_token(load):
    choices, model = random.Random(0), load(n_parallel=3)
    for _ in range(4):
        prompts = [
            [t for _ in range(choices.randint(1, 3)) for t in text(choices.randrange(2), 40)] for _ in "abcd"
        ]
        expected = [plain(load, prompt, max_tokens=12) for prompt in prompts]
        # Some go on from another's output, while its wrong drafts are being taken back.
        prompts.append([*prompts[0], *expected[0].tokens[:5]])
        expected.append(plain(load, prompts[-1], max_tokens=12))
        items = [
            {"prompt": prompt, "drafter": Oracle(tokens=known.tokens, wrong_every=choices.randint(2, 4))}
            for prompt, known in zip(prompts, expected, strict=True)
        ]
        for result, known in zip(
            model.generate_many(items, **OPTIONS | {"max_tokens": 12}), expected, strict=True
        ):
            assert_same(result, known)


def test_a_copy_of_a_slot_has_its_last_rollback(tiny_model):
    backend = tokenloom.load(tiny_model("lfm2"), n_threads=1).backend
    backend.decode([5, 6, 7, 8], [0] * 4, [0, 1, 2, 3], [False] * 4)
    assert (backend.truncate(0, 2), backend.share(0, 1, 2)) == (2, 2)
    own, copied = backend.decode([9, 9], [0, 1], [2, 2], [True, True])
    assert copied == pytest.approx(own, abs=1e-3)


def test_checkpoints_stay_within_cache_ram():
    model = scripted_model(VOCAB, random_logits(VOCAB), trim_obstacle="it", has_checkpoints=True, cache_ram=7)
    result = model.generate(text(0, 100), drafter=Oracle(tokens=text(1, 40)), **OPTIONS)
    assert result.notes["drafter"].endswith("does not fit in cache_ram")
    assert model.generate([*text(0, 99), 7], **OPTIONS).stats.cached_tokens == 0
