"""Learns from a review's confirmations, and reads the other rows again."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Any

import tokenloom
from tokenloom_documents import Document

from ..learning.learned import Learned
from ..records import Keyed, source_file
from ..task import ExtractTask, FileOptions
from .corrections import Correction
from .finished import FinishedJob
from .overlay import laid_over
from .rows import Rows

# So that a person who confirms quickly still meets rows that were read with what they taught.
_READ_BEFORE_YIELDING = 3
_CARRIED = ("line", "file", "id", "row")

_log = logging.getLogger("tokenloom")


class LearningLoop:
    def __init__(self, job: FinishedJob, rows: Rows, lock: threading.RLock) -> None:
        """`lock` guards the rows and the corrections."""
        self._job, self._rows, self._lock = job, rows, lock
        self._thread = threading.Thread(target=self._run, name="tokenloom-learning", daemon=True)
        self._news, self._is_stopped = threading.Event(), False
        self.status: dict[str, Any] = {"activity": "idle", "reread": [0, 0], "error": None}
        self.status |= {"accuracy": None, "history": [], "not_found": []}

    def start(self) -> None:
        self.status["activity"] = "loading"
        self._thread.start()

    def wake(self) -> None:
        with self._lock:
            self._news.set()
            if self._thread.is_alive() and self.status["activity"] == "idle":
                self.status["activity"] = "learning"

    def stop(self) -> None:
        """No row changes after this."""
        with self._lock:
            self._is_stopped = True
            self._news.set()

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    def learn(self, model: tokenloom.Model) -> Learned | None:
        keys: list[str] = []

        def noted(lessons: Iterator[Correction]) -> Iterator[Correction]:
            for each in lessons:
                keys.append(each.key)
                yield each

        with self._lock:
            lessons = self._job.teacher.lessons()
            if (first := next(lessons, None)) is None:
                return None
        self.status["activity"] = "learning"
        learned = self._job.teacher.learn(model, noted(chain([first], lessons)))
        missing = [
            {"key": keys[it.document], "pointer": it.pointer, "value": it.value} for it in learned.not_found
        ]
        history = [each for each in self.status["history"] if each["reviewed"] != len(keys)]
        history.append({"reviewed": len(keys), "f1": learned.held_out.f1})
        self.status |= {"accuracy": learned.held_out.as_data(), "history": history, "not_found": missing}
        return learned

    def reread(self, model: tokenloom.Model, learned: Learned) -> Iterator[None]:
        """Yields after each row."""
        job, teacher = self._job, self._job.teacher
        if job.better(learned) is not learned:
            return
        with self._lock:
            if self._is_stopped:
                return
            self._rows.learned = learned.digest
            keys = self._rows.outdated()
        self.status |= {"activity": "reading", "reread": [0, len(keys)]}
        begun: deque[str] = deque()

        def sources() -> Iterator[str | Document]:
            for key in keys:
                with self._lock:
                    if self._is_stopped:
                        return
                    record = self._rows[key].record
                begun.append(key)
                yield teacher.source(record["text"], source_file(record))

        task = ExtractTask(job.shape, FileOptions(doubtful_below=job.recipe.doubtful_below), teacher.options)
        with closing(task.records(model, learned, sources())) as answers:
            for done, answer in enumerate(answers, start=1):
                with self._lock:
                    if self._is_stopped:
                        return
                    self._replace(self._rows[begun.popleft()], answer)
                self.status["reread"] = [done, len(keys)]
                yield

    def _replace(self, row: Keyed, answer: Any) -> None:
        """It may have been confirmed meanwhile. And a failure is no better than the earlier reading."""
        if row.record.get("reviewed") or isinstance(answer, tokenloom.Error) or "value" not in answer:
            return
        carried = {name: row.record[name] for name in _CARRIED if name in row.record}
        row = row._replace(record=carried | answer | {"fingerprint": row.record["fingerprint"]})
        correction = self._job.files.corrections.of(row, self._rows)
        self._rows.put(row._replace(record=laid_over(row, correction, self._job.root)))

    def _run(self) -> None:
        try:
            with self._job.model() as model:
                while not self._is_stopped:
                    self._news.clear()
                    self._round(model)
                    with self._lock:
                        if self._is_stopped:
                            return
                        self.status["activity"] = "learning" if self._news.is_set() else "idle"
                    self._news.wait()
        except Exception as error:
            self._fail(error)
        finally:
            self.status["activity"] = "idle"

    def _round(self, model: tokenloom.Model) -> None:
        try:
            if learned := self.learn(model):
                self.status["error"] = None
                for done, _ in enumerate(self.reread(model, learned), start=1):
                    if self._news.is_set() and done >= _READ_BEFORE_YIELDING:
                        break
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        is_ours = isinstance(error, tokenloom.Error)
        self.status["error"] = message = str(error) if is_ours else f"{type(error).__name__}: {error}"
        _log.warning(
            "nothing is learned for now, but confirmations are saved: %s", message, exc_info=not is_ours
        )
