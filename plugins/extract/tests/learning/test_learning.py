import asyncio
import datetime
import random
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel
from scripted_extraction import answering, quoted

import tokenloom
from tokenloom_extract import (
    AmbiguousValueError,
    Ungrounded,
    aextract,
    evaluate,
    extract,
    extract_many,
    learn,
)
from tokenloom_extract.learning import learner


class Order(BaseModel):
    code: str | None = None
    count: int | None = None


def test_it_finds_what_the_model_alone_does_not(pupil, orders):
    model, text = pupil(), "send 77 of ZQXW soon"
    assert extract(model, text, Order).value == Order()
    found = extract(model, text, Order, learned=learn(model, orders(8), Order))
    assert found.value == Order(code="ZQXW", count=77)
    assert quoted(found, text) == {"/code": "ZQXW", "/count": "77"}
    assert all(0.8 < chance < 1 for chance in found.confidence.values())


def test_a_text_that_it_is_sure_of_takes_one_pass(pupil, orders):
    model = pupil()
    learned = learn(model, orders(12), Order)
    model.backend.batches.clear()
    outcomes = extract_many(model, [text for text, _ in orders(5, 1)], Order, learned=learned)
    assert [each.value.model_dump() for each in outcomes] == [values for _, values in orders(5, 1)]
    assert len(model.backend.batches) == 5


def test_it_works_in_asyncio(pupil, orders):
    model = pupil()
    found = asyncio.run(aextract(model, "41 more GHKL please", Order, learned=learn(model, orders(8), Order)))
    assert found.value == Order(code="GHKL", count=41)


def test_a_field_that_no_reviewed_text_has_is_still_found(pupil, orders):
    class Sent(Order):
        city: str | None = None
        gist: Annotated[str, Ungrounded]

    model = pupil(lambda text: {"city": "oslo" if "oslo" in text else None, "gist": "an order"})
    learned = learn(model, orders(10), Sent)
    found = extract(model, "send 12 of BCDF soon to oslo", Sent, learned=learned)
    assert found.value == Sent(code="BCDF", count=12, city="oslo", gist="an order")


def test_a_value_that_the_model_always_makes_up_is_unlearned(pupil, orders):
    class Sent(Order):
        city: str | None = None

    model, text = pupil({"city": "soon"}), "send 12 of BCDF soon"
    reviewed = [each for each in orders(60) if "soon" in each[0]]
    without = extract(model, text, Sent).confidence["/city"]
    found = extract(model, text, Sent, learned=learn(model, reviewed, Sent))
    assert (without > 0.5, found.value.city) == (True, None)


def test_one_reviewed_text_does_not_spoil_a_model_that_is_right(pupil, orders):
    right = {text: {name: str(value) for name, value in values.items()} for text, values in orders(12)}
    model = pupil(lambda text: right.get(text, {}))
    assert evaluate(model, orders(12)[1:], Order, learned=learn(model, orders(1), Order)).f1 == 1


def test_it_learns_lists_and_labels(pupil):
    class Note(BaseModel):
        codes: list[str] = []
        kind: Literal["sum", "word"]

    def note(dice):
        codes = ["".join(dice.sample("BCDFGHKLMNPRST", 3)) for _ in range(dice.randrange(1, 4))]
        kind = dice.choice(["sum", "word"])
        tail = "1040 2275 3981 7760" if kind == "sum" else "lovely weather around here"
        return f"see {' and '.join(codes)} with {tail}", {"codes": codes, "kind": kind}

    dice, model = random.Random(0), pupil()
    learned = learn(model, [note(dice) for _ in range(14)], Note)
    for text, values in [note(dice) for _ in range(6)]:
        assert extract(model, text, Note, learned=learned).value.model_dump() == values


