"""A job while people review it. Any thread may call any method."""

import threading
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import tokenloom
from tokenloom_batch import Record, file_errors
from tokenloom_documents import Document
from tokenloom_values import Conventions

from ..records import Keyed, keyed, name_of, source_file, write_records
from ..shapes import Shape
from ..sheets.parts import leaves_of, parts_of
from .finished import File, FinishedJob
from .forms import Typing, dense, fitted, moved
from .learning_loop import LearningLoop
from .overlay import correction_for, laid_over
from .rows import Entry, Rows

__all__ = ["ConflictError", "Entry", "RefusedError", "Review"]

_OPEN_DOCUMENTS = 4


class RefusedError(tokenloom.Error):
    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__("; ".join(f"{pointer or 'the value'}: {why}" for pointer, why in reasons.items()))
        self.reasons = reasons


class ConflictError(tokenloom.Error):
    """The row was confirmed elsewhere since it was shown."""


class Review:
    """It holds the job's lock from its making until it is closed."""

    def __init__(
        self,
        output: File,
        *,
        model: File | tokenloom.Model | None = None,
        shape: Any = None,
        registry: tokenloom.Registry | None = None,
        **load: Any,
    ) -> None:
        self.job = job = FinishedJob(output, model=model, shape=shape, registry=registry, **load)
        self.name, self.root = job.files.output.name, job.root
        self._lock, self._shape = threading.RLock(), Shape(job.shape)
        self._conventions = Conventions(**Conventions.take_from({**job.teacher.options}))
        self._document = lru_cache(_OPEN_DOCUMENTS)(job.teacher.document)
        self._table_files = job.files.table.files(self.root) if job.files.table else []
        with ExitStack() as stack, file_errors(f"cannot read {output}"):
            stack.enter_context(job.files.locked())
            self._saves = self._table_state()
            job.take_in()
            self._corrections = job.files.corrections
            self._rows = Rows(keyed(job.files.corrected(job.files.records, self.root)))
            stack.callback(self._rows.close)
            self._laid = self._corrections.size
            self.loop = LearningLoop(job, self._rows, self._lock)
            stack.callback(self.loop.join)
            stack.callback(self._write)
            self._ending = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._ending.close()

    def start(self) -> None:
        """Begins to learn in the background."""
        self.loop.start()

    def entries(self) -> list[Entry]:
        with self._lock:
            self._look()
            return self._rows.entries()

    def next(self, skip: Collection[str] = ()) -> str | None:
        """The key of the most useful row that is not reviewed."""
        with self._lock:
            self._look()
            return self._rows.next(skip, list(self._corrections.newest))

    def record(self, key: str) -> Record:
        with self._lock:
            self._look()
            correction = self._corrections.of(row := self._rows[key], self._rows)
        blank: Record = {name: {} for name in ("spans", "places", "confidence", "notes")}
        blank |= {
            "value": fitted(self.root, dense(self.root, None)),
            "doubtful": [],
            "text": "",
            "reviewed": False,
        }
        return blank | row.record | {"revision": correction.revision if correction else 0}

    def file(self, key: str) -> Path | None:
        """A document such as a PDF, if its bytes are still the same. Rows and plain texts have none."""
        return self.job.teacher.path_of(source_file(self.record(key)))

    def document(self, key: str) -> Document:
        record = self.record(key)
        return self._document(record["text"], source_file(record))

    def confirm(self, key: str, value: Any, spans: Mapping[str, Any], revision: int) -> int:
        """Saves a row's right value, and gives its new revision. `revision` is the one that was shown."""
        value, selected = self._read(self.record(key), value, spans)
        with self._lock, self._corrections.locked():
            earlier = self._corrections.of(row := self._rows[key], self._rows)
            before = parts_of(dense(self.root, row.record.get("value")))
            changed = [
                tokenloom.json_pointer(way) for way, it in parts_of(value).items() if it != before.get(way)
            ]
            correction = correction_for(
                row, earlier, value, changed, selected, name=name_of(row.record), origin="review"
            )
            correction.is_conflict = revision != correction.revision - 1
            is_laid = self._laid == self._corrections.size
            self._corrections.add(correction)
            self._lay(row)
            self._laid = self._corrections.size if is_laid else self._laid
        if correction.is_conflict:
            raise ConflictError(
                f"{correction.name} was confirmed elsewhere meanwhile, and that holds: look at it again. "
                f"Your attempt is kept in {self._corrections.path.name}"
            )
        self.loop.wake()
        return correction.revision

    def status(self) -> dict[str, Any]:
        with self._lock:
            entries = self.entries()
            counts = {"total": len(entries), "reviewed": sum(each.is_reviewed for each in entries)}
            return counts | self.loop.status | {"version": self._rows.version}

    def _read(self, record: Record, typed: Any, spans: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        typing = Typing(self._conventions, record["text"], record["value"])
        value = dense(self.root, read := typing.read(self.root, typed))
        reasons = typing.reasons | {
            pointer: "its span is not a start and an end in the text"
            for pointer, span in spans.items()
            if not (len(span) == 2 and 0 <= span[0] < span[1] <= len(record["text"]))
        }
        if not reasons:
            given = leaves_of(plain := fitted(self.root, value))
            # A document may lack what the class requires, and the person must be able to say so.
            reasons = {
                at: why for at, why in self._shape.validate(plain)[1].items() if given.get(at, at) is not None
            }
        if reasons:
            raise RefusedError(reasons)
        return value, moved(spans, read, value)

    def _look(self) -> None:
        """Takes in what a spreadsheet or another process has saved. Closing looks again, by content."""
        # A table that is being saved cannot be read, and is read the next time.
        with suppress(tokenloom.Error, OSError):
            if (saves := self._table_state()) != self._saves:
                self.job.take_in()
                self._saves = saves
        self._corrections.refresh()
        if self._laid != self._corrections.size:
            self._laid = self._corrections.size
            for entry in self._rows.entries():
                self._lay(self._rows[entry.key])
            self.loop.wake()

    def _lay(self, row: Keyed) -> None:
        if (record := laid_over(row, self._corrections.of(row, self._rows), self.root)) != row.record:
            self._rows.put(row._replace(record=record))

    def _table_state(self) -> list[tuple[int, int]]:
        found = (path.stat() for path in self._table_files if path.exists())
        return [(each.st_ctime_ns, each.st_size) for each in found]

    def _write(self) -> None:
        self.loop.stop()
        with self._lock:
            if self._rows.version:
                write_records(self._rows.records(), self.job.files.records)
            self.job.publish()
