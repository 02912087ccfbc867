"""The commands that learn, on a model with random weights, whose states still tell words apart."""

import csv
import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tokenloom.cli.main import main
from tokenloom_extract import Learned

SHAPE = {"type": "object", "properties": {"city": {"type": "string"}}}
TEXTS = [f"{start} Paris {end}" for start in ("to", "in", "see") for end in ("now", "by train", "today")]


def records_in(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def write_texts(texts):
    Path("in.csv").write_text("".join(f"{line}\n" for line in ["text", *texts]))


def correct(cities):
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for index, city in cities.items():
        rows[index] |= {"city": city, "extraction_reviewed": "x"}
    with Path("out.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


@pytest.fixture
def model(tmp_path, monkeypatch, tiny_model):
    monkeypatch.chdir(tmp_path)
    return ["-m", str(tiny_model("llama")), "-t", "1", "-c", "2048"]


@pytest.fixture
def job(model):
    write_texts(TEXTS)
    words = ["extract", "in.csv", *model, "-j", json.dumps(SHAPE), "-o"]
    assert main([*words, "out.csv"]) == 0
    assert main(["learn", "out.csv"]) == 2
    correct(dict.fromkeys(range(7), "Paris"))
    return words


def test_learn_reads_the_other_rows_again_and_evaluate_changes_none(job, capsys):
    correct({0: "Lyon"})
    before = Path("out.csv.jsonl").read_bytes()
    assert main(["evaluate", "out.csv", "--json", "--precision", "0.5"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["documents"], figures["right"], Path("out.csv.jsonl").read_bytes()) == (7, 6, before)
    assert main(["learn", "out.csv"]) == 0
    assert "line 2: /city: 'Lyon' is not in the text" in capsys.readouterr().err
    records, digest = records_in("out.csv.jsonl"), Learned.load("out.csv.learned").digest
    assert [each["value"]["city"] for each in records] == ["Lyon", *["Paris"] * 8]
    assert [each.get("learned") for each in records] == [None] * 7 + [digest] * 2


@pytest.mark.parametrize("flags", [[], ["--ray"]])
def test_new_rows_are_read_with_what_the_corrections_teach(job, flags):
    if flags:
        pytest.importorskip("ray")
    write_texts([*TEXTS, "love Paris now"])
    assert main([*job, "out.csv", "--update", *flags]) == 0
    *old, new = records_in("out.csv.jsonl")
    assert (new["value"], "learned" in new, "learned" in old[-1]) == ({"city": "Paris"}, True, False)
    assert main(["learn", "out.csv"]) == 0
    assert main([*job, "other.jsonl", "--learned", "out.csv.learned", *flags]) == 0
    assert {each["value"]["city"] for each in records_in("other.jsonl")} == {"Paris"}
    assert Path("other.jsonl.cache").exists() != bool(flags)


def test_a_learned_file_is_part_of_a_jobs_identity_and_is_never_replaced(job, capsys):
    assert main(["learn", "out.csv"]) == 0
    given = ["--learned", "out.csv.learned"]
    assert [main([*job, "b.jsonl", *given]), main([*job, "b.jsonl"])] == [0, 2]
    assert main([*job, "out.csv", "--overwrite", *given]) == 2
    other = json.dumps({"type": "object", "properties": {"town": {"type": "string"}}})
    assert main([*job[:-2], other, "-o", "c.jsonl", *given]) == 2
    assert re.search("other settings.*which the job reads.*another class", capsys.readouterr().err, re.DOTALL)
    assert Learned.load("out.csv.learned").documents == 7


def test_the_operator_names_learned_files_and_a_request_picks_one(job, model, capsys):
    pytest.importorskip("tokenloom_server")
    assert main(["learn", "out.csv"]) == 0
    for given, cause in [("out.csv.learned", "NAME=FILE"), ("a=in.csv", "in.csv is damaged")]:
        assert main(["serve", *model, "--port", "0", "--learned", given]) == 2
        assert cause in capsys.readouterr().err
    serve = [sys.executable, "-m", "tokenloom", "serve", *model, "--port", "0"]
    with subprocess.Popen(
        [*serve, "--learned", "trips=out.csv.learned"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(
                found[0] for line in server.stderr if (found := re.search("http://127.0.0.1:\\d+", line))
            )

            def ask(name):
                body = json.dumps({"text": "to Paris by train", "schema": SHAPE, "learned": name}).encode()
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                return json.load(opener.open(f"{address}/v1/extract", body))

            assert ask("trips")["value"] == {"city": "Paris"}
            with pytest.raises(urllib.error.HTTPError, match="400") as refusal:
                ask("out.csv.learned")
            assert "trips" in refusal.value.read().decode()
        finally:
            server.terminate()
