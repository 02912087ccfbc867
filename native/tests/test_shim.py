"""Calls that abort or throw in plain llama.cpp."""

import logging

import numpy as np
import pytest

from tokenloom_native import (
    CacheFullError,
    Candidates,
    Context,
    ContextSettings,
    LlamaGrammar,
    LlamaSampler,
    Model,
    NativeError,
    Placement,
    list_devices,
)


@pytest.fixture(scope="module")
def weights(model_file):
    return Model(model_file)


@pytest.fixture
def context(weights):
    return Context(weights, ContextSettings(n_ctx=256, n_slots=2, n_batch=8, n_threads=1))


def feed(context, tokens, slot=0, start=0):
    count = len(tokens)
    wanted = [False] * (count - 1) + [True]
    return context.decode(tokens, [slot] * count, list(range(start, start + count)), wanted)[0].copy()


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        (([-1], [0], [0], [True]), "token id -1"),
        (([10**6], [0], [0], [True]), "token id 1000000"),
        (([5], [2], [0], [True]), "slot 2"),
        (([5] * 9, [0] * 9, list(range(9)), [False] * 9), "batch is full"),
        (([5, 5], [0, 0], [0, 7], [False, True]), "run the model"),
        (([], [], [], []), "run the model"),
    ],
)
def test_a_bad_batch_is_refused_and_the_context_lives(context, batch, cause):
    with pytest.raises(NativeError, match=cause):
        context.decode(*batch)
    assert np.isfinite(feed(context, [5, 6])).all()


def test_truncating_and_sharing_give_the_logits_of_a_fresh_run(context):
    expected = feed(context, [100, 200, 300])
    feed(context, [400, 500], start=3)
    assert context.share(0, 1, 2) == 2
    np.testing.assert_allclose(feed(context, [300], slot=1, start=2), expected, atol=0.5)
    assert context.truncate(0, 2) == 2
    np.testing.assert_allclose(feed(context, [300], start=2), expected, atol=0.5)
    assert context.truncate(0, 50) == 0
    with pytest.raises(NativeError, match="slot 9"):
        context.truncate(9, 0)


def test_a_full_cache_says_so(tiny_model):
    context = Context(
        Model(tiny_model("llama")), ContextSettings(n_ctx=256, n_slots=1, n_batch=256, n_threads=1)
    )
    feed(context, [7] * 256)
    with pytest.raises(CacheFullError):
        feed(context, [7], start=256)


def test_use_after_close_is_an_error(model_file):
    weights = Model(model_file)
    context = Context(weights, ContextSettings(n_ctx=256, n_slots=1, n_batch=8, n_threads=1))
    grammar, infill = LlamaGrammar.parse(weights, 'root ::= "a"'), LlamaSampler.infill(weights)
    for _ in range(2):
        weights.close()
    assert np.isfinite(feed(context, [5])).all()
    context.close()
    uses = [
        lambda: feed(context, [5]),
        lambda: weights.tokenize(b"a", False),
        grammar.mask,
        lambda: infill.apply(Candidates.from_logits([1, 2])),
    ]
    for use in uses:
        with pytest.raises(NativeError, match="closed"):
            use()


def test_the_grammar_refuses_instead_of_aborting():
    vocab = Model.from_pieces([b"a", b"b"], ["<end>"])
    grammar = LlamaGrammar.parse(vocab, 'root ::= "a"')
    assert [grammar.consume(token) for token in (2, 1, 0, 2)] == [False, False, True, True]
    with pytest.raises(NativeError, match="token id 3"):
        grammar.consume(3)
    for text in ("", "root ::= root"):
        with pytest.raises(NativeError):
            LlamaGrammar.parse(vocab, text)


def test_a_sampler_refuses_no_candidates_and_bad_ids():
    sampler, candidates = LlamaSampler.named("adaptive_p", 2, 0.5, 0.9, 1), Candidates.from_logits([1, 2])
    candidates.keep([False, False])
    with pytest.raises(NativeError, match="no candidates"):
        sampler.apply(candidates)
    with pytest.raises(NativeError, match="token id -1"):
        sampler.accept(-1)


def test_the_log_goes_to_logging_and_not_to_stderr(model_file, caplog, capfd):
    with caplog.at_level(logging.INFO, "tokenloom.llama"):
        Model(model_file, vocab_only=True)
    assert "general.architecture" in caplog.text
    assert capfd.readouterr().err == ""


def test_devices(model_file):
    assert "cpu" in [device.kind for device in list_devices()]
    with pytest.raises(NativeError, match="no GPU is named 'GPU99'"):
        Model(model_file, Placement(devices=("GPU99",)))
