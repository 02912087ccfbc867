"""Failures of the file system as tokenloom's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import tokenloom


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    try:
        with file_errors(f"cannot read {name}"):
            yield
    except UnicodeError as error:
        raise tokenloom.OptionError(f"{name} is not in the encoding that was given: {error}") from None


@contextmanager
def file_errors(doing: str) -> Iterator[None]:
    """Makes a failure of the file system a tokenloom error that starts with `doing`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise tokenloom.Error(f"{doing}: {error.strerror or error}") from None
