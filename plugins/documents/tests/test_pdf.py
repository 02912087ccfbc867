import re
from concurrent.futures import ThreadPoolExecutor

import pypdfium2
import pytest
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from tokenloom_documents import DocumentError, limits, read_document

pdfmetrics.registerFont(TTFont("Vera", "Vera.ttf"))


def strings(*placed):
    """Each is x, y and a text, then perhaps a size and a font."""

    def draw(canvas):
        for x, y, text, *style in placed:
            canvas.setFont(style[1] if style[1:] else "Helvetica", style[0] if style else 10)
            canvas.drawString(x, y, text)

    return draw


LAYOUTS = {
    "drawn out of order": (
        [(300, 688, "4.00"), (50, 700, "Green tea"), (50, 688, "Milk"), (300, 700, "3.50")],
        "Green tea\t3.50\nMilk\t4.00",
    ),
    "uneven baselines": (
        [(50, 700, "Total", 8), (200, 697, "96.00", 16), (400, 701, "EUR")],
        "Total\t96.00\tEUR",
    ),
    "paragraphs": ([(50, 700, "One"), (50, 686, "two"), (50, 655, "Three")], "One\ntwo\n\nThree"),
    "runs of spaces": ([(50, 700, "  a  b      c  ")], "a b\tc"),
    "typewriter": ([(50, 700, "Green tea  3.50", 10, "Courier")], "Green tea\t3.50"),
    "a word in two fonts": ([(50, 700, "12"), (61.12, 700, ".50", 10, "Helvetica-Bold")], "12.50"),
    "close but apart": ([(50, 700, "12"), (63, 700, "50")], "12 50"),
    "tight cells": ([(50, 700, "a b c"), (50, 688, "12"), (66.5, 688, "50")], "a b c\n12\t50"),
    "raised cents": ([(50, 700, "12"), (61.12, 703.5, "50", 6)], "12 50"),
    "fake bold": ([(50, 700, "Bill 1100"), (50.3, 700.2, "Bill 1100")], "Bill 1100"),
    "fake bold, drawn later": (
        [(50, 700, "Bill"), *((50, 688 - 12 * n, "x") for n in range(8)), (50.3, 700, "Bill")],
        "Bill" + "\nx" * 8,
    ),
    "a hyphen at the end": ([(50, 700, "well-"), (50, 688, "kept")], "well-\nkept"),
    "ligatures": ([(50, 700, "\ufb01nal \ufb02oor", 10, "Vera")], "final floor"),
    "off the page": ([(50, 700, "on"), (700, 700, "off")], "on"),
}


