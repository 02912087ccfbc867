"""The file of a job's corrections. Lines are only ever added to it, and a row's newest one holds."""

import codecs
import fcntl
import logging
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from tokenloom_batch import file_errors

from ..records import Keyed, SourceFile, stored

_log = logging.getLogger("tokenloom")


class Correction(BaseModel):
    version: int = 1
    key: str
    alias: str
    name: str
    origin: Literal["review", "table"]
    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    revision: int = 1
    is_conflict: bool = False
    """An attempt that came after another's. It is kept, but does not hold."""
    value: Any
    """With every field of the class, null if it is absent."""
    changed: list[str] = []
    """The single values and lists that a person has changed, also in the row's earlier corrections."""
    stale: list[str] = []
    """Those of them that were changed in a table that showed an earlier text."""
    spans: dict[str, tuple[int, int]] = {}
    """Those that a person selected."""
    taken: dict[str, Any] = {}
    """The edits taken from the table, by its edition and their pointer, so that each counts once."""
    file: SourceFile | None = None
    text: str = ""
    number: int = Field(0, exclude=True)

    def is_of(self, row: Keyed) -> bool:
        """Otherwise the text has changed since."""
        return self.key == row.key or self.has_text(row.record.get("text", ""))

    def has_text(self, text: str) -> bool:
        return bool(text) and self.text == text


class Corrections:
    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0
        self.newest: dict[str, Correction] = {}
        self._kin: dict[str | None, set[str]] = {}
        self._numbers = count()
        self.refresh()

    def refresh(self) -> None:
        """Another process may have added to it."""
        with file_errors(f"cannot read {self.path}"):
            if (size := self.path.stat().st_size if self.path.exists() else 0) == self.size:
                return
            self.newest, self._kin = {}, {}
            lines = self.path.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n") if size else []
            for number, line in enumerate(lines, start=1):
                if correction := stored(Correction, line, self.path):
                    self._note(correction)
                elif line.strip() and number < len(lines):
                    _log.warning("line %d of %s is damaged, and is passed over", number, self.path)
            self.size = size

    def of(self, row: Keyed, present: Container[str]) -> Correction | None:
        """The row's own, or that of a row that is no longer `present` and had its name or its text."""
        tag = row.record.get("text") or None if row.alias == row.key else row.alias
        gone = [self.newest[key] for key in self._kin.get(tag, ()) if key not in present]
        found = [*gone, *filter(None, [self.newest.get(row.key)])]
        return max(found, key=lambda each: (each.is_of(row), each.number), default=None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For `add`. What was added is on the disk when it ends."""
        with file_errors(f"cannot write {self.path}"), self.path.open("a+b") as self._file:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self.refresh()
            is_new = not self.size
            yield
            os.fsync(self._file.fileno())
            if is_new:
                folder = os.open(self.path.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)

    def add(self, correction: Correction) -> None:
        # A line that a crash tore must not swallow this one.
        is_torn = self.size and os.pread(self._file.fileno(), 1, self.size - 1) != b"\n"
        self._file.write(data := b"\n" * is_torn + correction.model_dump_json().encode() + b"\n")
        self._file.flush()
        self.size += len(data)
        self._note(correction)

    def _note(self, correction: Correction) -> None:
        if not correction.is_conflict:
            self.newest.pop(key := correction.key, None)
            correction.number, self.newest[key] = next(self._numbers), correction
            tag = correction.text if correction.alias == key else correction.alias
            self._kin.setdefault(tag, set()).add(key)
