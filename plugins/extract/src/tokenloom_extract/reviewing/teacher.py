"""Learns from a job's corrections, and keeps what was learned beside the job."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom_documents import Document, Word, read_document

from ..learning import learner
from ..learning.learned import Learned, MismatchError
from ..learning.reviewed import digest_of as digest_of_reviewed
from ..records import SourceFile, digest_of
from ..shapes import Shape
from ..sheets.parts import parts_of
from .corrections import Correction
from .forms import faults, fitted
from .job_files import JobFiles
from .recipe import Recipe

Pair = tuple[str | Document, Any, dict[str, tuple[int, int]]]


class _Unopened(Document):
    """Its file is read only if its words are needed, which they are not for a text in the cache."""

    def __init__(self, text: str, read: Callable[[], Document]) -> None:
        vars(self).update(text=text, read=read)

    @cached_property
    def words(self) -> tuple[Word, ...]:
        words: tuple[Word, ...] = vars(self)["read"]().words
        return words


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
            if known and not each.stale and not any(faults(nodes[way], it, way) for way, it in known.items()):
                yield each.model_copy(update={"value": fitted(root, each.value)})

    def pairs(self, lessons: Iterable[Correction]) -> Iterator[Pair]:
        return ((self.source(each.text, each.file), each.value, each.spans) for each in lessons)

    def learn(self, model: tokenloom.Model, lessons: Iterable[Correction]) -> Learned:
        learned = learner.learn_quietly(model, self.pairs(lessons), self.shape, **self.options)
        learned.save(self.files.learned)
        return learned

    def current(self, model: tokenloom.Model) -> Learned:
        return _suiting(self._stored(), model, self.shape) or self.learn(model, self.lessons())

    def for_ray(self) -> Callable[[tokenloom.Model], Learned]:
        """An actor has none of the files, so the texts travel too, in case it has to learn for itself."""
        pairs: list[Pair] = [(each.text, each.value, each.spans) for each in self.lessons()]
        return partial(_taught, self._stored(), pairs, self.shape, self.options)

    def source(self, text: str, file: SourceFile | None) -> str | Document:
        return _Unopened(text, partial(self.document, text, file)) if file else text

    def document(self, text: str, file: SourceFile | None) -> Document:
        with suppress(tokenloom.Error):
            if (path := self.path_of(file)) and (
                read := read_document(path, encoding=self.recipe.encoding)
            ).text == text:
                return read
        return Document(text)

    def path_of(self, file: SourceFile | None) -> Path | None:
        """A document's row is the digest of its bytes, and its fingerprint the digest of that."""
        if file is None:
            return None
        for path in self.recipe.places(file.name, self.files.output):
            with suppress(OSError):
                if path.is_file() and sha256(str(digest_of(path)).encode()).hexdigest().startswith(
                    file.digest
                ):
                    return path
        return None

    def _stored(self) -> Learned | None:
        with suppress(tokenloom.Error):
            learned = Learned.load(self.files.learned)
            if learned.reviewed_digest == digest_of_reviewed(self.pairs(self.lessons())):
                return learned
        return None


def _suiting(learned: Learned | None, model: tokenloom.Model, shape: Any) -> Learned | None:
    try:
        if learned:
            learned.check(model, shape)
    except MismatchError:
        return None
    return learned


def _taught(
    stored: Learned | None, pairs: list[Pair], shape: Any, options: dict[str, Any], model: tokenloom.Model
) -> Learned:
    return _suiting(stored, model, shape) or learner.learn_quietly(model, pairs, shape, **options)
