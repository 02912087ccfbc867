"""A photo, or the pages of a TIFF, as text."""

from PIL.Image import Image

from . import limits
from .decoding import decode_picture, picture_size
from .document import Document
from .joining import joined
from .layout import page_document
from .ocr import Ocr


def read_picture(source: bytes | Image, ocr: Ocr) -> Document:
    def read(number: int) -> Document:
        image, width, height, _ = decode_picture(source, number, side=limits.SHOWN_SIDE)
        return page_document(ocr.words(image, number, max(image.size) / max(width, height)), number)

    *_, pages = picture_size(source)
    limits.check(pages, limits.MAX_OCR_PAGES, "scanned pages")
    return joined(map(read, range(1, pages + 1)))
