import json
import random

import pytest

import tokenloom
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab, writes
from tokenloom_speculative import DraftModel
from tokenloom_speculative.costs import PassCosts
from tokenloom_speculative.recall import MOST_TOKENS, Recall
from tokenloom_speculative.text_index import TextIndex

VOCAB = toy_vocab()
WORDS = ["the", "a", "is", "and", "one", "two", "three", "red", "green", "blue", "very", "nice"]
PARAGRAPH = " ".join(random.Random(0).choices(WORDS, k=150))
CURVES = {"flat": lambda n: 1.0, "cpu": lambda n: 0.6 + 0.4 * n, "no gain from batches": lambda n: 1.0 * n}


class Clock:
    """Makes each pass of a scripted model take the time that a cost curve gives it."""

    def __init__(self, monkeypatch, model, curve):
        self.now, decode = 0.0, model.backend.decode

        def timed(tokens, slots, positions, *rest):
            # A prompt is free, but the curve sees its shape.
            self.now += curve(len(tokens)) * (positions[0] > 0)
            return decode(tokens, slots, positions, *rest)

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


@pytest.mark.parametrize("slow_passes", [1, 2])
def test_a_slow_start_does_not_end_drafting(slow_passes):
    costs = PassCosts()
    for _ in range(slow_passes):
        costs.record(34, 20.0)
    costs.record(1, 0.02)
    assert costs(32) < 20
    for _ in range(300):
        costs.record(1, 0.02)
    assert costs(32) < 12.5


def test_a_busy_start_does_not_make_drafts_look_free():
    costs = PassCosts()
    for size, seconds in [(34, 1.8), *[(1, 0.15)] * 7, (8, 0.07), (1, 0.02), *[(8, 0.07), (12, 0.1)] * 5]:
        costs.record(size, seconds)
    assert [costs(8), costs(12)] == pytest.approx([3.5, 5], rel=0.15)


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
    # It learns that batches are free here.
    for grammar in (None, schema):
        scripted.generate(prompt, grammar=grammar)
    scripted.backend.batches.clear()
    events = list(scripted.stream(prompt, grammar=schema))
    assert json.loads("".join(event.text for event in events)) == record
    assert {'",', ' "'} <= {event.text for event in events if event.origin == "drafted"}
    across = [
        batch for batch in scripted.backend.batches if b'", "home_town": "' in vocab.detokenize(batch.tokens)
    ]
    assert across and not all(across[0].wanted)


@pytest.mark.parametrize(
    ("value", "kind", "rest"), [("Kingsferry United", "string", "ferry United"), (2718, "integer", "718")]
)
def test_a_value_is_copied_from_the_last_word_that_starts_like_it(model, monkeypatch, value, kind, rest):
    schema = {"type": "object", "properties": {"x": {"type": kind}}, "required": ["x"]}
    scripted = scripted_model(model.vocab, writes(model.vocab, json.dumps({"x": value})))
    Clock(monkeypatch, scripted, CURVES["flat"])
    prompt = "Knowledge ends in 2025. Kingsferry United had 2718 fans in the UK, up by 12>"
    events = scripted.stream(prompt, grammar=schema)
    assert rest[:3] in "".join(event.text for event in events if event.origin == "drafted")


def test_free_text_is_drafted_from_what_last_followed_a_token(monkeypatch):
    model = scripted_model(VOCAB, writes(VOCAB, " two a blue"))
    Clock(monkeypatch, model, CURVES["flat"])
    model.generate(f"{PARAGRAPH}>", grammar="llg:regex:[a-z ]{40}")  # It learns that batches are free here.
    model.clear_cache()
    events = model.stream("one a red and very nice a blue>")
    assert [event.text for event in events if event.origin == "drafted"] == [" blue"]


def test_drafts_grow_past_31_tokens_only_after_a_long_one_was_right(monkeypatch):
    model = scripted_model(VOCAB, writes(VOCAB, PARAGRAPH))
    Clock(monkeypatch, model, CURVES["flat"])
    for _ in range(3):
        model.clear_cache()
        model.backend.batches.clear()
        model.generate(f"{PARAGRAPH}>")
    first, *later = [len(batch.tokens) - 1 for batch in model.backend.batches[1:] if len(batch.tokens) > 1]
    assert first <= 31 < max(later)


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


@pytest.mark.parametrize("m", [1, 2, 3])
def test_a_draft_model_goes_on_after_a_dead_end(m):
    seats = ["x1", "x2", "y1"]
    seat = {"type": "string", "pattern": "^[xy][12]$"}
    grammar = {"type": "array", "items": seat, "minItems": 3, "uniqueItems": True}
    script = writes(VOCAB, '["x1", "x2", "x1"]', json.dumps(seats))
    target, draft = scripted_model(VOCAB, script), scripted_model(VOCAB, script)
    result = target.generate(">", grammar=grammar, samplers="greedy", drafter=DraftModel(model=draft, m=m))
    assert result.value == seats and result.stats.rewinds
    assert "drafter" not in result.notes


