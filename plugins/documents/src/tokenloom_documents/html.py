"""The text that a browser would show of a page, by its markup alone."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree
from w3lib.encoding import html_body_declared_encoding, read_bom

from . import limits
from .document import Document
from .errors import DocumentError, parsing
from .joining import one_line, table_row, tidy
from .text import decoded

_NOT_SHOWN = {"title", "script", "style", "template", "datalist"}
_HIDING_STYLE = re.compile(r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "hr", "table"}
_BLOCKS = {
    *("address", "article", "aside", "caption", "center", "dd", "details", "div", "dl", "dt", "fieldset"),
    *("figcaption", "figure", "footer", "form", "header", "legend", "li", "main", "nav", "ol", "section"),
    *("summary", "ul", "td", "th", "tr"),
}


def read_html(data: bytes, encoding: str) -> Document:
    limits.check(len(data), limits.MAX_HTML_BYTES, "bytes of HTML")
    declared = read_bom(data)[0] or html_body_declared_encoding(data)
    return html_document(decoded(data, declared or encoding))


def html_document(markup: str) -> Document:
    limits.check(len(markup), limits.MAX_HTML_BYTES, "bytes of HTML")
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    with parsing("HTML"):
        # The parser would drop what follows these, such as a mail server's footer. A browser shows it.
        markup = re.sub(r"</(body|html)\s*>", "", markup.removeprefix("\ufeff"), flags=re.IGNORECASE)
        root = etree.fromstring(markup.encode(), parser)
        # Past its limits, the parser drops the rest of the page and raises nothing.
        if fatal := parser.error_log.filter_from_fatals():
            raise DocumentError(f"the HTML is broken, or nested too deeply: {fatal[0].message.strip()}")
        return Document("" if root is None else _Page().text_of(root))


class _Lines:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._words: list[str] = []

    def write(self, text: str | None) -> None:
        self._words.append(text or "")

    def end_line(self, even_empty: bool = False) -> None:
        line = one_line("".join(self._words))
        self._words.clear()
        if line or even_empty:
            self._lines.append(line)

    def add(self, finished: str) -> None:
        self.end_line()
        self._lines.append(finished)

    def text(self) -> str:
        self.end_line()
        return tidy("\n".join(self._lines))


class _Page:
    def __init__(self) -> None:
        self._cells = 0

    def text_of(self, element: Any) -> str:
        lines = _Lines()
        # Tags that are never closed nest deeper than Python can recurse, so only tables do.
        walk = etree.iterwalk(element, events=("start", "end"))
        for event, each in walk:
            if _is_hidden(each):
                if event == "start":
                    walk.skip_subtree()
            elif each.tag in _PARAGRAPHS:
                lines.add("")
            elif each.tag in _BLOCKS:
                lines.end_line()
            if event == "end":
                lines.write(None if each is element else each.tail)
            elif not _is_hidden(each) and self._write(each, lines):
                walk.skip_subtree()
        return lines.text()

    def _write(self, element: Any, lines: _Lines) -> bool:
        """Writes what stands before the element's children, or all of it, and then returns true."""
        match element.tag:
            case "table":
                lines.add("\n".join(filter(None, self._rows(element))))
            case "pre":
                for line in "".join(_preformatted(element)).splitlines():
                    lines.add("\t".join(re.split(r"\s{2,}|\t", line.strip())))
            case "select":
                options = element.xpath(".//option[@selected]") or element.xpath("(.//option)[1]")
                lines.write(f" {', '.join(option.text or '' for option in options)} ")
            case "input":
                kind = element.get("type", "").lower()
                if kind in ("checkbox", "radio"):
                    lines.write(" ☒ " if "checked" in element.attrib else " ☐ ")
                elif kind not in ("hidden", "password"):
                    lines.write(f" {element.get('value', '')} ")
            case "br":
                lines.end_line(even_empty=True)
            case tag:
                # Raised cents would otherwise become further digits of the amount.
                lines.write(" " if tag == "sup" and (element.text or "").isdigit() else "")
                lines.write(element.text)
                return False
        return True

    def _rows(self, table: Any) -> Iterator[str]:
        # For each column that a cell spans downwards, the first row in which it is free again.
        free_from: dict[int, int] = {}
        for number, row in enumerate(_table_parts(table)):
            if isinstance(row, str):
                yield one_line(row)
                continue
            if row.tag != "tr":
                yield self.text_of(row)
                continue
            cells: list[str] = []
            for cell in _table_parts(row):
                while free_from.get(len(cells), 0) > number:
                    cells.append("")
                if isinstance(cell, str):
                    yield one_line(cell)
                    continue
                width = min(_span(cell, "colspan"), limits.MAX_SPAN)
                free_from |= dict.fromkeys(
                    range(len(cells), len(cells) + width), number + _span(cell, "rowspan")
                )
                cells += [self.text_of(cell)] + [""] * (width - 1)
                limits.check(self._cells + len(cells), limits.MAX_CELLS, "cells")
            self._cells += len(cells)
            yield table_row(cells, holds_table=row.find(".//table") is not None)


def _table_parts(parent: Any) -> Iterator[Any]:
    """A table's rows or a row's cells, through whatever wraps them, and all that strayed between them."""
    if (parent.text or "").strip():
        yield parent.text
    for child in parent:
        if _is_hidden(child) or child.tag in ("col", "colgroup"):
            pass
        elif child.tag not in ("tr", "td", "th", "table") and child.xpath("tr|td|th|tbody"):
            yield from _table_parts(child)
        else:
            yield child
        if (child.tail or "").strip():
            yield child.tail


def _preformatted(element: Any) -> Iterator[str]:
    yield "\n" if element.tag == "br" else element.text or ""
    for child in element:
        if not _is_hidden(child):
            yield from _preformatted(child)
        yield child.tail or ""


def _is_hidden(element: Any) -> bool:
    style = element.get("style", "")
    return element.tag in _NOT_SHOWN or "hidden" in element.attrib or bool(_HIDING_STYLE.search(style))


def _span(cell: Any, attribute: str) -> int:
    digits = re.match(r"\s*(\d{1,5})", cell.get(attribute, ""))
    return max(1, int(digits[1])) if digits else 1
