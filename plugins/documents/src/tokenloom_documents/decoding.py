"""Decodes the pictures of documents and chats, one at a time, so that the largest bounds the memory."""

import ctypes
import io
import math
import sys
import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base

from . import limits
from .errors import DocumentError, OutOfMemoryError, parsing
from .formats import HEIF_START, format_in
from .shades import in_rgb

T = TypeVar("T")

_FORMATS = ("JPEG", "PNG", "AVIF", "WEBP", "TIFF", "GIF", "BMP")
_LOCK = threading.Lock()
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


class PagePicture(NamedTuple):
    """A page as `draw_page` and `decode_picture` give it."""

    image: Image.Image
    """Upright, in RGB, and scaled down if it is large."""
    width: float
    """With `height`, the page's size in the units of its boxes."""
    height: float
    pages: int
    """How many the file has."""


def picture_size(source: bytes | Image.Image) -> tuple[int, int, int]:
    """The width and the height as they are stored, and the number of pages. Nothing is decoded."""
    return _alone(source, lambda image: (*image.size, _pages(image)))


def decode_picture(
    source: bytes | Image.Image,
    page: int | None = None,
    *,
    side: int = limits.MAX_SIDE,
    pixels: int = limits.MAX_PIXELS,
) -> PagePicture:
    """A page, from 1, or else the current one, scaled to at most `side` a side and `pixels` in all.

    It serves OCR, `draw_page` and chats, and decodes one picture at a time in a process. If memory runs out,
    the error is both a `tokenloom.Error` and a `MemoryError`.

    - A picture is turned upright by its EXIF data. An animation gives its first frame, and a phone's photo
      its main picture.
    - Transparent parts become white. Where that would hide what is drawn they become black, or else grey.
    - Grey of more than 8 bits is stretched from its darkest value to its brightest. Of 16-bit colour the high
      8 bits are read, and brightened if they use less than a quarter of their range. A TIFF in 32-bit or
      float colour is refused.
    - HEIC needs pillow-heif, which the extras `ocr` and `media` bring. Its wheels bundle libheif and libde265
      under the LGPL, and x265 under the GPL.
    """

    def decode(image: Image.Image) -> PagePicture:
        # To count an open image's pages would discard what its owner has drawn on this one.
        pages, shown = 1 if image is source and page is None else _pages(image), image.tell()
        if page is not None and not 1 <= page <= pages:
            raise DocumentError(f"it has no page {page}")
        if page is not None and pages > 1:
            image.seek(page - 1)
        try:
            return PagePicture(*_upright(image, side, pixels, is_ours=image is not source), pages)
        finally:
            if image is source:
                image.seek(shown)

    return _alone(source, decode)


def _alone(source: bytes | Image.Image, work: Callable[[Image.Image], T]) -> T:
    """Its errors are made anew, since the frames of a traceback hold pixels."""
    failure: Exception
    with _LOCK:
        try:
            try:
                with parsing("picture"):
                    return work(source if isinstance(source, Image.Image) else _opened(source))
            except DocumentError as error:
                failure = DocumentError(error.reason)
                if isinstance(error.__cause__, MemoryError):
                    failure = OutOfMemoryError("there is not enough memory now to decode the picture")
        finally:
            # glibc keeps what a thread has freed for that thread alone.
            if _TRIM:
                _TRIM(0)
    raise failure


def _opened(data: bytes) -> Image.Image:
    try:
        if HEIF_START.match(data) and b"avif" not in data[:64]:
            return _heic(data)
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        kind = format_in(io.BytesIO(data), "")
    except Image.DecompressionBombError:
        raise DocumentError(f"it has more than the limit of {limits.MAX_PIXELS:,} pixels") from None
    if kind == "picture":
        raise DocumentError("the picture is broken, or has a kind of pixel that is not read")
    if kind == "text":
        raise DocumentError(f"the picture is broken, or is none of {', '.join(_FORMATS)}, HEIC")
    name = kind.upper() if kind in ("pdf", "html") else kind
    raise DocumentError(f"it is {name}, which is not read as a picture: save it as JPEG or PNG")


def _heic(data: bytes) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise DocumentError("a HEIC picture needs the extra tokenloom[media] or tokenloom[ocr]") from None
    return HeifImageFile(io.BytesIO(data))  # type: ignore[no-untyped-call]


def _pages(image: Image.Image) -> int:
    """The further frames of other formats are an animation, or a phone's depth map."""
    return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def _upright(image: Image.Image, side: int, pixels: int, *, is_ours: bool) -> tuple[Image.Image, int, int]:
    """With its width and height before it was scaled."""
    width, height = image.size
    limits.check(width * height, limits.MAX_PIXELS, "pixels")
    limits.check(max(width, height), limits.MAX_SIDE, "pixels a side")
    scale = min(1.0, side / max(width, height), math.sqrt(pixels / (width * height)))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    if is_ours:
        image.draft(None, size)
    small = in_rgb(image, size)
    small.getexif()[Base.Orientation] = turn = image.getexif().get(Base.Orientation, 1)
    ImageOps.exif_transpose(small, in_place=True)
    return (small, height, width) if turn in (5, 6, 7, 8) else (small, width, height)
