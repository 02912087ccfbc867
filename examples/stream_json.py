"""Streams a reply under a grammar, and shows the value that its unfinished JSON holds so far."""

from pydantic import BaseModel, Field

import tokenloom


class Trip(BaseModel):
    country: str
    cities: list[str] = Field(min_length=3, max_length=3)


messages = [{"role": "user", "content": "Name three cities of Italy as JSON."}]

with tokenloom.load("hf:HuggingFaceTB/SmolLM2-360M-Instruct") as model:
    stream = model.chat(messages, grammar=Trip, stream=True)
    shown = None
    for _ in stream:  # Each delta's `content` is the next piece of the raw text.
        if (so_far := str(stream.partial)) != shown:
            print(shown := so_far, flush=True)
    print(repr(stream.reply.value))
