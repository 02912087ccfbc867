"""A job while it is reviewed, without its page."""

import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from reportlab.pdfgen.canvas import Canvas

import tokenloom
from tokenloom_extract import Extraction
from tokenloom_extract.reviewing.review import ConflictError, RefusedError

ROWS = {name: {"number": name, "total": "5.00", "lines": []} for name in "abc"}
CITIES = {1: "to Paris", 2: "in Rome", 3: "from Oslo"}


def keys_of(review):
    return [each.key for each in review.entries()]


def settled(review):
    while (status := review.status())["activity"] != "idle":
        time.sleep(0.005)
    return status


def test_a_confirmation_is_saved_at_once_and_reaches_the_table_and_the_page_at_the_end(desk):
    desk.run("out.csv", CITIES, shape=desk.word, html="page.html")
    with desk.review() as review:
        paris, rome, _ = keys_of(review)
        assert review.confirm(paris, {"word": "to"}, {"/word": (0, 2)}, 0) == 1
        review.confirm(rome, {"word": "Rome"}, {}, 0)
        first, second = desk.records("out.csv.corrections.jsonl")
        assert (first["text"], first["changed"], second["changed"]) == ("to Paris", ["/word"], [])
        assert review.confirm(rome, {"word": "Roma"}, {}, 1) == 2
        assert [each.is_reviewed for each in review.entries()] == [True, True, False]
        with pytest.raises(KeyError):
            review.record("none")
    assert desk.column("out.csv", "word") == ["to", "Roma", "Oslo"]
    assert [each["spans"] for each in desk.records("out.csv.jsonl")[:2]] == [{"/word": [0, 2]}, {}]
    assert "Roma" in Path("page.html").read_text()


def test_a_second_tab_is_told_and_its_attempt_is_kept(desk):
    desk.run("out.jsonl", CITIES, shape=desk.word)
    with desk.review("out.jsonl") as review:
        key = review.next()
        review.confirm(key, {"word": "first"}, {}, 0)
        with pytest.raises(ConflictError):
            review.confirm(key, {"word": "second"}, {}, 0)
        assert (review.record(key)["value"], review.record(key)["revision"]) == ({"word": "first"}, 1)
    assert "second" in Path("out.jsonl.corrections.jsonl").read_text()
    assert "second" not in Path("out.jsonl").read_text()


@pytest.mark.parametrize(
    ("name", "typed", "options", "meant"),
    [
        ("day", "25.3.26", {}, "2026-03-25"),
        ("day", "3/4/2026", {"date_order": "MDY"}, "2026-03-04"),
        ("total", "1.200,50 €", {}, "1200.50"),
        ("total", "1.250", {"decimal_mark": ","}, "1250"),
        ("total", 12.5, {}, "12.5"),
        ("total", " ", {}, None),
        ("paid", "Yes", {}, True),
    ],
)
def test_values_may_be_typed_as_people_write_them(desk, name, typed, options, meant):
    desk.run("out.csv", {"a": {}}, **options)
    with desk.review() as review:
        review.confirm(key := review.next(), {name: typed}, {}, 0)
        assert review.record(key)["value"].get(name) == meant


def test_what_is_ambiguous_or_invalid_is_refused_with_its_reason(desk):
    desk.run("out.csv", {"a": {}, "b": {"number": "due 25/03/2026"}})
    typed = {
        "day": "3/4/2026",
        "total": "12 or 13",
        "paid": 2,
        "lines": [{"amount": "1.250"}],
        "colour": "red",
    }
    with desk.review() as review:
        plain, telling = keys_of(review)
        with pytest.raises(RefusedError) as refusal:
            review.confirm(plain, typed, {"/number": (1, 99)}, 0)
        reasons = refusal.value.reasons
        assert reasons.keys() == {"/day", "/total", "/paid", "/lines/0/amount", "/colour", "/number"}
        assert "2026-04-03" in reasons["/day"] and not Path("out.csv.corrections.jsonl").exists()
        review.confirm(telling, {"day": "3/4/2026"}, {}, 0)
        assert review.record(telling)["value"]["day"] == "2026-04-03"


