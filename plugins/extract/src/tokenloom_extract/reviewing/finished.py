"""A finished job, opened again with what it was run with."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom_batch import is_job_output

from ..learning.learned import Learned
from ..records import read_records
from ..report import is_report, write_report
from ..shapes import Shape
from .job_files import JobFiles
from .recipe import Recipe, schema_of
from .teacher import Teacher

File = str | os.PathLike[str]

_log = logging.getLogger("tokenloom")


class FinishedJob:
    def __init__(
        self,
        output: File,
        *,
        model: File | tokenloom.Model | None = None,
        shape: Any = None,
        registry: tokenloom.Registry | None = None,
        **load: Any,
    ) -> None:
        self.files = files = JobFiles(output)
        _check_finished(files)
        if (recipe := Recipe.at(files.recipe)) is None and shape is not None:
            recipe = Recipe.of(files.output, shape)
        if recipe is None or (model or recipe.model) is None:
            raise tokenloom.OptionError(
                f"{files.recipe} does not say what {output} was run with: run the job's command again, "
                "which reads no row anew, or give -m and --class or a schema"
            )
        if shape is not None and schema_of(shape) != recipe.json_schema:
            raise tokenloom.OptionError(
                f"{output} was made with another class: run `tokenloom extract --overwrite` with this one, "
                "which keeps the corrections"
            )
        self.recipe, self.shape = recipe, recipe.shape(files.output) if shape is None else shape
        self.root = Shape(self.shape).root
        options = {"cache": files.cache, **self._found(recipe.options, {"learned", "cache"})}
        self._given = options.pop("learned", None)
        self.teacher = Teacher(files, recipe, self.shape, options)
        self._model = model or recipe.found(str(recipe.model), files.output)
        self._load = load if model else self._found(recipe.load, tokenloom.LoadOptions.local_fields()) | load
        tokenloom.LoadOptions(**self._load)
        self._registry = registry

    def better(self, learned: Learned) -> Learned:
        """A few corrections must not replace a file that was named with `--learned`, and knows more."""
        given = Learned.load(self._given) if self._given else learned
        return given if given.documents > learned.documents else learned

    def check_reviewed(self) -> None:
        if next(self.teacher.lessons(), None) is None:
            raise tokenloom.OptionError(
                f"no row of {self.files.output} is reviewed yet: run `tokenloom review`, or correct its table"
            )

    @contextmanager
    def model(self) -> Iterator[tokenloom.Model]:
        if isinstance(self._model, tokenloom.Model):
            yield self._model
        else:
            with tokenloom.load(self._model, registry=self._registry, **self._load) as model:
                yield model

    def take_in(self) -> None:
        if table := self.files.table:
            table.remember(self.files.records, self.root)
            for edits in self.files.take_in(table, self.files.records, self.root).edits.values():
                if edits.unclear:
                    _log.warning("%s: not taken in: %.600s", table.path, "; ".join(edits.unclear))

    def publish(self) -> None:
        self.files.publish(self.root)
        if self.recipe.html:
            # A copy of the folder must not write to the original's page.
            page = self.recipe.places(self.recipe.html, self.files.output)[0]
            if is_report(page):
                write_report(self.files.records, page)

    def _found(self, options: dict[str, Any], paths: set[str]) -> dict[str, Any]:
        given = paths & options.keys()
        return options | {name: Path(self.recipe.found(options[name], self.files.output)) for name in given}


def _check_finished(files: JobFiles) -> None:
    if not files.records.exists() and files.unfinished.exists():
        raise tokenloom.OptionError(
            f"{files.output} is not finished: run its command again to go on, or with --so-far for a table "
            "of its first rows, whose corrections are kept"
        )
    first = next(read_records(files.records), {}) if is_job_output(files.records) else {}
    if not first.keys() & {"spans", "error"}:
        raise tokenloom.OptionError(f"{files.records} does not hold the records of `tokenloom extract`")
