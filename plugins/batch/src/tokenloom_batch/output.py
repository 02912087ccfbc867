"""The output file, and the folder beside it that holds a job until it is finished.

The folder `OUT.partial` has `records.jsonl`, the job's `settings.json`, and in `kept.jsonl` the records that
an update may reuse. Records are synced about every five seconds and at the end, when one rename makes them
the output.
"""

import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, BinaryIO, Self

import tokenloom
from tokenloom_documents import codec_for

from .identity import short_hash
from .inputs import Inputs, is_clutter
from .options import JobOptions
from .pending import Pending
from .records import RECORD_START, Record, Summary, cut_off_mark, decode, fingerprint
from .rows import Line, place_of, whole_text

_SYNC_SECONDS = 5
_MOST_ROWS = 2 / 3
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")
# In settings.json, and no part of the job's identity. Releases did not write it.
_STRICT = "strict_fields"
_START_AGAIN = "--overwrite to start again"
_UPDATE = f"use --update to redo only the rows that changed or failed, or {_START_AGAIN}"


class Mismatch(tokenloom.OptionError):
    """Earlier records are not those of this job over this input."""


class Output:
    """Holds the lock while entered. Earlier work is left as it is until the first new record comes."""

    def __init__(self, path: Path, settings: dict[str, Any], options: JobOptions) -> None:
        self.path = Path(os.path.realpath(path))
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise tokenloom.OptionError(f"the output must be a regular file, and {path} is none")
        self._records = unfinished_records(path)
        self.folder = self._records.parent
        self.spool = self.folder / "input.jsonl"
        self._kept = self.folder / "kept.jsonl"
        self._settings_file = self.folder / "settings.json"
        self.files = [self.path, self.spool, self._records, self._kept, self._settings_file]
        is_misnamed = path.suffix.lower() in _TABLE_SUFFIXES and not self._is_begun()
        if is_misnamed and (options.overwrite or not is_job_output(path)):
            raise tokenloom.OptionError(
                f"this job writes JSON Lines, and no {path.suffix} table: name the output {path.stem}.jsonl"
            )
        self._settings, self.job_id, self._options = settings, short_hash(settings), options
        self._good_bytes = 0
        self._file: BinaryIO | None = None
        self._synced = time.monotonic()
        self.summary = Summary()
        self.begun_leniently = False
        """Whether this run goes on with records that a release began."""

    def _is_begun(self) -> bool:
        return _has_data(self._records) or _has_data(self._kept)

    def __enter__(self) -> Self:
        self.folder.mkdir(exist_ok=True)
        self._lock = self._settings_file.open("a+", encoding="utf-8", errors="replace")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A job that finished since the file was opened has removed it.
            busy = not os.fstat(self._lock.fileno()).st_nlink
        except BlockingIOError:
            busy = True
        if busy:
            self._lock.close()
            raise tokenloom.OptionError(f"another job is writing {self.path}")
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            if self._file is not None:
                # After a failed write, closing would fail in the same way.
                with suppress(OSError):
                    self._file.close()
            for spool in self.folder.glob(f"{self.spool.stem}*{self.spool.suffix}"):
                spool.unlink()
            if not self._is_begun():
                for path in (self._records, self._kept, self._settings_file):
                    path.unlink(missing_ok=True)
                with suppress(OSError):
                    self.folder.rmdir()

    def pending(self, inputs: Inputs) -> Pending | None:
        """Checks earlier records against this job and its input. None if the output is finished."""
        pending = self._pending(inputs)
        if pending and pending.has_history and self._is_begun():
            self.begun_leniently = not self._stored_settings().get(_STRICT)
        return pending

    def _pending(self, inputs: Inputs) -> Pending | None:
        total = inputs.total
        earlier = [path for path in (self._records, self._kept, self.path) if _has_data(path)]
        if self._options.update:
            for path in earlier:
                self._check_origin(path)
            pending = Pending(inputs, self.job_id, 0, earlier)
            lost, answered = (0, 0) if self._options.drop_rows else pending.losses()
            if lost > _MOST_ROWS * answered and (lost > 1 or not total):
                raise Mismatch(
                    f"--update would drop {lost} of the {answered} answered rows of {self.path}, as they are "
                    f"not among the input's {total}: name the earlier inputs too, or another output, "
                    "or add --drop-rows"
                )
            return pending
        if self.path in earlier and not self._options.overwrite:
            if (done := self._take_up(self.path, inputs)) < total:
                raise Mismatch(f"{self.path} has {done} of the input's {total} rows: {_UPDATE}")
            return None
        done = 0
        if self._records in earlier:
            try:
                done = self._take_up(self._records, inputs)
            except Mismatch:
                if not self._options.overwrite:
                    raise
                self.summary, self._good_bytes = Summary(), 0
        kept = [self._kept] if self._kept in earlier and not self._options.overwrite else []
        return Pending(inputs, self.job_id, done, kept)

    def write(self, data: bytes, *, reused: bool) -> None:
        file = self._file or self._begin()
        file.write(data)
        file.flush()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(file.fileno())
            self._synced = time.monotonic()
        self.summary.count(json.loads(data), reused=reused)

    def finish(self) -> None:
        os.fsync((self._file or self._begin()).fileno())
        if self.path.exists():
            shutil.copymode(self.path, self._records)
        self._records.replace(self.path)
        self._kept.unlink(missing_ok=True)

    def _begin(self) -> BinaryIO:
        if self._options.update and _has_data(self._records):
            with self._records.open("rb") as records, self._kept.open("ab") as kept:
                # The line break ends a line that an earlier kill tore.
                kept.write(b"\n" * bool(kept.tell()))
                shutil.copyfileobj(records, kept)
                kept.flush()
                os.fsync(kept.fileno())
        if self._options.overwrite:
            self._kept.unlink(missing_ok=True)
        self._file = self._records.open("ab")
        self._file.truncate(self._good_bytes)
        self._lock.truncate(0)
        stored = self._settings | {_STRICT: not self.begun_leniently}
        print(json.dumps(stored, indent=2), file=self._lock, flush=True)
        return self._file

    def _take_up(self, path: Path, inputs: Inputs) -> int:
        """Counts a file's records, each of which must be that of the input's next row, and gives the rows."""
        self._check_origin(path)
        paths = {source.name: source.path for source in inputs.sources}
        lines, done = inputs.lines(), 0
        line = next(lines, None)
        with path.open("rb") as file:
            for number, data in enumerate(file, start=1):
                if path == self._records and not data.endswith(b"\n"):
                    break
                if (record := decode(data)) is None:
                    raise Mismatch(f"line {number} of {path} is damaged: {_UPDATE}")
                name = record.get("file", "")
                # Records of the first release may be of clutter, or of any file taken as one plain text.
                if name not in paths and is_clutter(PurePath(name)):
                    pass
                elif line is None:
                    raise Mismatch(f"{path} has more records than the input has rows: {_UPDATE}")
                elif self._is_of(record, line):
                    record |= cut_off_mark(record, line, inputs.reading)
                    line, done = next(lines, None), done + 1
                elif name in paths and _is_in(line, name) and self._is_of_text(record, inputs, paths[name]):
                    record |= cut_off_mark(record, Line(1, b"{}"), inputs.reading)
                    while line and _is_in(line, name):
                        line, done = next(lines, None), done + 1
                else:
                    raise Mismatch(
                        f"the input has changed at {place_of(line.place)} since {path} was written: {_UPDATE}"
                    )
                self.summary.count(record, reused=True)
                self._good_bytes += len(data)
        return done

    def _is_of(self, record: Record, line: Line) -> bool:
        forms = [line, line._replace(data=line.former)] if line.former else [line]
        return (record["line"], record.get("file")) == (line.number, line.file) and any(
            record["fingerprint"] == fingerprint(self.job_id, form) for form in forms
        )

    def _is_of_text(self, record: Record, inputs: Inputs, path: Path) -> bool:
        line = whole_text(path, codec_for(self._options.encoding), inputs.reading)
        return self._is_of(record, line._replace(file=record["file"]))

    def _check_origin(self, path: Path) -> None:
        first = _first_record(path)
        if first is None and path == self.path:
            raise Mismatch(f"{path} exists, and is no job's output: name another file, or use --overwrite")
        if first is not None and not first["fingerprint"].startswith(self.job_id):
            changes = "" if path == self.path else self._changes()
            raise Mismatch(
                f"{path} was made with another model or other settings{changes}: "
                f"give the same ones, name another output, or use {_START_AGAIN}"
            )

    def _stored_settings(self) -> dict[str, Any]:
        self._lock.seek(0)
        try:
            return dict(json.load(self._lock))
        except (ValueError, TypeError):
            return {}

    def _changes(self) -> str:
        if not (before := self._stored_settings()):
            return ""
        now = self._settings
        changed = [
            name
            for name in sorted({*before, *now} - {_STRICT})
            if short_hash(before.get(name)) != short_hash(now.get(name))
        ]
        return f" ({', '.join(changed)}; see {self._settings_file})"


def unfinished_records(output: Path) -> Path:
    """Where a job's records are until it is finished. The last line may be torn."""
    return Path(f"{os.path.realpath(output)}.partial", "records.jsonl")


def is_job_output(path: Path) -> bool:
    """Whether the file begins with a job's record."""
    return path.is_file() and _first_record(path) is not None


def _is_in(line: Line, file: str) -> bool:
    """A workbook's later sheets have their names after the file's."""
    return f"{line.file}#".startswith(f"{file}#")


def _first_record(path: Path) -> Record | None:
    with path.open("rb") as file:
        start = file.read(len(RECORD_START))
        return decode(start + file.readline()) if start == RECORD_START else None


def refuse_to_replace(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raises if an output is an input by any link, or would be found in an input folder."""
    outputs = [Path(os.path.realpath(path)) for path in outputs]
    existing = list(filter(os.path.exists, outputs))
    for given in filter(os.path.exists, inputs):
        if any(path.samefile(given) for path in existing):
            raise tokenloom.OptionError(f"the output would replace {given}, which the job reads")
        if given.is_dir() and any(path.is_relative_to(given.resolve()) for path in outputs):
            raise tokenloom.OptionError(f"the output must be outside the folder {given}, which the job reads")


def _has_data(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
