"""What a job was run with, so that `review`, `learn` and `evaluate` need no flags."""

import logging
import os
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom_batch import file_errors

from ..records import replacing
from ..shapes import Shape

_VERSION = 1

_log = logging.getLogger("tokenloom")


def schema_of(shape: Any) -> dict[str, Any]:
    schema: dict[str, Any] = to_jsonable_python(Shape(shape).schema)
    return schema


class Recipe(BaseModel):
    version: int = _VERSION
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
    def of(cls, output: Path, shape: Any, **more: Any) -> "Recipe":
        module = None if isinstance(shape, Mapping) else sys.modules.get(getattr(shape, "__module__", ""))
        name, file = getattr(shape, "__qualname__", ""), getattr(module, "__file__", None)
        if module and file and module.__name__ != "__main__" and getattr(module, name, None) is shape:
            depth = module.__name__.count(".") + hasattr(module, "__path__")
            more |= {"type_name": f"{module.__name__}:{name}", "import_folder": Path(file).parents[depth]}
        plain = to_jsonable_python(more, by_alias=True, fallback=str)
        return cls(folder=output.absolute().parent, start=Path.cwd(), json_schema=schema_of(shape), **plain)

    @classmethod
    def at(cls, path: Path) -> "Recipe | None":
        """None if it is missing or damaged, as the job's command writes it again."""
        try:
            recipe = cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return None
        if recipe.version > _VERSION:
            raise tokenloom.OptionError(f"{path} was written by a newer tokenloom")
        return recipe

    def save(self, path: Path) -> None:
        with replacing(path) as draft, file_errors(f"cannot write {path}"):
            draft.write_text(self.model_dump_json(indent=2) + "\n", "utf-8")

    def places(self, name: str, output: Path) -> list[Path]:
        """Where a file that the job named so may now be."""
        then = self.start / name
        return [Path(os.path.normpath(output.absolute().parent / os.path.relpath(then, self.folder))), then]

    def found(self, name: str, output: Path) -> str:
        return next((str(each) for each in self.places(name, output) if each.exists()), name)

    def shape(self, output: Path) -> Any:
        """The class, whose validators then run, if it is still the same."""
        if not (self.type_name and self.import_folder):
            return self.json_schema
        if (folder := self.found(self.import_folder, output)) not in sys.path:
            sys.path.insert(0, folder)
        try:
            if schema_of(found := pkgutil.resolve_name(self.type_name)) == self.json_schema:
                return found
            reason = "has changed since the job ran"
        except Exception as error:
            reason = f"cannot be imported ({error})"
        _log.warning("%s %s, so its stored schema is used, without validators", self.type_name, reason)
        return self.json_schema
