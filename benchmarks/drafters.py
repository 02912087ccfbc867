"""Each drafter's time for a token and its memory, as the history grows."""

import random
import time
import tracemalloc

from harness import SMALL_MODEL, print_table
from workloads import FILES, read_cases

import tokenloom
from tokenloom_speculative import Auto, LongestMatch, NgramMap, NgramMod, NgramSimple

LENGTHS = (1_000, 10_000, 100_000)
STEPS = 1_000
ROOM = tokenloom.DraftRoom(limit=64, batch_tokens=1, batch_sequences=1)


def text_tokens(vocab: tokenloom.Vocab, count: int) -> list[int]:
    """Random stretches of the workloads' prompts, so that there is something to match."""
    source = vocab.tokenize(" ".join(case["prompt"] for name in FILES for case in read_cases(name)))
    choices, tokens = random.Random(0), []
    while len(tokens) < count:
        start = choices.randrange(len(source))
        tokens += source[start : start + choices.randint(1, 20)]
    return tokens[:count]


def measure(drafter: tokenloom.Drafter, vocab: tokenloom.Vocab, tokens: list[int]) -> str:
    sequence = tokenloom.Context(vocab, tokens[:-STEPS], [], seed=0, max_tokens=STEPS)
    tracemalloc.start()
    state = drafter.start(tokenloom.DraftContext(None, sequence, None, {}, {}))
    state.draft(ROOM)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    began = time.perf_counter()
    for token in tokens[-STEPS:]:
        sequence.history.append(token)
        state.draft(ROOM)
    return f"{(time.perf_counter() - began) / STEPS * 1e6:.0f} us, {held / len(sequence.prompt):.0f} B"


def main() -> None:
    vocab = tokenloom.load_vocab(SMALL_MODEL)
    tokens = text_tokens(vocab, max(LENGTHS) + STEPS)
    drafters = Auto(), LongestMatch(), NgramSimple(), NgramMap(), NgramMod()
    rows = [
        [type(drafter).__name__, *(measure(drafter, vocab, tokens[: length + STEPS]) for length in LENGTHS)]
        for drafter in drafters
    ]
    print_table(["time and memory a token, at", *(f"{length:,} tokens" for length in LENGTHS)], rows)


if __name__ == "__main__":
    main()
