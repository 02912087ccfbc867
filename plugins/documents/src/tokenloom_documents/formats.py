"""Tells a file's format."""

from __future__ import annotations

import io
import os
import re
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import filetype
import olefile

from . import limits
from .errors import DocumentError, naming, parsing

if TYPE_CHECKING:
    from PIL.Image import Image

Source: TypeAlias = "str | os.PathLike[str] | bytes | Image"

READ_FORMATS = frozenset({"pdf", "word", "excel", "html", "email", "picture", "text"})
"""What `format_of` gives for a file that `read_document` reads."""
ENCRYPTED_OFFICE = "an encrypted Word or Excel file"
HEIF_START = re.compile(rb"\0...ftyp(he[iv][cxms]|mif1|msf1|avi[fs])", re.DOTALL)
_BY_EXTENSION = {
    "pdf": "pdf",
    **dict.fromkeys(("docx", "docm"), "word"),
    **dict.fromkeys(("xlsx", "xlsm"), "excel"),
    **dict.fromkeys(("jpg", "jpeg", "png", "apng", "webp", "tif", "tiff", "gif", "bmp"), "picture"),
    **dict.fromkeys(("heic", "heif", "hif", "avif"), "picture"),
    **dict.fromkeys(("html", "htm", "xhtml"), "html"),
    "eml": "email",
    "ps": "PostScript",
    **dict.fromkeys(("odt", "ods", "odp"), "OpenDocument"),
    **dict.fromkeys(("mht", "mhtml"), "a web archive (.mht)"),
    "mbox": "a mailbox (.mbox)",
}
_ZIP_MEMBERS = {
    "word/document": "word",
    "xl/workbook.xml": "excel",
    "xl/workbook.bin": "a binary Excel file (.xlsb)",
    "ppt/presentation": "PowerPoint",
    "META-INF/manifest.xml": "OpenDocument",
}
_OLE_STREAMS = {
    "EncryptedPackage": ENCRYPTED_OFFICE,
    "WordDocument": "a legacy Word file (.doc)",
    "Workbook": "a legacy Excel file (.xls)",
    "Book": "a legacy Excel file (.xls)",
    "PowerPoint Document": "PowerPoint",
    "__properties_version1.0": "Outlook .msg",
}
_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html)[\s>]", re.IGNORECASE)
_HEAD_BYTES = 8192


def format_of(source: Source, name: str | None = None) -> str:
    """One of `READ_FORMATS`, or the name of a format that is refused. It reads little of the file.

    Binary formats are told by their content, and HTML and e-mail by their suffix. HTML may also begin with a
    doctype or `<html>`.
    """
    if not isinstance(source, str | os.PathLike | bytes):
        return "picture"
    name = name_of(source, name)
    with naming(name), opened(source) as file:
        return format_in(file, name)


def name_of(source: Source, name: str | None) -> str:
    return name or (os.fspath(source) if isinstance(source, str | os.PathLike) else "the document")


@contextmanager
def opened(source: str | os.PathLike[str] | bytes) -> Iterator[BinaryIO]:
    if isinstance(source, bytes):
        yield io.BytesIO(source)
        return
    try:
        # Opening a pipe would wait for its writer.
        if not stat.S_ISREG(Path(source).stat().st_mode):
            raise DocumentError("it is not a regular file")
        with Path(source).open("rb") as file:
            yield file
    except OSError as error:
        raise DocumentError(error.strerror or error) from error


def content_of(source: str | os.PathLike[str] | bytes) -> bytes:
    with opened(source) as file:
        limits.check(file.seek(0, io.SEEK_END), limits.MAX_BYTES, "bytes")
        file.seek(0)
        return file.read()


def format_in(file: BinaryIO, name: str) -> str:
    head = file.read(_HEAD_BYTES)
    by_suffix = _BY_EXTENSION.get(PurePath(name).suffix[1:].lower())
    if head.startswith(b"PK\x03\x04"):
        return _zip_format(file) or (by_suffix if by_suffix in ("word", "excel") else "ZIP")
    if head.startswith(olefile.MAGIC):
        return _ole_format(file)
    if HEIF_START.match(head):
        return "picture"
    extension: str | None = filetype.guess_extension(head.lstrip()) if head.strip() else None
    # Some signatures are two letters, with which a text about a BMW begins too.
    if extension and (extension in ("pdf", "rtf", "ps") or re.search(rb"[\0-\x08]", head)):
        return _BY_EXTENSION.get(extension, extension.upper())
    return "html" if _HTML_START.match(head) else by_suffix or "text"


def _zip_format(file: BinaryIO) -> str | None:
    """By the list of members: signatures in the first bytes depend on the order in which they were packed."""
    try:
        with parsing("archive"), zipfile.ZipFile(file) as archive:
            members = archive.namelist()
    except DocumentError:
        return None
    found = (kind for start, kind in _ZIP_MEMBERS.items() if any(each.startswith(start) for each in members))
    return next(found, "ZIP")


def _ole_format(file: BinaryIO) -> str:
    try:
        with parsing("file"), olefile.OleFileIO(file) as storage:
            found = (kind for stream, kind in _OLE_STREAMS.items() if storage.exists(stream))
            return next(found, "a legacy Office file")
    except DocumentError:
        return "a broken Office file"
