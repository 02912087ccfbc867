"""A row as a line of JSON, whatever file it came from."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

import tokenloom
import tokenloom_documents

Row = dict[str, Any]
"""One input's fields: a JSON object, a table's row, or a file's text under `Reading.text_field`."""

MAX_LINE_CHARACTERS = 16 * 2**20
_TOO_LONG = f"the line is longer than the limit of {MAX_LINE_CHARACTERS} characters"
_SAMPLED_LINES = 100
_JSON_NAMES = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


class TableRow(Row):
    """Its fields are columns, which were often named with no thought of a job."""


class Reading(NamedTuple):
    """What a kind of job wants from inputs that are not JSON Lines."""

    text_field: str = "text"
    """The field that a text file's content becomes."""
    columns: tuple[str, ...] = ()
    """Those that a table must have."""
    advice: str = "Rename a column"
    """What to do about a table that lacks one."""
    empty_cell: str | None = ""
    """What a table's empty cell becomes."""
    reads_documents: bool = False
    """Whether a document's row has a `DocumentFile` in place of its text."""
    has_grammar: Callable[[Row], bool] | None = None
    """Whether an answer to this row is of no use unless it is complete."""


class DocumentFile(NamedTuple):
    """An input such as a PDF. No JSON gives one, so no row can name a file to be read."""

    name: str
    content: Path | bytes
    encoding: str

    def read(self) -> tokenloom_documents.Document:
        """The text with its words' places. It raises `DocumentError` if the file cannot be read."""
        return tokenloom_documents.read_document(self.content, name=self.name, encoding=self.encoding)


class Line(NamedTuple):
    number: int
    data: bytes
    """Without the blanks around it. Of a line past the limit, only the start."""
    fault: str | None = None
    """Why it is no row."""
    kept: bytes | None = None
    """The record that an earlier run made for the same row."""
    file: str | None = None
    """None if the job has one file of rows."""
    document: DocumentFile | None = None
    """With one, `data` is the digest of its bytes."""
    former: bytes | None = None
    """The data by which records of the first release know this row, if that differs."""
    is_of_table: bool = False

    @property
    def place(self) -> dict[str, Any]:
        return {"line": self.number} | ({} if self.file is None else {"file": self.file})


def place_of(record: dict[str, Any]) -> str:
    """Where a record's row stands, for people."""
    if "file" not in record:
        return f"line {record['line']}"
    return str(record["file"]) + ("" if record["line"] == 1 else f", line {record['line']}")


def line_of(number: int, row: Row) -> Line:
    text = json.dumps(row, ensure_ascii=False)
    try:
        return Line(number, text.encode())
    except UnicodeEncodeError:
        fault = "the text is not UTF-8: save it as UTF-8, or give --encoding"
        return Line(number, text.encode(errors="backslashreplace"), fault)


def read_lines(path: Path, encoding: str) -> Iterator[Line]:
    """The lines that are not blank. Bytes that are not UTF-8 survive, to spoil only their own row."""
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
            too_long = len(text) > MAX_LINE_CHARACTERS and not text.endswith("\n")
            if too_long:
                while (rest := file.readline(2**20)) and not rest.endswith("\n"):
                    pass
                text = text[:1000]
            # Files that were joined with `cat` have a BOM at each seam.
            if (text := text.removeprefix("\ufeff").strip()) or too_long:
                yield Line(number, text.encode(errors="surrogateescape"), _TOO_LONG if too_long else None)


def whole_text(path: Path, codec: str, reading: Reading) -> Line:
    try:
        with path.open(encoding=codec, errors="surrogateescape") as file:
            text = file.read(MAX_LINE_CHARACTERS + 1)
    except UnicodeError as error:
        return Line(1, b"", f"the file is not in the encoding that was given: {error}")
    if len(text) > MAX_LINE_CHARACTERS:
        return Line(1, b"", f"the file is longer than the limit of {MAX_LINE_CHARACTERS} characters")
    if "\0" in text:
        return Line(1, b"", "the file is not UTF-8 text: save it as plain text, or give --encoding")
    # The blanks that editors leave at the end would change what a model writes.
    return line_of(1, {reading.text_field: text.rstrip()})


def check_format(path: Path, name: str, encoding: str) -> None:
    """Refuses a file of another format, which would give nothing but error records."""
    starts = [line.data[:100] for line in islice(read_lines(path, encoding), _SAMPLED_LINES)]
    if not starts:
        return
    has_object = any(start.startswith(b"{") and b"\0" not in start for start in starts)
    if not has_object and b"\0" in starts[0]:
        raise tokenloom.OptionError(
            f"{name} is not UTF-8 text: save it as UTF-8, uncompressed, or give --encoding"
        )
    if not has_object or starts[0] in (b"[", b"{"):
        raise tokenloom.OptionError(
            f"{name} is not JSON Lines, with one whole object on each line: "
            f"it starts with {starts[0][:40].decode(errors='replace')!r}; --input-format names another format"
        )


def aliases(names: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """For each wanted name that is missing, the one that differs from it only in case."""
    names = list(names)
    missing = [each for each in wanted if each not in names]
    alike = {each: [name for name in names if name.casefold() == each.casefold()] for each in missing}
    return {each: found[0] for each, found in alike.items() if len(found) == 1}


def parse_row(line: Line, reading: Reading) -> Row | tokenloom.Error:
    if line.fault:
        return tokenloom.OptionError(line.fault)
    if document := line.document:
        try:
            return {reading.text_field: document if reading.reads_documents else document.read().text}
        except tokenloom.Error as error:
            return error
    try:
        row = from_json(line.data.decode(), cache_strings=False)
    except UnicodeDecodeError as error:
        return tokenloom.OptionError(
            f"the line is not UTF-8 text at byte {error.start + 1}: save it as UTF-8"
        )
    except ValueError as error:
        reason = str(error).replace("line 1 column", "column")
        reason = reason.replace("recursion limit exceeded", "it is nested more than 200 levels deep")
        return tokenloom.OptionError(f"the line cannot be read as JSON: {reason}")
    if not isinstance(row, dict):
        return tokenloom.OptionError(
            f"a row must be a JSON object, not {_JSON_NAMES.get(type(row), 'a number')}"
        )
    # A conversation needs no prompt, so beside one a field such as `Prompt` is data.
    wanted = [name for name in reading.columns if name != "prompt" or "messages" not in row]
    row |= {each: row[name] for each, name in aliases(row, wanted).items()}
    return TableRow(row) if line.is_of_table else row


def fields_of(line: Line, reading: Reading) -> Row:
    """Without reading a document. A line that is no row has none."""
    row = parse_row(line, reading._replace(reads_documents=True))
    return row if isinstance(row, dict) else {}


def is_absent(value: Any) -> bool:
    """Tables write an empty cell as null or as NaN."""
    return value is None or value != value


def present(row: Row) -> Row:
    return {name: value for name, value in row.items() if not is_absent(value)}
