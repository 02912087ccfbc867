"""The time from nothing to a result, and the speed of `make dist`'s wheels beside this checkout's build."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generation import OURS, measure
from harness import MODEL, print_table
from workers import Worker
from workloads import read_cases

import tokenloom

ROOT = Path(__file__).parent.parent
SETTINGS = {"CMAKE_ARGS", "PREBUILT", "TOKENLOOM_LLAMA_CPP", "UV_CONSTRAINT", "MAKEFLAGS"}


def seconds(folder: Path, *command: object) -> float:
    """Every cache, of packages, builds and models, is under `folder`."""
    environment = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    environment |= {"XDG_CACHE_HOME": str(folder / "cache"), "CCACHE_DISABLE": "1"}
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=folder, env=environment, check=True, stdout=sys.stderr)
    return time.perf_counter() - began


def pip_install(folder: Path, *requirements: object) -> float:
    folder.mkdir()
    made = seconds(folder, sys.executable, "-m", "venv", "venv")
    return made + seconds(folder, "venv/bin/python", "-m", "pip", "install", "-q", *requirements)


def from_wheels(scratch: Path, arguments: argparse.Namespace) -> None:
    folder = scratch / "wheels"
    installing = pip_install(folder, "--only-binary", ":all:", *ROOT.glob("dist/*.whl"))
    ask = [folder / "venv/bin/tokenloom", "generate", "-p", "Pin: ", "--grammar", "llg:regex:[0-9]{4}", "-m"]
    path = tokenloom.model_path(arguments.model)
    times = {
        "a new environment, and pip": installing,
        "the first result, from a GGUF file": seconds(folder, *ask, path),
        "the same with the model's download and conversion": seconds(folder, *ask, arguments.model),
    }
    print_table(["step", "seconds"], [[step, f"{took:.1f}"] for step, took in times.items()])
    compare_speed(folder / "venv/bin/python", path, arguments.rounds)


def compare_speed(wheels_python: Path, path: Path, rounds: int) -> None:
    cases = [case | {"max_tokens": 32} for case in read_cases("main")]
    pythons = {"built here": sys.executable, "wheel": wheels_python}
    # Without drafts, both do the same forward passes.
    workers = {
        name: Worker("generation_worker.py", f"{OURS}:none", path, python) for name, python in pythons.items()
    }
    answers = measure(workers, path, cases, rounds, temp=0)
    parts = {
        "seconds for a prompt": lambda answer: answer["total"] - answer["decode"],
        "seconds for a token": lambda answer: answer["decode"] / answer["tokens"],
    }
    rows = []
    for part, took in parts.items():
        native, wheel = (
            [took(each) for case in cases for each in answers[name, case["id"]]] for name in pythons
        )
        ratio = statistics.median(ours / theirs for ours, theirs in zip(native, wheel, strict=True))
        rows.append([part, *(f"{statistics.median(each):.4f}" for each in (native, wheel)), f"{ratio:.2f}x"])
    print_table(["median", *pythons, "the wheel's speed, by pairs"], rows)


def from_source(scratch: Path) -> None:
    subprocess.run(["git", "clone", "-q", ROOT, scratch / "clone"], check=True)
    make = seconds(scratch / "clone", "make", "install")
    pip = pip_install(scratch / "pip", f"git+{(scratch / 'clone').as_uri()}")
    print_table(
        ["make install, s", "pip install git+URL, s", "ratio"],
        [[f"{make:.0f}", f"{pip:.0f}", f"{pip / make:.2f}x"]],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", default="wheels,source")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "wheels" in arguments.parts:
            from_wheels(Path(scratch), arguments)
        if "source" in arguments.parts:
            from_source(Path(scratch))


if __name__ == "__main__":
    main()
