"""An extraction as JSON data, for files and for HTTP."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom_batch import Record, file_errors

from .results import Extraction


def fields_of(found: Extraction[Any]) -> Record:
    fields = {name: getattr(found, name) for name in ("value", "spans", "confidence", "notes")}
    try:
        plain: Record = to_jsonable_python(fields, by_alias=True, inf_nan_mode="null")
    except ValueError as error:
        raise tokenloom.GenerationError(f"the value cannot be written as JSON: {error}") from None
    return plain


def read_records(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        yield from map(json.loads, file)


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A file that takes the place of `path` once it is whole."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    with file_errors(f"cannot write {path}"):
        try:
            with draft.open("w", encoding=encoding, newline="") as file:
                yield file
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
