import calendar
import re
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import (
    UUID4,
    AliasChoices,
    AliasPath,
    AnyUrl,
    AwareDatetime,
    Base64Bytes,
    BaseModel,
    Field,
    FutureDate,
    HttpUrl,
    Json,
    NaiveDatetime,
    PastDatetime,
    UrlConstraints,
)
from typing_extensions import TypedDict

import tokenloom
from tokenloom.testing import scripted_model, toy_vocab
from tokenloom_typed import patterns

VOCAB = toy_vocab()


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Owner(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")
    full_name: str | None = Field(None, alias="fullName", max_length=5)
    code: str = Field(validation_alias=AliasChoices(AliasPath("a", 0), "Code"), pattern=r"^[A-Z]{2}\d$")


@dataclass
class Point:
    x: int = 0
    tags: list[Colour] = field(default_factory=list)


class Row(TypedDict, total=False):
    day: date
    ok: bool


def limited(python_type, **limits):
    return Annotated[python_type, Field(**limits)]


TYPES = [
    Decimal,
    limited(Decimal, max_digits=4),
    limited(Decimal, max_digits=5, decimal_places=2, ge=0),
    limited(Decimal, max_digits=2, decimal_places=2),
    limited(Decimal, gt=0, le=Decimal("99.5"), decimal_places=1),
    date,
    limited(date, gt=date(2020, 2, 28), lt=date(2020, 3, 2)),
    FutureDate,
    datetime,
    NaiveDatetime,
    AwareDatetime,
    PastDatetime,
    time,
    timedelta,
    AnyUrl,
    HttpUrl,
    UUID,
    UUID4,
    IPv4Address,
    Path,
    complex,
    Fraction,
    dict[int, bool],
    dict[limited(int, ge=1, le=3), bool],
    dict[Colour, bool],
    dict[date, bool],
    dict[limited(str, max_length=2), bool],
    limited(int, gt=-3, lt=50, multiple_of=7),
    limited(float, gt=0, lt=1),
    tuple[int, Colour],
    set[Colour],
    Literal["a", 1, None],
    limited(Decimal, max_digits=2, decimal_places=4),
    limited(Decimal, ge=0, le=Decimal("Infinity")),
    Annotated[AnyUrl, UrlConstraints(max_length=12)],
    dict[IntEnum("Size", ["S", "L"]), bool],
    Colour,
    Owner,
    list[Point],
    Row,
]


@pytest.mark.parametrize("python_type", TYPES, ids=lambda each: re.sub(r"\w+\.", "", str(each))[:40])
def test_whatever_the_grammar_can_produce_validates(python_type):
    """A value that fails validation raises, so finishing is the proof."""
    model = scripted_model(VOCAB, lambda tokens: [0.0] * VOCAB.size)
    closers = dict.fromkeys(['"', "}", "]"], 2.5)
    options = {
        "grammar": python_type,
        "samplers": "",
        "logit_bias": closers,
        "max_tokens": 200,
        "drafter": "none",
    }
    results = [model.generate(">", seed=seed, layout="compact", **options) for seed in range(20)]
    assert sum(result.complete for result in results) >= 10


@pytest.mark.parametrize(
    ("python_type", "good", "bad"),
    [
        (Cat, '{"kind": "cat", "lives": 3}', '{"lives": 3}'),
        (Row, '{"day": "2024-02-29", "ok": true}', "{}"),
        (
            Owner,
            '{"pet": {"kind": "dog"}, "fullName": null, "Code": "AB1"}',
            '{"pet": {"kind": "dog"}, "Code": "AB1"}',
        ),
        (Decimal, '"-210.50"', '"ten"'),
        (NaiveDatetime, '"2026-01-09T04:12:55"', '"2026-01-09T04:12:55Z"'),
        (AwareDatetime, '"2026-01-09 04:12+01:00"', '"2026-01-09T04:12:55"'),
        (HttpUrl, '"https://a-b.example.org:8080/x?y=1"', '"ftp://example.org"'),
        (dict[int, str], '{"-1": "a", "20": "b"}', '{"x": "a"}'),
    ],
)
def test_ordinary_values_fit(python_type, good, bad):
    grammar = tokenloom.compile_grammar(python_type, VOCAB)
    assert grammar.accepts(good)
    assert not grammar.accepts(bad)


def test_the_date_pattern_is_the_calendar():
    for year in (0, 1, 4, 100, 400, 1900, 2000, 2023, 2024, 9999):
        for month in range(14):
            last = calendar.monthrange(year, month)[1] if year and 1 <= month <= 12 else 0
            fitting = [
                day for day in range(33) if re.fullmatch(patterns.DATE, f"{year:04}-{month:02}-{day:02}")
            ]
            assert fitting == list(range(1, last + 1))


class Nested(BaseModel):
    value: int = Field(validation_alias=AliasPath("a", "b"))


@pytest.mark.parametrize(
    ("python_type", "named"),
    [
        (Base64Bytes, "base64"),
        (Json[int], "embedded JSON"),
        (dict[float, int], "dict keys"),
        (dict[Literal[1, 2], int], "dict keys"),
        (dict[Literal["a", None], int], "dict keys"),
        (limited(date, gt=date.max), "no day lies beyond"),
        (limited(time, gt=time(9)), "bounds on a time"),
        (Nested, "Nested cannot be constrained: the alias"),
    ],
)
def test_a_type_that_cannot_be_constrained_is_named(python_type, named):
    with pytest.raises(tokenloom.GrammarError, match=named):
        tokenloom.compile_grammar(python_type, VOCAB)
