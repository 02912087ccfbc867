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
from tokenloom_extract.sheets.table import Table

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
    assert "corrected cells: 2" in caplog.text and Path("out.edited-1.csv").read_bytes() == mine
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


@pytest.mark.parametrize("updated", [False, True])
def test_overwrite_starts_afresh_and_keeps_a_copy(desk, corrected, updated):
    if updated:
        desk.run("out.csv", update=True)
    desk.run("out.csv", overwrite=True)
    assert desk.column("out.csv", "total")[1] == "-5.00"
    assert desk.column(f"out.edited-{1 + updated}.csv", "total")[1] == "55.00"
    desk.run("out.csv", overwrite=True)
    assert not Path(f"out.edited-{2 + updated}.csv").exists()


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
    assert "(corrected cells: 2)" in caplog.text and "lacks" not in caplog.text


@pytest.mark.parametrize(
    ("column", "written", "saved"),
    [
        ("number", "00123", "123"),
        ("number", "1234567890123456", "1.23457E+15"),
        ("number", "1-2", "02-Jan"),
        ("day", "2026-03-04", "03/04/2026"),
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
    assert "in lines is gone" in caplog.text
    assert "Big box" in desk.column("out.lines.edited-1.csv", "name")


def test_an_older_table_saved_over_a_newer_one_corrects_the_right_row_and_undoes_nothing(desk, caplog):
    desk.outcomes[json.dumps(ROWS["a"])] = tokenloom.Error("too long")
    desk.run("out.csv", ROWS)
    rows = desk.rows("out.csv")
    desk.outcomes.clear()
    desk.run("out.csv", MORE, update=True)
    desk.save("out.csv", [rows[0], rows[1] | {"total": "55.00"}, rows[2]])
    desk.run("out.csv", update=True)
    assert desk.column("out.csv", "total") == ["", "1200.50", "55.00", ""]
    assert "row 2 is from another edition" in caplog.text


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
    assert "corrected cells: 3" in caplog.text and "total in row 4: it holds a formula" in caplog.text
    assert "mine" in openpyxl.load_workbook("out.edited-1.xlsx")


def test_the_edits_of_a_table_can_be_had_as_data(desk, corrected):
    edits = Table(Path("out.csv"), None).edits()
    assert {
        sheet: [
            (row.cells["source_id"], name, row.cells[name]) for row in found.rows for name in row.corrected
        ]
        for sheet, found in edits.items()
    } == {"": [("b", "total", "55.00")], "lines": [("a", "name", "Big box")]}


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
