"""Runs PDFium in a process of its own: it is not thread-safe, and a small file can make it run for ever.

It reads a request from standard input, and writes each page, then None or an error, all pickled.
"""

import faulthandler
import pickle
import sys
import time
from contextlib import suppress

from .errors import DocumentError, parsing
from .pdf import Page
from .pdf_pages import pages_of


def main() -> None:
    data, drawn, max_pages, seconds, memory = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":
        import resource

        # A limit that is lower already cannot be raised.
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    pages = pages_of(data, max_pages, drawn)
    while True:
        # This watchdog works inside a C call. It rests while the parent is busy with a page.
        faulthandler.dump_traceback_later(max(seconds, 0.001), exit=True)
        started = time.monotonic()
        answer: Page | DocumentError | None
        try:
            with parsing("PDF"):
                answer = next(pages, None)
        except DocumentError as error:
            answer = error
        faulthandler.cancel_dump_traceback_later()
        seconds -= time.monotonic() - started
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        if not isinstance(answer, Page):
            return


if __name__ == "__main__":
    main()
