"""The file of a job's corrections. Lines are only ever added to it, and a row's newest one holds."""

import datetime
import fcntl
import logging
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydantic import BaseModel, Field, ValidationError

import tokenloom
from tokenloom_batch import file_errors

from ..records import Keyed, SourceFile, key_for

_VERSION = 1

_log = logging.getLogger("tokenloom")


class _Versioned(BaseModel):
    version: int = _VERSION


class Correction(_Versioned):
    key: str
    alias: str
    name: str
    origin: Literal["review", "table"]
    time: str = Field(
        default_factory=lambda: datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    )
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
    text_digest: str = Field("", exclude=True)
    """In memory, it stands in for the text."""
    number: int = Field(0, exclude=True)

    def is_of(self, row: Keyed) -> bool:
        """Otherwise the text has changed since."""
        return self.key == row.key or self.has_text(row.record.get("text", ""))

    def has_text(self, text: str) -> bool:
        return bool(text) and self.text_digest == key_for(text)


class Corrections:
    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0
        self.newest: dict[str, Correction] = {}
        self._kin: dict[str, set[str]] = {}
        self._lines = 0
        self._file: BinaryIO | None = None
        self.refresh()

    def refresh(self) -> None:
        """Another process may have added to it."""
        with file_errors(f"cannot read {self.path}"):
            if (size := self.path.stat().st_size if self.path.exists() else 0) == self.size:
                return
            self.newest, self._kin, self._lines, self.size = {}, {}, 0, size
            for line in self._read():
                try:
                    self._note(self._parsed(line))
                except ValidationError:
                    self._lines += 1
                    if line.endswith(b"\n") and line.strip():
                        _log.warning("line %d of %s is damaged, and is passed over", self._lines, self.path)

    def of(self, row: Keyed, present: Container[str]) -> Correction | None:
        """The row's own, or that of a row that is no longer `present` and had its name or its text."""
        tag = key_for(row.record.get("text", "")) if row.alias == row.key and self._kin else row.alias
        gone = [self.newest[key] for key in self._kin.get(tag, ()) if key not in present]
        found = [*gone, *filter(None, [self.newest.get(row.key)])]
        return max(found, key=lambda each: (each.is_of(row), each.number), default=None)

    def with_texts(self) -> Iterator[Correction]:
        """The newest for each text, oldest first."""

        wanted = {
            *{each.text_digest: each.number for each in self.newest.values() if each.text_digest}.values()
        }
        return (self._parsed(line) for number, line in enumerate(self._read(), start=1) if number in wanted)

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
        assert self._file is not None
        # A line that a crash tore must not swallow this one.
        is_torn = self.size and os.pread(self._file.fileno(), 1, self.size - 1) != b"\n"
        self._file.write(data := b"\n" * is_torn + correction.model_dump_json().encode() + b"\n")
        self._file.flush()
        self.size += len(data)
        self._note(correction.model_copy())

    def _read(self) -> Iterator[bytes]:
        if self.size:
            with self.path.open("rb") as file:
                yield from (line.removeprefix(b"\xef\xbb\xbf") for line in file)

    def _parsed(self, line: bytes) -> Correction:
        if _Versioned.model_validate_json(line).version > _VERSION:
            self.size = -1
            raise tokenloom.OptionError(f"{self.path} was written by a newer tokenloom")
        return Correction.model_validate_json(line)

    def _note(self, correction: Correction) -> None:
        self._lines += 1
        if correction.is_conflict:
            return
        correction.text_digest, correction.text = correction.text and key_for(correction.text), ""
        self.newest.pop(correction.key, None)
        correction.number, self.newest[correction.key] = self._lines, correction
        tag = correction.text_digest if correction.alias == correction.key else correction.alias
        self._kin.setdefault(tag, set()).add(correction.key)
