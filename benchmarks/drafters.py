"""Each drafter's time for a token and its memory, as the history grows."""

import gc
import random
import time
import tracemalloc

from harness import SMALL_MODEL, print_table
from workloads import FILES, read_cases

import tokenloom
from tokenloom.testing import random_logits, scripted_model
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


def started(
    drafter: tokenloom.Drafter, model: tokenloom.Model, sequence: tokenloom.SequenceContext
) -> tokenloom.DraftState:
    state = drafter.start(tokenloom.DraftContext(model, sequence, None, {}, {}))
    state.draft(ROOM)
    return state


def microseconds(drafter: tokenloom.Drafter, model: tokenloom.Model, tokens: list[int]) -> float:
    sequence = tokenloom.SequenceContext(model.vocab, tokens[:-STEPS], [], seed=0, max_tokens=STEPS)
    state = started(drafter, model, sequence)
    # The garbage of the drafter before is no cost of this one.
    gc.collect()
    began = time.perf_counter()
    for token in tokens[-STEPS:]:
        sequence.history.append(token)
        state.draft(ROOM)
    return (time.perf_counter() - began) / STEPS * 1e6


def bytes_held(drafter: tokenloom.Drafter, model: tokenloom.Model, tokens: list[int]) -> float:
    tracemalloc.start()
    _state = started(
        drafter, model, tokenloom.SequenceContext(model.vocab, tokens, [], seed=0, max_tokens=STEPS)
    )
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / len(tokens)


def main() -> None:
    vocab = tokenloom.load_vocab(SMALL_MODEL)
    model = scripted_model(vocab, random_logits(vocab))
    tokens = text_tokens(vocab, max(LENGTHS) + STEPS)
    drafters = Auto(), LongestMatch(), NgramSimple(), NgramMap(), NgramMod()
    # Times come first: tidying up after tracemalloc stalls whatever runs next.
    for title, measure in (("us a token, at", microseconds), ("bytes a token, at", bytes_held)):
        rows = [
            [
                type(drafter).__name__,
                *(f"{measure(drafter, model, tokens[: n + STEPS]):.0f}" for n in LENGTHS),
            ]
            for drafter in drafters
        ]
        print_table([title, *(f"{length:,} tokens" for length in LENGTHS)], rows)


if __name__ == "__main__":
    main()
