"""No command loses what a person changed in a table."""

import datetime
import json
import os
import shutil
from pathlib import Path

import openpyxl
import pytest

import tokenloom
from tokenloom.cli.main import main

TEA, BOX = {"name": "Tea", "amount": "7.00"}, {"name": "Box", "amount": "2.50"}
ROWS = {
    "a": {"number": "Café 北京", "day": "2026-03-04", "total": "1200.50", "paid": True, "lines": [TEA, BOX]},
    "b": {"number": "B-2", "day": "2026-03-25", "total": "-5.00", "paid": False, "lines": [BOX]},
    "c": {"number": "=C", "day": None, "total": None, "paid": None, "lines": []},
}
MORE = {"new": {"number": "N"}, **ROWS}


@pytest.fixture
def corrected(desk):
    desk.run("out.csv", ROWS)
    desk.correct("out.csv", 1, total="55.00")
    desk.correct("out.lines.csv", 1, name="Big box")


def assert_kept(desk):
    assert {row["source_id"]: row["total"] for row in desk.rows("out.csv")}["b"] == "55.00"
    assert desk.column("out.lines.csv", "name") == ["Tea", "Big box", "Box"]


def test_corrections_follow_their_rows_through_updates(desk, corrected, caplog):
    mine = Path("out.csv").read_bytes()
    desk.run("out.csv", MORE, update=True)
    assert_kept(desk)
    assert "rows reviewed in out.csv: 2" in caplog.text and Path("out.edited-1.csv").read_bytes() == mine
    desk.run("out.csv", dict(reversed(ROWS.items())), update=True)
    desk.run("out.csv", MORE, update=True)
    assert_kept(desk)
    assert not Path("out.edited-2.csv").exists()


@pytest.mark.parametrize("left_out", ["", "*.written"])
def test_a_copy_of_the_folder_keeps_them_whatever_its_times(desk, corrected, tmp_path_factory, left_out):
    mine = Path("out.csv").read_bytes()
    os.chdir(
        shutil.copytree(".", tmp_path_factory.mktemp("to") / "job", ignore=shutil.ignore_patterns(left_out))
    )
    os.utime("out.csv", (0, 0))
    desk.run("out.csv")
    assert Path("out.csv").read_bytes() == mine
    desk.run("out.csv", MORE, update=True)
    assert_kept(desk)


@pytest.mark.parametrize("dies_at", ["out.csv.jsonl", "out.csv", "out.lines.csv", "out.csv.written"])
def test_a_crash_between_any_two_files_keeps_them(desk, corrected, monkeypatch, dies_at):
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(SystemExit):

        def die(draft, target):
            if target.name == dies_at:
                raise SystemExit
            return replace(draft, target)

        patch.setattr(Path, "replace", die)
        desk.run("out.csv", MORE, update=True)
    desk.run("out.csv", update=dies_at == "out.csv.jsonl")
    assert_kept(desk)
    assert desk.column("out.csv", "source_id") == list(MORE)


def test_overwrite_keeps_them_and_only_deleting_their_file_discards_them(desk, corrected):
    for _ in range(2):
        desk.run("out.csv", overwrite=True)
        assert_kept(desk)
    Path("out.csv.corrections.jsonl").unlink()
    desk.run("out.csv", overwrite=True)
    assert desk.column("out.csv", "total")[1] == "-5.00"
    assert desk.column("out.csv", "extraction_reviewed") == [""] * 3


@pytest.mark.parametrize(
    ("delimiter", "encoding", "days", "totals", "truths"),
    [
        (";", "cp1252", ["03.04.2026", "25.03.2026"], ["1.200,5", "55,5"], ["WAHR", "FALSCH"]),
        (",", "utf-8", ["4/3/2026", "3/25/2026"], ["1200.5", "55.5"], ["TRUE", "FALSE"]),
        (",", "utf-8-sig", ["03/04/26", "25/03/26"], ["1,200.50", "55.5"], ["TRUE", "FALSE"]),
    ],
)
def test_a_spreadsheets_own_forms_are_no_edits(desk, caplog, delimiter, encoding, days, totals, truths):
    desk.run("out.csv", ROWS)
    rows = desk.rows("out.csv")
    for row, day, total, paid in zip(rows, days, totals, truths, strict=False):
        row |= {"day": day, "total": total, "paid": paid}
    desk.save(
        "out.csv", [dict(reversed(row.items())) for row in rows[::-1]], delimiter=delimiter, encoding=encoding
    )
    desk.run("out.csv", MORE, update=True)
    _, a, b, c = desk.rows("out.csv")
    assert (a["number"], a["day"], a["total"], a["paid"]) == ("Café 北京", "2026-04-03", "1200.50", "true")
    assert (b["day"], b["total"], c["number"]) == ("2026-03-25", "55.5", "'=C")
    assert "lacks" not in caplog.text
    assert [each["changed"] for each in desk.records("out.csv.corrections.jsonl")] == [["/day"], ["/total"]][
        ::-1
    ]


