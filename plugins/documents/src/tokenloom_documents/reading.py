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

    The text keeps the page's layout:

    - A page's line is a line of the text. A tab stands for a gap that is clearly wider than a space, and a
      blank line for a clear vertical gap or a new page.
    - A table row in Word, Excel or HTML is one line with a tab between cells. A merged cell is written once,
      and spans at most 64 columns. Empty cells at a row's end are left off. A row of one cell, or one that
      frames another table, keeps its lines.
    - Text in another direction, such as a watermark, follows the rest of its page.

    By format:

    - PDF: text inside the crop box, filled form fields, and check boxes as ☒ or ☐. A page goes through OCR if
      it is not blank and has no text, if its fonts do not say which letters they draw, or if it has at most
      25 words while pictures cover a fifth of it or its letters are outlines. Each PDF is read in a process
      of its own, so one that crashes or stalls PDFium gives an error, and threads can read at once.
    - Word: headers, the body with its text boxes and content controls, then notes, footers and comments. A
      list's automatic numbers become `•`. Pictures, charts and embedded files are listed in a last line,
      `[Not read: ...]`. In a file without text, the pictures go through OCR.
    - Excel: each sheet under `Sheet: NAME`. A formula gives its saved value, or `#UNCALCULATED`. Dates are in
      ISO form. Numbers keep up to ten decimals, and their percent sign or currency. `1.125` is written
      `1.1250`, which nobody reads as thousands.
    - HTML: the text in the declared charset. Style sheets are not applied, and nothing is fetched.
    - E-mail: the headers, the body (HTML where there is a choice), then each attachment under
      `Attachment: NAME`. One in a refused format, or an inline picture that is small or cannot be read, is
      marked `(not read: ...)`. An attached document that cannot be read is an error.
    - Pictures, and every page of a TIFF: the words that OCR finds, at up to 2,000 pixels a side, also on a
      page that is slightly crooked, sideways or upside down. A picture without words gives an empty text.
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
