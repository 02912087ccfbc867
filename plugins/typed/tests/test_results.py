import json
import math
from datetime import date

import numpy as np
import pytest
from pydantic import BaseModel

import tokenloom
from tokenloom.cli.main import main
from tokenloom.testing import random_logits, scripted_model, toy_vocab, writes
from tokenloom_typed.confidence import value_spans

VOCAB = toy_vocab()


class Visit(BaseModel):
    name: str
    day: date


def test_value_spans():
    text = '{"a/b": [1, {"c": "x\\"]"}], "d": null, "e": [tr'
    spans = {pointer: text[start:end] for pointer, start, end in value_spans(text)}
    assert spans == {
        "/a~1b/0": "1",
        "/a~1b/1/c": '"x\\"]"',
        "/a~1b/1": '{"c": "x\\"]"}',
        "/a~1b": '[1, {"c": "x\\"]"}]',
        "/d": "null",
    }


def test_a_field_where_the_grammar_overruled_the_model_is_doubtful(caplog):
    model = scripted_model(VOCAB, writes(VOCAB, '{"name": "ü🦊", "day": "some day"}'))
    result = model.generate(">", grammar=Visit, confidence=True, samplers="greedy")
    name, day = (result.notes["confidence"][pointer] for pointer in ("/name", "/day"))
    assert result.text[slice(*name["span"])] == '"ü🦊"'
    assert (name["doubtful"], day["doubtful"]) == (False, True)
    assert (name["logprob"], name["allowed_mass"], day["allowed_mass"]) == pytest.approx((0, 1, 0), abs=1e-6)
    assert day["logprob"] < -50
    assert "at /day:" in caplog.text


def test_a_guess_that_the_grammar_allows_is_doubtful_too():
    logits = np.full(VOCAB.size, -99, np.float32)
    logits[list(b"0123456789")] = 0
    model, schema = scripted_model(VOCAB, lambda _: logits), {"type": "integer", "minimum": 10, "maximum": 99}
    field = model.generate(">", grammar=schema, confidence=True, seed=1).notes["confidence"][""]
    assert (field["confidence"], field["allowed_mass"]) == pytest.approx((0.01, 0.9), abs=1e-4)
    assert field["doubtful"]


def test_confidence_needs_json():
    with pytest.raises(tokenloom.OptionError, match="need a JSON Schema or a type"):
        scripted_model(VOCAB, None).generate(">", confidence=True)


def test_a_string_that_loops_is_ended_with_a_reason():
    model = scripted_model(VOCAB, writes(VOCAB, '{"name": "' + "one two three " * 99))
    result = model.generate(">", grammar=Visit, samplers="greedy", max_tokens=120)
    assert result.complete
    assert 90 < len(result.value.name) < 120
    assert [note["reason"] for note in result.notes["ended_loops"]] == ["the string repeated itself"]
    assert not model.generate(">", grammar=Visit, samplers="greedy", max_tokens=120, end_loops=False).complete


def test_a_trace_names_the_stage_that_ends_loops_and_a_chain_may_place_it():
    model = scripted_model(VOCAB, writes(VOCAB, '{"name": "Ann", "day": "2026-01-02"}'))

    def stages(**options):
        events = model.generate(">", grammar=Visit, trace=True, **options).events
        return next([cut.stage for cut in event.trace] for event in events if event.trace)

    assert stages(samplers="greedy") == ["grammar", "end_loops", "greedy"]
    assert stages(samplers="top_k:5,end_loops,greedy") == ["grammar", "top_k", "end_loops", "greedy"]
    with pytest.raises(tokenloom.OptionError, match="end_loops is given in samplers too"):
        stages(samplers="end_loops", end_loops=False)


def test_a_long_string_that_does_not_loop_is_left_alone():
    text = json.dumps({"name": " ".join(f"the number is {n}" for n in range(40)), "day": "2026-01-02"})
    assert scripted_model(VOCAB, writes(VOCAB, text)).generate(">", grammar=Visit).text == text


