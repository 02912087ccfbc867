"""Takes a typed record out of a PDF, and shows where on the page each value stands."""

from datetime import date
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

import tokenloom
from tokenloom_extract import extract


class Line(BaseModel):
    description: str
    quantity: int
    amount: Decimal


class Invoice(BaseModel):
    seller: str
    number: str
    date: date
    total: Decimal
    lines: list[Line]


with tokenloom.load("hf:HuggingFaceTB/SmolLM2-360M-Instruct") as model:
    found = extract(model, Path(__file__).with_name("invoice.pdf"), Invoice)

for pointer, (start, end) in found.spans.items():
    place, words = found.places[pointer], found.text[start:end]
    where = f"page {place.page} at {place.box.left:.0f}, {place.box.top:.0f}"
    print(f"{pointer:22}{words:24}{found.confidence[pointer]:5.0%}  {where}")
print(f"\n{found.value!r}")
