"""What a job was run with, so that `review`, `learn` and `evaluate` need no flags."""

import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom_batch import document_digest
from tokenloom_documents import Document, Word, read_document

from ..records import SourceFile, replacing, stored
from ..shapes import Shape

_log = logging.getLogger("tokenloom")


def schema_of(shape: Any) -> dict[str, Any]:
    schema: dict[str, Any] = to_jsonable_python(Shape(shape).schema)
    return schema


class _Unopened(Document):
    """Its file is read only if its words are needed, which they are not for a text in the cache."""

    def __init__(self, text: str, read: Callable[[], Document]) -> None:
        vars(self).update(text=text, read=read)

    @cached_property
    def words(self) -> tuple[Word, ...]:
        words: tuple[Word, ...] = vars(self)["read"]().words
        return words


class Recipe(BaseModel):
    version: int = 1
    path: Path = Field(Path(), exclude=True)
    """Its own, beside the output."""
    folder: Path
    """Where the output was. Other paths are sought relative to it first, so that all may be moved."""
    start: Path
    """The current folder, from which names count."""
    json_schema: dict[str, Any]
    type_name: str | None = None
    import_folder: str | None = None
    model: str | None = None
    load: dict[str, Any] = {}
    options: dict[str, Any] = {}
    doubtful_below: float = 0.5
    encoding: str = "utf-8"
    html: str | None = None

    @classmethod
    def of(cls, path: Path, shape: Any, **more: Any) -> "Recipe":
        module = None if isinstance(shape, Mapping) else sys.modules.get(getattr(shape, "__module__", ""))
        name, file = getattr(shape, "__qualname__", ""), getattr(module, "__file__", None)
        if module and file and module.__name__ != "__main__" and getattr(module, name, None) is shape:
            depth = module.__name__.count(".") + hasattr(module, "__path__")
            more |= {"type_name": f"{module.__name__}:{name}", "import_folder": Path(file).parents[depth]}
        plain = to_jsonable_python(more, by_alias=True, fallback=str)
        folder = path.absolute().parent
        return cls(path=path, folder=folder, start=Path.cwd(), json_schema=schema_of(shape), **plain)

    @classmethod
    def at(cls, path: Path) -> "Recipe | None":
        """None if it is missing or damaged, as the job's command writes it again."""
        with suppress(OSError):
            if recipe := stored(cls, path.read_bytes(), path):
                return recipe.model_copy(update={"path": path})
        return None

    def save(self) -> None:
        with replacing(self.path) as draft:
            draft.write_text(self.model_dump_json(indent=2) + "\n", "utf-8")

    def places(self, name: str) -> list[Path]:
        """Where a file that the job named so may now be."""
        moved = self.path.absolute().parent / os.path.relpath(self.start / name, self.folder)
        return [Path(os.path.normpath(moved)), self.start / name]

    def found(self, name: str) -> str:
        return next((str(each) for each in self.places(name) if each.exists()), name)

    def with_files(self, options: dict[str, Any], paths: set[str]) -> dict[str, Any]:
        return options | {name: Path(self.found(options[name])) for name in paths & options.keys()}

    def path_of(self, file: SourceFile | None) -> Path | None:
        for path in self.places(file.name) if file else ():
            with suppress(OSError):
                if file and path.is_file() and document_digest(path) == file.digest:
                    return path
        return None

    def source(self, text: str, file: SourceFile | None) -> str | Document:
        return _Unopened(text, partial(self.document, text, file)) if file else text

    def document(self, text: str, file: SourceFile | None) -> Document:
        with suppress(tokenloom.Error):
            read = (path := self.path_of(file)) and read_document(path, encoding=self.encoding)
            if read and read.text == text:
                return read
        return Document(text)

    def shape(self) -> Any:
        """The class, whose validators then run, if it is still the same."""
        if not (self.type_name and self.import_folder):
            return self.json_schema
        if (folder := self.found(self.import_folder)) not in sys.path:
            sys.path.insert(0, folder)
        try:
            if schema_of(found := pkgutil.resolve_name(self.type_name)) == self.json_schema:
                return found
            reason = "has changed since the job ran"
        except Exception as error:
            reason = f"cannot be imported ({error})"
        _log.warning("%s %s, so its stored schema is used, without validators", self.type_name, reason)
        return self.json_schema
