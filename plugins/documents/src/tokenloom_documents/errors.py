"""Why a document was not read."""

from collections.abc import Iterator
from contextlib import contextmanager

import tokenloom


class DocumentError(tokenloom.OptionError):
    """A file is encrypted, broken, too large, or of a format that is not read."""


class NeedsOcrError(DocumentError):
    """The words of `page` (from 1) are a picture, and the `ocr` extra is not installed."""

    def __init__(self, page: int) -> None:
        super().__init__(f"page {page} is a scan or a picture, which needs OCR: pip install 'tokenloom[ocr]'")
        self.page = page


class OutOfMemoryError(tokenloom.Error, MemoryError):
    """The file is not at fault, and may be read later."""


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts the file's name before the cause, and a mail's before its attachment's."""
    try:
        yield
    except DocumentError as error:
        error.reason = f"{name}: {error.reason}"
        error.args = (error.reason,)
        raise


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """On a damaged file the parsers raise anything from `KeyError` to `zlib.error`."""
    try:
        yield
    except (DocumentError, OutOfMemoryError, ImportError):
        raise
    except RecursionError:
        raise DocumentError(f"the {what} is nested too deeply") from None
    except Exception as error:
        raise DocumentError(f"the {what} is broken: {error or type(error).__name__}") from error
