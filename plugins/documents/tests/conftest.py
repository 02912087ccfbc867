import io

import pytest
from PIL import Image, ImageDraw, ImageFont
from reportlab.pdfgen.canvas import Canvas

from tokenloom_documents import ocr


@pytest.fixture
def pdf():
    """`pdf(draw, ...)` has a page of 600 by 800 points for each function, which gets the canvas."""

    def build(*pages, **options):
        file = io.BytesIO()
        canvas = Canvas(file, **{"pagesize": (600, 800), **options})
        for draw in pages:
            canvas.setFont("Helvetica", 10)
            draw(canvas)
            canvas.showPage()
        canvas.save()
        return file.getvalue()

    return build


@pytest.fixture
def receipt():
    picture = Image.new("RGB", (760, 740), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(32)
    for top, label, amount in [(100, "Green tea", "13.50"), (145, "Total due", "96.00")]:
        draw.text((60, top), label, "black", font)
        draw.text((500, top), amount, "black", font)
    return picture


@pytest.fixture
def saved():
    def save(thing, *arguments, **options):
        file = io.BytesIO()
        thing.save(file, *arguments, **options)
        return file.getvalue()

    return save


@pytest.fixture
def with_ocr():
    if not ocr.is_installed():
        pytest.skip("the ocr extra is not installed")


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)


@pytest.fixture
def box_of():
    def find(document, text):
        start = document.text.index(text)
        return document.place(start, start + len(text)).box

    return find
