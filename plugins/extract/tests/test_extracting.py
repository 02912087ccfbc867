"""Extraction from a scripted model, which gives the answers that a test tells it to."""

import asyncio
import random
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from itertools import pairwise
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field, create_model, field_validator
from scripted_extraction import VOCAB, answering, model_of, quoted
from typing_extensions import TypedDict

import tokenloom
from tokenloom.testing import random_logits
from tokenloom_extract import Overlapping, Ungrounded, aextract, extract, extract_many
from tokenloom_extract.page.pieces import pieces_of


class Trip(BaseModel):
    origin: str | None = None
    goal: str | None = None
    day: date | None = None
    seats: int | None = None


def test_values_are_copied_then_parsed():
    text = "twenty-one seats to São Paulo on 25/12/2018."
    model = answering({"origin": None, "goal": "São Paulo", "day": "25/12/2018", "seats": "twenty-one"})
    found = extract(model, text, Trip)
    assert found.value == Trip(goal="São Paulo", day=date(2018, 12, 25), seats=21)
    assert quoted(found, text) == {"/goal": "São Paulo", "/day": "25/12/2018", "/seats": "twenty-one"}
    assert found.confidence == pytest.approx(dict.fromkeys(["/origin", *found.spans], 1), abs=0.1)
    assert (found.notes, found.places, found.text) == ({}, {}, text)
    assert asyncio.run(aextract(model, text, Trip)) == found


def test_a_value_that_is_not_in_the_text_is_absent():
    assert extract(answering({"origin": "Oslo", "goal": "Rom"}), "to Rome", Trip).value == Trip()


def test_the_loser_of_an_overlap_gets_its_second_choice():
    model = answering(({"origin": "Rome"}, 0.6), ({"origin": "Oslo"}, 0.4), {"goal": "Rome"})
    found = extract(model, "from Oslo to Rome", Trip)
    assert found.value == Trip(origin="Oslo", goal="Rome")
    assert found.confidence["/origin"] < found.confidence["/goal"] < 1
    between = (found.confidence["/origin"] + found.confidence["/goal"]) / 2
    assert extract(model, "from Oslo to Rome", Trip, min_confidence=between).value == Trip(goal="Rome")


@pytest.mark.parametrize(("kind", "city"), [(str | None, None), (Annotated[str | None, Overlapping], "Rome")])
def test_fields_share_words_only_where_the_user_says_so(kind, city):
    shape = create_model("Place", address=(str, ...), city=(kind, None))
    found = extract(answering({"address": "1 Via Po, Rome", "city": "Rome"}), "at 1 Via Po, Rome", shape)
    assert (found.value.address, found.value.city) == ("1 Via Po, Rome", city)


@pytest.mark.parametrize(
    ("text", "written", "value"),
    [
        ("to 1 High St\r\n  Leeds now", "1 High St Leeds", "1 High St\r\n  Leeds"),
        ("to 1 High St\nLeeds now", "1 High St, Leeds", "1 High St\nLeeds"),
        ("to 1 High St\nLeeds now", "1 High St\nLeeds", "1 High St\nLeeds"),
        ("明日は東京へ行く", "東京", "東京"),
        ('see the "Blue" C:\\bar.', '"Blue" C:\\bar', '"Blue" C:\\bar'),
        ("a <|tool|> b <eos> 🦊", "<eos> 🦊", "<eos> 🦊"),
        ("cafe\u0301 1.50", "cafe", None),
        ("cafe\u0301 1.50", "50", None),
    ],
)
def test_boundaries(text, written, value):
    assert extract(answering({"goal": written}), text, Trip).value.goal == value


class Speed(Enum):
    SLOW = "slow"
    SLOWER = "slow boat"


class Item(BaseModel):
    name: str
    count: int | None = None
    price: Decimal


class Person(BaseModel):
    name: str
    phone: str | None = None


class Order(BaseModel):
    buyer: Person
    seller: Person | None = None
    items: list[Item]
    tags: list[str]
    gifts: list[str]
    speed: Speed
    paid: bool
    stars: Literal[1, 2] | None = None


