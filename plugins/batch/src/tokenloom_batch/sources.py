"""How each of a job's files is to be read."""

import codecs
import hashlib
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import field_validator

import tokenloom
import tokenloom_documents

from .rows import MAX_LINE_CHARACTERS, Reading, read_lines
from .tables import Table
from .workbooks import tables_in

Format = Literal["auto", "jsonl", "csv", "tsv", "text"]

_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    ".csv": "csv",
}
_SAMPLED_LINES = 20


class InputOptions(tokenloom.Options):
    """How files become rows. A record knows its row by content, so these are no part of a job's identity."""

    input_format: Format = tokenloom.option("auto", "the format of all text files; auto goes by their names")
    encoding: str = tokenloom.option("utf-8", "that of the inputs that are not UTF-8, such as cp1252")
    delimiter: str | None = tokenloom.option(
        None, "between a table's cells; found from the header if absent", min_length=1, max_length=1
    )
    header_line: int = tokenloom.option(1, "the line of a table's header; those above are skipped", ge=1)
    quotes: bool = tokenloom.option(True, "a table's cell may stand in double quotes")
    drop_rows: bool = tokenloom.option(False, "let --update drop most of the earlier rows")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("unknown text encoding") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, mark: str | None) -> str | None:
        if mark in ('"', " ", "\r", "\n"):
            raise ValueError("a quote, a space or a line end cannot separate cells")
        return mark

    @property
    def codec(self) -> str:
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding


class Source(NamedTuple):
    path: Path
    name: str
    format: Format | Literal["delimited text", "workbook", "document"]
    codec: str
    digest: str = ""
    """Of a document's bytes."""
    sheets: tuple[str, ...] = ()
    """Those of a workbook that are tables."""

    @property
    def always_has_rows(self) -> bool:
        return self.format in ("jsonl", "csv", "tsv")

    def table(self, options: InputOptions) -> Table:
        delimiters = options.delimiter or (",;\t|" if self.format == "csv" else "\t,;|")
        return Table(self.path, self.name, self.codec, delimiters, options.header_line, options.quotes)


def source_of(path: Path, name: str, options: InputOptions, reading: Reading, *, is_pipe: bool) -> Source:
    chosen, named = options.input_format, _BY_SUFFIX.get(Path(name).suffix.lower())
    document = Source(path, name, "document", options.codec)
    try:
        kind = tokenloom_documents.format_of(path, name)
    except tokenloom_documents.DocumentError:
        # Its record will say why it cannot be opened.
        return document
    if kind in ("text", "html", "email"):
        text = Source(path, name, "text", _codec_of(path, options))
        if chosen != "auto":
            return text._replace(format=chosen)
        if kind == "text" and (is_pipe or named == "jsonl"):
            return text._replace(format=named or "jsonl")
        if _holds_objects(text):
            return text._replace(format="jsonl")
        if kind == "text":
            is_table = not named and text.table(options).is_plainly_one(reading)
            return text._replace(format="delimited text" if is_table else named or "text")
        document = document._replace(codec=text.codec)
    elif (
        kind == "excel"
        and chosen != "text"
        and (sheets := tables_in(path, name, options.header_line, reading))
    ):
        return document._replace(format="workbook", sheets=sheets)
    with path.open("rb") as file:
        return document._replace(digest=hashlib.file_digest(file, "sha256").hexdigest())


def _codec_of(path: Path, options: InputOptions) -> str:
    """One folder may hold UTF-8 files beside those for which the encoding was given."""
    if options.codec == "utf-8-sig":
        return options.codec
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        lines = iter(partial(file.readline, MAX_LINE_CHARACTERS), b"")
        telling = b"".join(islice((line for line in lines if not line.isascii()), _SAMPLED_LINES))
    is_utf8 = telling and from_bytes(telling, cp_isolation=["utf_8"], threshold=float("inf"))
    return "utf-8-sig" if is_utf8 else options.codec


def _holds_objects(source: Source) -> bool:
    """JSON Lines are taken under any name."""
    try:
        starts = [line.data for line in islice(read_lines(source.path, source.codec), _SAMPLED_LINES)]
    except UnicodeError:
        return False
    objects = sum(data.startswith(b"{") and data.endswith(b"}") and b'"' in data for data in starts)
    return bool(starts) and 2 * objects >= len(starts)
