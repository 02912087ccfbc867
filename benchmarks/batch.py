"""A batch job beside xllamacpp's server on `json` rows, and its memory as the rows grow."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import MODEL, print_table
from workloads import fields_right, messages_of, read_cases

import tokenloom

N_CTX = 4096
OURS = "tokenloom"
Row = dict[str, Any]
Job = Callable[[list[Row]], list[str]]


def write_rows(path: Path, rows: Any) -> Path:
    with path.open("w") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return path


def our_job(path: str, slots: int, threads: int, folder: Path) -> Job:
    from tokenloom_batch import run_job

    model = tokenloom.load(path, n_ctx=N_CTX, n_threads=threads, n_parallel=slots)

    def run(rows: list[Row]) -> list[str]:
        output = folder / "out.jsonl"
        run_job(
            write_rows(folder / "in.jsonl", rows),
            output,
            model,
            temperature=0,
            overwrite=True,
            progress=False,
        )
        return [json.loads(line)["text"] for line in output.read_bytes().splitlines()]

    return run


def xllamacpp_job(path: str, slots: int, threads: int, folder: Path) -> Job:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = path
    params.n_ctx, params.n_parallel, params.verbosity = max(N_CTX, 512 * slots), slots, 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    server = xllamacpp.Server(params)

    def answer(row: Row) -> str:
        body = {"prompt": row["prompt"], "json_schema": row["json_schema"], "n_predict": row["max_tokens"]}
        return server.handle_completions({**body, "temperature": 0})["choices"][0]["text"]

    def run(rows: list[Row]) -> list[str]:
        with ThreadPoolExecutor(2 * slots) as clients:
            return list(clients.map(answer, rows))

    return run


def time_one(order: dict[str, Any], folder: Path) -> dict[str, Any]:
    start = our_job if order["engine"] == OURS else xllamacpp_job
    run = start(order["model"], order["slots"], order["threads"], folder)
    run([order["warm_up"]])
    began, cpu = time.perf_counter(), time.process_time()
    texts = run(order["rows"])
    return {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu, "texts": texts}


def memory_of_one(order: dict[str, Any], folder: Path) -> dict[str, Any]:
    import psutil

    from tokenloom.testing import random_logits, scripted_model, toy_vocab
    from tokenloom_batch import run_job

    model = scripted_model(toy_vocab(), random_logits(toy_vocab()), n_slots=8)
    process, decode, sizes = psutil.Process(), model.backend.decode, [0]

    def measured_decode(*arguments: Any) -> Any:
        # The test backend's list of all passes is no part of a job.
        model.backend.batches.clear()
        sizes[0] = max(sizes[0], process.memory_info().rss)
        return decode(*arguments)

    model.backend.decode = measured_decode
    rows = ({"id": n, "question": f"Is {n} odd?", "notes": f"{n} " * 400} for n in range(order["count"]))
    source = write_rows(folder / "in.jsonl", rows)
    job = {"template": "{question}", "keep": "*", "grammar": {"type": "boolean"}, "progress": False}
    summary = run_job(source, folder / "out.jsonl", model, **job)
    if (summary.rows, summary.failed) != (order["count"], 0):
        sys.exit(str(summary))
    return {"peak": sizes[0] / 2**20, "written": (folder / "out.jsonl").stat().st_size / 2**20}


def serve_one() -> None:
    # The peer prints to stdout, so the answer gets a descriptor of its own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    order = json.load(sys.stdin)
    with tempfile.TemporaryDirectory() as folder:
        answer = (memory_of_one if "count" in order else time_one)(order, Path(folder))
    print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)


def in_new_process(**order: Any) -> dict[str, Any]:
    """Nothing that an engine cached or learnt in one run can help it in the next."""
    command = [sys.executable, __file__, "--worker"]
    done = subprocess.run(command, input=json.dumps(order), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout)


def compare_speed(arguments: argparse.Namespace) -> None:
    path = tokenloom.model_path(arguments.model)
    cases = [case for file in ("main", "more") for case in read_cases(file) if case["kind"] == "json"]
    cases = cases[: arguments.rows]
    with tokenloom.load(path, n_ctx=256) as model:
        rows = [
            {
                "prompt": model.chat_prompt(messages_of(case)),
                "json_schema": case["schema"],
                "max_tokens": case["max_tokens"],
            }
            for case in cases
        ]
        colour = model.chat_prompt([{"role": "user", "content": "Is red a colour?"}])
    warm_up = {"prompt": colour, "json_schema": {"type": "boolean"}, "max_tokens": 8}
    common = {"model": str(path), "threads": arguments.threads, "rows": rows, "warm_up": warm_up}
    contenders = [("xllamacpp", int(slots)) for slots in arguments.slots.split(",")]
    ours = (OURS, tokenloom.LoadOptions().n_parallel)
    contenders.insert(len(contenders) // 2, ours)
    runs = defaultdict(list)
    for round_ in range(arguments.rounds):
        for engine, slots in contenders[:: -1 if round_ % 2 else 1]:
            print(f"round {round_ + 1}: {engine} with {slots} slots", file=sys.stderr)
            runs[engine, slots].append(in_new_process(engine=engine, slots=slots, **common))

    seconds = {key: statistics.median(run["seconds"] for run in done) for key, done in sorted(runs.items())}
    expected = sum(len(case["expect"]) for case in cases)
    print_table(
        [
            f"{len(rows)} `json` rows",
            "slots",
            "seconds",
            "CPU seconds",
            "rows a minute",
            "fields right",
            "our lead",
        ],
        [
            [
                *key,
                f"{taken:.1f}",
                f"{statistics.median(run['cpu'] for run in runs[key]):.1f}",
                f"{60 * len(rows) / taken:.1f}",
                f"{sum(map(fields_right, cases, runs[key][0]['texts']))}/{expected}",
                f"{taken / seconds[ours]:.2f}x",
            ]
            for key, taken in seconds.items()
        ],
    )
    best = min(taken for key, taken in seconds.items() if key != ours)
    print(f"Our lead over its best slot count is {best / seconds[ours]:.2f}x; the target is 1x.\n")


def compare_memory() -> None:
    measured = {count: in_new_process(count=count) for count in (1000, 10_000, 30_000)}
    print_table(
        ["rows on scripted logits", "MB written", "peak MB", "over 1,000 rows"],
        [
            [
                count,
                f"{one['written']:.1f}",
                f"{one['peak']:.1f}",
                f"{one['peak'] / measured[1000]['peak']:.3f}x",
            ]
            for count, one in measured.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "memory"])
    parser.add_argument("--rows", type=int, default=16)
    parser.add_argument("--slots", default="4,8,16", help="the server's slot counts to try")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        serve_one()
    if arguments.only != "memory":
        compare_speed(arguments)
    if arguments.only != "speed":
        compare_memory()


if __name__ == "__main__":
    main()
