"""The example programs, and the example plugins, built and installed as a third party's would be."""

import ast
import importlib.util
import json
import os
import re
import subprocess
import sys

import pytest
from example_runs import EXAMPLES, output_of

PROJECTS = [EXAMPLES / "top_a", EXAMPLES / "choices"]


def test_each_example_is_short_and_listed_and_hides_no_module():
    readme = (EXAMPLES / "README.md").read_text()
    assert all((EXAMPLES / link).exists() for link in re.findall(r"\]\(([^)#]+)", readme))
    for path in [*EXAMPLES.glob("*.py"), *PROJECTS]:
        assert f"]({path.name})" in readme
        # A script's folder comes first on its `sys.path`.
        assert path.stem not in sys.stdlib_module_names and importlib.util.find_spec(path.stem) is None
        assert path.is_dir() or len(path.read_text().splitlines()) <= 35


def test_extract_reads_a_pdf_and_places_each_value():
    *values, _, record = output_of("extract")
    assert len(values) == 13 and all("page 1 at" in line for line in values)
    assert "number='BG-2041', date=datetime.date(2026, 3, 14), total=Decimal('1172.40')" in record
    assert "Line(description='Returned frame', quantity=1, amount=Decimal('-120.00'))])" in record


def test_typed_reply():
    value, figures = output_of("typed_reply")
    assert value.startswith("Country(name='Japan', capital='Tokyo', continent=")
    forced, total = map(int, re.findall(r"\d+", figures))
    assert 0 < forced < total


def test_classify():
    assert [line.split()[0] for line in output_of("classify")] == ["Positive", "Negative", "Positive"]


def test_stream_json_grows_into_its_value():
    *shown, value = output_of("stream_json")
    first, *_, last = map(ast.literal_eval, shown)
    assert "cities" not in first and len(last["cities"]) == 3
    assert value == f"Trip(country={last['country']!r}, cities={last['cities']!r})"


def test_batch_job_answers_only_the_new_row_when_it_is_run_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *people, summary = output_of("batch_job")
    assert [ast.literal_eval(person)["age"] for person in people] == [36, 52, 21]
    assert "earlier run" not in summary
    with (tmp_path / "notes.jsonl").open("a") as notes:
        notes.write('{"text": "Alan is 41 years old."}\n')
    *kept, added, summary = output_of("batch_job")
    assert kept == people and ast.literal_eval(added)["age"] == 41
    assert "3 from an earlier run" in summary


def test_majority_vote():
    *reasoning, verdict = output_of("majority_vote")
    assert "17" in "".join(reasoning) and verdict.startswith("Answer(answer=17), with ")


def test_openai_client(model_file, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    serve = [sys.executable, "-m", "tokenloom", "serve", "-m", model_file, "-t", "1", "--port", "0"]
    with subprocess.Popen([*serve, "--seed", "1"], stderr=subprocess.PIPE, text=True) as server:
        try:
            listening = next(line for line in server.stderr if "listening on" in line)
            assert output_of("openai_client", listening.split()[-1]) == ["Person(name='Ada', age=36)", "1969"]
        finally:
            server.terminate()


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
