"""A PDF's pages as text, from their own words or by OCR."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from . import limits
from .document import Box, Document
from .errors import DocumentError
from .joining import joined
from .layout import Piece, page_document
from .ocr import Ocr

if TYPE_CHECKING:
    from PIL.Image import Image


class Page(NamedTuple):
    words: list[Piece]
    scan: Image | None = None
    pixels_per_point: float = 1.0
    pages: int = 0
    """Of the file. Only a page that was asked for as a picture says so."""


def read_pdf(data: bytes, ocr: Ocr) -> Document:
    with closing(pdf_pages(data)) as pages:
        return joined(page_document(words_on(page, n, ocr), n) for n, page in enumerate(pages, 1))


def words_on(page: Page, number: int, ocr: Ocr) -> list[Piece]:
    if page.scan is None:
        return page.words
    seen = ocr.words(page.scan, number, page.pixels_per_point)
    # A stamp's real text is exact, so it wins over what OCR made of it.
    return page.words + [new for new in seen if not any(_covers(old.box, new.box) for old in page.words)]


def _covers(box: Box, other: Box) -> bool:
    x, y = (other.left + other.right) / 2, (other.top + other.bottom) / 2
    return box.left <= x <= box.right and box.top <= y <= box.bottom


def pdf_pages(data: bytes, drawn: int | None = None) -> Generator[Page, None, None]:
    """Each page, or only the picture of the page `drawn`."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.pdf_process"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
    ) as process:
        assert process.stdin and process.stdout
        try:
            with process.stdin:
                request = data, drawn, limits.MAX_PAGES, limits.MAX_PDF_SECONDS, limits.MAX_PDF_MEMORY
                pickle.dump(request, process.stdin)
            while answer := pickle.load(process.stdout):
                if isinstance(answer, DocumentError):
                    raise answer
                yield answer
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise DocumentError(
                f"the PDF is broken, or needs more than the limit of {limits.MAX_PDF_SECONDS} seconds"
                f" or {limits.MAX_PDF_MEMORY >> 20:,} MiB of memory"
            ) from None
        finally:
            process.kill()
