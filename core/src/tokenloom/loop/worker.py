import queue
import threading
import weakref
from collections.abc import Callable

Jobs = queue.SimpleQueue[Callable[[], None] | None]


class Worker:
    """One thread that outlives its jobs, as llama.cpp keeps a pool of threads for each one that calls it.

    Unlike an executor's, it does not keep the program from ending.
    """

    def __init__(self) -> None:
        self._jobs: Jobs | None = None

    def submit(self, job: Callable[[], None]) -> None:
        if self._jobs is None:
            self._jobs = queue.SimpleQueue()
            threading.Thread(target=_work, args=(self._jobs,), name="tokenloom-loop", daemon=True).start()
            weakref.finalize(self, self._jobs.put, None)
        self._jobs.put(job)


def _work(jobs: Jobs) -> None:
    while job := jobs.get():
        job()
        del job
