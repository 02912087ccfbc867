"""An extraction as JSON data, for files and for HTTP."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom_batch import Record, file_errors

from .results import Extraction


def fields_of(found: Extraction[Any]) -> Record:
    fields = {name: getattr(found, name) for name in ("value", "spans", "places", "confidence", "notes")}
    try:
        plain: Record = to_jsonable_python(fields, by_alias=True, inf_nan_mode="null")
    except ValueError as error:
        raise tokenloom.GenerationError(f"the value cannot be written as JSON: {error}") from None
    return plain | {"text": found.text}


def read_records(path: Path) -> Iterator[Record]:
    """Without a line that is torn or damaged. The job itself names such a line, and does its row again."""
    with path.open("rb") as file:
        for line in file:
            try:
                yield json.loads(line)
            except ValueError:
                continue


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    with file_errors(f"cannot write {path}"):
        try:
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
