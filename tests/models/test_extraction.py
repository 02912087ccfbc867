"""Extraction on granite-4.0-350m."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel

from tokenloom_extract import Ungrounded, extract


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
