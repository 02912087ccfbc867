"""Takes a typed record out of a text, and shows where each value came from."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel

import tokenloom
from tokenloom_extract import extract


class Shipment(BaseModel):
    order_number: str
    customer_name: str
    destination_city: str
    parcel_count: int
    delivery_date: date
    price: Decimal
    phone_number: str | None = None


TEXT = "Order KX-4471 for Amara Lindqvist: three parcels to Rotterdam on 25/12/2026, for €1.249,50."

with tokenloom.load("hf:HuggingFaceTB/SmolLM2-360M-Instruct") as model:
    found = extract(model, TEXT, Shipment)

print(TEXT)
for pointer, (start, end) in sorted(found.spans.items(), key=lambda item: item[1]):
    print(f"{' ' * start}{'^' * (end - start)} {pointer[1:]}, {found.confidence[pointer]:.0%}")
print(f"\n{found.value!r}")
