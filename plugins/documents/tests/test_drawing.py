import pytest
from PIL import Image, ImageOps

from tokenloom_documents import DocumentError, draw_page, read_document


def test_a_words_box_lies_on_its_ink_also_on_a_turned_page(pdf, box_of):
    def turned(canvas):
        canvas.setPageRotation(90)
        canvas.drawString(100, 300, "Second")

    data = pdf(lambda canvas: canvas.drawString(50, 700, "First"), turned)
    for number, word in enumerate(["First", "Second"], 1):
        image, width, _, pages = draw_page(data, number)
        ink = [side * width / image.width for side in ImageOps.invert(image.convert("L")).getbbox()]
        assert pages == 2 and ink == pytest.approx(box_of(read_document(data), word), abs=4)


def test_a_photo_is_upright_and_keeps_the_size_of_its_boxes(saved):
    exif = Image.Exif()
    exif[0x0112] = 6
    image, *sizes = draw_page(saved(Image.new("RGB", (3000, 1500)), "JPEG", exif=exif))
    assert (image.size, sizes) == ((1000, 2000), [1500, 3000, 1])


def test_pages_that_are_there_and_not(pdf, saved):
    red, blue = (Image.new("RGB", (9, 9), colour) for colour in ("red", "blue"))
    tiff = saved(red, "TIFF", save_all=True, append_images=[blue])
    assert draw_page(tiff, 2).image.getpixel((0, 0)) == (0, 0, 255)
    for data, number in [(tiff, 3), (tiff, 0), (pdf(lambda canvas: None), 2), (pdf(lambda canvas: None), 0)]:
        with pytest.raises(DocumentError, match=f"no page {number}"):
            draw_page(data, number)
    with pytest.raises(DocumentError, match="only a PDF or a picture"):
        draw_page(b"plain words")
