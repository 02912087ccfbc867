"""An extraction as JSON data, for files and for HTTP."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom_batch import Record, encode_record, file_errors, place_of, row_digest

from .results import Extraction

Model = TypeVar("Model", bound=BaseModel)


class Keyed(NamedTuple):
    key: str
    """From the content of the source's row, so it stays when that moves."""
    alias: str
    """From its id or its file's name, so it stays when the content changes. Without those, the key."""
    record: Record


class SourceFile(NamedTuple):
    name: str
    digest: str


class _Versioned(BaseModel, defer_build=True):
    version: int = 1


class Keys(Counter[str]):
    def new(self, *identity: Any) -> str:
        """Rows that are alike are numbered."""
        key = key_for(*identity)
        self[key] += 1
        return key if self[key] == 1 else f"{key}-{self[key]}"


def key_for(*identity: Any) -> str:
    # The letter keeps a spreadsheet from taking it for a number.
    return f"k{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]}"


def keyed(records: Iterable[Record]) -> Iterator[Keyed]:
    keys = Keys()
    for record in records:
        key = keys.new(row_digest(record))
        is_named = record.get("id") not in (None, "") or source_file(record)
        yield Keyed(key, keys.new(record.get("file"), record.get("id")) if is_named else key, record)


def source_file(record: Record) -> SourceFile | None:
    """A later line is a row among others, so its file is no document."""
    is_whole = "file" in record and record["line"] == 1
    return SourceFile(record["file"], row_digest(record)) if is_whole else None


def name_of(record: Record) -> str:
    return place_of(record) + (f" (id {shown(record['id'])})" if "id" in record else "")


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def first_of(many: list[str], count: int) -> str:
    return "; ".join(many[:count] + ["..."] * (len(many) > count))


def fields_of(found: Extraction[Any]) -> Record:
    fields = {name: getattr(found, name) for name in ("value", "spans", "places", "confidence", "notes")}
    try:
        plain: Record = to_jsonable_python(fields, by_alias=True, inf_nan_mode="null")
    except ValueError as error:
        raise tokenloom.GenerationError(f"the value cannot be written as JSON: {error}") from None
    return plain | {"text": found.text}


def stored(kind: type[Model], data: bytes, path: Path) -> Model | None:
    """What a job keeps beside its records, or None if it is damaged."""
    with suppress(ValidationError):
        if _Versioned.model_validate_json(data).version > kind.model_fields["version"].default:
            raise tokenloom.OptionError(f"{path} was written by a newer tokenloom")
        return kind.model_validate_json(data)
    return None


def read_records(path: Path | None) -> Iterator[Record]:
    """Without a line that is torn or damaged. The job itself names such a line, and does its row again."""
    with path.open("rb") if path and path.exists() else nullcontext(()) as file:
        for line in file:
            with suppress(ValueError):
                yield json.loads(line)


def write_records(records: Iterable[Record], path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(map(encode_record, records))


def digest_of(path: Path) -> str | None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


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
