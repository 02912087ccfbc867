"""A photo, or the pages of a TIFF, as text."""

import io
from collections.abc import Iterator

from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from . import limits
from .document import Document
from .errors import DocumentError, parsing
from .joining import joined
from .layout import page_document
from .ocr import Ocr

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP")


def read_picture(source: bytes | Image.Image, ocr: Ocr) -> Document:
    return joined(page_document(ocr.words(page, n), n) for n, page in enumerate(_pages(source), 1))


def pixels_in(data: bytes) -> int:
    with parsing("picture"):
        image = _opened(data)
    return image.width * image.height


def picture_page(data: bytes, number: int) -> tuple[Image.Image | None, int]:
    """That page if there is one, and the count of pages."""
    with parsing("picture"):
        image = _opened(data)
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        if not 1 <= number <= count:
            return None, count
        image.seek(number - 1)
        return _upright(image), count


def _opened(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        raise DocumentError(f"the picture is broken, or is none of {', '.join(_FORMATS)}") from None
    except Image.DecompressionBombError:
        raise DocumentError(f"it has more than the limit of {limits.MAX_PIXELS:,} pixels") from None


def _pages(source: bytes | Image.Image) -> Iterator[Image.Image]:
    with parsing("picture"):
        image = _opened(source) if isinstance(source, bytes) else source
        # The further frames of other formats are an animation, or a phone's depth map.
        if image.format != "TIFF":
            yield _upright(image)
            return
        shown = image.tell()
        for number, frame in enumerate(ImageSequence.Iterator(image), 1):
            limits.check(number, limits.MAX_OCR_PAGES, "scanned pages")
            yield _upright(frame)
        image.seek(shown)


def _upright(image: Image.Image) -> Image.Image:
    limits.check(image.width * image.height, limits.MAX_PIXELS, "pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Pillow would clip these to white.
        image = image.convert("I").point(lambda shade: shade / 256)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
