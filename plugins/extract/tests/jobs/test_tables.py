"""Tables as they are written."""

import datetime
import json
from pathlib import Path

import openpyxl
import pytest
from openpyxl.utils.escape import unescape

import tokenloom
from tokenloom_extract import Extraction
from tokenloom_extract.sheets import workbook

LINES = [{"name": "Tea", "amount": "7.00"}, {"name": "Refund", "amount": "-120.50"}]
INVOICE = {"number": "00123", "day": "2026-03-04", "total": "1200.50", "paid": True, "lines": LINES}


def cells_of(sheet):
    header, *rows = sheet.iter_rows()
    return [{name.value: cell for name, cell in zip(header, row, strict=True)} for row in rows]


def test_csv_flattens_objects_and_keeps_formulas_as_text(desk):
    texts = ["=1+1", " +49 30", "-2+3", "@SUM(A1)", "\tx", "a;=b", "-12.50"]
    value = {"=name": None, "source_line": -3, "home": {"city": "Oslo"}, "tags": ["=a"], "paid": True}
    desk.run("out.csv", {"a": {**value, "home": None}} | {text: {**value, "=name": text} for text in texts})
    first, *rows = desk.rows("out.csv")
    expected = [*(f"'{text}" for text in texts[:5]), "a;=b", "-12.50"]
    assert [row["'=name"] for row in rows] == [row["source_id"] for row in rows] == expected
    assert '"a;=b"' in Path("out.csv").read_text()
    assert (first["home.city"], rows[0]["home.city"], "home" in first) == ("", "Oslo", False)
    names = ("_source_line", "source_line", "tags", "paid")
    assert [first[name] for name in names] == ["1", "-3", '["=a"]', "true"]
    assert desk.column("out.tags.csv", "value") == ["'=a"] * 8


def test_csv_has_a_second_file_with_a_row_for_each_item(desk):
    desk.run(
        "out.csv", {"a": INVOICE, "b": {"lines": []}, "c": {"lines": [{"name": "Box", "tags": ["x", "y"]}]}}
    )
    assert json.loads(desk.column("out.csv", "lines")[0]) == LINES
    assert [(row["source_id"], row["source_item"], row["amount"]) for row in desk.rows("out.lines.csv")] == [
        ("a", "1", "7.00"),
        ("a", "2", "-120.50"),
        ("c", "1", ""),
    ]
    assert desk.column("out.lines.tags.csv", "source_item") == ["1 1", "1 2"]


def test_a_file_where_the_items_would_go_is_not_replaced(desk):
    Path("out.lines.csv").write_text("mine")
    with pytest.raises(tokenloom.OptionError, match=r"out\.lines\.csv exists"):
        desk.run("out.csv", {"a": INVOICE})


def test_excel_has_typed_cells_and_marks_doubts_with_their_words(desk):
    spans, confidence = {"/lines/1/amount": (7, 15)}, {"/lines/1/amount": 0.3, "/day": 0.9}
    desk.outcomes["a"] = Extraction(INVOICE, spans, confidence, {}, "Refund (120.50)")
    desk.run("out.xlsx", {1: "a", 2: {"day": "1850-01-01", "total": "0.12345678901234567891"}})
    book = openpyxl.load_workbook("out.xlsx")
    (first, second), (tea, refund) = cells_of(book["documents"]), cells_of(book["lines"])
    expected = ["00123", datetime.datetime.fromisoformat("2026-03-04"), 1200.5, True, 2]
    assert [first[name].value for name in INVOICE] == expected
    assert first["total"].number_format == "0.00"
    assert (second["day"].value, second["total"].value) == ("1850-01-01", "0.12345678901234567891")
    assert (refund["amount"].value, refund["amount"].fill.patternType) == (-120.5, "solid")
    assert refund["amount"].comment.text == 'only 30% sure (from "(120.50)")'
    assert (tea["amount"].comment, first["day"].comment, bool(first["lines"].comment)) == (None, None, True)


def test_excel_takes_any_text_as_text_and_loses_none_in_silence(desk, monkeypatch, caplog):
    monkeypatch.setattr(workbook, "MAX_ROWS", 4)
    texts = ["=1+1", "#N/A", "https://example.com", "a\x00\x0b\rb\uffff", "_x000D_", " 1 ", "😀" * 20_000]
    values = {number: {"number": text} for number, text in enumerate(texts)}
    desk.run("out.xlsx", values)
    book = openpyxl.load_workbook("out.xlsx")
    cells = [row["number"] for title in ("", " +2", " +3") for row in cells_of(book[f"documents{title}"])]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert [unescape(cell.value) for cell in cells[:-1]] == texts[:-1]
    assert "[cut" in cells[-1].value and len(cells[-1].value.encode("utf-16-le")) <= 2 * 32_767
    assert "too long for Excel" in caplog.text

    book.save("out.xlsx")
    caplog.clear()
    desk.run("out.xlsx", update=True)
    assert "your edits" not in caplog.text and "your changes" not in caplog.text


def test_a_list_as_the_whole_shape_and_an_empty_input(desk):
    desk.outcomes["a"] = Extraction([3, 2**60], {}, {}, {})
    shape = {"type": "array", "items": {"type": "integer"}}
    desk.run("out.xlsx", {1: "a"}, shape=shape)
    assert [row["value"].value for row in cells_of(openpyxl.load_workbook("out.xlsx")["items"])] == [
        3,
        str(2**60),
    ]
    desk.run("none.csv", {})
    assert desk.rows("none.csv") == [] and '"total"' in Path("none.csv").read_text()
