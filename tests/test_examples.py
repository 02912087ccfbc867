"""The example plugins, built and installed as a third party's would be."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
PROJECTS = [EXAMPLES / "top_a", EXAMPLES / "choices"]


@pytest.fixture(scope="module")
def python_with_examples(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    subprocess.run([*install, "--target", target, *PROJECTS], check=True)

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(target)}
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_they_are_used_by_name(python_with_examples, model_file):
    words = ["-m", model_file, "-t", 1, "-p", "The capital of France is", "--json"]
    words += ["--grammar", "choices: Rome| Paris| Lyon", "--samplers", "my_top_a:0.5"]
    result = json.loads(python_with_examples("-m", "tokenloom", "trace", *words))
    assert (result["text"], result["complete"]) == (" Paris", True)
    assert [cut["stage"] for cut in result["events"][0]["trace"]] == ["grammar", "my_top_a"]


def test_they_are_listed(python_with_examples):
    listing = python_with_examples("-m", "tokenloom", "plugins")
    assert all(text in listing for text in ("my-top-a 0.1.0", "[a=0.2]", "my-choices 0.1.0", "choices:"))


def test_they_pass_the_conformance_suites(python_with_examples):
    assert " passed" in python_with_examples("-m", "pytest", "-q", "-p", "no:cacheprovider", *PROJECTS)
