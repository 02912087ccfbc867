"""A page as a picture, on which the places of its words can be shown."""

import io
import os
from contextlib import closing

from . import limits
from .decoding import PagePicture, decode_picture
from .errors import DocumentError, naming
from .formats import content_of, format_in, name_of
from .pdf import pdf_pages


def draw_page(source: str | os.PathLike[str] | bytes, page: int = 1) -> PagePicture:
    """Draws a page, counted from 1, of a PDF or a picture, at most 2,000 pixels a side."""
    name = name_of(source, None)
    with naming(name):
        data = content_of(source)
        kind = format_in(io.BytesIO(data), name)
        if kind == "picture":
            return decode_picture(data, page, side=limits.SHOWN_SIDE)
        if kind != "pdf":
            raise DocumentError("only a PDF or a picture has pages to draw")
        with closing(pdf_pages(data, drawn=page)) as answers:
            drawn = next(answers)
        if (image := drawn.scan) is None:
            raise DocumentError(f"it has no page {page}")
    width, height = (side / drawn.pixels_per_point for side in image.size)
    image.thumbnail((limits.SHOWN_SIDE, limits.SHOWN_SIDE))
    return PagePicture(image, width, height, drawn.pages)
