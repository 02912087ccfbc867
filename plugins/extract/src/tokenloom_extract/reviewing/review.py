"""A job while people review it. Any thread may call any method."""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom_batch import Record, file_errors
from tokenloom_documents import Document
from tokenloom_values import Conventions

from ..forms import Typing, dense, fitted, moved
from ..parts import leaves_of, parts_of
from ..records import name_of, source_file, write_records
from ..shapes import Shape
from .finished import FinishedJob
from .learning_loop import LearningLoop
from .overlay import correction_for
from .rows import Entry, Rows


class RefusedError(tokenloom.Error):
    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__("; ".join(f"{pointer or 'the value'}: {why}" for pointer, why in reasons.items()))
        self.reasons = reasons


class ConflictError(tokenloom.Error):
    """The row was confirmed elsewhere since it was shown."""


class Review(ExitStack):
    """It holds the job's lock from its making until it is closed."""

    def __init__(self, job: FinishedJob) -> None:
        super().__init__()
        self.job, self._lock, self._shape = job, threading.Condition(), Shape(job.shape)
        self._conventions = Conventions(**Conventions.take_from({**job.options}))
        self._table_files = job.table.files(job.root) if job.table else []
        with ExitStack() as stack, file_errors(f"cannot read {job.output}"):
            stack.enter_context(job.locked())
            self._saves = self._table_state()
            job.take_in_table()
            self._rows = stack.enter_context(closing(Rows(job)))
            self._laid, self.loop = job.corrections.size, LearningLoop(job, self._rows, self._lock)
            stack.callback(lambda: self.loop.join() if self.loop.is_alive() else None)
            stack.callback(self._write)
            self.push(stack.pop_all())

    def entries(self) -> list[Entry]:
        with self._current() as rows:
            return list(rows.entries.values())

    def next(self, skip: Collection[str] = ()) -> str | None:
        """The key of the most useful row that is not reviewed."""
        with self._current() as rows:
            return rows.next(skip)

    def record(self, key: str) -> Record:
        with self._current() as rows:
            correction = self.job.corrections.of(row := rows[key], rows.entries)
        blank: Record = {"text": "", "value": fitted(self.job.root, dense(self.job.root, None))}
        return blank | row.record | {"revision": correction.revision if correction else 0}

    def file(self, key: str) -> Path | None:
        """A document such as a PDF, if its bytes are still the same. Rows and plain texts have none."""
        return self.job.recipe.path_of(source_file(self.record(key)))

    def document(self, key: str) -> Document:
        record = self.record(key)
        return self.job.recipe.document(record["text"], source_file(record))

    def confirm(self, key: str, value: Any, spans: Mapping[str, Any], revision: int) -> int:
        """Saves a row's right value, and gives its new revision. `revision` is the one that was shown."""
        value, selected = self._read(self.record(key), value, spans)
        with self._lock, (corrections := self.job.corrections).locked():
            self._lay_those_of_others()
            earlier = corrections.of(row := self._rows[key], self._rows.entries)
            before = parts_of(dense(self.job.root, row.record.get("value")))
            changed = [way for way, part in parts_of(value).items() if part != before.get(way)]
            about = {"name": name_of(row.record), "origin": "review", "spans": selected}
            correction = correction_for(row, earlier, value, changed, **about)
            correction.is_conflict = revision != correction.revision - 1
            corrections.add(correction)
            self._laid = corrections.size
            if not correction.is_conflict:
                self._rows.put(row)
                self.loop.wake()
        if correction.is_conflict:
            raise ConflictError(
                f"{correction.name} was confirmed elsewhere meanwhile, and that holds: look at it again. "
                f"Your attempt is kept in {corrections.path.name}"
            )
        return correction.revision

    def status(self) -> dict[str, Any]:
        with self._current() as rows:
            marks = [each.is_reviewed for each in rows.entries.values()]
            return {"total": len(marks), "reviewed": sum(marks), "version": rows.version} | self.loop.status

    def _read(self, record: Record, typed: Any, spans: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        root, typing = self.job.root, Typing(self._conventions, record["text"], record["value"])
        value = dense(root, read := typing.read(root, typed))
        reasons = typing.reasons | {
            pointer: "its span is not a start and an end in the text"
            for pointer, span in spans.items()
            if not (len(span) == 2 and 0 <= span[0] < span[1] <= len(record["text"]))
        }
        if not reasons:
            given, (_, refused) = leaves_of(plain := fitted(root, value)), self._shape.validate(plain)
            # A document may lack what the class requires, and the person must be able to say so.
            reasons = {at: why for at, why in refused.items() if given.get(at, at) is not None}
        if reasons:
            raise RefusedError(reasons)
        return value, moved(spans, read, value)

    @contextmanager
    def _current(self) -> Iterator[Rows]:
        """With what a spreadsheet or another process has saved. Closing looks again, by content."""
        with self._lock:
            # A table that is being saved cannot be read, and is read the next time.
            with suppress(tokenloom.Error, OSError):
                if (saves := self._table_state()) != self._saves:
                    self.job.take_in_table()
                    self._saves = saves
            self._lay_those_of_others()
            yield self._rows

    def _lay_those_of_others(self) -> None:
        self.job.corrections.refresh()
        if self._laid != self.job.corrections.size:
            self._laid = self.job.corrections.size
            for key in self._rows.entries:
                self._rows.put(self._rows[key])
            self.loop.wake()

    def _table_state(self) -> list[tuple[int, int]]:
        found = (path.stat() for path in self._table_files if path.exists())
        return [(each.st_ctime_ns, each.st_size) for each in found]

    def _write(self) -> None:
        with self._lock:
            self.loop.is_stopped = True
            self.loop.wake()
            if self._rows.version:
                write_records((self._rows[key].record for key in self._rows.entries), self.job.records)
            self.job.publish_with_page()
