"""An e-mail as text: its headers, its body, then each attachment under its name."""

import email.policy
import io
import itertools
import math
import mimetypes
from collections.abc import Callable, Iterator
from email.message import EmailMessage
from email.parser import BytesParser
from typing import Any

from . import limits
from .decoding import picture_size
from .document import Document
from .errors import DocumentError, NeedsOcrError, naming, parsing
from .formats import READ_FORMATS, format_in
from .html import html_document, read_html
from .joining import joined, one_line
from .ocr import Ocr
from .text import decoded

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_LOGO_PIXELS = 250_000


class MailReader:
    def __init__(self, encoding: str, ocr: Ocr, read_file: Callable[[bytes, str, str, Ocr, int], Document]):
        self._encoding, self._ocr, self._read_file = encoding, ocr, read_file

    def read(self, data: bytes, depth: int) -> Document:
        limits.check(len(data), limits.MAX_MAIL_BYTES, "bytes of e-mail")
        with parsing("e-mail"):
            parser: BytesParser[Any] = BytesParser(policy=_Policy(message_factory=_counting_parts()))
            message = parser.parsebytes(data.removeprefix(b"\xef\xbb\xbf"))
            return joined(self._message(message, depth))

    def _message(self, message: EmailMessage, depth: int) -> Iterator[Document]:
        limits.check(depth, limits.MAX_MAIL_DEPTH, "mails inside one another")
        yield Document("\n".join(f"{key}: {_header(message[key])}" for key in _HEADERS if message[key]))
        yield from self._part(message, depth)

    def _part(self, part: EmailMessage, depth: int) -> Iterator[Document]:
        kind = part.get_content_type()
        if kind in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
            raise DocumentError("the e-mail is encrypted, or wrapped in S/MIME: save it as plain mail")
        if kind == "message/rfc822":
            yield Document(f"Attachment: {one_line(part.get_filename() or 'a forwarded mail')}")
            yield from self._message(part.get_content(), depth + 1)
        elif part.is_multipart():
            children: list[EmailMessage] = part.get_payload()  # type: ignore[assignment]
            if kind == "multipart/alternative" and children:
                # HTML keeps the tables and the inline files, which the plain text has lost.
                children = [max(children, key=_richness)]
            for child in children:
                yield from self._part(child, depth)
        elif kind.startswith("multipart/"):
            raise DocumentError("the e-mail is broken: its parts have no boundary")
        elif kind in ("text/plain", "text/html") and not (part.get_filename() or part.is_attachment()):
            yield self._text(part, is_html=kind == "text/html")
        else:
            yield from self._attachment(part, depth)

    def _text(self, part: EmailMessage, is_html: bool) -> Document:
        data, charset = _content(part), part.get_content_charset()
        # Mail programs call anything ASCII, and Windows-1252 Latin-1.
        charset = {"us-ascii": None, "iso-8859-1": "cp1252"}.get(charset or "", charset)
        if is_html:
            return html_document(decoded(data, charset)) if charset else read_html(data, self._encoding)
        return Document(decoded(data, charset or self._encoding).strip())

    def _attachment(self, part: EmailMessage, depth: int) -> Iterator[Document]:
        suffix = mimetypes.guess_extension(part.get_content_type()) or ""
        name, data = one_line(part.get_filename() or f"unnamed{suffix}"), _content(part)
        kind = format_in(io.BytesIO(data), name)
        content, why_not = Document(""), ""
        try:
            with naming(name):
                if kind not in READ_FORMATS:
                    why_not = kind
                elif kind == "picture" and _is_inline(part) and math.prod(picture_size(data)) < _LOGO_PIXELS:
                    why_not = "a small picture"
                elif kind in ("text", "html"):
                    content = self._text(part, is_html=kind == "html")
                else:
                    content = self._read_file(data, name, self._encoding, self._ocr, depth + 1)
        except DocumentError as error:
            # A signature or a banner is no reason to refuse the mail. An invoice that cannot be read is.
            if kind != "text" and not (kind == "picture" and _is_inline(part)):
                raise
            why_not = "it needs OCR" if isinstance(error, NeedsOcrError) else "not text or a known picture"
        yield Document(f"Attachment: {name} (not read: {why_not})" if why_not else f"Attachment: {name}")
        yield content


class _Policy(email.policy.EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> Any:
        # Parsing a header takes time in the square of its length.
        limits.check(len(value), limits.MAX_HEADER_CHARACTERS, "characters in a header")
        return super().header_fetch_parse(name, value)


def _counting_parts() -> Callable[..., EmailMessage]:
    """Stops the parser itself, which would take minutes over a million parts."""
    numbers = itertools.count(1)

    def new_part(policy: _Policy) -> EmailMessage:
        limits.check(next(numbers), limits.MAX_MAIL_PARTS, "parts")
        return EmailMessage(policy)

    return new_part


def _header(value: str) -> str:
    """Raw UTF-8 in an address reaches us as escaped bytes."""
    return one_line(value.encode(errors="surrogateescape").decode(errors="replace"))


def _content(part: EmailMessage) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _richness(part: EmailMessage) -> tuple[bool, bool, bool]:
    is_filled = part.is_multipart() or bool(_content(part).strip())
    kind = part.get_content_type()
    return is_filled, part.is_multipart() or kind == "text/html", kind == "text/plain"


def _is_inline(part: EmailMessage) -> bool:
    return part.get_content_disposition() == "inline" or ("Content-ID" in part and not part.is_attachment())
