"""Extraction on granite-4.0-350m."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, create_model

from tokenloom_extract import ExtractionError, Ungrounded, extract


class Line(BaseModel):
    product: str
    price: Decimal


class Order(BaseModel):
    customer: str | None = None
    phone_number: str | None = None
    delivery_date: date | None = None
    lines: list[Line]
    is_paid: bool
    mood: Literal["pleased", "angry"]
    summary: Annotated[str, Ungrounded]


def test_an_order(granite):
    text = (
        "Customer: Amara Lindqvist\nDesk lamp 24.50\nOak shelf 1,089.00\nDeliver on 25/12/2026.\n"
        "Paid in full. Thank you, I love this shop!"
    )
    found = extract(granite, text, Order)
    assert found.value.model_dump(exclude={"summary"}) == {
        "customer": "Amara Lindqvist",
        "phone_number": None,
        "delivery_date": date(2026, 12, 25),
        "lines": [
            {"product": "Desk lamp", "price": Decimal("24.50")},
            {"product": "Oak shelf", "price": Decimal("1089.00")},
        ],
        "is_paid": True,
        "mood": "pleased",
    }
    assert text[slice(*found.spans["/lines/1/price"])] == "1,089.00"
    assert found.value.summary and "/summary" not in found.spans


@pytest.mark.parametrize(
    ("text", "fields", "refused"),
    [
        ("The weather is nice today.", {"customer_name": (str, ...)}, "/customer_name"),
        ("Thanks for your order 4471", {"total": (Decimal, ...)}, "/total"),
        ("Age 150, room 7", {"age": (int, Field(le=120))}, "/age"),
    ],
)
def test_no_value_that_is_not_there(granite, text, fields, refused):
    with pytest.raises(ExtractionError, match=refused):
        extract(granite, text, create_model("Note", **fields))


def test_a_receipts_address_comes_whole_and_its_total_is_not_the_cash(granite):
    address = "NO 14, JALAN MERANTI 3,\nTAMAN SRI BAYU,\n81200 JOHOR BAHRU"
    text = (
        f"GOLDEN FERN HARDWARE SDN BHD\n(482913-K)\n{address}\nTEL: 07-555 0182\nDATE: 25/11/2018\n"
        "PVC ELBOW 4 6.40\nMASKING TAPE 2 9.00\nSUB TOTAL 15.40\nGST 6% 0.92\nROUNDING -0.02\n"
        "TOTAL RM 16.30\nCASH 20.00\nCHANGE 3.70"
    )
    shape = create_model("Receipt", address=(str, ...), total=(Decimal, ...), items=(list[Line], ...))
    found = extract(granite, text, shape).value
    assert (found.address, found.total) == (address, Decimal("16.30"))
    assert [str(each.price) for each in found.items] == ["6.40", "9.00"]