def test_spans_follow_their_items_and_a_failed_row_can_be_filled_in(desk):
    lines = [{"name": "Tea"}, {"name": "Box"}]
    spans = {"/lines/0/name": (0, 3), "/lines/1/name": (4, 7)}
    desk.outcomes |= {"Tea Box": Extraction({"lines": lines}, spans, {}, {"/day": "why"}, "Tea Box")}
    desk.outcomes["bad"] = tokenloom.Error("too long")
    assert desk.run("out.csv", {1: "Tea Box", 2: "bad"}).failed == 1
    with desk.review() as review:
        good, bad = keys_of(review)
        review.confirm(good, {"lines": [{"name": ""}, lines[1]]}, {}, 0)
        review.confirm(bad, review.record(bad)["value"] | {"number": "7"}, {}, 0)
        record = review.record(good)
        assert (record["spans"], record["notes"], record["doubtful"]) == ({"/lines/0/name": [4, 7]}, {}, [])
    assert desk.run("out.csv", overwrite=True).failed == 0
    assert desk.column("out.csv", "number") == ["", "7"]


def test_a_moved_folder_still_has_its_class_and_its_documents(desk, monkeypatch):
    Path("old/in").mkdir(parents=True)
    monkeypatch.chdir("old")
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    Path("moved_shapes.py").write_text(
        "import pydantic\nclass Word(pydantic.BaseModel):\n    word: str = pydantic.Field()\n"
        "    @pydantic.field_validator('word')\n    def _(cls, word):\n        assert word.istitle()\n"
    )
    for name in ("Paris", "Rome"):
        canvas = Canvas(f"in/{name}.pdf")
        canvas.drawString(72, 700, name)
        canvas.save()
    desk.run("out.csv", input="in", shape=__import__("moved_shapes").Word)
    del sys.modules["moved_shapes"]
    monkeypatch.chdir("..")
    Path("old").rename("new")
    Path("new/in/Rome.pdf").write_text("another")
    with desk.review("new/out.csv") as review:
        paris, rome = keys_of(review)
        assert (review.file(paris), review.file(rome)) == (Path("new/in/Paris.pdf").absolute(), None)
        assert (len(review.document(paris).words), review.document(rome).text.strip()) == (1, "Rome")
        with pytest.raises(RefusedError, match="/word: Assertion"):
            review.confirm(paris, {"word": "paris"}, {}, 0)
        assert review.confirm(paris, {"word": None}, {}, 0) == 1


def test_the_table_is_taken_in_while_it_is_open_and_undoes_nothing(desk):
    desk.run("out.csv", ROWS)
    with desk.review() as review:
        a, b, c = keys_of(review)
        desk.correct("out.csv", 0, total="6.00")
        desk.correct("out.csv", 1, total="66.00")
        assert review.status()["reviewed"] == 2
        review.confirm(a, ROWS["a"] | {"total": "7.00"}, {}, 1)
        review.confirm(c, ROWS["c"] | {"total": "8.00"}, {}, 0)
        desk.correct("out.csv", 1, total="5.00")
        assert review.record(b)["value"]["total"] == "5.00"
        still_open = desk.rows("out.csv")
    desk.save("out.csv", [*still_open[:2], still_open[2] | {"number": "late"}])
    desk.run("out.csv")
    assert desk.column("out.csv", "total") == ["7.00", "5.00", "8.00"]
    assert desk.column("out.csv", "number") == ["a", "b", "late"]


def test_it_learns_in_the_background_and_reads_only_unreviewed_rows_again(desk):
    desk.run("out.csv", CITIES, shape=desk.word)
    desk.outcomes["in Rome"] = Extraction({"word": "in"}, {}, {}, {}, "in Rome")
    desk.outcomes["from Oslo"] = tokenloom.Error("no memory")
    desk.seen.clear()
    with desk.review() as review:
        review.loop.start()
        paris, rome, _ = keys_of(review)
        before = settled(review)
        review.confirm(paris, {"word": "to"}, {"/word": (0, 2)}, 0)
        status = settled(review)
        assert (status["history"], status["reread"]) == ([{"reviewed": 1, "f1": 0.75}], [2, 2])
        assert status["version"] > before["version"] and review.record(rome)["value"] == {"word": "in"}
    assert desk.taught == [[("to Paris", {"word": "to"}, {"/word": (0, 2)})]]
    assert (sorted(desk.seen), desk.column("out.csv", "word")) == (
        ["from Oslo", "in Rome"],
        ["to", "in", "Oslo"],
    )


