"""Documents as a job's inputs, and what their records hold."""

import io
import json
from email.message import EmailMessage
from pathlib import Path

import docx
import openpyxl
import pytest
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from tokenloom_batch import DocumentFile
from tokenloom_documents import NeedsOcrError
from tokenloom_extract import AmbiguousValueError, Extraction, ExtractionError


def write_pdf(name, *pages, **options):
    canvas = Canvas(name, **options)
    for text in pages:
        canvas.drawString(72, 700, text)
        canvas.showPage()
    canvas.save()


@pytest.fixture
def folder(desk):
    Path("in/__MACOSX").mkdir(parents=True)
    write_pdf("in/a.pdf", "Dear all,", "we fly to Paris")
    word = docx.Document()
    word.add_paragraph("Rome")
    word.save("in/b.docx")
    book = openpyxl.Workbook()
    book.active.append(["City", "Oslo"])
    book.save("in/c.xlsx")
    Path("in/d.html").write_text("<p>Bern</p><script>no</script>")
    mail = EmailMessage()
    mail.set_content("Köln", cte="base64")
    Path("in/e.eml").write_bytes(bytes(mail))
    Path("in/f.txt").write_text("Graz")
    Path("in/g.pdf").write_bytes(b"%PDF-1.4 torn")
    write_pdf("in/h.pdf", "secret", encrypt="key")
    Path("in/i.txt").write_text(r"{\rtf1 Riga}")
    for clutter in ("desktop.ini", "Thumbs.db", "f.txt~", "~$b.docx", "f.BAK", "__MACOSX/f.txt"):
        Path("in", clutter).write_text("clutter")


def test_a_folder_of_all_formats_is_read_once_and_a_bad_file_spoils_only_itself(desk, folder, monkeypatch):
    read, names = DocumentFile.read, []
    monkeypatch.setattr(DocumentFile, "read", lambda file: names.append(file.name) or read(file))
    desk.run("out.jsonl", input="in", shape=desk.word, keep="*", html="page.html")
    *good, torn, locked, rich = desk.records("out.jsonl")
    assert [each["value"]["word"] for each in good] == ["Paris", "Rome", "Oslo", "Bern", "Köln", "Graz"]
    assert (good[0]["places"]["/word"]["page"], len(good[0]["places"]["/word"]["box"])) == (2, 4)
    assert "page 2" in Path("page.html").read_text()
    for record, cause in ((torn, "broken"), (locked, "encrypted"), (rich, "RTF")):
        assert record["error"].startswith(record["file"]) and cause in record["error"]
    assert len(names) == len(set(names)) == 8

    Path("in/a.pdf").rename("in/renamed.pdf")
    write_pdf("in/g.pdf", "Mended")
    names.clear()
    assert desk.run("out.jsonl", input="in", shape=desk.word, keep="*", update=True).reused == 6
    assert names == ["in/g.pdf", "in/h.pdf", "in/i.txt"]


def test_no_row_can_name_a_file(desk):
    write_pdf("a.pdf", "Paris")
    texts = ["a.pdf", ["a.pdf", "a.pdf", "utf-8"], {"name": "a.pdf", "content": "a.pdf"}]
    Path("in.jsonl").write_text("".join(json.dumps({"text": each, "file": "a.pdf"}) + "\n" for each in texts))
    assert desk.run("out.jsonl", shape=desk.word).failed == 2
    assert desk.seen == ["a.pdf"]


def test_without_ocr_a_picture_goes_to_the_model_and_a_scan_is_an_error(desk, monkeypatch):
    def read(file):
        raise NeedsOcrError(1)

    monkeypatch.setattr(DocumentFile, "read", read)
    Image.new("RGB", (9, 9)).save(picture := io.BytesIO(), "PNG")
    Path("a.png").write_bytes(picture.getvalue())
    write_pdf("b.pdf", "")
    desk.run("out.jsonl", input=["a.png", "b.pdf"], shape=desk.word)
    seen, scan = desk.records("out.jsonl")
    assert (seen["value"], "needs OCR" in scan["error"]) == ({"word": "seen"}, True)


def test_a_fault_in_one_text_does_not_end_the_job(desk):
    desk.outcomes["三"] = ValueError("no digit")
    desk.run("out.jsonl", {1: "Paris", 2: "三", 3: "Rome", 4: "三"}, shape=desk.word)
    records = desk.records("out.jsonl")
    assert [each.get("value") for each in records] == [{"word": "Paris"}, None, {"word": "Rome"}, None]
    assert (records[1]["error"], records[1]["text"]) == (
        "the extraction failed with ValueError: no digit",
        "三",
    )


def test_refused_and_ambiguous_rows_keep_their_values_with_the_cells_marked(desk):
    value, spans = {"number": "A1", "day": None, "total": "9.00"}, {"/day": (0, 10)}
    note = "2026-04-03 or 2026-03-04: give date_order"
    found = Extraction(value, spans, {"/lines": 0.2}, {"/day": note}, "03/04/2026")
    desk.outcomes["a"] = AmbiguousValueError(found, ["/day"], ("2026-04-03", "2026-03-04"), "date_order")
    desk.outcomes["b"] = ExtractionError(Extraction(value, {}, {}, {"": "it does not add up"}, "b"), [""])
    summary = desk.run("out.csv", {1: "a", 2: "b"}, html="page.html")
    assert (summary.failed, summary.doubtful) == (1, 2)
    ambiguous, refused = desk.rows("out.csv")
    assert (ambiguous["day"], ambiguous["total"], ambiguous["extraction_error"]) == ("", "9.00", "")
    assert ambiguous["extraction_notes"] == f'day: {note} (from "03/04/2026") | lines: only 20% sure'
    assert (refused["total"], refused["extraction_error"]) == ("9.00", "the value: it does not add up")
    assert "total: it does not add up" in refused["extraction_notes"]
    page = Path("page.html").read_text()
    assert (page.count("9.00"), note in page, "as a whole" in page) == (2, True, True)
