"""Puts cells together as rows, and parts together as one document."""

import re
from collections.abc import Iterable

from . import limits
from .document import Document, Word


def joined(parts: Iterable[Document]) -> Document:
    """With a blank line between the parts."""
    texts: list[str] = []
    words: list[Word] = []
    offset = 0
    for part in parts:
        if part.text:
            limits.check(offset + len(part.text), limits.MAX_CHARACTERS, "characters")
            texts.append(part.text)
            words += (Word(start + offset, end + offset, place) for start, end, place in part.words)
            offset += len(part.text) + 2
    return Document("\n\n".join(texts), tuple(words))


def one_line(text: str) -> str:
    """A lone no-break or thin space stays, since it may group a number's digits."""
    return re.sub(r"\s{2,}|[^\S\xa0\u2009\u202f]", " ", text).strip()


def row_of(cells: Iterable[str]) -> str:
    return "\t".join(map(one_line, cells)).rstrip("\t")


def table_row(cells: list[str], holds_table: bool) -> str:
    """A row that only frames paragraphs or another table's rows keeps their lines."""
    if len(cells) == 1 or (holds_table and any("\t" in cell and "\n" in cell.strip() for cell in cells)):
        return "\n".join(cell.strip("\n") for cell in cells if cell.strip())
    return row_of(cells)


def tidy(text: str) -> str:
    """At most one blank line in a row, and none at the ends."""
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n")