def test_a_row_that_is_confirmed_while_it_is_read_again_stays_as_confirmed(desk, monkeypatch):
    desk.run("out.csv", CITIES, shape=desk.word)
    outcome, is_reading, go_on = desk._outcome, threading.Event(), threading.Event()
    monkeypatch.setattr(desk, "_outcome", lambda text: (is_reading.set(), go_on.wait(60), outcome(text))[2])
    with desk.review() as review:
        keys = keys_of(review)
        review.confirm(keys[0], {"word": "mine"}, {}, 0)
        review.loop.start()
        is_reading.wait(60)
        for key in keys[1:]:
            review.confirm(key, {"word": "mine"}, {}, 0)
        go_on.set()
        settled(review)
    assert (desk.column("out.csv", "word"), [*map(len, desk.taught)]) == (["mine"] * 3, [1, 3])


def test_a_model_that_does_not_load_stops_no_saving(desk):
    desk.run("out.csv", CITIES, shape=desk.word)
    with desk.review(model="none.gguf") as review:
        review.loop.start()
        assert "none.gguf" in settled(review)["error"]
        review.confirm(keys_of(review)[0], {"word": "to"}, {}, 0)
        assert review.status()["activity"] == "idle"
    assert desk.column("out.csv", "word")[0] == "to"


def test_the_least_sure_come_first_but_not_their_near_duplicates(desk):
    sure = {
        "fly to Paris on day 1": 0.1,
        "fly to Paris on day 2": 0.2,
        "a hotel in Rome": 0.6,
        "eat out": 0.99,
    }
    desk.outcomes |= {
        text: Extraction({"word": "a"}, {}, {"/word": it}, {}, text) for text, it in sure.items()
    }
    desk.run("out.csv", dict(enumerate(sure)), shape=desk.word)
    with desk.review() as review:
        keys, order = keys_of(review), []
        assert review.next(keys[:1]) == keys[1]
        while key := review.next():
            order.append(keys.index(key))
            review.confirm(key, {"word": "a"}, {}, 0)
    assert order == [0, 2, 3, 1]


def test_a_review_and_a_job_shut_each_other_out_but_any_process_may_add_a_correction(desk):
    desk.run("out.csv", ROWS)
    other = (
        "from tokenloom_extract.reviewing.finished import FinishedJob\n"
        "FinishedJob('out.csv', model='a').take_in_table()"
    )
    with desk.review() as review:
        for second in (desk.review, lambda: desk.run("out.csv", update=True)):
            with pytest.raises(tokenloom.OptionError, match="is being reviewed"):
                second()
        review.confirm(keys_of(review)[0], {"number": "here"}, {}, 0)
        desk.correct("out.csv", 1, number="there")
        subprocess.run([sys.executable, "-c", other], check=True)
        assert review.status()["reviewed"] == 2
    assert [each["value"]["number"] for each in desk.records("out.csv.corrections.jsonl")] == [
        "here",
        "there",
    ]


def test_what_is_no_finished_job_is_refused_with_the_way_on(desk):
    desk.outcomes["from Oslo"] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        desk.run("out.csv", CITIES, shape=desk.word)
    desk.run("done.csv", ROWS)
    for output, options, cause in [
        ("out.csv", {}, "run its command again"),
        ("in.jsonl", {}, "does not hold the records"),
        ("done.csv", {"shape": desk.word}, "another class"),
        ("done.csv", {"model": None}, "give -m"),
    ]:
        with pytest.raises(tokenloom.OptionError, match=cause):
            desk.review(output, **options)


def test_the_first_form_of_each_stored_file_still_opens(desk):
    """The folder `reviewed` is a job whose table has an edit that is not taken in. Never write it again."""
    shutil.copytree(Path(__file__).with_name("reviewed"), ".", dirs_exist_ok=True)
    with desk.review() as review:
        assert [review.record(key)["revision"] for key in keys_of(review)] == [1, 1, 1]
    assert desk.column("out.csv", "word") == ["to", "Roma", "Christiania"]
    Path("out.csv.corrections.jsonl").write_text(json.dumps({"version": 99}))
    with pytest.raises(tokenloom.OptionError, match="newer tokenloom"):
        desk.review()