@pytest.mark.parametrize(
    ("column", "written", "saved"),
    [
        ("number", "00123", "123"),
        ("number", "1234567890123456", "1.23457E+15"),
        ("number", "1-2", "02-Jan"),
        ("day", "2026-03-04", "03/04/2026"),
        ("total", "5.00", "#DIV/0!"),
    ],
)
def test_a_cell_that_may_only_be_reformatted_is_named_and_the_file_kept(desk, caplog, column, written, saved):
    desk.run("out.csv", {"a": {column: written}})
    desk.correct("out.csv", 0, **{column: saved})
    desk.run("out.csv", update=True)
    assert (desk.column("out.csv", column), desk.column("out.edited-1.csv", column)) == ([written], [saved])
    assert f"lacks 1 of your changes: {column} in row 2" in caplog.text


def test_added_and_deleted_rows_and_added_columns_stay(desk):
    desk.run("out.csv", ROWS)
    a, _, c = desk.rows("out.csv")
    desk.save(
        "out.csv", [c | {"checked": "yes"}, a | {"total": ""}, {"number": "by hand"}, c | {"number": "C2"}]
    )
    for _ in range(2):
        desk.run("out.csv", MORE, update=True)
        assert [(row["number"], row["total"], row["checked"]) for row in desk.rows("out.csv")] == [
            ("N", "", ""),
            ("Café 北京", "", ""),
            ("'=C", "", "yes"),
            ("by hand", "", ""),
            ("C2", "", ""),
        ]
        desk.save("out.csv", desk.rows("out.csv"))


def test_a_failed_row_that_was_deleted_comes_back_with_its_values(desk):
    desk.outcomes[json.dumps(ROWS["a"])] = tokenloom.Error("too long")
    desk.run("out.csv", ROWS)
    desk.save("out.csv", desk.rows("out.csv")[1:])
    desk.outcomes.clear()
    desk.run("out.csv", update=True)
    assert desk.column("out.csv", "source_id") == list(ROWS)


def test_a_correction_is_marked_when_its_source_changes_and_named_when_it_goes(desk, corrected, caplog):
    desk.run("out.csv", {**ROWS, "a": {"lines": [TEA]}, "b": {"total": "6.00"}}, update=True)
    row = desk.rows("out.csv")[1]
    assert (row["total"], row["extraction_notes"]) == (
        "55.00",
        "total: it was corrected before its source changed",
    )
    assert (desk.column("out.lines.csv", "name"), row["extraction_reviewed"]) == (["Tea", "Big box"], "")
    desk.run("out.csv", {"a": ROWS["a"], "c": ROWS["c"]}, update=True, drop_rows=True)
    assert "no longer has: 1, such as line 2 (id b)" in caplog.text
    desk.run("out.csv", ROWS, update=True)
    assert_kept(desk)


def test_an_older_table_saved_over_a_newer_one_corrects_the_right_row_and_undoes_nothing(desk, caplog):
    desk.outcomes[json.dumps(ROWS["a"])] = tokenloom.Error("too long")
    desk.run("out.csv", ROWS)
    rows = desk.rows("out.csv")
    desk.outcomes.clear()
    desk.run("out.csv", MORE, update=True)
    desk.save("out.csv", [rows[0], rows[1] | {"total": "55.00"}, rows[2]])
    desk.run("out.csv", update=True)
    assert desk.column("out.csv", "total") == ["", "1200.50", "55.00", ""]
    assert "lacks" not in caplog.text


