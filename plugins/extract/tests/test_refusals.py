"""No value that is not there, and none that could be another."""

import pickle
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, create_model, model_validator
from scripted_extraction import answering, quoted

import tokenloom
from tokenloom_extract import AmbiguousValueError, ExtractionError, extract, extract_many


def refusal(model, text, shape, **options):
    with pytest.raises(ExtractionError) as caught:
        extract(model, text, shape, **options)
    return caught.value


class Bill(BaseModel):
    payer: str | None = None
    day: date | None = None
    units: int | None = None


@pytest.mark.parametrize(
    ("name", "words", "readings", "option", "choice", "value"),
    [
        ("day", "03/04/2026", {"2026-04-03", "2026-03-04"}, "date_order", "MDY", date(2026, 3, 4)),
        ("units", "1.250", {1250, 1.25}, "decimal_mark", ",", 1250),
    ],
)
def test_two_readings_are_an_error_with_the_other_values(name, words, readings, option, choice, value):
    text, model = f"Ann: {words}", answering({"payer": "Ann", name: words})
    error = pickle.loads(pickle.dumps(refusal(model, text, Bill)))
    assert isinstance(error, AmbiguousValueError) and isinstance(error, tokenloom.InvalidValueError)
    assert (error.pointer, set(error.readings), error.option) == (f"/{name}", readings, option)
    assert all(str(each) in str(error) for each in (name, words, option, *readings))
    assert error.found.value == {"payer": "Ann", "day": None, "units": None}
    assert (quoted(error.found, text)[error.pointer], error.found.confidence[error.pointer]) == (words, 0)
    assert getattr(extract(model, text, Bill, **{option: choice}).value, name) == value


def test_another_date_of_the_text_decides():
    model = answering({"day": "05/06/2026"})
    assert extract(model, "Sent 04/25/2026, due 05/06/2026", Bill).value.day == date(2026, 5, 6)


def test_a_missing_value_beside_an_ambiguous_one_is_no_mere_ambiguity():
    shape = create_model("Due", day=(date, ...), total=(Decimal, ...))
    error = refusal(answering({"day": "03/04/2026"}), "by 03/04/2026", shape)
    assert not isinstance(error, AmbiguousValueError) and error.pointers == ["/day", "/total"]


def test_required_fields_that_the_text_lacks_are_all_named():
    shape = create_model("Sale", payer=(str, ...), total=(Decimal, ...), city=(str, ...))
    model = answering({"payer": None, "total": None, "city": "Oslo"})
    error = refusal(model, "Thanks for order 4471 to Oslo", shape)
    assert error.pointers == ["/payer", "/total"] and "/payer" in str(error) and "/total" in str(error)
    assert error.found.value == {"payer": None, "total": None, "city": "Oslo"}


@pytest.mark.parametrize(
    ("member", "answer", "kept"),
    [
        ({"type": "integer", "maximum": 120}, "150", 150),
        ({"type": "string", "maxLength": 6}, "Alder Print", "Alder Print"),
        ({"type": "array", "items": {"type": "integer"}, "maxItems": 1}, ["150", "7"], [150, 7]),
        ({"type": "string", "format": "ipv6"}, "Alder Print", None),
    ],
)
def test_a_limit_is_never_met_by_another_value_or_a_part(member, answer, kept):
    shape = {"properties": {"it": member}, "required": ["it"]}
    model = answering({"it": answer}, ({"it": "7"}, 0.02), ({"it": "Alder"}, 0.3))
    error = refusal(model, "Alder Print: age 150, room 7", shape)
    assert (error.pointer, error.found.value) == ("/it", {"it": kept})


def test_a_validators_refusal_keeps_the_values():
    class Sums(BaseModel):
        net: Decimal
        gross: Decimal

        @model_validator(mode="after")
        def adds_up(self):
            assert self.net == self.gross, "it does not add up"
            return self

    text = "net 10.00, gross 14.50"
    error = refusal(answering({"net": "10.00", "gross": "14.50"}), text, Sums)
    assert error.pointers == [""] and "does not add up" in error.found.notes[""]
    assert error.found.value == {"net": "10.00", "gross": "14.50"}
    assert quoted(error.found, text) == {"/net": "10.00", "/gross": "14.50"}


@pytest.mark.parametrize(("words", "value"), [("1 250 000", 1250000), ("(120.00)", -120), ("3万", 30000)])
def test_a_number_is_whole_wherever_a_piece_ends(words, value):
    shape = create_model("Sum", sum=(Decimal, Field()))
    model = answering(lambda piece: {"sum": words if words in piece else None})
    texts = [f"{'so ' * count}it is {words} in all{' and on' * 9}" for count in range(4, 16)]
    assert {each.value.sum for each in extract_many(model, texts, shape, piece_tokens=40)} == {value}


def test_a_shape_may_have_as_many_fields_as_the_limit():
    def shape(count):
        return {"properties": {f"f{number}": {"type": "integer"} for number in range(count)}}

    assert extract(answering({"f499": "7"}), "7", shape(500)).value == {"f499": 7}
    with pytest.raises(tokenloom.GrammarError, match="more than 500 fields"):
        extract(answering(), "7", shape(501))
