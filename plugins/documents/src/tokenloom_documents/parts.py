"""A file for a model to read: its text, and as pictures the pages that have none."""

import io
from collections.abc import Callable, Generator
from contextlib import closing

from . import limits
from .errors import DocumentError, naming
from .formats import format_in
from .layout import page_document
from .ocr import Ocr, is_blank
from .pdf import pdf_pages, words_on
from .reading import read_document


def read_parts(data: bytes, name: str, can_see: Callable[[], bool]) -> Generator[str | bytes, None, None]:
    """A file as the parts of a chat message: texts, and pictures as a file's bytes.

    A PDF's page without text is a picture. `can_see` says whether the model takes one, and is asked only if a
    page needs it.
    """
    with naming(name):
        kind = format_in(io.BytesIO(data), name)
    if kind != "pdf":
        yield data if kind == "picture" else read_document(data, name=name).text
        return
    ocr, size = Ocr(), 0
    with naming(name), closing(pdf_pages(data)) as pages:
        for number, page in enumerate(pages, 1):
            if page.scan is not None and not is_blank(page.scan):
                if can_see():
                    page.scan.save(file := io.BytesIO(), "PNG", compress_level=1)
                    yield file.getvalue()
                    continue
                if not page.words:
                    raise DocumentError(f"page {number} has no text, and this model cannot see pictures")
            text = page_document(words_on(page, number, ocr), number).text
            limits.check(size := size + len(text), limits.MAX_CHARACTERS, "characters")
            yield text