@pytest.mark.parametrize(("placed", "text"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout(pdf, placed, text):
    document = read_document(pdf(strings(*placed)))
    assert document.text == text
    assert [text[word.start : word.end] for word in document.words] == text.split()


def test_a_grouped_number_keeps_one_space(pdf):
    text = read_document(pdf(strings((50, 700, "1\xa0234,56", 10, "Vera")))).text
    assert re.fullmatch("1[ \xa0]234,56", text)


def test_justified_and_spaced_text_has_no_tabs(pdf):
    def draw(canvas):
        canvas.drawString(50, 700, "wide open words", wordSpace=6)
        canvas.drawString(50, 688, "INVOICE", charSpace=2)

    assert read_document(pdf(draw)).text == "wide open words\nINVOICE"


def test_pages_and_boxes(pdf, without_ocr):
    document = read_document(pdf(strings((50, 700, "One")), strings(), strings((100, 500, "1250"))))
    assert document.text == "One\n\n1250"
    place = document.place(5, 9)
    assert place.page == 3
    assert place.box == pytest.approx((100, 291.5, 122.24, 302), abs=1.5)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_boxes_are_on_the_page_as_it_is_shown(pdf, saved, box_of, rotation):
    file = pypdfium2.PdfDocument(pdf(strings((100, 600, "Tea"), (200, 600, "3.50"), (20, 20, "cropped"))))
    file[0].set_cropbox(60, 100, 500, 700)
    file[0].set_rotation(rotation)
    data = saved(file)
    ink = pypdfium2.PdfDocument(data)[0].render().to_pil().convert("L").point(lambda shade: shade < 200)
    document = read_document(data)
    assert document.text == "Tea\t3.50"
    assert box_of(document, document.text) == pytest.approx(ink.getbbox(), abs=3)


def test_a_watermark_stays_out_of_the_lines(pdf):
    def draw(canvas):
        strings((50, 400, "Green tea"), (300, 400, "3.50"))(canvas)
        canvas.translate(150, 380)
        canvas.rotate(45)
        strings((0, 0, "DRAFT", 40))(canvas)

    assert read_document(pdf(draw)).text == "Green tea\t3.50\n\nDRAFT"


@pytest.mark.parametrize("appearances", [True, False])
def test_filled_fields(pdf, appearances):
    def draw(canvas):
        strings((50, 700, "Name"), (50, 680, "Paid"), (50, 660, "Late"))(canvas)
        canvas.acroForm.textfield(name="name", value="Ada Byron", x=150, y=695, height=16, fontSize=10)
        canvas.acroForm.checkbox(name="paid", checked=True, x=150, y=678, size=10)
        canvas.acroForm.checkbox(name="late", x=150, y=658, size=10)

    data = pdf(draw) if appearances else pdf(draw).replace(b"/AP ", b"/XX ")
    assert read_document(data).text == "Name\tAda Byron\nPaid\t☒\nLate\t☐"


def test_only_a_password_to_open_is_refused(pdf):
    page = strings((50, 700, "Tea"))
    assert read_document(pdf(page, encrypt=StandardEncryption("", "owner", canPrint=0))).text == "Tea"
    with pytest.raises(DocumentError, match=r"^a\.pdf: the PDF is encrypted"):
        read_document(pdf(page, encrypt="secret"), name="a.pdf")


def test_a_cut_off_file(pdf):
    with pytest.raises(DocumentError, match=r"^a\.pdf: the PDF is broken"):
        read_document(pdf(strings((50, 700, "Tea")))[:300], name="a.pdf")


def test_too_many_pages(pdf, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAGES", 2)
    with pytest.raises(DocumentError, match="limit of 2 pages"):
        read_document(pdf(*[strings()] * 3))


def test_a_page_without_end_is_stopped(pdf, monkeypatch):
    def draw(canvas):
        for level in range(12):
            canvas.beginForm(f"f{level}")
            canvas.drawString(50, 50, "x")
            for _ in range(10 if level else 0):
                canvas.doForm(f"f{level - 1}")
            canvas.endForm()
        canvas.doForm("f11")

    monkeypatch.setattr(limits, "MAX_PDF_SECONDS", 0.3)
    with pytest.raises(DocumentError, match=r"limit of 0\.3 seconds"):
        read_document(pdf(draw))


def test_threads(pdf):
    files = [pdf(strings((50, 700, f"No. {n}"))) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert [each.text for each in pool.map(read_document, files)] == [f"No. {n}" for n in range(4)]


def test_public_invoices(corpus):
    paths = sorted(corpus.glob("invoices/*.pdf"))
    assert paths
    for path in paths:
        document = read_document(path)
        assert not re.search(r"[ \t]{2}|^[ \t]|[ \t]$|\n{3}", document.text, re.MULTILINE)
        words = [document.text[word.start : word.end] for word in document.words]
        assert words == re.findall(r"[^ \t\n]+", document.text)
        assert len(words) > 50


def test_a_form_on_a_page_that_inherits_its_size(pdf, box_of):
    def draw(canvas):
        canvas.drawString(50, 900, "Name")
        canvas.acroForm.textfield(name="name", value="Ada", x=150, y=895, height=16, fontSize=10)

    size = b"/MediaBox [ 0 0 600 1000 ]"
    data = pdf(draw, pagesize=(600, 1000))
    assert size in data
    document = read_document(data.replace(size, b"").replace(b"/Type /Pages", b"/Type /Pages " + size))
    assert document.text == "Name\tAda"
    assert box_of(document, "Name").bottom == pytest.approx(102, abs=1)
