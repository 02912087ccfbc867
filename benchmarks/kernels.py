"""Our CPU kernels beside ggml's and ik_llama.cpp's, the machine's limits, and the distance from F16."""

import argparse
import os
import shlex
import statistics
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np
from harness import GRANITE, MODEL, SMOLLM3, print_table
from workers import Worker

import tokenloom
import tokenloom_native

OURS = "tokenloom"
ENGINES = [OURS, f"{OURS}:ggml", "ik", "ik:repacked"]
WIDTHS, DEPTH, PROMPTS = [1, 2, 4, 8, 16, 32], 200, [200, 1000, 3000]
TYPES = ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0", "IQ4_XS"]
N_TEXTS, TEXT_TOKENS = 8, 256


def sample_text() -> str:
    """Python's own manual, which every machine has."""
    from pydoc_data.topics import topics

    return "\n\n".join(topics.values())


def machine_limits() -> tuple[float, float]:
    """Bytes read, and products of bytes, in a second."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("machine_limits.cpp"), Path(folder, "limits")
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        subprocess.run([*compiler, "-O3", "-march=native", "-pthread", source, "-o", program], check=True)
        reading, multiplying = map(float, subprocess.check_output([program]).split())
    print(f"Two threads read {reading / 1e9:.1f} GB/s, and multiply {multiplying / 1e9:.0f} G bytes/s.")
    return reading, multiplying


def weight_sizes(path: Path) -> tuple[int, int, int]:
    """Of a dense model: the bytes that a pass reads, and the weights in its layers and in its head."""
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    head = tensors.get("output.weight") or tensors["token_embd.weight"]
    layers = [tensor for name, tensor in tensors.items() if name.startswith("blk.")]
    return sum(t.n_bytes for t in [*layers, head]), sum(t.n_elements for t in layers), head.n_elements


def passes(path: Path, engines: list[str], prompts: list[int], rounds: int) -> None:
    reading, multiplying = machine_limits()
    size, in_layers, in_head = weight_sizes(path)
    text = tokenloom.load_vocab(path).tokenize(sample_text())
    workers = [Worker("kernels_worker.py", engine, path) for engine in engines]

    def ask(worker: Worker, start: int, count: int) -> dict[str, float]:
        return worker.ask({"tokens": text[start : start + count], "start": start, "all_logits": start > 0})

    def row(start: int, count: int, turns: int) -> list[str]:
        times = [[ask(worker, start, count)["seconds"] for worker in workers] for _ in range(turns)]
        ours, *others = map(statistics.median, zip(*times, strict=True))
        limit = max(size / reading, (count * in_layers + (count if start else 1) * in_head) / multiplying)
        leads = [f"{other * 1e3:,.0f} ({other / ours:.2f}x)" for other in others]
        return [f"{count:,}", f"{ours * 1e3:,.1f}", *leads, f"{limit * 1e3:,.1f}", f"{limit / ours:.0%}"]

    try:
        # All have started before any is timed.
        for worker in workers:
            worker.ask({})
        loads = [worker.ask({"load": True})["seconds"] for worker in workers]
        warm = [ask(worker, 0, DEPTH) for worker in workers]
        print_table(
            ["Engine", "Loading, s", "Resident, MB", "Peak, MB"],
            [
                [engine, f"{seconds:.2f}", each["resident_mb"], f"{each['peak_mb']:.0f}"]
                for engine, seconds, each in zip(engines, loads, warm, strict=True)
            ],
        )
        header = [*(f"{engine}, ms" for engine in engines), "Limit, ms", "Reached"]
        print_table(["Tokens in a pass", *header], (row(DEPTH, width, 5 * rounds) for width in WIDTHS))
        print_table(["Tokens in a prompt", *header], (row(0, length, rounds) for length in prompts))
    finally:
        for worker in workers:
            worker.stop()


def log_probabilities(name: str, kernels: str) -> np.ndarray:
    with tokenloom.load(name, n_ctx=TEXT_TOKENS, n_threads=2, kernels=kernels) as model:
        text, rows = model.vocab.tokenize(sample_text()), []
        for start in np.linspace(0, len(text) - TEXT_TOKENS, N_TEXTS, dtype=int):
            model.backend.truncate(0, 0)
            where = [0] * TEXT_TOKENS, list(range(TEXT_TOKENS)), [True] * TEXT_TOKENS
            logits = np.array(model.backend.decode(text[start : start + TEXT_TOKENS], *where))
            logits -= logits.max(1, keepdims=True)
            rows.append(logits - np.log(np.exp(logits).sum(1, keepdims=True)))
    return np.concatenate(rows)


def divergence(name: str, types: list[str]) -> None:
    truth = log_probabilities(f"{name}:F16", "ggml")

    def row(kind: str) -> list[str]:
        ours, theirs = (
            (np.exp(truth) * (truth - log_probabilities(f"{name}:{kind}", kernels))).sum(1)
            for kernels in ("auto", "ggml")
        )
        error = (ours - theirs).std() / np.sqrt(len(ours))
        return [
            kind,
            f"{ours.mean():.5f}",
            f"{theirs.mean():.5f}",
            f"{(ours - theirs).mean():+.5f} ± {error:.5f}",
        ]

    print_table(["Type", "Our KL divergence", "ggml's", "Difference"], map(row, types))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["passes", "divergence"], default="passes")
    parser.add_argument("--model", help=f"{MODEL} for passes, and {GRANITE} for divergence; also {SMOLLM3}")
    parser.add_argument("--engines", default=",".join(ENGINES), help="the first is compared with the others")
    parser.add_argument("--prompts", type=int, nargs="*", default=PROMPTS)
    parser.add_argument("--types", nargs="+", default=TYPES)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(
        f"{tokenloom.list_devices()[-1].description}, with the kernels for {tokenloom_native.cpu_kernels()}"
    )
    if arguments.part == "divergence":
        divergence(arguments.model or GRANITE, arguments.types)
    else:
        path = tokenloom.model_path(arguments.model or MODEL)
        passes(path, arguments.engines.split(","), arguments.prompts, arguments.rounds)


if __name__ == "__main__":
    main()
