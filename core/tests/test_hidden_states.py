import numpy as np
import pytest

import tokenloom
from tokenloom.testing import prefers, scripted_model, toy_vocab

VOCAB = toy_vocab()
LAYERED = {"general.architecture": "toy", "toy.block_count": "5", "toy.nextn_predict_layers": "1"}
PROMPT = list(range(40, 140))


def scripted(**settings):
    return scripted_model(VOCAB, prefers(VOCAB), metadata=LAYERED, **settings)


def test_states_come_by_token_and_layer_over_several_passes():
    states = scripted(n_batch=16).hidden_states(PROMPT, [1, 3], start=37)
    assert states.tolist() == [[[PROMPT[at], at]] * 2 for at in range(37, 100)]


def test_the_cache_serves_what_precedes_start_and_then_the_next_request():
    model = scripted()
    model.generate(PROMPT, max_tokens=1)
    model.backend.batches.clear()
    assert len(model.hidden_states(PROMPT, [2], start=90)) == 10
    assert [batch.tokens for batch in model.backend.batches] == [PROMPT[90:]]
    assert model.generate(PROMPT, max_tokens=1).stats.cached_tokens == 100


def test_a_reader_takes_turns_with_other_requests():
    model = scripted(n_batch=16)
    with model.stream([7], max_tokens=50, logit_bias={"65": 100}, drafter="none") as stream:
        next(iter(stream))
        model.backend.batches.clear()
        assert model.hidden_states(PROMPT, [1])[:, 0, 0].tolist() == PROMPT
    assert [len(set(batch.slots)) for batch in model.backend.batches] == [1] * 13


@pytest.mark.parametrize(
    ("layers", "start", "message"),
    [
        ([], 0, "1 to 3"),
        ([0], 0, "1 to 3"),
        ([4], 0, "1 to 3"),
        ([1.0], 0, "1 to 3"),
        ([1], 100, "100 tokens"),
    ],
)
def test_a_layer_or_start_out_of_range_is_named(layers, start, message):
    with pytest.raises(tokenloom.OptionError, match=message):
        scripted().hidden_states(PROMPT, layers, start=start)


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "qwen3moe", "mamba", "lfm2"])
def test_each_kind_of_model_gives_the_same_states_however_it_is_batched(tiny_model, architecture):
    path = tiny_model(architecture)
    with tokenloom.load(path, n_threads=1) as whole, tokenloom.load(path, n_threads=1, n_batch=32) as pieces:
        before = whole.generate(PROMPT, max_tokens=4, temperature=0).tokens
        states = whole.hidden_states(PROMPT, [1])
        with pieces.stream([9, 8, 7], max_tokens=30, ignore_eos=True) as other:
            next(iter(other))
            np.testing.assert_allclose(
                pieces.hidden_states(PROMPT, [1], start=50), states[50:], atol=0.05, rtol=0.02
            )
        assert states.shape == (100, 1, 64)
        assert not np.allclose(states[50], states[51], atol=0.05)
        assert whole.generate(PROMPT, max_tokens=4, temperature=0).tokens == before


def test_states_from_the_graph_equal_those_that_llama_cpp_offers(tiny_model, monkeypatch):
    path = tiny_model("llama")
    with tokenloom.load(path, n_threads=1) as model:
        offered = model.hidden_states(PROMPT, [1])
    monkeypatch.setattr("tokenloom_native.context.has_layer_inputs", lambda model: False)
    with tokenloom.load(path, n_threads=1) as model:
        np.testing.assert_array_equal(model.hidden_states(PROMPT, [1]), offered)


def test_a_saved_prompt_that_has_no_room_shares_the_cells_of_a_running_one():
    model, shared = scripted(n_ctx=300), PROMPT + PROMPT[:50]
    model.hidden_states(shared + [50] * 40, [1])
    with model.stream([*shared, 60], max_tokens=40, logit_bias={"65": 100}, drafter="none") as stream:
        next(iter(stream))
        assert model.generate(shared + [50] * 40, max_tokens=1).stats.cached_tokens == len(shared)
