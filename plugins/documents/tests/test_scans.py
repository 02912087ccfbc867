import os
import pickle

import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader

from tokenloom_documents import Document, DocumentError, NeedsOcrError, limits, ocr, read_document

TEXT = "Green tea\t13.50\nTotal due\t96.00"
AMOUNT = (500, 148, 582, 182)


@pytest.fixture
def scan(pdf, receipt):
    def draw(canvas):
        canvas.drawImage(ImageReader(receipt), 0, 430, 380, 370)
        canvas.drawString(50, 20, "Page 2")

    return pdf(lambda canvas: canvas.drawString(50, 700, "Cover"), draw)


def test_a_scan_with_a_page_number(scan, box_of, with_ocr, monkeypatch):
    monkeypatch.setattr(limits, "SHOWN_SIDE", 1000)
    document = read_document(scan)
    assert document.text == f"Cover\n\n{TEXT}\n\nPage 2"
    assert box_of(document, "96.00") == pytest.approx([side / 2 for side in AMOUNT], abs=6)
    assert document.words[-3].place.page == 2


def test_a_scan_without_the_extra(scan, without_ocr):
    with pytest.raises(NeedsOcrError, match=r"^a\.pdf: page 2 .*pip install 'tokenloom\[ocr\]'") as caught:
        read_document(scan, name="a.pdf")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.page, str(copy)) == (2, str(caught.value))


def test_a_photo_is_turned_by_its_exif(receipt, saved, box_of, with_ocr):
    exif = Image.Exif()
    exif[0x112] = 6
    document = read_document(saved(receipt.rotate(90, expand=True), "JPEG", exif=exif))
    assert document.text == TEXT
    assert box_of(document, "96.00") == pytest.approx(AMOUNT, abs=12)


@pytest.mark.parametrize("degrees", [4, 90, 180])
def test_a_crooked_or_turned_photo(receipt, box_of, with_ocr, degrees):
    turned = {"angle": degrees, "resample": Image.Resampling.BICUBIC, "expand": True}
    document = read_document(receipt.rotate(**turned, fillcolor="white"))
    assert document.text == TEXT
    mask = Image.new("L", receipt.size)
    mask.paste(255, AMOUNT)
    assert box_of(document, "96.00") == pytest.approx(mask.rotate(**turned).getbbox(), abs=14)


def test_the_pages_of_a_tiff(receipt, saved, with_ocr):
    deep = receipt.convert("L").convert("I").point(lambda shade: shade * 200 + 2000).convert("I;16")
    document = read_document(
        saved(Image.new("L", (99, 99), "white"), "TIFF", save_all=True, append_images=[deep])
    )
    assert document.text == TEXT
    assert {word.place.page for word in document.words} == {2}


def test_a_picture_without_words(with_ocr):
    assert read_document(Image.linear_gradient("L")) == Document("")


def test_ocr_turns_telemetry_off(with_ocr, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    ocr._engine.__wrapped__()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_blank_picture_needs_no_ocr(without_ocr):
    assert read_document(Image.new("RGBA", (50, 50))) == Document("")


def test_broken_and_huge_pictures(receipt, saved, monkeypatch):
    data = saved(receipt, "PNG")
    with pytest.raises(DocumentError, match=r"^a\.png: the picture is broken"):
        read_document(data[: len(data) // 2], name="a.png")
    monkeypatch.setattr(limits, "MAX_PIXELS", 1000)
    with pytest.raises(DocumentError, match="limit of 1,000 pixels"):
        read_document(data)