@pytest.mark.parametrize("backend", [{}, {"n_batch": 2}, {"trim_obstacle": "recurrent"}], ids=str)
def test_score_equals_token_by_token_evaluation(backend):
    script, labels = random_logits(VOCAB), ["yes", "no", "very good é", "very", *"0123456"]

    def logprob(label):
        tokens, total = VOCAB.tokenize("x" * 40), 0
        for token in VOCAB.tokenize(label):
            logits = script(tokens).astype(np.float64)
            total += logits[token] - np.logaddexp.reduce(logits)
            tokens.append(token)
        return total

    scores = scripted_model(VOCAB, script, **backend).score("x" * 40, labels)
    assert scores.logprobs == pytest.approx({label: logprob(label) for label in labels}, abs=1e-4)
    assert sum(scores.probabilities.values()) == pytest.approx(1)
    assert scores.mass == pytest.approx(sum(map(math.exp, scores.logprobs.values())))


def test_labels_share_one_prompt_pass_and_their_batches():
    model = scripted_model(VOCAB, random_logits(VOCAB), n_slots=8)
    model.score("x" * 200, [f"label {n}" for n in range(8)])
    sizes = [len(batch.tokens) for batch in model.backend.batches]
    assert sizes[0] == 200 and len(sizes) <= 3 and sum(sizes[1:]) < 60


def test_choose_weighs_whole_labels_where_greedy_decoding_would_not():
    """ "x" starts likelier, but goes on in many ways, of which the label is only one."""

    def script(tokens):
        logits = np.full(VOCAB.size, -30.0)
        wanted = {ord("\n"): {ord("x"): 0.6, ord("y"): 0.4}, ord("x"): dict.fromkeys(b"1234", 0.25)}
        for token, probability in wanted.get(tokens[-1], {VOCAB.eos: 1}).items():
            logits[token] = math.log(probability)
        return logits

    scores = scripted_model(VOCAB, script).choose([{"role": "user", "content": "?"}], ["x1", "y", "x"])
    assert scores.probabilities == pytest.approx({"x1": 0.15 / 0.55, "y": 0.4 / 0.55, "x": 0}, abs=1e-5)
    assert (scores.best, scores.mass) == ("y", pytest.approx(0.55))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a", ""], "label 1 is empty"),
        (["a", "a"], "'a' is given twice"),
        ([], "1 to"),
        ("ab", "a list"),
        (["x" * 99], "no room"),
    ],
)
def test_bad_labels(labels, cause):
    with pytest.raises(tokenloom.OptionError, match=cause):
        scripted_model(VOCAB, random_logits(VOCAB), n_ctx=64).score("x", labels)


def test_scores_of_a_real_model(model, model_file, capsys):
    scores = model.score("The capital of France is", [" Paris.", " a banana."])
    events = model.generate("The capital of France is", samplers="greedy", max_tokens=2, logprobs=0).events
    assert "".join(event.text for event in events) == scores.best == " Paris."
    assert scores.logprobs[" Paris."] == pytest.approx(sum(event.logprob for event in events), abs=0.3)
    assert main(["choose", "-m", str(model_file), "-p", "Which?", "blue,red"]) == 2
    assert "two labels or more" in capsys.readouterr().err
    assert main(["choose", "-m", str(model_file), "-t", "1", "-p", "Say only: blue", "blue", "qzx"]) == 0
    assert capsys.readouterr().out.splitlines()[0].endswith("\tblue")


def test_choose_asks_for_no_thoughts():
    template = "{{ messages[0].content }}{{ '!' if enable_thinking is false else '?' }}"

    def script(tokens):
        liked = "y" if VOCAB.detokenize(tokens).endswith(b"!") else "n"
        return 5.0 * (np.arange(VOCAB.size) == VOCAB.tokenize(liked)[0])

    model, messages = scripted_model(VOCAB, script), [{"role": "user", "content": "Well"}]
    labels = {"y": True, "n": False}
    assert model.choose(messages, labels.keys(), chat_template=template).best == "y"
    assert model.choose(messages, labels, chat_template=template, enable_thinking=True).best == "n"


def test_free_text_before_a_trigger_is_not_scored_as_a_value():
    pytest.importorskip("tokenloom_lazy")
    model = scripted_model(VOCAB, writes(VOCAB, '12 is it: {"a": 3}'))
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    result = model.generate(">", grammar=schema, grammar_triggers="{", confidence=True, samplers="greedy")
    assert (result.value, result.notes["confidence"]) == ({"a": 3}, {})