ORDER_TEXT = "Ann, red, blue\ntea 2 3.50\nbun 3.50\n"
ORDER = {
    "buyer": {"name": "Ann", "phone": None},
    "seller": {"name": None, "phone": None},
    "items": [
        {"name": "tea", "count": "2", "price": "3.50"},
        {"name": "bun", "count": None, "price": "3.50"},
    ],
    "tags": ["red", "blue"],
    "gifts": [],
    "speed": "slow boat",
    "paid": False,
    "stars": "2",
}


@pytest.mark.parametrize("backend", [{}, {"n_slots": 1}, {"trim_obstacle": "recurrent"}], ids=str)
def test_nested_objects_lists_and_labels(backend):
    found = extract(answering(ORDER, **backend), ORDER_TEXT, Order)
    items = [Item(name="tea", count=2, price="3.50"), Item(name="bun", price="3.50")]
    rest = {"tags": ["red", "blue"], "gifts": [], "speed": Speed.SLOWER, "paid": False, "stars": 2}
    assert found.value == Order(buyer=Person(name="Ann"), items=items, **rest)
    assert (found.spans["/items/0/price"], found.spans["/items/1/price"]) == ((21, 25), (30, 34))
    absent = {"/buyer/phone", "/seller", "/items/1/count", "/gifts"}
    assert found.confidence.keys() - found.spans.keys() == {"/speed", "/paid", "/stars", *absent}


@dataclass
class Plain:
    goal: str


class Typed(TypedDict):
    goal: str


SCHEMA = {
    "properties": {"goal": {"$ref": "#/$defs/a"}, "day": {"type": "string"}},
    "$defs": {"a": {"type": "string"}},
}


@pytest.mark.parametrize(
    ("shape", "value"),
    [(Plain, Plain("Rome")), (Typed, {"goal": "Rome"}), (SCHEMA, {"goal": "Rome"}), (list[int], [4, 5])],
)
def test_other_shapes(shape, value):
    assert (
        extract(answering({"goal": "Rome", "day": None, "items": ["4", "5"]}), "Rome 4 5", shape).value
        == value
    )


def test_an_ungrounded_field_is_written_freely():
    class Note(BaseModel):
        gist: Annotated[str, Ungrounded]
        score: Annotated[float, Ungrounded]
        topics: Annotated[list[str], Ungrounded]
        title: Annotated[str | None, Ungrounded]

    values = {"gist": 'a "b", c', "score": 12.5, "topics": ["x", "y"], "title": None}
    found = extract(answering(values, ({"topics": ["x", "y", "y"]}, 0.1)), "—", Note)
    assert dict(found.value) == values
    assert (found.spans, list(found.confidence)) == (
        {},
        ["/gist", "/score", "/topics/0", "/topics/1", "/title"],
    )


def test_a_pattern_says_what_to_look_for_and_bounds_decide_between_close_rivals():
    shape = create_model("Code", code=(str, Field(pattern="^K")), size=(int, Field(lt=10)))
    model = answering({"code": "AB", "size": "40"}, ({"code": "KX"}, 0.01), ({"size": "7"}, 0.9))
    assert dict(extract(model, "AB KX 40 7", shape).value) == {"code": "KX", "size": 7}


def test_validators_run_and_a_required_value_is_not_invented():
    class Checked(BaseModel):
        goal: str
        day: date

        @field_validator("goal")
        @classmethod
        def not_rome(cls, goal):
            assert goal != "Rome", "too far"
            return goal.upper()

    model, given = answering({"goal": "Rome"}, {"goal": "Oslo"}), tokenloom.OptionError("unreadable")
    texts = ["Rome 2026-01-02", "Oslo", given, 7, "\ud800", "", "Oslo 2026-01-02"]
    far, dayless, passed, number, broken, empty, good = extract_many(model, texts, Checked)
    assert (far.pointer, dayless.pointer, empty.pointer, passed) == ("/goal", "/day", "/goal", given)
    assert "too far" in str(far) and "got int" in str(number) and "Unicode" in str(broken)
    assert good.value.goal == "OSLO"


