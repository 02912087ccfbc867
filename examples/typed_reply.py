"""Gets a chat reply as an instance of a pydantic class."""

from typing import Literal

from pydantic import BaseModel

import tokenloom


class Country(BaseModel):
    name: str
    capital: str
    continent: Literal["Africa", "America", "Asia", "Europe", "Oceania"]


messages = [{"role": "user", "content": "Describe Japan as JSON."}]

with tokenloom.load("hf:HuggingFaceTB/SmolLM2-360M-Instruct") as model:
    reply = model.chat(messages, grammar=Country)

print(repr(reply.value))
print(f"The grammar forced {reply.stats.forced} of {reply.stats.output_tokens} tokens.")
