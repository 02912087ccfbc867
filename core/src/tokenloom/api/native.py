"""The native objects that plugins hold. A Python class around each would cost time at every token."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

import tokenloom_native

from .errors import ModelError

if TYPE_CHECKING:
    Candidates: TypeAlias = tokenloom_native.Candidates
    Tokenizer: TypeAlias = tokenloom_native.Model


@contextmanager
def native_errors() -> Iterator[None]:
    """Turns an error of `tokenloom_native` into a `ModelError`."""
    try:
        yield
    except tokenloom_native.NativeError as error:
        raise ModelError(str(error)) from error


def tokenizer_of(pieces: list[bytes], controls: list[str]) -> "tokenloom_native.Model":
    with native_errors():
        return tokenloom_native.Model.from_pieces(pieces, controls)
