"""What a sleeping grammar and a counting budget add to each token of the decode loop.

A scripted model recites Python's reference manual over a real vocabulary, so no model time hides the cost.
"""

import argparse
import re
import time
from collections.abc import Sequence
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from harness import corpus_vocab, print_table

import tokenloom
from tokenloom.testing import scripted_model

TARGET_MICROSECONDS = 20
SHORT_RUN = 250
WINDOW = 1000

CALL = {"grammar": 'root ::= "<tool_call>" [0-9]+', "grammar_triggers": "<tool_call>"}
BUDGET = {"reasoning_budget": 10**6, "reasoning_prefilled": True, "reasoning_reserve": 0}
CASES: dict[str, dict[str, Any]] = {
    "sleeping, one word": CALL,
    "sleeping, 40 words": {
        "grammar": 'root ::= "@t" [0-9]+ "()"',
        "grammar_triggers": [f"@t{n}(" for n in range(40)],
    },
    "sleeping, a pattern": {
        "grammar": {"type": "object", "properties": {"tool": {"type": "string"}}},
        "grammar_triggers": re.compile(r'\{\s*"tool"'),
    },
    "counting": BUDGET,
    "counting, with loop detection": {**BUDGET, "reasoning_max_repeats": 20},
    "counting, before a lazy grammar": {**BUDGET, **CALL},
}


class Reciter:
    """Runs requests on a model that writes `recital`, and times the loop between its passes."""

    def __init__(self, vocab: tokenloom.Vocab) -> None:
        self._logits = np.random.default_rng(0).standard_normal(vocab.size, np.float32)
        self._model = scripted_model(vocab, self._script, n_ctx=2**20, n_slots=1)
        self._favourite = 0
        self._recital: Sequence[int] = ()
        self._stamps: list[float] = []

    def microseconds(self, recital: Sequence[int], options: dict[str, Any]) -> np.ndarray:
        """For each token after the first."""
        self._recital, self._stamps = recital, []
        self._model.clear_cache()
        result = self._model.generate([0], drafter="none", seed=0, max_tokens=len(recital), **options)
        if result.tokens != list(recital):
            raise SystemExit(f"the output is not the recital under {options}")
        return np.diff(self._stamps) * 1e6

    def _script(self, tokens: Sequence[int]) -> np.ndarray:
        self._logits[self._favourite] = 0
        self._favourite = self._recital[len(tokens) - 1]
        self._logits[self._favourite] = 50
        self._stamps.append(time.thread_time())
        return self._logits


def print_overhead(reciter: Reciter, recital: Sequence[int]) -> None:
    """The cases take turns on short passages, so that the machine's drift hits all alike."""
    first_use, means = {}, {name: [] for name in ("plain", *CASES)}
    for name, options in CASES.items():
        began = time.thread_time()
        reciter.microseconds(recital[:2], options)
        first_use[name] = time.thread_time() - began
    for start in range(0, len(recital) - SHORT_RUN + 1, SHORT_RUN):
        for name, runs in means.items():
            runs.append(reciter.microseconds(recital[start : start + SHORT_RUN], CASES.get(name, {})).mean())
    plain = np.array(means.pop("plain"))
    print(f"The plain loop takes {np.median(plain):.0f} us a token.\n")
    added = {name: np.median(runs - plain) for name, runs in means.items()}
    print_table(
        ["case", "added us a token", f"ratio to the target of {TARGET_MICROSECONDS}", "first use, ms"],
        [
            [name, f"{cost:.1f}", f"{cost / TARGET_MICROSECONDS:.2f}", f"{first_use[name] * 1e3:.0f}"]
            for name, cost in added.items()
        ],
    )


def print_growth(reciter: Reciter, recital: Sequence[int]) -> None:
    rows = []
    for name in ("plain", *CASES):
        times = reciter.microseconds(recital, CASES.get(name, {}))
        first, last = np.median(times[:WINDOW]), np.median(times[-WINDOW:])
        rows.append([name, f"{first:.0f}", f"{last:.0f}", f"{last / first:.2f}"])
    print_table([f"{len(recital)} tokens", f"first {WINDOW}, us a token", f"last {WINDOW}", "ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=20_000)
    parser.add_argument("--vocab", default="qwen2")
    arguments = parser.parse_args()
    vocab = corpus_vocab(arguments.vocab)
    recital = vocab.tokenize("\n".join(topics.values()))[: arguments.tokens]
    reciter = Reciter(vocab)
    print_overhead(reciter, recital)
    print_growth(reciter, recital)


if __name__ == "__main__":
    main()
