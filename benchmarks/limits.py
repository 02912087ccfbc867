"""Input past a limit is refused quickly, and ten times the input costs about ten times as much.

Each case runs in a process of its own under a memory cap. Linux only: it reads /proc.
The exit status is 1 after a crash, a timeout or a missing refusal.
"""

import argparse
import multiprocessing
import re
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import limits_cases as cases
from harness import print_table

import tokenloom

MEMORY_CAP = 2 * 2**30
CPU_SECONDS_CAP = 30
QUICK_SECONDS = 1.0
FACTOR = 10
# Caches, and sorting, make a linear job a little worse than linear.
MOST_GROWTH = 15
# Less than this is noise.
LEAST_SECONDS, LEAST_MEGABYTES = 0.005, 4


class Outcome(NamedTuple):
    kind: str
    """`done`, `refused`, or the way in which it crashed."""
    message: str = ""
    seconds: float = 0
    megabytes: float = 0


def status_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def child(prepare: Callable[[], Callable[[], object]], pipe: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    job = prepare()
    # This resets the peak, so that making the input does not count.
    Path("/proc/self/clear_refs").write_text("5")
    before, began = status_megabytes("VmRSS"), time.process_time()
    kind, message = "done", ""
    try:
        job()
    except tokenloom.Error as error:
        kind, message = "refused", str(error)
    except BaseException as error:
        kind, message = type(error).__name__, str(error)
    seconds = time.process_time() - began
    pipe.send(Outcome(kind, message[:1000], seconds, status_megabytes("VmHWM") - before))


def measure(name: str, prepare: Callable[[], Callable[[], object]]) -> Outcome:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(prepare, theirs))
    process.start()
    theirs.close()
    try:
        outcome: Outcome = ours.recv() if ours.poll(10 * CPU_SECONDS_CAP) else Outcome("hung")
    except EOFError:
        process.join()
        outcome = Outcome(f"died with status {process.exitcode}")
    process.kill()
    process.join()
    print(f"{name}: {outcome.kind} in {outcome.seconds:.2f} s {outcome.message[:80]}", file=sys.stderr)
    return outcome


def refusals(wanted: re.Pattern[str]) -> int:
    rows, failures, slow = [], 0, 0
    for name, (words, prepare) in cases.REFUSALS.items():
        if wanted.search(name):
            kind, message, seconds, megabytes = measure(name, prepare)
            right = kind == "refused" and words in message
            failures += not right
            slow += seconds > QUICK_SECONDS
            verdict = "refused" if right else f"FAILED: {kind} {message[:200]!r}"
            rows.append([name, verdict, f"{seconds:.2f}", f"{megabytes:.0f}"])
    print_table(["Past the limit of", "Outcome", "CPU seconds", "MB"], rows)
    print(f"{len(rows) - failures} of {len(rows)} refused; {slow} took over {QUICK_SECONDS:g} s.\n")
    return failures


def extremes(wanted: re.Pattern[str]) -> int:
    rows, failures = [], 0
    for name, prepare in cases.EXTREMES.items():
        if wanted.search(name):
            kind, message, seconds, megabytes = measure(name, prepare)
            right = kind in ("done", "refused") and "MemoryError" not in message
            failures += not right
            verdict = kind if right else f"FAILED: {kind} {message[:200]!r}"
            rows.append([name, verdict, f"{seconds:.2f}", f"{megabytes:.0f}"])
    print_table(["Extreme, within the limits on size", "Outcome", "CPU seconds", "MB"], rows)
    return failures


def growth(wanted: re.Pattern[str], rounds: int) -> int:
    rows, failures, steep = [], 0, 0
    for name, (usual, prepare) in cases.GROWTH.items():
        if not wanted.search(name):
            continue
        runs = [[measure(name, partial(prepare, n)) for n in (usual, FACTOR * usual)] for _ in range(rounds)]
        if bad := next((run for pair in runs for run in pair if run.kind != "done"), None):
            failures += 1
            rows.append([name, f"{usual:,}", f"FAILED: {bad.kind} {bad.message[:200]!r}", "", "", ""])
            continue
        small, large = (min(side, key=lambda run: run.seconds) for side in zip(*runs, strict=True))
        slower = large.seconds / max(small.seconds, LEAST_SECONDS)
        larger = large.megabytes / max(small.megabytes, LEAST_MEGABYTES)
        steep += max(slower, larger) > MOST_GROWTH
        times, sizes = (
            f"{small.seconds:.3f}, {large.seconds:.3f}",
            f"{small.megabytes:.0f}, {large.megabytes:.0f}",
        )
        rows.append([name, f"{usual:,}", times, f"{slower:.1f}x", sizes, f"{larger:.1f}x"])
    print_table(["Job", "n", f"CPU seconds at n, {FACTOR}n", "Ratio", f"MB at n, {FACTOR}n", "Ratio"], rows)
    print(f"{len(rows) - failures - steep} of {len(rows)} grew at most {MOST_GROWTH}x in time and memory.\n")
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["refusals", "extremes", "growth"], action="append")
    parser.add_argument("--only", default="", type=re.compile, help="a pattern for the names of cases")
    parser.add_argument("--rounds", default=2, type=int, help="for growth; the quickest counts")
    arguments = parser.parse_args()
    cases.warm_up()
    parts = {"refusals": refusals, "extremes": extremes, "growth": partial(growth, rounds=arguments.rounds)}
    return int(sum(parts[part](arguments.only) for part in arguments.part or parts) > 0)


if __name__ == "__main__":
    sys.exit(main())
