"""Right answers against time on GSM8K, for each search."""

import argparse
import json
import re
import sys
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness import GRANITE, corpus, print_table

import tokenloom

SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "integer"}},
    "required": ["answer"],
    "additionalProperties": False,
}
FREE, PLAIN = "free text", "schema"
METHODS = [FREE, PLAIN, "beam:4", "vote:5", "best_of:5", "smc:8", "free_first", "free_first,vote:5"]
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")


def answer(model: tokenloom.Model, question: str, method: str, seed: int) -> Decimal | int | None:
    options: dict[str, Any] = {"max_tokens": 400, "seed": seed}
    if method != FREE:
        options |= {"grammar": SCHEMA, "search": None if method == PLAIN else method}
    if not any(name in method for name in ("vote", "best_of", "smc")):
        options["temperature"] = 0
    reply = model.chat([{"role": "user", "content": question}], **options)
    if method != FREE:
        return reply.value and reply.value["answer"]
    numbers = NUMBER.findall(reply.content)
    return Decimal(numbers[-1].replace(",", "")) if numbers else None


def plot(points: dict[str, tuple[float, int]], rows: int, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (method, (seconds, right)), marker in zip(points.items(), "os^vD<>P" * len(points), strict=False):
        axes.scatter(seconds, right, marker=marker, s=60, label=method, clip_on=False)
    axes.set(xscale="log", xlabel="Seconds for a problem", ylabel=f"Right answers of {rows}", ylim=(0, None))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=80)
    parser.add_argument("--skip", type=int, default=0, help="rows to leave out at the start")
    parser.add_argument("--methods", nargs="+", default=METHODS, help=f"{FREE!r}, {PLAIN!r} or searches")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no row after this long")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--plot", type=Path, help="a picture file to draw the results in")
    arguments = parser.parse_args()
    lines = (corpus() / "answers" / "gsm8k.jsonl").read_text().splitlines()[arguments.skip :]
    threads = {"n_threads": arguments.threads} if arguments.threads else {}
    model = tokenloom.load(arguments.model, n_ctx=4096, **threads)
    answer(model, "What is 2 + 2?", PLAIN, 0)

    right, seconds, rows = Counter[str](), dict.fromkeys(arguments.methods, 0.0), 0
    for row in map(json.loads, lines[: arguments.rows]):
        if sum(seconds.values()) > 60 * arguments.minutes:
            break
        rows += 1
        # The methods take turns, and none gets the cache or the drafts that another left.
        for method in arguments.methods:
            model.clear_cache()
            began = time.perf_counter()
            right[method] += answer(model, row["question"], method, rows) == row["expect"]
            seconds[method] += time.perf_counter() - began
        print(f"{rows} rows in {sum(seconds.values()):.0f} s", file=sys.stderr)
    points = {method: (seconds[method] / rows, right[method]) for method in arguments.methods}
    print_table(
        ["Method", f"Right of {rows}", "Seconds for a problem"],
        [(method, count, f"{each:.2f}") for method, (each, count) in points.items()],
    )
    if arguments.plot:
        plot(points, rows, arguments.plot)


if __name__ == "__main__":
    main()
