"""Gets a typed reply and a regex's match from a running `tokenloom serve`, through OpenAI's SDK."""

import sys

from openai import OpenAI
from pydantic import BaseModel


class Person(BaseModel):
    name: str
    age: int


# Start the server first: tokenloom serve -m hf:HuggingFaceTB/SmolLM2-135M-Instruct
address = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8080"
client = OpenAI(base_url=f"{address}/v1", api_key="none")

messages = [{"role": "user", "content": "Ada is 36 years old. Give the person's name and age as JSON."}]
completion = client.chat.completions.parse(model="local", messages=messages, response_format=Person)
print(repr(completion.choices[0].message.parsed))

# tokenloom's own options, such as a grammar or a sampler chain, go in `extra_body`.
messages = [{"role": "user", "content": "In which year did people first land on the Moon?"}]
options = {"grammar": "llg:regex:[0-9]{4}", "samplers": "greedy"}
completion = client.chat.completions.create(model="local", messages=messages, extra_body=options)
print(completion.choices[0].message.content)
