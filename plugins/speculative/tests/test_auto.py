import json
import random

import pytest

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab, writes
from tokenloom_speculative import DraftModel
from tokenloom_speculative.costs import PassCosts

VOCAB = toy_vocab()
WORDS = ["the", "a", "is", "and", "one", "two", "three", "red", "green", "blue", "very", "nice"]
PARAGRAPH = " ".join(random.Random(0).choices(WORDS, k=150))
CURVES = {"flat": lambda n: 1.0, "cpu": lambda n: 0.6 + 0.4 * n, "no gain from batches": lambda n: 1.0 * n}


class Clock:
    """Makes each pass of a scripted model take the time that a cost curve gives it."""

    def __init__(self, monkeypatch, model, curve):
        self.now, decode = 0.0, model.backend.decode

        def timed(tokens, slots, positions, wanted):
            self.now += curve(len(tokens)) if positions[0] else 0
            return decode(tokens, slots, positions, wanted)

        monkeypatch.setattr(model.backend, "decode", timed)
        monkeypatch.setattr("tokenloom.loop.scheduler.time", self)

    def perf_counter(self):
        return self.now


@pytest.mark.parametrize(
    ("curve", "most_time"), [("flat", 0.15), ("cpu", 0.6), ("no gain from batches", 1.05)]
)
def test_copying_a_paragraph_gains_what_the_machine_allows(monkeypatch, curve, most_time):
    edited = PARAGRAPH[:300] + PARAGRAPH[300:].replace("red", "good", 1)
    model = scripted_model(VOCAB, writes(VOCAB, edited))
    clock = Clock(monkeypatch, model, CURVES[curve])
    result = model.generate(f"{PARAGRAPH}>")
    assert result.text == edited
    assert clock.now < most_time * len(result.tokens)
    assert result.stats.accepted <= result.stats.drafted


def test_drafting_stops_where_guesses_fail(monkeypatch):
    model = scripted_model(VOCAB, random_logits(VOCAB))
    clock = Clock(monkeypatch, model, CURVES["cpu"])
    model.generate(PARAGRAPH, grammar="llg:regex:[a-c\n]*", seed=0, max_tokens=400, ignore_eos=True)
    assert clock.now < 1.03 * 400


def replaying_curve():
    """Like CUDA's: a new shape is slow, as is its second pass, and from the third it is replayed."""
    sizes = []

    def curve(size):
        sizes.append(size)
        return (1.0 if sizes[-3:] == [size] * 3 else 4.0) + 0.1 * size

    return curve


@pytest.mark.parametrize(("copied", "most_time"), [(False, 1.1), (True, 0.3)])
def test_drafts_break_replays_only_for_a_large_gain(monkeypatch, copied, most_time):
    phrases = ["the red one", "a very nice two", "and three", "is green and blue"]
    text = PARAGRAPH if copied else " ".join(random.Random(1).choices(phrases, k=60))
    model = scripted_model(VOCAB, writes(VOCAB, text))
    clock = Clock(monkeypatch, model, replaying_curve())

    def seconds(prompt, **options):
        model.clear_cache()
        began = clock.now
        assert model.generate(prompt, **options).text == text
        return clock.now - began

    for _ in range(3):
        seconds(f"{text}>")
        seconds("Warm up>")
    assert seconds(f"{PARAGRAPH}>") / seconds(f"{PARAGRAPH}>", drafter="none") < most_time


def test_costs_are_learnt_through_drift_and_hiccups():
    costs, choices = PassCosts(), random.Random(0)
    for step in range(400):
        size = choices.choice([1, 1, 4, 16])
        pace = (1 + step / 200) * (20 if step % 50 == 49 else 1)
        costs.record(size, pace * {1: 1, 4: 1.2, 16: 2}[size])
        if step % 50 == 48 and step > 100:
            assert [costs(1), costs(4), costs(16)] == pytest.approx([1, 1.2, 2], rel=0.12)
    assert costs(4) <= costs(8) <= costs(16) <= costs(500)


def test_a_strings_close_and_the_next_key_are_guessed(model, monkeypatch):
    vocab, record = (
        model.vocab,
        {"first_name": "Ingrid Valderrama", "home_town": "Port Ellery", "tier": "gold_member"},
    )
    properties = {key: {"type": "string"} for key in record} | {
        "tier": {"enum": ["gold_member", "plain_member"]}
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(record),
        "additionalProperties": False,
    }
    scripted = scripted_model(vocab, writes(vocab, json.dumps(record)))
    Clock(monkeypatch, scripted, CURVES["flat"])
    prompt = "Meet Ingrid Valderrama. She is gold and lives in Port Ellery. Who is she>"
    scripted.generate(prompt, grammar=schema)  # It learns that batches are free here.
    scripted.backend.batches.clear()
    events = list(scripted.stream(prompt, grammar=schema))
    assert json.loads("".join(event.text for event in events)) == record
    assert {'",', ' "'} <= {event.text for event in events if event.origin == "drafted"}
    across = [
        batch for batch in scripted.backend.batches if b'", "home_town": "' in vocab.detokenize(batch.tokens)
    ]
    assert across and not all(across[0].wanted)


def test_a_draft_is_cut_where_the_grammar_refuses():
    model = scripted_model(VOCAB, writes(VOCAB, "7,8,9,1"))
    model.generate("7,8,9,oops>", grammar="llg:regex:[0-9,]+", drafter="longest_match:8:min_bytes=1")
    assert bytes(model.backend.batches[1].tokens) == b"7,8,9,"


@pytest.mark.parametrize("grammar", [None, "llg:regex:(red|green) and [a-z ]{9}"])
def test_a_draft_model_that_agrees_is_always_accepted(grammar):
    target, draft = (scripted_model(VOCAB, random_logits(VOCAB)) for _ in range(2))
    options = {"samplers": "greedy", "max_tokens": 20, "grammar": grammar}
    result = target.generate("x", draft_model=draft, **options)
    assert result.tokens == target.generate("x", drafter="none", **options).tokens
    assert result.stats.accepted == result.stats.drafted > 0


def test_a_draft_model_from_a_file(model, model_file):
    options = {"samplers": "greedy", "max_tokens": 8}
    result = model.generate("One, two, three,", drafter=DraftModel(model=str(model_file)), **options)
    assert result.text == " four, five, six, seven,"
    assert result.stats.accepted >= 4


def test_a_draft_model_with_another_vocabulary_is_refused(model, tiny_model):
    with pytest.raises(tokenloom.OptionError, match="vocabulary has 260 tokens"):
        model.generate("Hi", draft_model=tiny_model("llama"))
    other = tokenloom.Vocab.from_pieces(["zz"])
    with pytest.raises(tokenloom.OptionError, match="token 256 is b'zz', not b'the'"):
        scripted_model(VOCAB, random_logits(VOCAB)).generate("x", draft_model=scripted_model(other, None))
    with pytest.raises(tokenloom.OptionError, match="draft model: cannot read"):
        model.generate("Hi", draft_model="absent.gguf")
