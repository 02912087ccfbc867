"""One document's way to its values: its hidden states, what was learned, and the questions still open."""

import asyncio
import os
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom_documents import Document, read_document

from ..page.source import Source
from ..reading.assembling import Assembly
from ..reading.brief import Brief
from ..reading.document import Reading
from ..reading.findings import Found, nested
from ..reading.pictures import Picture, PictureReading, can_see, is_file, text_or_picture
from ..records import digest_of
from ..results import Extraction
from ..shapes import Node
from .conventions import settled
from .deciding import Decision
from .evidence import Evidence, Opinion
from .learned import Learned
from .shelf import Shelf
from .states import read_states
from .words import Words

# Short texts share their passes. A longer one fills them by itself, and would only hold the others up.
_MOST_CHARACTERS_AT_ONCE = 1000


class Course(Brief):
    """A call's brief, with what was learned and the shelf."""

    def __init__(self, *brief: Any, is_for_learning: bool = False, shelves: bool = True) -> None:
        super().__init__(*brief)
        given, has_a_file = self.options.learned, self.options.cache is not None
        self.learned: Learned | None = Learned.load(given) if isinstance(given, str | os.PathLike) else given
        self.knowledge = self.learned.knowledge_for(self.model, self.shape) if self.learned else None
        self.is_for_learning = is_for_learning
        # Without a file, `extract` never answers from the shelf: its result must not depend on earlier calls.
        self.reads_the_shelf = is_for_learning or has_a_file
        self.shelf = Shelf(self) if (shelves or has_a_file) and self.model.n_layers > 1 else None

    def side_by_side(self, sources: Iterable[Any]) -> Generator["Study | PictureReading | Exception"]:
        """A study of each source, in order. The model works on the next ones while one is finished."""
        # More texts than the slots can serve would push each other's prompts out of the cache.
        width = self.model.backend.n_slots // len(self.keys) + 1
        window: deque[Study | PictureReading | Exception] = deque()
        try:
            for source in sources:
                try:
                    if isinstance(study := self.study(source), Study) and study.prompt:
                        study.stream = self.model.stream(study.prompt, **study.request)
                    window.append(study)
                except Exception as error:
                    window.append(error)
                while len(window) >= width or _characters(window) > _MOST_CHARACTERS_AT_ONCE:
                    yield window.popleft()
            while window:
                yield window.popleft()
        finally:
            for each in window:
                if isinstance(each, Study) and each.stream:
                    each.stream.close()

    def study(self, source: Any) -> "Study | PictureReading":
        found = self.opened(source)
        if isinstance(found, Picture) and can_see(self.model):
            return PictureReading(self, found.image)
        return Study(self, found.document() if isinstance(found, Picture) else found)

    def opened(self, source: Any) -> Document | Picture:
        if isinstance(source, tokenloom.Error):
            raise source
        if isinstance(source, str | Document | Picture):
            return Document(source) if isinstance(source, str) else source
        if not is_file(source):
            reason = f"expected a text or a file, got {type(source).__name__}"
            raise tokenloom.OptionError(reason, option="text")
        return text_or_picture(source, lambda: self._read(source))

    def assembled(
        self, source: Source, found: dict[Node, Found], shown: Mapping[str, int]
    ) -> Extraction[Any]:
        """`shown` has the conventions of the reviewed documents."""
        root = self.shape.root
        return Assembly(self, source.document).finish(settled(root, nested(root, found), source.text, shown))

    def _read(self, file: Any) -> Document:
        """Reading a PDF again would take longer than learning from it."""
        digest = None
        with suppress(OSError):
            if self.shelf and isinstance(file, os.PathLike) and Path(file).is_file():
                digest = f"{Path(file).suffix} {digest_of(Path(file))}"
        if self.shelf and digest and self.reads_the_shelf and (text := self.shelf.text_of(digest)):
            return Document(text)
        document = read_document(file)
        if self.shelf and digest and document.words:
            self.shelf.put_text(digest, document.text)
        return document


class Study(Reading):
    """A reading that makes the pass over its text at once, and asks the model only what is then unsure."""

    def __init__(self, course: Course, document: Document) -> None:
        self._course, self.text, known = course, document.text, course.knowledge
        kept = course.shelf.get(self.text) if course.shelf else None
        # What is there may be fuller than what a learned reading asks for.
        self._shelf = course.shelf if course.reads_the_shelf or not kept else None
        if not course.reads_the_shelf or (kept and not kept.words.source.document.words and document.words):
            kept = None
        super().__init__(course, kept.words.source if kept else Source(document, course.options))
        self._is_new, self._evidence = kept is None, (evidence := kept or self._with_states())
        self._decision = known and evidence and Decision(known, evidence)
        self._wanted = set(course.keys)
        if known and self._decision:
            self._wanted -= self._decision.tops - self._decision.unsure(known.calibration) - known.unlearned
        # Fields compete, so the model is asked for all that are wanted together.
        self.ask(() if kept and self._wanted <= kept.opinions.keys() else self._wanted)
        self.stream: tokenloom.Stream[Any] | None = None

    def evidence(self) -> Evidence | None:
        """It waits for the model's answers. None for a blank text, and where nothing needs it."""
        with self.stream or nullcontext() as stream:
            _ = stream and stream.result
        if (evidence := self._evidence) is None:
            return None
        heard = {
            top: Opinion.of(self.found[top], self.claims.get(top)) for top in self._wanted if self.prompt
        }
        evidence = replace(evidence, opinions={**evidence.opinions, **heard})
        if self._shelf and (heard or self._is_new):
            self._shelf.put(evidence)
        return evidence

    def finish(self) -> Extraction[Any]:
        evidence, known, found = self.evidence(), self._course.knowledge, self.found
        if evidence:
            found = {top: evidence.opinions[top].found for top in self._wanted}
        if evidence and known and (decision := self._decision):
            decision.hear(evidence.opinions, self._wanted)
            own = decision.found(known.calibration)
            found |= {top: each for top, each in own.items() if top not in known.unlearned}
        return self._course.assembled(self.source, found, known.conventions if known else {})

    async def afinish(self) -> Extraction[Any]:
        if self.prompt:
            await self._course.model.agenerate(self.prompt, **self.request)
        return await asyncio.to_thread(self.finish)

    def _with_states(self) -> Evidence | None:
        """For a text of one piece they cost next to nothing, so they are kept in case it gets reviewed."""
        is_needed = self._course.is_for_learning or self._course.knowledge
        if self.pieces and (is_needed or (self._shelf and len(self.pieces) == 1)):
            with nullcontext() if is_needed else suppress(tokenloom.OptionError):
                words, prompts = Words(self.source), ((each, self.prompt_of(each)) for each in self.pieces)
                return Evidence(words, read_states(self._course, words, prompts), {})
        return None


def _characters(window: Iterable[object]) -> int:
    return sum(len(each.text) for each in window if isinstance(each, Study))
