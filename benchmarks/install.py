"""The time from nothing to a result, and the speed of `make dist`'s wheels beside this checkout's build."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generation import OURS, Worker
from harness import MODEL, print_table
from workloads import messages_of, read_cases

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

    cases = read_cases("main")
    with tokenloom.load(path, n_ctx=256) as model:
        prompts = [model.chat_prompt(messages_of(case)) for case in cases]
    # Without drafts, both do the same forward passes.
    workers = [
        Worker(f"{OURS}:none", path, python) for python in (sys.executable, folder / "venv/bin/python")
    ]
    rates = {(worker, part): [] for worker in workers for part in ("prompt", "decode")}
    try:
        for turn, (case, prompt) in enumerate(list(zip(cases, prompts, strict=True)) * arguments.rounds):
            for worker in workers[:: 1 if turn % 2 else -1]:
                request = {"prompt": prompt, "schema": case.get("schema"), "max_tokens": 32, "temperature": 0}
                answer = worker.ask(request)
                rates[worker, "prompt"].append(len(prompt) / (answer["total"] - answer["decode"]))
                rates[worker, "decode"].append(answer["tokens"] / answer["decode"])
    finally:
        for worker in workers:
            worker.stop()
    rows = []
    for part in ("prompt", "decode"):
        native, wheel = (rates[worker, part] for worker in workers)
        ratio = statistics.median(theirs / ours for ours, theirs in zip(native, wheel, strict=True))
        rows.append([part, *(f"{statistics.median(each):.1f}" for each in (native, wheel)), f"{ratio:.2f}x"])
    print_table(["tokens/s", "built here", "wheel", "median ratio"], rows)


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
