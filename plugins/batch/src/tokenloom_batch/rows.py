"""The input file as lines, and a line as a row."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

import tokenloom

Row = dict[str, Any]

MAX_LINE_CHARACTERS = 16 * 2**20
_SAMPLED_LINES = 100
_JSON_NAMES = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


class Line(NamedTuple):
    number: int
    data: bytes
    """Without the blanks around it. Of a line past the limit, only the start."""
    too_long: bool = False
    kept: bytes | None = None
    """The record that an earlier run made for the same row."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()[:16]


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that are not blank. Bytes that are not UTF-8 survive, to spoil only their own row."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
            too_long = len(text) > MAX_LINE_CHARACTERS and not text.endswith("\n")
            if too_long:
                while (rest := file.readline(2**20)) and not rest.endswith("\n"):
                    pass
                text = text[:1000]
            # Files that were joined with `cat` have a BOM at each seam.
            if (text := text.removeprefix("\ufeff").strip()) or too_long:
                yield Line(number, text.encode(errors="surrogateescape"), too_long)


def check_format(path: Path, name: str) -> None:
    """Refuses a file of another format, which would give nothing but error records."""
    starts = [line.data[:100] for line in islice(read_lines(path), _SAMPLED_LINES)]
    if not starts:
        return
    has_object = any(start.startswith(b"{") and b"\0" not in start for start in starts)
    if not has_object and b"\0" in starts[0]:
        raise tokenloom.OptionError(f"{name} is not UTF-8 text: save it as UTF-8, uncompressed")
    if not has_object or starts[0] in (b"[", b"{"):
        raise tokenloom.OptionError(
            f"{name} is not JSON Lines, with one whole object on each line: "
            f"it starts with {starts[0][:40].decode(errors='replace')!r}"
        )


def parse_row(line: Line) -> Row | tokenloom.Error:
    if line.too_long:
        return tokenloom.OptionError(f"the line is longer than the limit of {MAX_LINE_CHARACTERS} characters")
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
    return row


def is_absent(value: Any) -> bool:
    """Tables write an empty cell as null or as NaN."""
    return value is None or value != value


def present(row: Row) -> Row:
    return {name: value for name, value in row.items() if not is_absent(value)}