def test_a_table_that_is_too_old_to_be_known_is_named_and_kept(desk, caplog):
    desk.run("out.csv", ROWS)
    first, *rows = desk.rows("out.csv")
    for number in range(10):
        desk.run("out.csv", ROWS | {"new": {"number": str(number)}}, update=True)
    desk.save("out.csv", [first | {"total": "55.00"}, *rows])
    desk.run("out.csv")
    assert (desk.column("out.csv", "total")[0], desk.column("out.edited-1.csv", "total")[0]) == (
        "1200.50",
        "55.00",
    )
    assert "an edition that is not remembered" in caplog.text


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_table_that_cannot_be_read_is_kept_whole(desk, caplog, name):
    desk.run(name, ROWS)
    Path(name).write_text("all my own")
    desk.run(name, update=True)
    assert Path(name.replace(".", ".edited-1.")).read_text() == "all my own"
    assert "cannot be read" in caplog.text


def test_edits_in_excel_stay_typed_and_a_formula_is_named(desk, caplog):
    desk.run("out.xlsx", ROWS)
    book = openpyxl.load_workbook("out.xlsx")
    sheet = book["documents"]
    at = {cell.value: cell.column for cell in sheet[1]}
    day = datetime.datetime.fromisoformat("2026-04-03")
    for row, name, value in [(2, "day", day), (3, "total", 55.5), (3, "number", "007"), (4, "total", "=1+1")]:
        sheet.cell(row, at[name], value)
    book["lines"].delete_rows(2)
    book.create_sheet("mine")
    book.save("out.xlsx")
    desk.run("out.xlsx", MORE, update=True)
    book = openpyxl.load_workbook("out.xlsx")
    cells = [
        book["documents"].cell(row, at[name]).value for row, name in [(3, "day"), (4, "total"), (4, "number")]
    ]
    assert (cells, book["lines"].max_row) == ([day, 55.5, "007"], 3)
    assert "total in row 4: it holds a formula" in caplog.text
    assert "mine" in openpyxl.load_workbook("out.edited-1.xlsx")


def test_they_reach_the_records_and_the_page(desk, corrected):
    desk.run("out.csv", html="page.html")
    a, b, c = desk.records("out.csv.jsonl")
    assert (a["value"]["lines"][1]["name"], b["value"]) == ("Big box", ROWS["b"] | {"total": "55.00"})
    assert (a["reviewed"], set(b["confidence"].values()), "reviewed" in c) == (True, {1}, False)
    assert "Big box" in Path("page.html").read_text()
    assert desk.column("out.csv", "extraction_reviewed") == ["yes", "yes", ""]
    assert list(desk.rows("out.csv")[0])[-1] == "extraction_reviewed"


def test_the_same_value_in_another_form_reviews_no_row(desk):
    desk.run("out.csv", ROWS)
    a, b, c = desk.rows("out.csv")
    rows = [
        a | {"day": "March 4, 2026", "number": "Café\u00a0北京"},
        b | {"day": "46106", "total": "-5.00 €"},
    ]
    desk.save(
        "out.csv",
        [{f" {name.upper()}": cell for name, cell in row.items()} for row in [*rows, c | {"paid": "true"}]],
    )
    desk.run("out.csv", update=True)
    assert desk.column("out.csv", "extraction_reviewed") == ["", "", "yes"]


def test_a_mark_confirms_a_row_and_a_value_of_the_wrong_type_stays_doubtful(desk):
    desk.run("out.csv", ROWS)
    desk.correct("out.csv", 0, extraction_reviewed="x")
    desk.correct("out.csv", 1, total="ask Ann", day="4 May 2026")
    desk.correct("out.csv", 2, extraction_reviewed="no")
    desk.run("out.csv", update=True)
    assert desk.column("out.csv", "extraction_reviewed") == ["yes", "", ""]
    _, b, _ = desk.records("out.csv.jsonl")
    assert (b["value"]["total"], b["value"]["day"], b["doubtful"]) == ("ask Ann", "2026-05-04", ["/total"])
    assert [value for _, value, _ in desk.taught[-1]] == [ROWS["a"]]


