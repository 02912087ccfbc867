import io
import os
import struct
import subprocess
import sys
import zipfile

import docx
import openpyxl
import pytest

from tokenloom_documents import READ_FORMATS, Document, DocumentError, format_of, limits, read_document


def archive(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as packed:
        for name in names:
            packed.writestr(name, "x")
    return file.getvalue()


def compound_file(stream):
    """The container of old Office files: a header, a table of sectors, and a directory with one stream."""
    free, end = 0xFFFFFFFF, 0xFFFFFFFE

    def entry(name, kind, child):
        encoded = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3I36xIQ", encoded, len(encoded), kind, 1, free, free, child, end, 0)

    numbers = 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0
    header = struct.pack("<8s16x5H6x10I", bytes.fromhex("d0cf11e0a1b11ae1"), *numbers).ljust(512, b"\xff")
    sectors = struct.pack("<2I", 0xFFFFFFFD, end).ljust(512, b"\xff")
    return header + sectors + (entry("Root Entry", 5, 1) + entry(stream, 2, free)).ljust(512, b"\0")


def test_content_wins_over_the_name(pdf, saved, receipt):
    files = {
        "pdf": pdf(lambda canvas: None),
        "word": saved(docx.Document()),
        "excel": saved(openpyxl.Workbook()),
        "picture": saved(receipt, "BMP"),
        "html": b"\n<!DOCTYPE HTML><p>x",
    }
    assert [format_of(data, "a.txt") for data in files.values()] == list(files)
    assert format_of(receipt) == "picture"
    assert {*files, "email", "text"} == READ_FORMATS


@pytest.mark.parametrize("text", ["BMW invoice", "MZ 250", "ID3 tags", "From: me", "<b>x</b>", ""])
def test_text_that_begins_like_a_format(text):
    assert read_document(text.encode()) == Document(text)


REFUSED = {
    "RTF": b"{\\rtf1\\ansi x}",
    "ZIP": archive("a.txt"),
    "PowerPoint": archive("[Content_Types].xml", "ppt/presentation.xml"),
    "OpenDocument": archive("mimetype", "META-INF/manifest.xml"),
    "a legacy Word file (.doc)": compound_file("WordDocument"),
    "a legacy Excel file (.xls)": compound_file("Workbook"),
    "Outlook .msg": compound_file("__properties_version1.0"),
    "an encrypted Word or Excel file": compound_file("EncryptedPackage"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_refused_by_name(tmp_path, kind):
    path = tmp_path / "a.docx"
    path.write_bytes(REFUSED[kind])
    assert format_of(path) == kind
    with pytest.raises(DocumentError) as caught:
        read_document(path)
    assert str(caught.value).startswith(f"{path}: it is {kind}, which is not read")


def test_encodings():
    assert read_document("Café\r\n".encode("utf-8-sig")).text == "Café\n"
    assert read_document("Café".encode("utf-16"), encoding="utf-16").text == "Café"
    for data, encoding in [(b"Caf\xe9", "utf-8"), (b"a\0b\0", "utf-8"), (b"a", "klingon")]:
        with pytest.raises(DocumentError, match=rf"^a\.txt: .*{encoding}"):
            read_document(data, name="a.txt", encoding=encoding)


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "absent", tmp_path / "pipe", tmp_path):
        with pytest.raises(DocumentError, match=r"No such file|not a regular file"):
            read_document(path)
    with pytest.raises(DocumentError, match="the PDF is broken"):
        read_document(b"", name="empty.pdf")


def test_too_many_bytes(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 3)
    with pytest.raises(DocumentError, match="limit of 3 bytes"):
        read_document(b"four")


def test_text_imports_no_reader():
    script = "import sys, tokenloom_documents as d; d.read_document(b'x'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"PIL", "docx", "lxml", "openpyxl", "pypdfium2", "rapidocr"} & set(loaded)
