"""How far a job is, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from .records import Summary

LINE_SECONDS = 15


@contextmanager
def progress_of(summary: Summary, left: int, shown: bool | None) -> Iterator[Callable[[], None]]:
    """Gives what to call after each row. A log gets whole lines, where a bar would litter it."""
    before, total = summary.rows, summary.rows + left
    began = told = time.monotonic()
    hidden = None if shown is None else not shown
    with tqdm(total=total, initial=before, unit="row", disable=hidden, smoothing=0.02) as bar:

        def advance() -> None:
            nonlocal told
            if summary.failed:
                bar.set_postfix(failed=summary.failed, refresh=False)
            bar.update()
            if shown is None and bar.disable and time.monotonic() - told >= LINE_SECONDS:
                told = time.monotonic()
                rest = tqdm.format_interval((told - began) * (total - summary.rows) / (summary.rows - before))
                line = f"tokenloom: {summary.rows} of {total} rows, {summary.failed} failed, {rest} left"
                print(line, file=sys.stderr, flush=True)

        yield advance
