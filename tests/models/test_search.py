"""Searches on granite-4.0-350m."""

import pytest
from pydantic import BaseModel


class Answer(BaseModel):
    answer: int


PENS = "Ann has 3 times as many pens as Bo. Bo has 14. How many have they together?"


@pytest.mark.parametrize(("grammar", "text"), [(Answer, '{"answer":56}'), ("root ::= [0-9]+", "56")])
def test_the_grammar_is_filled_with_the_free_answer(granite, user, grammar, text):
    reply = granite.chat(user(PENS), grammar=grammar, search="free_first", temperature=0, max_tokens=300)
    assert "56" in reply.reasoning
    assert "".join(reply.content.split()) == text
