"""Prints the starting weights of the `auto` drafter, for its priors.json.

They are fitted on generation_more.jsonl alone, which leaves generation.jsonl unseen.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from harness import MODEL
from workloads import messages_of, read_cases

import tokenloom
from tokenloom_speculative.acceptance import Traits
from tokenloom_speculative.guesses import TAIL, follower_guess, guesses_at
from tokenloom_speculative.text_index import TextIndex

RIDGE = 1.0


def outcomes(
    vocab: tokenloom.Vocab, prompt: Sequence[int], output: Sequence[int], schema: object
) -> Iterator[tuple[Traits, bool]]:
    """Every guess that could have been made along an output, and whether it was right."""
    index = TextIndex(vocab)
    index.extend(prompt)
    matcher = tokenloom.compile_grammar(schema, vocab, layout="auto").matcher() if schema else None
    for last, token in pairwise([prompt[-1], *output]):
        if not (matcher and matcher.forced_tokens()):
            tail, mask = bytes(index.text[-TAIL:]), matcher.mask() if matcher else None
            guesses = guesses_at(vocab, index, index.match(), tail, mask, len(prompt))
            for guess in guesses + (
                follower_guess(vocab, index, index.match(), last) if mask is None else []
            ):
                yield guess.traits, guess.token == token
        index.extend([token])
        if matcher:
            matcher.consume(token)


def fit(samples: Sequence[tuple[Traits, bool]]) -> dict[str, float]:
    """Ridge logistic regression, by Newton's method."""
    names = sorted({trait for traits, _ in samples for trait in traits})
    design = np.array([[name in traits for name in names] for traits, _ in samples], float)
    right = np.array([right for _, right in samples], float)
    weights = np.zeros(len(names))
    for _ in range(20):
        chance = 1 / (1 + np.exp(-design @ weights))
        curvature = design.T * (chance * (1 - chance)) @ design + RIDGE * np.eye(len(names))
        weights += np.linalg.solve(curvature, design.T @ (right - chance) - RIDGE * weights)
    return dict(zip(names, weights.round(1).tolist(), strict=True))


def main() -> None:
    samples: list[tuple[Traits, bool]] = []
    with tokenloom.load(MODEL, n_ctx=2048) as model:
        for case in read_cases("more"):
            prompt, schema = model.chat_prompt(messages_of(case)), case.get("schema")
            for temperature in (0,) if schema else (0, 0.8):
                options = {"temperature": temperature, "seed": 1, "max_tokens": case["max_tokens"]}
                result = model.generate(prompt, grammar=schema, drafter="none", **options)
                samples += outcomes(model.vocab, prompt, result.tokens, schema)
    print(json.dumps(fit(samples), indent=1))


if __name__ == "__main__":
    main()
