"""A finished job, opened again with what it was run with."""

import logging
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import tokenloom
from tokenloom_batch import is_job_output

from ..learning.learned import Learned
from ..records import read_records
from ..report import is_report, write_report
from ..shapes import Shape
from .job_files import File, JobFiles
from .recipe import Recipe, schema_of
from .teacher import Teacher

_log = logging.getLogger("tokenloom")


class FinishedJob(JobFiles):
    def __init__(
        self, output: File, *, model: File | tokenloom.Model | None = None, shape: Any = None, **load: Any
    ) -> None:
        """The keywords take the place of the job's own. `load` has those of `tokenloom.load`."""
        super().__init__(output)
        self._check_finished()
        if (recipe := Recipe.at(self.recipe_file)) is None and shape is not None:
            recipe = Recipe.of(self.recipe_file, shape)
        if recipe is None or (model or recipe.model) is None:
            raise tokenloom.OptionError(
                f"{self.recipe_file} does not say what {output} was run with: run the job's command again, "
                "which reads no row anew, or give -m and --class or a schema"
            )
        if shape is not None and schema_of(shape) != recipe.json_schema:
            raise tokenloom.OptionError(
                f"{output} was made with another class: run `tokenloom extract --overwrite` with this one, "
                "which keeps the corrections"
            )
        self.recipe, self.shape = recipe, recipe.shape() if shape is None else shape
        self.root = Shape(self.shape).root
        self.options = {"cache": self.cache, **recipe.with_files(recipe.options, {"learned", "cache"})}
        self._given = self.options.pop("learned", None)
        self._model = model or recipe.found(str(recipe.model))
        own = {} if model else recipe.with_files(recipe.load, tokenloom.LoadOptions.local_fields())
        self._load = own | load
        tokenloom.LoadOptions(**tokenloom.LoadOptions.take_from({**self._load}))

    def teacher(self, *, is_needed: bool = False) -> Teacher:
        if not (teacher := Teacher(self, self.recipe, self.shape, self.options)).lessons and is_needed:
            raise tokenloom.OptionError(
                f"no row of {self.output} is reviewed yet: run `tokenloom review`, or correct its table"
            )
        return teacher

    def better(self, learned: Learned) -> Learned:
        """A few corrections must not replace a file that was named with `--learned`, and knows more."""
        given = Learned.load(self._given) if self._given else learned
        return given if given.documents > learned.documents else learned

    def model(self) -> AbstractContextManager[tokenloom.Model]:
        if isinstance(self._model, tokenloom.Model):
            return nullcontext(self._model)
        return tokenloom.load(self._model, **self._load)

    def take_in_table(self) -> None:
        if table := self.table:
            table.remember(self.records, self.root)
            found = self.take_in(table, self.records, self.root)
            if unclear := [each for edits in found.edits.values() for each in edits.unclear]:
                _log.warning("%s: not taken in: %.600s", table.path, "; ".join(unclear))

    def publish_with_page(self) -> None:
        self.publish(self.root)
        # A copy of the folder must not write to the original's page.
        if self.recipe.html and is_report(page := self.recipe.places(self.recipe.html)[0]):
            write_report(self.records, page)

    def _check_finished(self) -> None:
        if not self.records.exists() and self.unfinished.exists():
            raise tokenloom.OptionError(
                f"{self.output} is not finished: run its command again to go on, or with --so-far for a "
                "table of its first rows, whose corrections are kept"
            )
        first = next(read_records(self.records), {}) if is_job_output(self.records) else {}
        if not first.keys() & {"spans", "error"}:
            raise tokenloom.OptionError(f"{self.records} does not hold the records of `tokenloom extract`")
