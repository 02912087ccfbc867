"""Hands a file to the reader of its format. Each is imported when it is first needed."""

import io
import os

from . import limits
from .document import Document
from .errors import DocumentError, naming
from .formats import ENCRYPTED_OFFICE, Source, content_of, format_in, name_of
from .ocr import Ocr
from .text import decoded


def read_document(source: Source, *, name: str | None = None, encoding: str = "utf-8") -> Document:
    """Reads a path, a file's bytes or a Pillow image.

    `name` gives bytes a suffix, and a name in errors. `encoding` is for text that does not declare its own.
    """
    name = name_of(source, name)
    with naming(name):
        if not isinstance(source, str | os.PathLike | bytes):
            from PIL import Image

            from .pictures import read_picture

            if not isinstance(source, Image.Image):
                raise TypeError(f"a document is a path, bytes or a Pillow image, not {type(source).__name__}")
            return read_picture(source, Ocr())
        document = _read(content_of(source), name, encoding, Ocr())
        limits.check(len(document.text), limits.MAX_CHARACTERS, "characters")
        return document


def _read(data: bytes, name: str, encoding: str, ocr: Ocr, depth: int = 0) -> Document:
    match kind := format_in(io.BytesIO(data), name):
        case "text":
            return Document(decoded(data, encoding))
        case "pdf":
            from .pdf import read_pdf

            return read_pdf(data, ocr)
        case "picture":
            from .pictures import read_picture

            return read_picture(data, ocr)
        case "word":
            from .word import read_word

            return read_word(data, ocr)
        case "excel":
            from .excel import read_excel

            return read_excel(data)
        case "html":
            from .html import read_html

            return read_html(data, encoding)
        case "email":
            from .mail import MailReader

            return MailReader(encoding, ocr, _read).read(data, depth)
    advice = (
        "without its password" if kind == ENCRYPTED_OFFICE else "as PDF, .docx, .xlsx, .eml, JPEG or text"
    )
    raise DocumentError(f"it is {kind}, which is not read: save it {advice}")