def test_it_learns_the_rows_of_a_table(pupil):
    class Line(BaseModel):
        code: str
        amount: Decimal | None = None

    def bill(dice, count):
        lines = [
            ("".join(dice.sample("BCDFGHKLMNPRST", 4)), f"{dice.randrange(100, 999) / 10:.2f}")
            for _ in range(count)
        ]
        rows = [f"{code}\tsome words\t{amount}" for code, amount in lines]
        return "\n".join(["a bill", "what\tnote\tcost", *rows, "thank you"]), [
            Line(code=a, amount=b) for a, b in lines
        ]

    dice, model = random.Random(0), pupil()
    learned = learn(model, [bill(dice, count) for count in (2, 3, 1, 2, 3, 2)], list[Line])
    text, lines = bill(dice, 5)
    assert extract(model, text, list[Line], learned=learned).value == lines


def test_a_long_text_is_read_in_pieces(pupil, orders):
    model, text = pupil(), "nothing here\n" * 30 + "send 77 of ZQXW soon\n" + "nothing here\n" * 30
    learned = learn(model, orders(12), Order)
    assert extract(model, text, Order, learned=learned, piece_tokens=128).value == Order(
        code="ZQXW", count=77
    )
    assert extract(model, " \n", Order, learned=learned).value == Order()


@pytest.mark.parametrize(
    ("days", "due"),
    [(["2026-04-03", "2026-06-05", "2026-08-07"], 10), (["2026-04-03", "2026-05-06", "2026-08-07"], None)],
)
def test_the_order_of_dates_is_learned_only_if_the_reviewed_texts_agree(pupil, days, due):
    class Visit(BaseModel):
        day: datetime.date | None = None

    model = pupil(lambda text: {"day": text[-10:]})
    texts = ["come on 03/04/2026", "come on 05/06/2026", "come on 07/08/2026"]
    learned = learn(model, [(text, {"day": day}) for text, day in zip(texts, days, strict=True)], Visit)
    if due:
        assert extract(model, "come on 09/10/2026", Visit, learned=learned).value.day.month == due
    else:
        with pytest.raises(AmbiguousValueError):
            extract(model, "come on 09/10/2026", Visit, learned=learned)


def test_values_that_are_not_in_their_text_are_named(pupil, orders, caplog):
    learned = learn(pupil(), [*orders(2), ("send 5 of ABCD", {"code": "WXYZ", "count": 5})], Order)
    assert learned.not_found == [(2, "/code", "WXYZ")]
    assert "/code 'WXYZ' of document 2" in caplog.text


def test_of_many_documents_it_reads_a_sample_that_has_the_rare_field(pupil, orders, monkeypatch):
    monkeypatch.setattr(learner, "MOST_DOCUMENTS", 6)
    reviewed = [(text, {"code": values["code"]}) for text, values in orders(2000)]
    reviewed[1234] = orders(1, 7)[0]
    learned = learn(pupil(), reviewed, Order)
    assert (learned.documents, learned.held_out.fields["count"].due) == (6, 1)


def test_of_two_reviews_of_a_text_the_later_holds(pupil):
    learned = learn(pupil(), [("send ABCD", {"code": "send"}), ("send ABCD", {"code": "gone"})], Order)
    assert (learned.documents, learned.not_found) == (1, [(1, "/code", "gone")])


@pytest.mark.parametrize(
    ("reviewed", "message"),
    [
        ([], "at least one document"),
        ([(" ", {})], "at least one document"),
        ("text", "expected pairs"),
        (["text"], "document 0: expected a text or a path and its values"),
        ([(5, {})], "document 0: text: expected a text or a file"),
        ([("a", {}), ("b", {"cod": "b"})], "document 1: .*code"),
        ([("a", {"count": "many"})], "/count: expected a whole number"),
        ([("a", {"code": ["a"]})], "/code: expected a single value"),
        ([("a", ["a"])], "expected the fields code, count"),
    ],
)
def test_bad_reviews_are_named(pupil, reviewed, message):
    with pytest.raises(tokenloom.OptionError, match=message):
        learn(pupil(), reviewed, Order)


def test_a_model_without_hidden_states_extracts_but_cannot_learn(orders):
    assert extract(answering({"code": "AB"}), "send AB", Order).value.code == "AB"
    with pytest.raises(tokenloom.OptionError, match="no hidden states"):
        learn(answering(), orders(2), Order)
