"""Learns from a review's confirmations, and reads the other rows again."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import tokenloom
from tokenloom_documents import Document

from ..learning.learned import Learned
from ..learning.study import Course
from ..records import source_file
from ..task import records_of
from .finished import FinishedJob
from .rows import Rows
from .teacher import Teacher

# So that a person who confirms quickly still meets rows that were read with what they taught.
_READ_BEFORE_YIELDING = 3
_CARRIED = ("line", "file", "id", "row")

_log = logging.getLogger("tokenloom")


class LearningLoop(threading.Thread):
    def __init__(self, job: FinishedJob, rows: Rows, lock: threading.Condition) -> None:
        """`lock` guards the rows and the corrections."""
        super().__init__(name="tokenloom-learning", daemon=True)
        self._job, self._rows, self._lock, self._has_news = job, rows, lock, True
        self.is_stopped = False
        """Once it is set under the lock, no row changes."""
        self.status: dict[str, Any] = {"activity": "idle", "reread": [0, 0], "error": None}
        self.status |= {"accuracy": None, "history": [], "not_found": []}

    def start(self) -> None:
        self.status["activity"] = "loading"
        super().start()

    def wake(self) -> None:
        """Under the lock."""
        self._has_news = True
        self._lock.notify()
        if self.is_alive() and self.status["activity"] == "idle":
            self.status["activity"] = "learning"

    def run(self) -> None:
        with self._failing_softly(), self._job.model() as model:
            while teacher := self._next_teacher():
                with self._failing_softly():
                    self._round(model, teacher)
        self.status["activity"] = "idle"

    def learn(self, model: tokenloom.Model, teacher: Teacher) -> Learned:
        learned, keys = teacher.learn(model), [each.key for each in teacher.lessons]
        missing = [
            {"key": keys[at], "pointer": where, "value": value} for at, where, value in learned.not_found
        ]
        history = [each for each in self.status["history"] if each["reviewed"] != len(keys)]
        history.append({"reviewed": len(keys), "f1": learned.held_out.f1})
        self.status |= {"accuracy": learned.held_out.as_data(), "history": history, "not_found": missing}
        return learned

    def reread(self, model: tokenloom.Model, learned: Learned) -> Iterator[int]:
        """After each row, yields how many are done."""
        if (job := self._job).better(learned) is not learned or self.is_stopped:
            return
        with self._lock:
            keys = self._rows.outdated_by(learned.digest)
        self.status |= {"activity": "reading", "reread": [0, len(keys)]}
        course = Course(model, job.shape, job.options | {"learned": learned})
        with closing(records_of(course, map(self._source, keys), job.recipe.doubtful_below)) as answers:
            for done, (key, answer) in enumerate(zip(keys, answers, strict=True), start=1):
                with self._lock:
                    if self.is_stopped:
                        return
                    old = (row := self._rows[key]).record
                    # It may have been confirmed meanwhile. A failure is no better than the old reading.
                    if not old.get("reviewed") and isinstance(answer, dict) and "value" in answer:
                        new = {name: old[name] for name in _CARRIED if name in old} | answer
                        self._rows.put(row._replace(record=new | {"fingerprint": old["fingerprint"]}))
                self.status["reread"] = [done, len(keys)]
                yield done

    def _source(self, key: str) -> str | Document:
        with self._lock:
            record = self._rows[key].record
        return self._job.recipe.source(record["text"], source_file(record))

    def _next_teacher(self) -> Teacher | None:
        """It waits for new corrections. None once the loop is stopped."""
        with self._lock:
            while not self._has_news and not self.is_stopped:
                self.status["activity"] = "idle"
                self._lock.wait()
            self._has_news, self.status["activity"] = False, "learning"
            return None if self.is_stopped else self._job.teacher()

    def _round(self, model: tokenloom.Model, teacher: Teacher) -> None:
        if teacher.lessons:
            learned, self.status["error"] = self.learn(model, teacher), None
            for done in self.reread(model, learned):
                if self._has_news and done >= _READ_BEFORE_YIELDING:
                    break

    @contextmanager
    def _failing_softly(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_a_fault = not isinstance(error, tokenloom.Error)
            self.status["error"] = why = f"{type(error).__name__}: " * is_a_fault + str(error)
            _log.warning(
                "nothing is learned for now, but confirmations are saved: %s", why, exc_info=is_a_fault
            )
