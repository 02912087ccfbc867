"""The time to choose one token from a row of logits, beside llama.cpp's chain with its array fill."""

import itertools
from collections.abc import Callable

import numpy as np
from harness import corpus_vocab, interleaved_medians, print_table

import tokenloom
from tokenloom.loop.chooser import Chooser
from tokenloom.testing import scripted_model
from tokenloom_native import LlamaSampler, select_kernels
from tokenloom_samplers import TopA

ROWS, ROUNDS = 8, 200
LLAMA_DEFAULT = [("top_k", 40), ("top_p", 0.95, 0), ("min_p", 0.05, 0), ("temp_ext", 0.8, 0, 1), ("dist", 1)]


def logit_rows(size: int, peaked: bool) -> list[np.ndarray]:
    """Normal noise. A model's rows are peaked: a few tokens stand far above that noise."""
    rng = np.random.default_rng(0)
    rows = [rng.standard_normal(size, np.float32) * np.float32(2.5) for _ in range(ROWS)]
    for row in rows if peaked else ():
        row[rng.integers(size, size=50)] = 20 - 1.5 * np.log(np.arange(1, 51))
    return rows


def ours(
    vocab: tokenloom.Vocab, rows: list[np.ndarray], mask: tokenloom.Mask | None, samplers: object
) -> Callable:
    """What the loop runs for each choice: the mask, the chain with its checks, and the draw."""
    plan = scripted_model(vocab, lambda tokens: rows[0]).plan(samplers=samplers)
    context = tokenloom.SequenceContext(vocab, [0], [], seed=1, max_tokens=1)
    chooser = Chooser(plan, context, tokenloom.Candidates(vocab.size), inspected=False)
    turns = itertools.cycle(rows)
    return lambda: chooser.draw(next(turns), mask)


def theirs(rows: list[np.ndarray], stages: list[tuple]) -> Callable:
    chain = [LlamaSampler.named(name, len(rows[0]), *options) for name, *options in stages]
    candidates, turns = tokenloom.Candidates(len(rows[0])), itertools.cycle(rows)
    return lambda: LlamaSampler.sample(chain, next(turns), candidates)


def main() -> None:
    table = []
    for name, peaked in itertools.product(("llama-bpe", "gemma-4"), (True, False)):
        vocab = corpus_vocab(name)
        rows = logit_rows(vocab.size, peaked)
        # Inside a JSON string nearly every token is allowed, which is a mask's worst case.
        matcher = tokenloom.compile_grammar({"type": "string"}, vocab).matcher()
        matcher.consume_text('"a')
        work = {
            "llama default": theirs(rows, LLAMA_DEFAULT),
            "default": ours(vocab, rows, matcher.mask(), None),
        }
        us = {key: seconds * 1e6 for key, seconds in interleaved_medians(work, 10 * ROUNDS).items()}
        work = {
            "llama top-p": theirs(rows, [("top_p", 0.95, 0), ("dist", 1)]),
            "top-p": ours(vocab, rows, None, "top_p:0.95"),
        }
        us |= {key: seconds * 1e6 for key, seconds in interleaved_medians(work, ROUNDS).items()}
        work = {
            "top-k": ours(vocab, rows, None, "top_k:40"),
            "python": ours(vocab, rows, None, ["top_k:40", TopA()]),
        }
        us |= {key: seconds * 1e6 for key, seconds in interleaved_medians(work, 10 * ROUNDS).items()}
        compared = [
            f"{us[key]:.0f} / {us[f'llama {key}']:.0f} us, {us[f'llama {key}'] / us[key]:.1f}x"
            for key in ("default", "top-p")
        ]
        table.append(
            [vocab.size, "peaked" if peaked else "flat", *compared, f"{us['python'] - us['top-k']:.1f} us"]
        )
    print(f"Kernels: {select_kernels()}. Each pair is ours / llama.cpp's.\n")
    print_table(
        ["tokens", "logits", "default chain, ours masked", "top-p alone", "a Python stage adds"], table
    )


if __name__ == "__main__":
    main()
