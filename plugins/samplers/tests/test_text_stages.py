import random

import pytest

import tokenloom
from tokenloom.testing import prefers, scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import SamplerSuite
from tokenloom_samplers import BanPhrases

VOCAB = toy_vocab()


class TestConformance(SamplerSuite):
    @pytest.fixture(autouse=True, params=["no_repeat_ngram:2", 'ban_phrases:["e", "n o"]'])
    def each_sampler(self, request):
        self.sampler = request.param


def writer(*texts):
    return scripted_model(VOCAB, writes(VOCAB, *texts))


@pytest.mark.parametrize(
    ("chain", "prompt", "text"),
    [
        ("no_repeat_ngram:1", ">", "xyz"),
        ("no_repeat_ngram:2", ">", "xxyxz"),
        ("no_repeat_ngram:2", "xx>", "xyxz"),
        ("no_repeat_ngram:2:prompt=false", "xx>", "xxyxz"),
    ],
)
def test_no_repeat_ngram(chain, prompt, text):
    model = scripted_model(VOCAB, prefers(VOCAB, "x", "y", "z"))
    assert model.generate(prompt, samplers=f"{chain},greedy", max_tokens=len(text)).text == text


def test_a_banned_token_is_not_forced_and_the_text_is_spelt_another_way():
    result = writer("?").generate(">", grammar="llg:regex:red,red", samplers="no_repeat_ngram:1,greedy")
    assert (result.text, result.complete) == ("red,red", True)
    assert len(set(result.tokens)) == len(result.tokens)


@pytest.mark.parametrize(
    "grammar", [None, 'root ::= "it is very " ("good" | "nice") "."', r"llg:regex:it is very (good|nice)\."]
)
def test_a_banned_phrase_is_never_streamed(grammar):
    stream = writer("it is very good.", "it is very nice.").stream(
        ">", ban_phrases="very good", grammar=grammar
    )
    assert "".join(event.text for event in stream) == stream.result.text == "it is very nice."
    assert stream.result.complete
    assert stream.result.stats.rewinds > 1  # The model tries other spellings of the word first.


@pytest.mark.parametrize(
    ("ban", "text"),
    [
        (BanPhrases(phrases="very good", rewind="phrase"), "a red one"),
        (BanPhrases(phrases="very good"), "a very nice one"),
        (BanPhrases(phrases="VERY GOOD"), "a very good one"),
        (BanPhrases(phrases="VERY GOOD", ignore_case=True), "a very nice one"),
    ],
)
def test_phrase_options(ban, text):
    model = writer("a very good one", "a red one", "a very nice one")
    assert model.generate(">", samplers=[ban, "greedy"]).text == text


def test_a_phrase_whose_character_spans_tokens():
    stream = writer("a 🦊!", "a red!").stream(">", ban_phrases="🦊")
    assert "".join(event.text for event in stream) == "a red!"


def test_the_start_of_a_phrase_is_released_at_the_end():
    assert writer("is very").generate(">", ban_phrases="very good").text == "is very"


def test_a_grammar_that_needs_the_phrase_is_an_error():
    with pytest.raises(tokenloom.GenerationError, match="ban_phrases leaves no way"):
        writer("?").generate(">", grammar="llg:regex:very good", ban_phrases="very good")


def test_no_phrase_survives_random_output():
    choices = random.Random(0)
    model = scripted_model(VOCAB, lambda tokens: [0.0] * VOCAB.size)
    for seed in range(30):
        phrases = ["".join(choices.choices("abc", k=choices.randint(2, 4))) for _ in range(3)]
        ban = BanPhrases(phrases=phrases, rewind=choices.choice(["word", "phrase"]))
        result = model.generate(">", grammar="llg:regex:[a-d]{30}", samplers=[ban], seed=seed)
        assert result.complete
        assert not any(phrase in result.text for phrase in phrases)


@pytest.mark.parametrize(
    ("grammar", "first", "text"),
    [(None, b"red", "ed one"), ("llg:regex:e+d", b"red", "ed"), ("llg:regex:[0-9]", b"r", "0")],
)
def test_healing_lets_a_token_span_the_prompts_end(grammar, first, text):
    result = writer("red one").generate(">r", token_healing=True, grammar=grammar, samplers="greedy")
    assert (VOCAB.pieces[result.tokens[0]], result.text, result.complete) == (first, text, True)


@pytest.mark.parametrize("prompt", [">", "><|tool|>"])
def test_a_sole_token_or_a_control_token_is_not_healed(prompt):
    model = scripted_model(VOCAB, prefers(VOCAB, "x"))
    assert model.generate(prompt, token_healing=True, max_tokens=2).text == "xx"


def test_healing_a_trailing_space_on_a_real_model(model):
    options = {"samplers": "greedy", "max_tokens": 1}
    assert model.generate("The capital of France is ", token_healing=True, **options).text == "Paris"
    assert model.generate("The capital of France is ", **options).text != "Paris"
