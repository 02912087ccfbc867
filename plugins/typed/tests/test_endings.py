import json
import math
from datetime import date

import pytest
from pydantic import BaseModel, PastDate

import tokenloom
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab, writes
from tokenloom_typed import type_schema
from tokenloom_typed.loops import MAX_DIGITS

VOCAB = toy_vocab()


class Answer(BaseModel):
    result: float


@pytest.mark.parametrize("grammar", [Answer, Answer.model_json_schema() | {"additionalProperties": False}])
def test_a_number_ends(grammar):
    model = scripted_model(VOCAB, prefers(VOCAB, "3", "}"))
    result = model.generate(">", grammar=grammar, samplers="greedy", layout="line", max_tokens=100)
    assert result.text == f'{{"result": {"3" * MAX_DIGITS}}}'


@pytest.mark.parametrize("engine", ["llg", "gbnf"])
@pytest.mark.parametrize(
    ("wanted", "low", "high"),
    [
        ("1e4" + "0" * 99, None, None),
        ("7e999", None, None),
        ("-7E+999", None, None),
        ("1e-" + "0" * 99, None, None),
        ("0." + "0" * 99, 0, None),
        ("1." + "0" * 99, 1, None),
        ("1." + "0" * 20 + "1", 1, None),
        ("0." + "9" * 99, None, 1),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_number_ends_as_a_double_within_its_bounds(engine, wanted, low, high):
    bounds = {"exclusiveMinimum": low, "exclusiveMaximum": high}
    item = {"type": "number"} | {key: bound for key, bound in bounds.items() if bound is not None}
    grammar = f"{engine}:json_schema:{json.dumps({'type': 'array', 'items': item})}"
    copying, closing = writes(VOCAB, f"[{wanted}]"), prefers(VOCAB, "]")
    model = scripted_model(VOCAB, lambda tokens: copying(tokens) + closing(tokens) / 2)
    (number,) = model.generate(">", grammar=grammar, samplers="greedy", max_tokens=80).value
    assert (-math.inf if low is None else low) < number < (math.inf if high is None else high)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "number"}, "1.5e308"),
        ({"type": "number"}, "0.30000000000000004"),
        ({"type": "number"}, "3.14159265358979323846"),
        ({"type": "number"}, "0.00000000000000000000125"),
        ({"type": "string", "pattern": "^[0-9a-f]+$"}, '"7e99999"'),
    ],
)
def test_other_numbers_are_written_as_they_are(schema, text):
    model = scripted_model(VOCAB, writes(VOCAB, text))
    assert model.generate(">", grammar=schema, samplers="greedy").text == text


def test_no_number_of_a_random_model_fails_its_request():
    for seed in range(40):
        model = scripted_model(VOCAB, random_logits(VOCAB, seed))
        result = model.generate(">", grammar=list[float], seed=seed, max_tokens=60)
        assert all(map(math.isfinite, result.value or ()))


def test_loops_end_for_a_schema():
    model = scripted_model(VOCAB, prefers(VOCAB, "a"))
    result = model.generate(">", grammar={"type": "string"}, samplers="greedy", max_tokens=300)
    assert result.complete and result.notes["ended_loops"]


def test_a_paragraph_that_repeats_is_ended():
    paragraph = "".join(f"Line {number} says so. " for number in range(25))
    model = scripted_model(VOCAB, writes(VOCAB, f'"{paragraph * 9}"'), n_ctx=8192)
    result = model.generate(">", grammar={"type": "string"}, samplers="greedy", max_tokens=5000)
    assert result.value == paragraph * 4


def test_digits_in_a_string_go_on():
    model = scripted_model(VOCAB, prefers(VOCAB, "3"))
    result = model.generate(">", grammar={"type": "string"}, samplers="greedy", max_tokens=60)
    assert result.text.count("3") > MAX_DIGITS


def test_loops_end_for_a_type_that_was_compiled_beforehand():
    model = scripted_model(VOCAB, prefers(VOCAB, "a"))
    grammar = tokenloom.compile_grammar(str, VOCAB, layout="line")
    result = model.generate(">", grammar=grammar, samplers="greedy", max_tokens=300)
    assert result.complete and result.notes["ended_loops"]


def test_a_bound_that_depends_on_today_moves(monkeypatch):
    class Born(BaseModel):
        on: PastDate

    def accepts_in(year):
        class Calendar(date):
            @classmethod
            def today(cls):
                return date(year, 1, 1)

        monkeypatch.setattr(type_schema, "date", Calendar)
        return tokenloom.compile_grammar(Born, VOCAB).accepts('{"on": "2010-05-05"}')

    assert [accepts_in(2000), accepts_in(2020)] == [False, True]
