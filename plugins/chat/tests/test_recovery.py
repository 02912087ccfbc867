import itertools
import json

import pytest
from pydantic import BaseModel, Field, field_validator

import tokenloom

USER = [{"role": "user", "content": "Hi"}]


class Part(BaseModel):
    n: int = Field(description="an even number")

    @field_validator("n")
    @classmethod
    def even(cls, n):
        if n % 2:
            raise ValueError("it is odd")
        return n


class Order(BaseModel):
    parts: list[Part | bool] = Field(description="what was ordered")


def order(n):
    return f'{{"parts": [{{"n": {n}}}]}}'


def test_a_retry_shows_the_model_its_answer_and_the_validators_message(writer):
    model = writer("json", order(1), order(3), order(4))
    reply = model.chat(USER, grammar=Order, retries=2)
    assert reply.value.parts == [Part(n=4)]
    assert order(3) in reply.prompt and "at /parts/0/n: Value error, it is odd" in reply.prompt
    with pytest.raises(tokenloom.InvalidValueError) as caught:
        model.chat(USER, grammar=Order, retries=1)
    assert (caught.value.text, caught.value.pointer) == (order(3), "/parts/0/n")
    with pytest.raises(tokenloom.OptionError, match="streamed"):
        model.chat(USER, grammar=Order, retries=1, stream=True)


def test_field_descriptions_go_into_the_prompt_unless_turned_off(writer):
    model = writer("json", order(2))
    listed = "Fields:\n- parts: what was ordered\n- parts.n: an even number\n\nHi<eos>"
    assert listed in model.chat(USER, grammar=Order, describe_fields=True).prompt
    for grammar in (Order, Order.model_json_schema(), {"name": "x", "schema": Order.model_json_schema()}):
        assert listed in model.chat(USER, grammar=grammar).prompt
    assert "Fields" not in model.chat(USER, grammar=Order, describe_fields=False).prompt
    assert "Fields" not in model.chat([{"role": "system", "content": "Hi"}], grammar=Order).prompt
    assert model.chat(USER, grammar='start ::= "a"', grammar_root="start").content == "a"
    assert USER == [{"role": "user", "content": "Hi"}]
    with pytest.raises(tokenloom.OptionError, match="needs a schema or a type"):
        model.chat(USER, describe_fields=True)


def test_a_definition_is_described_once_however_many_ways_lead_to_it(writer):
    links = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 300} for n in range(3)}
    last = {"type": "object", "properties": {"n": {"description": "How many"}}}
    schema = json.dumps({"$ref": "#/$defs/d0", "$defs": {**links, "d3": last}})
    reply = writer("json", "{}").chat(USER, grammar=f"gbnf:json:{schema}", describe_fields=True)
    assert "Fields:\n- n: How many\n\nHi<eos>" in reply.prompt


def test_chat_many_is_lazy_and_ordered_with_errors_in_place(writer):
    model = writer("json", order(2), order(1), order(6))
    second_turn = [*USER, {"role": "assistant", "content": "Yes?"}, *USER]
    conversations = itertools.chain([USER, "no messages", second_turn], itertools.repeat(USER))
    good, bad, refused = itertools.islice(model.chat_many(conversations, grammar=Order), 3)
    assert good.value.parts == [Part(n=2)]
    assert (type(bad), type(refused)) == (tokenloom.OptionError, tokenloom.InvalidValueError)
    assert max(len(set(batch.slots)) for batch in model.backend.batches) > 1
    (mended,) = model.chat_many([second_turn], grammar=Order, retries=1)
    assert mended.value.parts == [Part(n=6)]
