"""The folder `released` holds what the first release wrote for the folder `in`. Never write it again."""

import shutil
from pathlib import Path

import openpyxl
import pytest

import tokenloom

FILES = [
    "a.txt",
    "b.html",
    "c.eml",
    "d.rtf",
    "e.csv",
    "e.csv",
    "f.txt",
    "f.txt",
    "g.jsonl",
    "g.jsonl",
    "z.txt",
]


@pytest.fixture
def run(desk):
    shutil.copytree(Path(__file__).with_name("released"), ".", dirs_exist_ok=True)
    return lambda output, **options: desk.run(output, input="in", shape=desk.word, **options)


def test_a_finished_job_stays_as_it_is_and_gives_its_page(desk, run):
    before = {name: Path(name).read_bytes() for name in ("out.csv", "out.csv.jsonl")}
    assert run("out.csv", html="page.html").reused == 11
    assert ({name: Path(name).read_bytes() for name in before}, desk.seen) == (before, [])
    assert "Paris</mark>" in Path("page.html").read_text()


def test_a_begun_job_resumes(desk, run):
    begun = Path("begun.csv.jsonl.partial/records.jsonl").read_bytes()
    assert run("begun.csv").reused == 9
    assert Path("begun.csv.jsonl").read_bytes().startswith(begun)
    assert desk.seen == ["Ulm", "Lyon"]
    now, then = (desk.records(f"{name}.csv.jsonl") for name in ("begun", "out"))
    assert [each["fingerprint"] for each in now] == [each["fingerprint"] for each in then]
    assert run("begun.csv").reused == 11


def test_an_update_reads_documents_properly_and_keeps_corrections(desk, run):
    old_columns = list(desk.rows("out.csv")[0])
    desk.correct("out.csv", 0, word="Paris 8e")
    desk.correct("out.csv", 1, word="Roma")
    assert run("out.csv", update=True).reused == 4
    assert desk.column("out.csv", "source_file") == [f"in/{name}" for name in FILES]
    words = ["Paris 8e", "Roma", "Oslo", "", "Bern", "84,20", "Graz", "Linz", "Kiel", "Ulm", "Lyon"]
    assert desk.column("out.csv", "word") == words
    assert list(desk.rows("out.csv")[0])[: len(old_columns)] == old_columns


def test_a_table_without_keys_that_stayed_open_undoes_no_confirmation(desk, run):
    rows = desk.rows("out.csv")
    with desk.review(shape=desk.word) as review:
        review.confirm(review.entries()[0].key, {"word": "Lutetia"}, {}, 0)
    desk.save("out.csv", [*rows[:-1], rows[-1] | {"word": "Lugdunum"}])
    run("out.csv")
    assert desk.column("out.csv", "word")[::10] == ["Lutetia", "Lugdunum"]


def test_review_says_what_it_lacks_and_the_jobs_command_supplies_it(desk, run):
    with pytest.raises(tokenloom.OptionError, match="run the job's command again"):
        desk.review()
    run("out.csv")
    with desk.review() as review:
        assert (review.status()["total"], desk.seen) == (11, [])


def test_an_untouched_table_has_no_edits(run, caplog):
    run("out.csv", update=True)
    assert caplog.messages == []


@pytest.mark.parametrize(("name", "reused"), [("lines.xlsx", 11), ("begun.xlsx", 2)])
def test_records_under_a_workbooks_name_become_a_workbook(run, name, reused):
    assert run(name).reused == reused
    assert openpyxl.load_workbook(name)["documents"].max_row == 12
