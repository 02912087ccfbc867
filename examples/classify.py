"""Classifies reviews with `choose`, which gives each label its probability as the model's whole answer."""

import tokenloom

LABELS = ["Positive", "Negative"]
REVIEWS = [
    "Great value, and I would buy it again.",
    "It broke after two days. A waste of money.",
    "I love this kettle. It is the best that I have owned.",
]

with tokenloom.load("hf:HuggingFaceTB/SmolLM2-360M-Instruct") as model:
    for review in REVIEWS:
        question = f"Review: {review}\nIs this review Positive or Negative? Answer in one word."
        scores = model.choose([{"role": "user", "content": question}], LABELS)
        print(f"{scores.best} {scores.probabilities[scores.best]:4.0%}  {review}")
