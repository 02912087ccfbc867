"""Drafts, batches, caches and fused cuts give the tokens of the plain loop."""

import pytest

import tokenloom
from tokenloom.testing import prefers, scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import Oracle

VOCAB = toy_vocab()
DRAFTERS = [
    "auto",
    "longest_match:6:min_bytes=1",
    "ngram_simple:1:m=5",
    "ngram_map:1:m=3",
    "ngram_mod:1:min=1:max=9",
]


def test_a_banned_token_is_not_let_in_by_a_draft_and_stages_see_only_accepted_tokens():
    (red,), seen = VOCAB.tokenize(" red"), []

    class Watcher(tokenloom.Sampler):
        def apply(self, candidates):
            pass

        def accept(self, token):
            seen.append(token)

    model = scripted_model(VOCAB, prefers(VOCAB, " red", " blue"))
    drafter = Oracle(tokens=(red,) * 9, wrong_every=99)
    result = model.generate(">", samplers=[Watcher()], logit_bias={red: False}, drafter=drafter, max_tokens=5)
    assert (result.text, result.stats.accepted) == (" blue" * 5, 0)
    assert result.stats.drafted > 0
    assert seen == result.tokens


@pytest.mark.parametrize("drafter", DRAFTERS)
def test_repeated_text_is_the_same_with_drafts(drafter):
    text = "one two three " * 10
    result = scripted_model(VOCAB, writes(VOCAB, text)).generate(">", samplers="greedy", drafter=drafter)
    assert result.tokens == VOCAB.tokenize(text)
    assert result.stats.accepted > 10


def test_with_ggmls_kernels_only_a_near_tie_may_differ(model_file):
    model = tokenloom.load(model_file, n_ctx=256, n_threads=1, kernels="ggml")
    options = {"samplers": "greedy", "max_tokens": 12, "logprobs": 2}
    plain = model.generate("one two three " * 10, drafter="none", **options)
    drafted = model.generate("one two three " * 10, drafter="longest_match", **options)
    assert drafted.stats.accepted > 0
    same = tokenloom.kit.common_prefix(plain.tokens, drafted.tokens)
    if same < len(plain.tokens):
        best, second = plain.events[same].top
        assert best.logprob - second.logprob < 0.5