class Chain(BaseModel):
    next: "Chain | None"


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (dict[str, int], "a dict"),
        (int | str, "a union of integer and string"),
        (tuple[int, str], "a tuple"),
        (Any, "without a type"),
        (list[list[int]], "a list of lists"),
        (bytes, "binary"),
        (Chain, "recursive"),
    ],
)
def test_an_unsupported_type_is_refused_by_name(kind, cause):
    with pytest.raises(tokenloom.GrammarError, match=f"at /odd.*{cause}"):
        extract_many(model_of(None), [], create_model("Odd", odd=(kind, ...)))


def test_examples_come_before_the_text_and_are_computed_once():
    model, examples = answering({"goal": "Rome"}), [("off to Lima", {"goal": "Lima"})]
    extract(model, "to Rome", Trip, examples=examples)
    assert b'"goal": "Lima"' in VOCAB.detokenize([t for batch in model.backend.batches for t in batch.tokens])
    model.backend.batches.clear()
    extract(model, "see Rome", Trip, examples=examples)
    assert sum(len(batch.tokens) for batch in model.backend.batches) < 100
    with pytest.raises(tokenloom.OptionError, match="example 0"):
        extract(model, "", Trip, examples=[("a", {"gaol": "a"})])


def test_many_reads_lazily():
    texts = iter(["to Rome"] * 100)
    assert next(extract_many(answering({"goal": "Rome"}), texts, Trip)).value.goal == "Rome"
    assert len(list(texts)) > 90


def test_a_long_text_is_read_in_pieces_and_merged():
    def answer(piece):
        codes = [word for word in piece.split() if word.startswith("K")]
        return {"goal": "Rome" if "Rome" in piece else None, "codes": codes}

    codes = [f"K{number}" for number in range(30)]
    text = "".join(f"line {code} of it\n" for code in codes) + "to Rome"
    shape = create_model("Log", goal=(str | None, None), codes=(list[str], ...))
    found = extract(answering(answer), text, shape, piece_tokens=100)
    assert dict(found.value) == {"goal": "Rome", "codes": codes}
    assert list(quoted(found, text).values()) == ["Rome", *codes]


@pytest.mark.parametrize("text", ["a b. " * 300, "x" * 999, "🦊" * 300, "one\n" * 400])
def test_pieces_fit_and_overlap(text):
    pieces = list(pieces_of(text, VOCAB, 64))
    assert (pieces[0][0], pieces[-1][1]) == (0, len(text))
    assert all(len(VOCAB.tokenize(text[start:end])) <= 64 for start, end in pieces)
    assert all(first[0] < second[0] < first[1] for first, second in pairwise(pieces))


@pytest.mark.parametrize("seed", range(6))
def test_any_model_gives_runs_of_the_text(seed):
    text = "".join(
        random.Random(seed).choices(['"', "\\", " ", "\n", "é", "東", "ab", "10", ".", "\0", "🦊"], k=30)
    )
    shape = create_model("Two", a=(str, ...), b=(str, ...), c=(list[str], Field(min_length=0)))
    found = extract(model_of(random_logits(VOCAB, seed)), text, shape)
    assert list(quoted(found, text).values()) == [found.value.a, found.value.b, *found.value.c]


def test_a_schema_from_pydantic_gives_numbers():
    found = extract(answering({"name": "tea", "price": "3.50"}), "tea 3.50", Item.model_json_schema())
    assert found.value == {"name": "tea", "count": None, "price": 3.5}


def test_an_optional_label_is_absent_if_the_model_leans_to_null():
    shape = create_model("Sent", speed=(Speed | None, None))
    assert extract(answering({"speed": None}, ({"speed": "slow"}, 0.5)), "a", shape).value.speed is None
    assert extract(answering({"speed": None}, ({"speed": "slow"}, 2)), "a", shape).value.speed is Speed.SLOW


@pytest.mark.parametrize(
    "member",
    [{"$ref": "other.json"}, {"$ref": "#/nowhere"}, {"type": "text"}, {"type": "string", "pattern": "("}],
)
def test_a_broken_schema_is_refused(member):
    with pytest.raises(tokenloom.GrammarError):
        extract_many(model_of(None), [], {"properties": {"odd": member}})


@pytest.mark.parametrize("answer", [True, False, None])
def test_a_boolean_may_be_absent(answer):
    shape = create_model("Bill", paid=(bool | None, None))
    assert extract(answering({"paid": answer}), "a", shape).value.paid is answer