def test_items_are_added_deleted_and_annotated_in_their_sheet(desk, caplog):
    desk.run("out.csv", ROWS)
    tea, box, other = desk.rows("out.lines.csv")
    rows = [tea | {"name": "Chai", "seen": "yes"}, {"name": "Cup"}, box, box | {"name": "Lid"}]
    desk.save("out.lines.csv", [*rows, {"source_id": "c", "name": "Pen", "amount": "1.5"}, {"name": "Sum"}])
    for _ in range(2):
        desk.run("out.csv", update=True)
        a, b, c = (each["value"]["lines"] for each in desk.records("out.csv.jsonl"))
        assert [each["name"] for each in a] == ["Chai", "Cup", "Box", "Lid"]
        assert (b, c, other["source_id"]) == ([], [{"name": "Pen", "amount": "1.5"}], "b")
        assert desk.column("out.lines.csv", "name") == ["Chai", "Cup", "Box", "Lid", "Pen", "Sum"]
        assert desk.column("out.lines.csv", "seen") == ["yes", "", "", "", "", ""]
    assert "not to one document's list" in caplog.text


def test_a_document_that_is_deleted_with_its_items_is_not_reviewed(desk):
    desk.run("out.csv", ROWS)
    desk.save("out.csv", desk.rows("out.csv")[1:])
    desk.save("out.lines.csv", desk.rows("out.lines.csv")[2:])
    for _ in range(2):
        desk.run("out.csv", update=True)
        assert (desk.column("out.lines.csv", "source_id"), desk.taught) == (["b"], [])


def test_a_changed_class_keeps_what_was_reviewed_and_asks_for_its_new_field(desk):
    small = {"type": "object", "properties": {"number": {"type": "string"}, "old": {"type": "string"}}}
    desk.run("out.csv", {"a": {"number": "1", "old": "x", "total": "2.00"}}, shape=small)
    desk.correct("out.csv", 0, number="one", old="y", extraction_reviewed="x")
    desk.run(
        "out.csv",
        shape={"type": "object", "properties": {"number": {"type": "string"}, "paid": {"type": "boolean"}}},
        overwrite=True,
    )
    assert [desk.rows("out.csv")[0][name] for name in ("number", "extraction_reviewed")] == ["one", ""]
    desk.correct("out.csv", 0, paid="true")
    desk.run("out.csv", shape=small, overwrite=True)
    assert [desk.rows("out.csv")[0][name] for name in ("old", "extraction_reviewed")] == ["y", "yes"]


def test_a_row_without_a_name_is_known_by_its_text_when_another_column_changes(desk):
    for note in "12":
        Path("in.csv").write_text(f"text,note\nParis,{note}\nRome,0\n")
        desk.run("out.csv", input="in.csv", shape=desk.word, update=note == "2")
        if note == "1":
            desk.correct("out.csv", 0, word="Lutetia")
    assert desk.column("out.csv", "word") == ["Lutetia", "Rome"]
    assert desk.column("out.csv", "extraction_reviewed") == ["yes", ""]


def test_an_update_that_would_empty_the_job_leaves_the_table(desk, corrected):
    with pytest.raises(tokenloom.OptionError, match="drop 3 of the 3"):
        desk.run("out.csv", {}, update=True)
    assert_kept(desk)


def test_a_stopped_jobs_rows_are_a_table_whose_corrections_reach_the_final_one(desk):
    desk.outcomes[json.dumps(ROWS["c"])] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        desk.run("out.csv", ROWS)
    assert (desk.column("out.unfinished.csv", "source_id"), Path("out.csv").exists()) == (["a", "b"], False)
    desk.correct("out.unfinished.csv", 1, total="55.00")
    desk.correct("out.unfinished.lines.csv", 1, name="Big box")
    desk.outcomes.clear()
    assert desk.run("out.csv").reused == 2
    assert_kept(desk)
    assert not Path("out.unfinished.csv").exists()


def test_a_killed_jobs_rows_can_be_had_without_the_model(desk):
    desk.run("all.jsonl", {1: "Paris", 2: "Rome"}, shape=desk.word)
    words = [
        "extract",
        "in.jsonl",
        "-o",
        "out.csv",
        "-m",
        "none.gguf",
        "-j",
        json.dumps(desk.word),
        "--so-far",
    ]
    assert main(words) == 2
    Path("out.csv.jsonl.partial").mkdir()
    Path("out.csv.jsonl.partial/records.jsonl").write_bytes(Path("all.jsonl").read_bytes()[:-9])
    assert main(words) == 0
    assert desk.column("out.unfinished.csv", "word") == ["Paris"]
