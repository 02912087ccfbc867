"""Learns from a job's corrections, and keeps what was learned beside the job."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tokenloom
from tokenloom_documents import Document, read_document

from ..records import digest_of
from ..shapes import Shape
from ..sheets.parts import parts_of
from .corrections import Correction
from .forms import faults, fitted
from .job_files import JobFiles
from .recipe import Recipe

if TYPE_CHECKING:
    from ..learning.learned import Learned

Pair = tuple[str | Document, Any, dict[str, tuple[int, int]]]


@dataclass(frozen=True)
class Teacher:
    files: JobFiles
    recipe: Recipe
    shape: Any
    options: dict[str, Any]
    """Those of `extract`, without `learned`."""

    def lessons(self) -> Iterator[Correction]:
        """The corrections that suit the class. One from before it had a field counts as without that."""
        root = Shape(self.shape).root
        nodes = {tuple(map(str, path)): node for path, node in root.parts()}
        for each in self.files.corrections.with_texts():
            known = {way: part for way, part in parts_of(each.value).items() if way in nodes}
            if (
                known
                and not each.stale
                and not any(faults(nodes[way], part, way) for way, part in known.items())
            ):
                yield each.model_copy(update={"value": fitted(root, each.value)})

    def pairs(self, model: tokenloom.Model | None, lessons: Iterable[Correction]) -> Iterator[Pair]:
        """Without a model, the sources are only texts."""
        for each in lessons:
            source = self.source(model, each.text, each.file, each.source_digest) if model else each.text
            yield source, each.value, each.spans

    def learn(self, model: tokenloom.Model, lessons: Iterable[Correction]) -> "Learned":
        from ..learning.learner import learn

        learned = learn(model, self.pairs(model, lessons), self.shape, **self.options)
        learned.save(self.files.learned)
        return learned

    def current(self, model: tokenloom.Model) -> "Learned":
        return _suiting(self._stored(), model, self.shape) or self.learn(model, self.lessons())

    def for_ray(self) -> Callable[[tokenloom.Model], "Learned"]:
        """An actor has none of the files, so the texts travel too, in case it has to learn for itself."""
        return partial(
            _taught, self._stored(), list(self.pairs(None, self.lessons())), self.shape, self.options
        )

    def source(self, model: tokenloom.Model, text: str, file: str | None, digest: str) -> str | Document:
        """The file is opened only where the model has to read it again."""
        from ..learning.shelf import is_shelved

        if file and not is_shelved(model, self.shape, text, **self.options):
            return self.document(text, file, digest)
        return text

    def document(self, text: str, file: str | None, digest: str) -> Document:
        with suppress(tokenloom.Error):
            if path := self.file(file, digest):
                found = read_document(path, encoding=self.recipe.encoding)
                if found.text == text:
                    return found
        return Document(text)

    def file(self, name: str | None, digest: str) -> Path | None:
        """A document's row is the digest of its bytes, and its fingerprint the digest of that."""
        for path in self.recipe.places(name, self.files.output) if name and digest else ():
            with suppress(OSError):
                if path.is_file() and sha256(str(digest_of(path)).encode()).hexdigest().startswith(digest):
                    return path
        return None

    def _stored(self) -> "Learned | None":
        from ..learning.learned import Learned
        from ..learning.learner import digest_of

        with suppress(tokenloom.Error):
            learned = Learned.load(self.files.learned)
            if learned.reviewed_digest == digest_of(self.pairs(None, self.lessons())):
                return learned
        return None


def _suiting(learned: "Learned | None", model: tokenloom.Model, shape: Any) -> "Learned | None":
    from ..learning.learned import MismatchError

    try:
        if learned:
            learned.check(model, shape)
    except MismatchError:
        return None
    return learned


def _taught(
    stored: "Learned | None", pairs: list[Pair], shape: Any, options: dict[str, Any], model: tokenloom.Model
) -> "Learned":
    from ..learning.learner import learn

    return _suiting(stored, model, shape) or learn(model, pairs, shape, **options)
