"""Extracts a typed record from a text, streaming it as it is written."""

from typing import Literal

from pydantic import BaseModel

import tokenloom


class Shipment(BaseModel):
    order_number: str
    customer_name: str
    destination_city: str
    parcel_count: int
    shipping_speed: Literal["standard", "express"]


TEXT = "Order KX-4471 for Amara Lindqvist goes to Rotterdam by express shipping, in 3 parcels."

with tokenloom.load("hf:HuggingFaceTB/SmolLM2-360M-Instruct", n_ctx=2048) as model:
    request = f"Extract the facts from this text as JSON.\n\n{TEXT}"
    prompt = model.chat_prompt([{"role": "user", "content": request}])
    stream = model.stream(prompt, grammar=Shipment, samplers="greedy", max_tokens=200)
    print(TEXT, end="\n\n")
    for event in stream:
        print(event.text, end="", flush=True)

    result, stats = stream.result, stream.result.stats
    print(f"\n\n{result.value!r}")
    print(f"{stats.tokens_per_second:.0f} tokens/s; {stats.forced} of {stats.output_tokens} tokens forced")