def test_a_draft_model_stops_at_m_inside_a_value_that_may_be_rewound():
    script = writes(VOCAB, json.dumps([PARAGRAPH[:200]]))
    target, draft = scripted_model(VOCAB, script), scripted_model(VOCAB, script)
    grammar = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    result = target.generate(">", grammar=grammar, samplers="greedy", draft_model=draft)
    assert result.value == [PARAGRAPH[:200]]
    assert 0 < len(draft.backend.batches) <= len(result.tokens)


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


def test_an_earlier_output_is_drafted_until_the_cache_is_cleared(monkeypatch):
    text = bytes(random.Random(0).choices(b"cdfghjklmpqsuvwxz", k=200)).decode()
    model = scripted_model(VOCAB, writes(VOCAB, text))
    Clock(monkeypatch, model, CURVES["cpu"])
    first, second = (model.generate(prompt).stats.accepted for prompt in ("one>", "two>"))
    model.clear_cache()
    assert (first < 10, second > 150, model.generate("three>").stats.accepted < 10) == (True, True, True)


def test_what_is_recalled_has_a_bound():
    recall = Recall(VOCAB)
    for seed in range(5):
        recall.add(latest := random.Random(seed).choices(range(97, 123), k=MOST_TOKENS // 3))
    assert len(recall.index.text) <= MOST_TOKENS + 20
    assert recall.index.text.endswith(bytes(latest))


@pytest.mark.parametrize(
    "wrap", [str, lambda text: {"type": "content", "content": [{"type": "text", "text": text}]}]
)
def test_a_prediction_is_drafted_on_both_sides_of_a_change(monkeypatch, wrap):
    model = scripted_model(VOCAB, writes(VOCAB, PARAGRAPH))
    Clock(monkeypatch, model, CURVES["cpu"])
    result = model.generate(">", prediction=wrap(f"{PARAGRAPH[:300]} odd {PARAGRAPH[320:]}"))
    assert (result.text, result.stats.passes < 30) == (PARAGRAPH, True)


def test_a_prediction_that_no_drafter_reads_is_noted():
    model = scripted_model(VOCAB, writes(VOCAB, "a"))
    assert model.generate(">", prediction="a", drafter="none").notes["prediction"].startswith("not used")
    with pytest.raises(tokenloom.OptionError, match="prediction: expected text"):
        model.generate(">", prediction={"type": "content"})


@pytest.mark.parametrize("drafter", ["auto", "longest_match"])
def test_rewinds_do_not_index_the_text_again(monkeypatch, drafter):
    indexed, extend = [], TextIndex.extend
    monkeypatch.setattr(TextIndex, "extend", lambda self, new: indexed.append(len(new)) or extend(self, new))
    model = scripted_model(VOCAB, prefers(VOCAB, " very", " good", " nice"))
    result = model.generate(
        PARAGRAPH, ban_phrases=["very very"], max_tokens=200, drafter=drafter, temperature=0
    )
    assert result.stats.rewinds > 90
    assert sum(indexed) < 1200


def test_a_grammar_keeps_the_replay_by_padding(monkeypatch):
    values = random.Random(0).choices(["zq", "kwv", "jxu", "fmp"], k=12)
    record = json.dumps({f"key_{index}": value + str(index) for index, value in enumerate(values)})
    properties = {key: {"type": "string"} for key in json.loads(record)}
    schema = {
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
        "type": "object",
    }
    model = scripted_model(VOCAB, writes(VOCAB, record))
    clock = Clock(monkeypatch, model, replaying_curve())

    def seconds(**options):
        model.clear_cache()
        began = clock.now
        assert model.generate(">", **options).text == record
        return clock.now - began

    for _ in range(3):
        seconds()
        seconds(grammar=schema)
    assert seconds(grammar=schema) < 0.8 * min(
        seconds(drafter="none"), seconds(grammar=schema, drafter="none")
    )
    seconds(grammar=schema)
    assert sum(len(batch.tokens) == 16 for batch in model.backend.batches[-30:]) > 25


def test_the_schemas_next_key_is_drafted_where_the_order_is_free(monkeypatch):
    value = {"quantity": 1, "warehouse": 2, "zone_code": 3, "batch_label": 4}
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in value}}
    model = scripted_model(VOCAB, writes(VOCAB, json.dumps(value)))
    Clock(monkeypatch, model, CURVES["cpu"])
    result = model.generate(">", grammar=schema)
    assert result.value == value and result.stats.passes < len(result.tokens) / 2
