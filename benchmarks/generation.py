"""Generation beside xllamacpp and llama-cpp-python: the same GGUF, the same prompt tokens, two threads."""

import argparse
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from harness import GRANITE, MODEL, SMOLLM3, interleaved_medians, print_table
from workers import Answer, Worker
from workloads import Case, fields_right, messages_of, read_cases

import tokenloom

OURS = "tokenloom"
PEERS = ["xllamacpp", "xllamacpp:ngram", "xllamacpp:ngram-3-8", "llama-cpp-python", "llama-cpp-python:lookup"]
Answers = dict[tuple[str, str], list[Answer]]


def measure(
    workers: dict[str, Worker],
    path: Path,
    cases: list[Case],
    rounds: int,
    temp: float,
    thinking: bool = False,
) -> Answers:
    """Each worker's answers, under its name. The workers take turns, and are stopped at the end."""
    with tokenloom.load(path, n_ctx=256) as model:
        # A model that thinks first spends an edit's tokens on its thoughts, and never gets to the text.
        prompts = [model.chat_prompt(messages_of(case), enable_thinking=thinking) for case in cases]
        warm_up = model.chat_prompt([{"role": "user", "content": "Name a colour."}])
    names, answers = list(workers), defaultdict(list)
    try:
        for worker in workers.values():
            for schema in (None, {"type": "boolean"}):
                worker.ask({"prompt": warm_up, "schema": schema, "max_tokens": 8, "temperature": 0})
        for round_ in range(rounds):
            for case, prompt in zip(cases, prompts, strict=True):
                print(f"round {round_ + 1}: {case['id']}", file=sys.stderr)
                request = {"prompt": prompt, "schema": case.get("schema"), "max_tokens": case["max_tokens"]}
                names.append(names.pop(0))
                for name in names:
                    answers[name, case["id"]].append(workers[name].ask({**request, "temperature": temp}))
    finally:
        for worker in workers.values():
            worker.stop()
    return answers


def report(
    kind: str, cases: list[Case], engines: list[str], answers: Answers, limit: float
) -> dict[str, float]:
    """Prints one workload's table, and returns each engine's speed. `limit` is in tokens a second."""

    def total(engine: str, field: str) -> float:
        """The sum over the cases of each one's median over the rounds."""
        return sum(
            statistics.median(each.get(field, 0) for each in answers[engine, case["id"]]) for case in cases
        )

    def speed(engine: str, seconds: str = "decode") -> float:
        """A JSON value is one job however many tokens it takes; other text is judged per token."""
        return (1 if kind == "json" else total(engine, "tokens")) / total(engine, seconds)

    expected = sum(len(case.get("expect", ())) for case in cases)
    rows = []
    for engine in engines:
        right = sum(
            fields_right(case, answers[engine, case["id"]][0]["text"]) for case in cases if "expect" in case
        )
        rows.append(
            [
                engine,
                *(f"{total(engine, field):.0f}" for field in ("tokens", "forced")),
                f"{total(engine, 'accepted'):.0f}/{total(engine, 'drafted'):.0f}",
                *(f"{total(engine, field):.2f}" for field in ("decode", "total")),
                f"{total(engine, 'tokens') / total(engine, 'decode'):.1f}",
                f"{right}/{expected}" if expected else "",
                f"{speed(OURS) / speed(engine):.2f}x",
                f"{speed(OURS, 'total') / speed(engine, 'total'):.2f}x",
            ]
        )
    header = (
        "tokens",
        "forced",
        "drafts right",
        "decode s",
        "end to end s",
        "tokens/s",
        "fields right",
        "our lead",
        "end to end",
    )
    print_table([kind, *header], rows)
    print(f"Our own code took {total(OURS, 'own') / total(OURS, 'decode'):.1%} of decode time.")
    print(f"We reach {total(OURS, 'tokens') / total(OURS, 'decode') / limit:.0%} of the batch-cost limit.\n")
    return {engine: speed(engine) for engine in engines}


def plot(speeds: dict[str, dict[str, float]], file: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.6), layout="constrained")
    (panels,) = figure.subplots(1, len(speeds), sharex=True, sharey=True, squeeze=False)
    for panel, (kind, by_engine) in zip(panels, speeds.items(), strict=True):
        best = max(speed for engine, speed in by_engine.items() if not engine.startswith(OURS))
        colours = ["#2b6cb0" if engine.startswith(OURS) else "#a0aec0" for engine in by_engine]
        bars = panel.barh(list(by_engine), [speed / best for speed in by_engine.values()], color=colours)
        panel.bar_label(bars, fmt="%.2f", padding=2)
        panel.set(title=kind, xlabel="decode speed, best peer = 1")
        panel.margins(x=0.2)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(file, dpi=110)


def batch_costs(path: Path) -> dict[int, float]:
    """Seconds for one pass of each size, after a prompt of 128 tokens."""
    with tokenloom.load(path, n_ctx=2048, n_threads=2) as model:
        backend = model.backend

        def run(start: int, size: int) -> None:
            backend.truncate(0, start)
            backend.decode([100] * size, [0] * size, list(range(start, start + size)), [True] * size)

        run(0, 128)
        sizes = (1, 2, 3, 4, 8, 16, 32)
        seconds = interleaved_medians(
            {str(size): lambda size=size: run(128, size) for size in sizes}, rounds=7
        )
    return {size: seconds[str(size)] for size in sizes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="main", help="main, more, or a JSON Lines file")
    parser.add_argument("--kinds", default="json,edit,prose")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--temp", type=float, default=0, help="0 is greedy; 0.8 is the default sampling")
    parser.add_argument("--thinking", action="store_true", help="let a reasoning model think first")
    parser.add_argument("--engines", default=",".join([OURS, f"{OURS}:none", f"{OURS}:ceiling", *PEERS]))
    parser.add_argument("--model", default=MODEL, help=f"also {GRANITE} and {SMOLLM3}")
    parser.add_argument("--plot", help="an image file to write")
    arguments = parser.parse_args()
    kinds, engines = arguments.kinds.split(","), arguments.engines.split(",")
    cases = [case for case in read_cases(arguments.cases) if case["kind"] in kinds]
    path = tokenloom.model_path(arguments.model)

    workers = {engine: Worker("generation_worker.py", engine, path) for engine in engines}
    answers = measure(workers, path, cases, arguments.rounds, arguments.temp, arguments.thinking)
    costs = batch_costs(path)
    limit = max(size / cost for size, cost in costs.items())
    speeds = {
        kind: report(kind, of_kind, engines, answers, limit)
        for kind in kinds
        if (of_kind := [case for case in cases if case["kind"] == kind])
    }
    if arguments.plot:
        plot(speeds, arguments.plot)
    peaks = [[engine, f"{answers[engine, cases[-1]['id']][-1]['peak_mb']:.0f}"] for engine in engines]
    print_table(["engine", "peak MB"], peaks)
    rows = [
        [size, f"{cost * 1000:.1f}", f"{cost / costs[1]:.2f}", f"{size / cost:.0f}"]
        for size, cost in costs.items()
    ]
    print_table(["tokens in a pass", "ms", "passes over one", "tokens/s at most"], rows)
    command = [str(Path(sys.executable).with_name("tokenloom")), "--help"]
    seconds = interleaved_medians(
        {"help": lambda: subprocess.run(command, capture_output=True, check=True)}, 9
    )
    print(f"tokenloom --help takes {seconds['help']:.2f} s.")


if __name__ == "__main__":
    main()
