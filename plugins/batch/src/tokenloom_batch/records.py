"""A record as a line of the output, and the counts over them."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .rows import Line, Reading, fields_of, place_of

Record = dict[str, Any]
"""A line of a job's output, as JSON data."""
Written = tuple[bytes, bool]
"""A record's line, and whether an earlier run made it."""

_NAMED_ROWS = 5
RECORD_START = b'{"line": '
# JSON may hold these raw, but some readers split lines at them.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")


def fingerprint(job_id: str, line: Line) -> str:
    """What a record was made from. It lets any later run tell whether the record still holds."""
    return f"{job_id}-{_digest(line.data)}"


def row_digest(record: Record) -> str:
    """It depends only on the content of the record's row: not on the job, nor on the row's place."""
    return str(record["fingerprint"]).partition("-")[2]


def document_digest(path: Path) -> str:
    """The `row_digest` that a record of this document has."""
    return _digest(document_data(path))


def document_data(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def cut_off_mark(record: Record, line: Line, reading: Reading) -> Record:
    """It is told from the row, since the records of releases lack it."""
    has_grammar = reading.has_grammar
    is_cut = record.get("complete") is False and has_grammar and has_grammar(fields_of(line, reading))
    return {"cut_off": True} if is_cut else {}


def encode_record(record: Record) -> bytes:
    """A line of JSON Lines, with its line end. NaN and the infinities become null."""
    try:
        text = json.dumps(record, ensure_ascii=False, allow_nan=False)
    except ValueError:
        text = json.dumps(json.loads(json.dumps(record), parse_constant=lambda _: None), ensure_ascii=False)
    return _LINE_BREAKS.sub(lambda mark: f"\\u{ord(mark[0]):04x}", text).encode(errors="replace") + b"\n"


def decode(data: bytes) -> Record | None:
    """None for a line that no job wrote, or that is torn."""
    if not data.startswith(RECORD_START):
        return None
    try:
        record: Record = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record.get("fingerprint"), str) else None


@dataclass
class Summary:
    """Counts over the whole output, earlier runs included."""

    rows: int = 0
    failed: int = 0
    """Rows whose record has `error`."""
    incomplete: int = 0
    """Rows that a limit or a stop string cut off."""
    reused: int = 0
    """Rows whose record an earlier run made."""
    first_error: str | None = None
    seconds: float = 0.0
    """The time of this run alone."""
    doubtful: int = 0
    """Rows whose record names values to check, in `doubtful`."""
    first_doubtful: list[str] = field(default_factory=list)
    """The places of the first five."""
    cut_off: int = 0
    """Those of the incomplete rows that have a grammar, and so no valid answer."""
    first_cut_off: list[str] = field(default_factory=list)
    """The places of the first five."""

    def count(self, record: Record, *, reused: bool) -> None:
        self.rows += 1
        self.reused += reused
        if "error" in record:
            self.failed += 1
            place = f"{place_of(record)}: "
            self.first_error = self.first_error or place + record["error"].removeprefix(place)
        else:
            self.incomplete += not record.get("complete", True)
        if record.get("cut_off"):
            self.cut_off += 1
            if self.cut_off <= _NAMED_ROWS:
                self.first_cut_off.append(place_of(record))
        if record.get("doubtful"):
            self.doubtful += 1
            if self.doubtful <= _NAMED_ROWS:
                self.first_doubtful.append(place_of(record))

    def __str__(self) -> str:
        parts = [f"{self.rows} row{'s' * (self.rows != 1)} in {self.seconds:.1f} s"]
        counts = {
            "from an earlier run": self.reused,
            "incomplete": self.incomplete - self.cut_off,
            f"cut off within the grammar ({_named(self.first_cut_off, self.cut_off)})": self.cut_off,
            f"with doubtful values ({_named(self.first_doubtful, self.doubtful)})": self.doubtful,
            "failed": self.failed,
        }
        parts += [f"{count} {what}" for what, count in counts.items() if count]
        return ", ".join(parts) + (f"; the first is {self.first_error:.300}" if self.first_error else "")


def _named(first: list[str], count: int) -> str:
    return "; ".join(first + ["..."] * (count > len(first)))
