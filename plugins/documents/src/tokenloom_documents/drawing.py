"""A page as a picture, on which the places of its words can be shown."""

import io
import os
from contextlib import closing
from typing import NamedTuple

from PIL.Image import Image

from .errors import DocumentError, naming
from .formats import content_of, format_in, name_of
from .pdf import pdf_pages
from .pictures import picture_page

_SIDE = 2000


class PagePicture(NamedTuple):
    image: Image
    """Upright, and at most 2,000 pixels a side."""
    width: float
    """With `height`, the page's size in the units of its boxes."""
    height: float
    pages: int
    """How many the file has."""


def draw_page(source: str | os.PathLike[str] | bytes, page: int = 1) -> PagePicture:
    """Draws a page, counted from 1, of a PDF or a picture."""
    name = name_of(source, None)
    with naming(name):
        data = content_of(source)
        kind = format_in(io.BytesIO(data), name)
        if kind == "pdf":
            with closing(pdf_pages(data, drawn=page)) as answers:
                drawn = next(answers)
            image, scale, count = drawn.scan, drawn.pixels_per_point, drawn.pages
        elif kind == "picture":
            (image, count), scale = picture_page(data, page), 1.0
        else:
            raise DocumentError("only a PDF or a picture has pages to draw")
        if image is None:
            raise DocumentError(f"it has no page {page}")
    width, height = image.width / scale, image.height / scale
    image.thumbnail((_SIDE, _SIDE))
    return PagePicture(image, width, height, count)
