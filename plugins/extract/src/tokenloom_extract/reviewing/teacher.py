"""Learns from a job's corrections, and keeps what was learned beside the job."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import tokenloom

from ..forms import faults, fitted
from ..learning import learner
from ..learning.learned import Learned, MismatchError
from ..learning.reviewed import digest_of, reviewed_from
from ..parts import parts_of
from ..shapes import Node, Shape
from .corrections import Correction, Corrections
from .job_files import JobFiles
from .recipe import Recipe


class Teacher:
    """It has the corrections as they were at its making, so that it can be pickled for Ray."""

    def __init__(self, files: JobFiles, recipe: Recipe, shape: Any, options: dict[str, Any]) -> None:
        """`options` are those of `extract`, without `learned`."""
        self._shape, self._options, root = shape, options, Shape(shape).root
        self.lessons = list(_suiting(files.corrections, root))
        self.pairs = [(recipe.source(it.text, it.file), it.value, it.spans) for it in self.lessons]
        self.file: Path | None = files.learned
        """None on Ray, whose actors have none of the files."""
        self.stored: Learned | None = None
        with suppress(tokenloom.Error):
            stored = Learned.load(files.learned)
            if stored.header.reviewed_digest == digest_of(reviewed_from(self.pairs)):
                self.stored = stored

    def learn(self, model: tokenloom.Model) -> Learned:
        learned = learner.learn_quietly(model, self.pairs, self._shape, self._options)
        if self.file:
            learned.save(self.file)
        return learned

    def current(self, model: tokenloom.Model) -> Learned:
        with suppress(MismatchError):
            if self.stored and self.stored.knowledge_for(model, Shape(self._shape)):
                return self.stored
        return self.learn(model)


def _suiting(corrections: Corrections, root: Node) -> Iterator[Correction]:
    """The newest for each text, oldest first. One that is older than a field counts as without it."""
    nodes, by_text = dict(root.parts()), {each.text: each for each in corrections.newest.values()}
    for each in sorted(by_text.values(), key=lambda each: each.number):
        known = [faults(nodes[way], part, way) for way, part in parts_of(each.value).items() if way in nodes]
        if each.text and known and not each.stale and not any(map(any, known)):
            yield each.model_copy(update={"value": fitted(root, each.value)})
