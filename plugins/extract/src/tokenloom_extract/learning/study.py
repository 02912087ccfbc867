"""One document's way to its values: its hidden states, what was learned, and the questions still open."""

import os
from contextlib import suppress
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


class Course:
    """What the documents of one call share."""

    def __init__(self, brief: Brief, *, is_for_learning: bool = False, shelves: bool = True) -> None:
        self.brief, learned = brief, brief.options.learned
        self.learned: Learned | None = (
            learned if learned is None or isinstance(learned, Learned) else Learned.load(learned)
        )
        self.lesson = self.learned.lesson_for(brief.model, brief.shape) if self.learned else None
        self.needs_states = is_for_learning or bool(self.lesson)
        has_a_file = brief.options.cache is not None
        # Without a file, `extract` never answers from the shelf: its result must not depend on earlier calls.
        self.reads_the_shelf = is_for_learning or has_a_file
        self.shelf = Shelf(brief) if (shelves or has_a_file) and brief.model.n_layers > 1 else None

    def document(self, file: Any) -> Document:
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


class Study:
    def __init__(self, course: Course, document: Document) -> None:
        """Makes the pass over the text. The caller then runs `request` from `prompt`, if there is one."""
        self._course, brief, shelf = course, course.brief, course.shelf
        evidence = shelf.get(document.text) if shelf and course.reads_the_shelf else None
        if evidence and not evidence.words.source.document.words and document.words:
            evidence = None
        self._is_new = evidence is None
        # What is there may be fuller than what a learned reading asks for.
        self._shelf = shelf if shelf and (course.reads_the_shelf or not shelf.has(document.text)) else None
        self.source = evidence.words.source if evidence else Source(document, brief.options)
        self._reading = Reading(brief, self.source)
        self._evidence = evidence = evidence or self._with_states()
        self._decision = course.lesson and evidence and Decision(course.lesson.knowledge, evidence)
        self._wanted = set(brief.keys)
        if course.lesson and self._decision:
            sure = (
                self._decision.tops
                - self._decision.unsure(course.lesson.calibration)
                - course.lesson.unlearned
            )
            self._wanted -= sure
        known = evidence.opinions.keys() if evidence else set()
        # Fields compete, so the model is asked for all that are wanted together.
        self._reading.ask(() if self._wanted <= known else self._wanted)
        self.prompt, self.request = self._reading.prompt, self._reading.request

    def evidence(self) -> Evidence | None:
        """None for a blank text, and where nothing needs it."""
        evidence, reading, shelf = self._evidence, self._reading, self._shelf
        if evidence is None:
            return None
        heard = {
            top: Opinion.of(reading.found[top], reading.claims.get(top))
            for top in self._wanted
            if self.prompt
        }
        evidence = replace(evidence, opinions={**evidence.opinions, **heard})
        if shelf and (heard or self._is_new):
            shelf.put(evidence)
        return evidence

    def finish(self) -> Extraction[Any]:
        found, lesson, evidence = self._reading.found, self._course.lesson, self.evidence()
        if evidence:
            found = {top: evidence.opinions[top].found for top in self._wanted}
        if evidence and lesson and (decision := self._decision):
            decision.hear({top: evidence.opinions[top] for top in decision.tops if top in self._wanted})
            own = decision.found(lesson.calibration)
            found |= {top: each for top, each in own.items() if top not in lesson.unlearned}
        return assembled(self._course.brief, self.source, found, lesson.conventions if lesson else {})

    def _with_states(self) -> Evidence | None:
        """For a text of one piece they cost next to nothing, so they are kept in case it gets reviewed."""
        course, pieces = self._course, self._reading.pieces
        if not pieces or not (course.needs_states or (self._shelf and len(pieces) == 1)):
            return None
        words = Words(self.source)
        try:
            return Evidence(
                words,
                read_states(course.brief, words, ((each, self._reading.prompt_of(each)) for each in pieces)),
                {},
            )
        except tokenloom.OptionError:
            if course.needs_states:
                raise
            return None


def assembled(brief: Brief, source: Source, found: dict[Node, Found], conventions: Any) -> Extraction[Any]:
    root = brief.shape.root
    whole = nested(root, found)
    return Assembly(brief, source.document).finish(
        settled(root, whole, source.text, conventions) if conventions else whole
    )
