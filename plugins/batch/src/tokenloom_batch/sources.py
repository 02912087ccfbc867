"""How each of a job's files is to be read."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import tokenloom_documents as documents

from .options import InputOptions
from .records import document_data
from .rows import MAX_LINE_CHARACTERS, DocumentFile, Line, Reading, check_format, read_lines, whole_text
from .tables import SAMPLED_ROWS, Table
from .workbooks import tables_in, workbook_lines

_BY_SUFFIX = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    ".csv": "csv",
}


class Source(NamedTuple):
    path: Path
    name: str
    lines: Callable[[], Iterable[Line]]
    always_has_rows: bool = False


def source_of(path: Path, name: str, options: InputOptions, reading: Reading, *, is_pipe: bool) -> Source:
    source, codec = partial(Source, path, name), documents.codec_for(options.encoding)
    try:
        kind = documents.format_of(path, name)
    except documents.DocumentError:
        # Its record will say why it cannot be opened.
        return source(lambda: [Line(1, b"", document=DocumentFile(name, path, codec))])
    chosen: str | None = None if options.input_format == "auto" else options.input_format
    if kind in ("text", "html", "email"):
        codec = _codec_of(path, codec)
        named = _BY_SUFFIX.get(Path(name).suffix.lower(), "jsonl" if is_pipe else None)
        if not chosen and not (is_pipe and kind == "text") and _holds_objects(path, codec):
            chosen = "jsonl"
        chosen = chosen or (named if kind == "text" else None)
        table = Table(path, name, codec, chosen == "csv", options, reading)
        if chosen == "jsonl":
            check_format(path, name, codec)
            return source(partial(read_lines, path, codec), always_has_rows=True)
        if chosen in ("csv", "tsv") or (kind == "text" and not chosen and table.is_plainly_one()):
            return source(table.lines, always_has_rows=bool(chosen))
        if chosen or kind == "text":
            return source(lambda: [whole_text(path, codec, reading)])
    elif kind == "excel" and chosen != "text" and (sheets := tables_in(path, name, options, reading)):
        return source(partial(workbook_lines, path, name, sheets, options, reading))
    data = document_data(path)
    return source(lambda: [Line(1, data, document=DocumentFile(name, path, codec))])


def _codec_of(path: Path, given: str) -> str:
    """One folder may hold UTF-8 files beside those for which the encoding was given."""
    if given == (utf8 := documents.codec_for("utf-8")):
        return given
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        lines = iter(partial(file.readline, MAX_LINE_CHARACTERS), b"")
        telling = b"".join(islice((line for line in lines if not line.isascii()), SAMPLED_ROWS))
    return utf8 if telling and from_bytes(telling, cp_isolation=["utf_8"], threshold=float("inf")) else given


def _holds_objects(path: Path, codec: str) -> bool:
    """JSON Lines are taken under any name."""
    try:
        starts = [line.data for line in islice(read_lines(path, codec), SAMPLED_ROWS)]
    except UnicodeError:
        return False
    objects = sum(data.startswith(b"{") and data.endswith(b"}") and b'"' in data for data in starts)
    return bool(starts) and 2 * objects >= len(starts)
