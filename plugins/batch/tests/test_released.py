"""The folder `released` holds what the first release wrote for these jobs. Never write it again."""

import json
import shutil
from pathlib import Path

import pytest

import tokenloom
from tokenloom_batch import run_job
from tokenloom_batch.identity import described

RELEASED = Path(__file__).with_name("released")
JOBS = {
    "plain": {"max_tokens": 4},
    "rich": {
        "template": "Say {prompt}",
        "system_prompt": "Be brief.",
        "keep": ["prompt"],
        "grammar": {"type": "boolean"},
        "samplers": "top_k:5",
        "seed": 7,
        "max_tokens": 8,
    },
}


@pytest.mark.parametrize("name", JOBS)
def test_what_the_first_release_wrote_resumes(desk, name):
    shutil.copytree(RELEASED, desk.folder, dirs_exist_ok=True)
    finished, begun = desk.folder / f"{name}.jsonl", desk.folder / f"{name}-begun.jsonl"
    before = finished.read_bytes()
    kept = Path(f"{begun}.partial/records.jsonl").read_bytes()

    assert run_job(desk.input, finished, desk.model(), **JOBS[name]).reused == 4
    assert finished.read_bytes() == before
    summary = run_job(desk.input, begun, desk.model(), **JOBS[name])
    assert (summary.rows, summary.reused) == (4, kept.count(b"\n"))
    assert begun.read_bytes().startswith(kept)
    for field in ("line", "seed", "fingerprint"):
        old = [json.loads(line).get(field) for line in before.splitlines()]
        assert [record.get(field) for record in desk.read(begun.name)] == old


@pytest.mark.parametrize(("name", "reused"), [("lines.csv", 4), ("lines-begun.csv", 2)])
def test_a_job_under_a_tables_name_resumes(desk, name, reused):
    shutil.copytree(RELEASED, desk.folder, dirs_exist_ok=True)
    assert run_job(desk.input, desk.folder / name, desk.model(), max_tokens=4).reused == reused
    assert len(desk.read(name)) == 4


def test_a_stage_is_known_by_the_fields_that_it_had_in_the_first_release():
    registry = tokenloom.Registry.discover()
    stages = tokenloom.kit.parse_samplers("penalties,dry,penalties:prompt=false", registry)
    usual, dry, changed = described({"samplers": stages}, {}, registry)["samplers"]
    assert list(usual["Penalties"]) == ["repeat", "frequency", "presence", "last_n"]
    assert ("prompt" in dry["Dry"], changed["Penalties"]["prompt"]) == (False, False)
