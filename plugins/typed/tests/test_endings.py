from datetime import date

import pytest
from pydantic import BaseModel, PastDate

import tokenloom
from tokenloom.testing import prefers, scripted_model, toy_vocab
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
