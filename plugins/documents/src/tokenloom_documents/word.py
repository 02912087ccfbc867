"""A Word file as text. python-docx opens the package, but its paragraphs leave out much that is shown."""

import io
import re
from collections.abc import Iterator
from typing import Any

from docx.opc.package import OpcPackage
from docx.oxml import parse_xml

from . import limits
from .archives import check_unpacked_size
from .document import Document
from .errors import parsing
from .joining import joined, one_line, table_row, tidy
from .ocr import Ocr
from .pictures import read_picture

_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Properties, tracked deletions, and the copy of a text box that is kept for old programs.
_NOT_SHOWN = {"pPr", "rPr", "sdtPr", "trPr", "tcPr", "del", "moveFrom", "Fallback"}
_AFTER_THE_BODY = ("footnotes", "endnotes", "footer", "comments")
_NOT_READ = ("image", "chart", "diagramData", "oleObject", "package", "aFChunk")
_OFF = ("0", "false", "off")


def read_word(data: bytes, ocr: Ocr) -> Document:
    with parsing("Word file"):
        check_unpacked_size(io.BytesIO(data))
        body = OpcPackage.open(io.BytesIO(data)).main_document_part
        parts = [*_related(body, "header"), body, *_related(body, *_AFTER_THE_BODY)]
        texts = [tidy(_blocks(parse_xml(part.blob))) for part in parts]
        unread = _related(body, *_NOT_READ)
    # First, odd and even pages often have the same header.
    documents = [Document(text) for text in dict.fromkeys(texts)]
    if not texts[parts.index(body)]:
        scans = [part for part in unread if part.content_type in ("image/png", "image/jpeg", "image/tiff")]
        documents += (Document(read_picture(part.blob, ocr).text) for part in scans)
        unread = [part for part in unread if part not in scans]
    if unread:
        documents.append(Document(f"[Not read: {', '.join(part.partname.filename for part in unread)}]"))
    return joined(documents)


def _related(part: Any, *kinds: str) -> list[Any]:
    inside = [link for link in part.rels.values() if not link.is_external]
    found = (link.target_part for kind in kinds for link in inside if link.reltype.endswith(f"/{kind}"))
    return list(dict.fromkeys(found))


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _find(parent: Any, *names: str) -> Iterator[Any]:
    """The nearest shown descendants of these names, through content controls, links and the like."""
    for child in parent:
        name = _name(child)
        if name in names:
            yield child
        elif name not in _NOT_SHOWN and not (name == "r" and _setting(child, "rPr", "vanish") not in _OFF):
            yield from _find(child, *names)


def _setting(element: Any, group: str, name: str, absent: str = "0") -> str:
    found = element.find(f"{{*}}{group}/{{*}}{name}")
    return absent if found is None else _attribute(found, "val")


def _attribute(element: Any, name: str) -> str:
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")


def _blocks(parent: Any) -> str:
    found = _find(parent, "p", "tbl")
    return "\n".join(_paragraph(each) if _name(each) == "p" else f"\n{_table(each)}\n" for each in found)


def _paragraph(paragraph: Any) -> str:
    text = "• " if paragraph.find("{*}pPr/{*}numPr") is not None else ""
    boxes = []
    for each in _find(paragraph, "t", "sym", "txbxContent", *_MARKS):
        match name := _name(each):
            case "t":
                text += (each.text or "").replace("\n", " ")
            case "sym":
                text += chr(int(_attribute(each, "char"), 16))
            case "txbxContent":
                boxes.append(_blocks(each))
            case _:
                text += _MARKS[name]
    lines = ["\t".join(filter(None, map(one_line, re.split(r"\t| {3,}", line)))) for line in text.split("\n")]
    return "\n".join(lines + boxes)


def _table(table: Any) -> str:
    rows = []
    for row in _find(table, "tr"):
        if row.find("{*}trPr/{*}del") is not None:
            continue
        cells = _columns(_setting(row, "trPr", "gridBefore"))
        for cell in _find(row, "tc"):
            is_merged_upwards = _setting(cell, "tcPr", "vMerge", "restart") != "restart"
            cells.append("" if is_merged_upwards else tidy(_blocks(cell)))
            cells += _columns(_setting(cell, "tcPr", "gridSpan"))[1:]
        rows.append(table_row(cells, holds_table=row.find(".//{*}tbl") is not None))
    return "\n".join(filter(None, rows))


def _columns(count: str) -> list[str]:
    return [""] * min(int(count), limits.MAX_SPAN)
