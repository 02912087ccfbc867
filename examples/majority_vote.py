"""Lets five samples work a sum out in free text, and keeps the answer that most of them reach."""

from pydantic import BaseModel

import tokenloom


class Answer(BaseModel):
    answer: int


question = "Bo has 14 pens and buys 3 more. How many pens does Bo have now? Answer in one sentence."
messages = [{"role": "user", "content": question}]

with tokenloom.load("hf:HuggingFaceTB/SmolLM2-360M-Instruct") as model:
    reply = model.chat(messages, grammar=Answer, search="free_first,vote:5")

vote = reply.result.notes["search"]
print(reply.reasoning)
print(f"{reply.value!r}, with {vote['votes']} of the {vote['samples']} votes that were counted")
