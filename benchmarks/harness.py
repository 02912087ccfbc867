"""What the benchmarks share: interleaved timing, the corpus, and tables."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import tokenloom

MODEL = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
SMALL_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "hf:ibm-granite/granite-4.0-350m"
SMOLLM3 = "hf:HuggingFaceTB/SmolLM3-3B:Q4_K_M"


def corpus() -> Path:
    folder = os.environ.get("TOKENLOOM_CORPUS")
    if not folder:
        print("Skipped: TOKENLOOM_CORPUS does not name the folder of public test data.")
        sys.exit(0)
    return Path(folder)


def corpus_vocab(name: str) -> tokenloom.Vocab:
    return tokenloom.load_vocab(corpus() / "vocab" / f"ggml-vocab-{name}.gguf")


def interleaved_medians(work: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each contender's median seconds. They take turns, so that the machine's drift hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, run in work.items():
            began = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(times) for name, times in seconds.items()}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, as the figures go into docs/performance.md."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
