"""A ban is about the result's text, which is not the tokens' where there are thoughts or a healed prompt."""

import pytest

import tokenloom
from tokenloom.testing import prefers, scripted_model, toy_vocab, writes

TOY = toy_vocab()
WITH_MARKERS = tokenloom.Vocab.from_pieces([*TOY.pieces[256:-2], "<think>", "</think>"])
either_vocab = pytest.mark.parametrize("vocab", [TOY, WITH_MARKERS], ids=["spelt markers", "marker tokens"])


def run(vocab, *texts, prompt=">", after=">", **options):
    model = scripted_model(vocab, writes(vocab, *texts, after=after))
    stream = model.stream(prompt, **{"samplers": "greedy", "max_tokens": 60, **options})
    assert "".join(event.text for event in stream) == stream.result.text
    return stream.result


@either_vocab
@pytest.mark.parametrize(
    "between", ["<think>x</think>", "<think></think>", "<think>a</think><think>b</think>"]
)
@pytest.mark.parametrize("rewind", ["word", "phrase"])
def test_thoughts_do_not_hide_a_phrase(vocab, between, rewind):
    chain = f'ban_phrases:["very good"]:rewind={rewind},greedy'
    texts = f"very{between} good", f"very{between} nice", "red"
    result = run(vocab, *texts, samplers=chain, reasoning_budget=-1)
    assert result.text in ("very nice", "red")


def test_thoughts_are_streamed_while_a_phrase_is_open():
    model = scripted_model(TOY, writes(TOY, "very<think>one two three one two three</think> nice"))
    stream = model.stream(">", ban_phrases="very good", reasoning_budget=-1, drafter="none")
    next(event for event in stream if event.channels)
    assert stream.controls["reasoning_budget"].force()


@either_vocab
def test_a_phrase_is_banned_in_thoughts_but_not_in_their_markers(vocab):
    texts = "<think>I think</think>yes", "<think>I say</think>yes"
    result = run(vocab, *texts, ban_phrases="think", reasoning_budget=-1)
    assert (result.channels["reasoning"], result.text) == ("I say", "yes")


@either_vocab
@pytest.mark.parametrize("ban", [{"ban_phrases": "think"}, {"samplers": "no_repeat_ngram:1,greedy"}])
def test_the_end_that_a_budget_forces_is_not_banned(vocab, ban):
    model = scripted_model(vocab, prefers(vocab, *"123456"))
    options = {"reasoning_budget": 2, "reasoning_budget_message": " I think", "reasoning_reserve": 0}
    result = model.generate("<think> I think</think><think>", max_tokens=12, **options, **ban)
    assert result.channels["reasoning"] in ("11 I think", "12 I think")
    assert result.text.isdigit()


@pytest.mark.parametrize("ending", [{}, {"max_tokens": 2}, {"grammar": "llg:regex:a[<b]"}])
def test_a_phrase_that_ends_in_what_could_be_a_marker(ending):
    result = run(TOY, "a<", "ab", ban_phrases="a<", reasoning_budget=-1, **ending)
    assert result.text.startswith("a")
    assert "a<" not in result.text


def test_only_the_phrase_is_taken_back_from_text_that_was_held():
    assert run(TOY, "<no", "<ok", ban_phrases="no", reasoning_budget=-1).text == "<ok"


@pytest.mark.parametrize(
    "ban", [{"ban_phrases": "very"}, {"ban_phrases": "very good"}, {"samplers": "no_repeat_ngram:1,greedy"}]
)
def test_the_healed_end_of_the_prompt_is_not_output(ban):
    assert run(TOY, "very good", prompt="very>very", token_healing=True, **ban).text == " good"


class Shouts(tokenloom.Sampler):
    def route(self, context):
        return Shouting()


class Shouting:
    """A router with no `copy`, and with bytes that no token had."""

    def feed(self, data):
        return [("text", data.upper())]

    def holding(self):
        return False

    def flush(self):
        return []


def test_a_ban_reads_what_any_router_gives():
    assert run(TOY, "a red", "a blue", samplers=[Shouts(), "greedy"], ban_phrases="RED").text == "A BLUE"
