"""No crash, and no sequence of commands, loses a correction."""

import os
import random
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import openpyxl
import pytest

ROWS = {name: {"number": name, "total": "5.00", "lines": [{"name": "Tea"}]} for name in "abcd"}


class Killed(BaseException):
    pass


def numbers_in(desk, table):
    return {each["id"]: each["value"]["number"] for each in desk.records(f"{table}.jsonl")}


def confirm(review, id, number):
    key = next(each.key for each in review.entries() if each.name.endswith(f"(id {id})"))
    record = review.record(key)
    review.confirm(key, record["value"] | {"number": number}, {}, record["revision"])


def test_a_kill_at_any_write_loses_nothing(desk, monkeypatch, tmp_path_factory):
    """A copy of the folder at each write is what a kill would leave, with nothing tidied."""
    desk.run("out.csv", ROWS)
    desk.correct("out.csv", 0, number="edited", checked="yes")
    desk.correct("out.lines.csv", 1, name="Chai")
    left, is_confirmed, copies = [], False, tmp_path_factory.mktemp("killed")

    def watched(write):
        def copy_and_write(*given, **more):
            left.append((shutil.copytree(".", copies / str(len(left))), is_confirmed))
            return write(*given, **more)

        return copy_and_write

    with monkeypatch.context() as patch:
        for name in ("replace", "fsync", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        with desk.review() as review:
            confirm(review, "c", "confirmed")
            is_confirmed = True
        desk.run("out.csv", overwrite=True)
    assert len(left) > 20
    for folder, was_confirmed in left:
        monkeypatch.chdir(folder)
        desk.run("out.csv", update=True)
        a, b, c, d = desk.rows("out.csv")
        assert (a["number"], a["checked"], b["number"], d["extraction_reviewed"]) == (
            "edited",
            "yes",
            "b",
            "",
        )
        assert c["number"] == "confirmed" or not was_confirmed
        assert desk.column("out.lines.csv", "name") == ["Tea", "Chai", "Tea", "Tea"]


@pytest.mark.parametrize(("cut", "second"), [(1, "second"), (30, "b")])
def test_a_torn_last_line_loses_nothing_else(desk, cut, second):
    desk.run("out.csv", ROWS)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with desk.review() as review:
        confirm(review, "a", "first")
        confirm(review, "b", "second")
    for path, data in before.items():
        path.write_bytes(data)
    file = Path("out.csv.corrections.jsonl")
    os.truncate(file, file.stat().st_size - cut)
    with desk.review() as review:
        confirm(review, "c", "third")
    desk.run("out.csv", overwrite=True)
    assert desk.column("out.csv", "number") == ["first", second, "third", "d"]


class Spreadsheet:
    """It holds the table as it was when it was opened."""

    def __init__(self, desk, name):
        self._desk, self._name = desk, name
        self._held = desk.rows(name) if name.endswith(".csv") else openpyxl.load_workbook(name)

    def save(self, id, number):
        if isinstance(self._held, list):
            next(row for row in self._held if row["source_id"] == id)["number"] = number
            return self._desk.save(self._name, self._held)
        header, *rows = self._held["documents"].iter_rows()
        named = [dict(zip([cell.value for cell in header], row, strict=True)) for row in rows]
        next(row for row in named if row["source_id"].value == id)["number"].value = number
        return self._held.save(self._name)


@pytest.mark.parametrize(
    ("table", "seed"), [("out.xlsx", 0), *(("out.csv", seed) for seed in (1, 2, 13, 14, 48, 60))]
)
def test_no_sequence_of_commands_loses_a_correction(desk, monkeypatch, tmp_path_factory, table, seed):
    chance, rows, right, fresh = random.Random(seed), dict(ROWS), {}, map("v{}".format, count())
    desk.run(table, rows)
    sheet, replace = Spreadsheet(desk, table), os.replace

    def crashing(*given):
        if chance.random() < 0.3:
            raise Killed
        return replace(*given)

    for step in range(24):
        id = chance.choice(list(ROWS))
        # Only ten editions are known. Of an older one, the edits are named, and stay in a copy.
        sheet = sheet if step % 9 else Spreadsheet(desk, table)
        if chance.random() < 0.4:
            sheet = Spreadsheet(desk, table) if chance.random() < 0.4 else sheet
            sheet.save(id, number := next(fresh))
            right[id] = number
        command = chance.choice(["review", "update", "overwrite", "again", "change", "copy"])
        with monkeypatch.context() as patch, suppress(Killed):
            if chance.random() < 0.3:
                patch.setattr(os, "replace", crashing)
            if command == "review":
                with desk.review(table) as review:
                    confirm(review, id := chance.choice(list(ROWS)), number := next(fresh))
                    right[id] = number
            elif command == "copy":
                os.chdir(
                    shutil.copytree(".", tmp_path_factory.mktemp("to") / "job", copy_function=shutil.copy)
                )
            elif command == "again":
                desk.run(table, update=Path(f"{table}.jsonl.partial").exists())
            else:
                if command == "change":
                    rows = {
                        f"new{step}": {"number": f"new{step}"},
                        **rows,
                        id: ROWS[id] | {"total": f"{step}"},
                    }
                desk.run(table, rows, update=command != "overwrite", overwrite=command == "overwrite")
    desk.run(table, rows, update=True)
    assert numbers_in(desk, table) == {id: id for id in rows} | right
