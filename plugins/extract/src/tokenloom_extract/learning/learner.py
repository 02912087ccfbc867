"""`learn` and `evaluate`: reviewed documents in, and what they teach or show out."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import tee, zip_longest
from typing import Any

from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom_documents import Document

from ..extraction import side_by_side
from ..page.source import Source
from ..reading.brief import Brief
from ..reading.pictures import is_file
from ..results import Extraction, ExtractionError
from ..weighing.weights import fitted_weights
from .conventions import shown_by
from .evaluation import WANTED_PRECISION, Evaluation, Mark, marks_of
from .examples import Example
from .fields import Field, fields_of
from .fitting import fit
from .learned import Header, Learned, NotFound, arrays_of, digest_of_model, learning_weights, outline_of
from .locating import locate
from .reviewed import Reviewed, about, digest_of, reviewed_from, tidied
from .study import Course, Study, assembled

MOST_DOCUMENTS, MOST_TOKENS = 300, 40_000
_NAMED_VALUES = 5

_log = logging.getLogger("tokenloom")


def learn(
    model: tokenloom.Model, reviewed: Iterable[Any], shape: Any, *, keep_text: bool = True, **options: Any
) -> Learned:
    """Learns from pairs of a text or a path and its right values.

    A third element may map JSON pointers to the spans that a person selected. Without `keep_text`, the result
    holds no reviewed value. The other keywords are `ExtractOptions`.
    """
    learned = learn_quietly(model, reviewed, shape, keep_text=keep_text, **options)
    if missing := learned.not_found:
        named = [
            f"{pointer} {value!r:.60} of document {at}" for at, pointer, value in missing[:_NAMED_VALUES]
        ]
        named += ["..."] * (len(missing) > _NAMED_VALUES)
        _log.warning("reviewed values that are not in their texts: %d (%s)", len(missing), "; ".join(named))
    return learned


def learn_quietly(
    model: tokenloom.Model, reviewed: Iterable[Any], shape: Any, *, keep_text: bool = True, **options: Any
) -> Learned:
    brief = Brief(model, shape, options, fitted_weights())
    if brief.options.learned is not None:
        raise tokenloom.OptionError("learn starts anew: give it all the reviewed documents", option="learned")
    if not (fields := fields_of(brief.shape.root)):
        raise tokenloom.OptionError("it has no field that can be learned", option="shape")
    given = list(reviewed_from(reviewed))
    taken = examples_from(brief, fields, given)
    if not (examples := list(taken.values())):
        raise tokenloom.OptionError("give at least one document that has a text", option="reviewed")
    fitted = fit(fields, examples, learning_weights(), keeps_text=keep_text)
    shown = list(map(shown_by, examples))
    conventions, held_out = sum(shown, Counter[str]()), {}
    for number, example, found, own in zip(taken, examples, fitted.held_out, shown, strict=True):
        source = example.words.source
        marks = _marks(brief, partial(assembled, brief, source, found, conventions - own), example.data)
        held_out[_digest(source, given[number])] = marks
    header = Header(
        holds_text=any(each.holds_text for each in fitted.knowledge.habits.values()),
        documents=len(examples),
        model_name=model.metadata.get("general.name", "a model without a name"),
        model_digest=digest_of_model(model),
        shape=outline_of(brief.shape),
        reviewed_digest=digest_of(given),
        unlearned=[at for at, top in enumerate(brief.keys) if top in fitted.unlearned],
        calibration=dict(fitted.calibration.weights),
        conventions=conventions,
        habits=list(fitted.knowledge.habits.values()),
        held_out=held_out,
    )
    return Learned(header, arrays_of(model, fitted.knowledge), _not_found(taken))


def evaluate(
    model: tokenloom.Model,
    reviewed: Iterable[Any],
    shape: Any,
    *,
    precision: float = WANTED_PRECISION,
    **options: Any,
) -> Evaluation:
    """Reads the reviewed documents, and compares. One that `learned` came from counts as it was held out.

    `precision` is the one wanted of the values that go unchecked. The other keywords are `ExtractOptions`.
    """
    if not isinstance(precision, float | int) or not 0 < precision < 1:
        raise tokenloom.OptionError(
            f"expected a share such as 0.98 (got {precision!r:.80})", option="precision"
        )
    brief = Brief(model, shape, options, fitted_weights())
    course, documents = Course(brief, is_for_learning=True), list[Sequence[Mark]]()

    def unknown() -> Iterator[Reviewed]:
        for each in reviewed_from(reviewed):
            each = each._replace(source=_document_of(course, each))
            if course.learned and (marks := course.learned.marks_for(_digest(each.source, each))) is not None:
                documents.append(marks)
            else:
                yield each

    for each, study in _studies(course, unknown()):
        with about(each.number):
            due = tidied(brief.shape.root, each.data, study.source, brief.options)
        documents.append(_marks(brief, study.finish, due))
    if not documents:
        raise tokenloom.OptionError("give at least one document", option="reviewed")
    return Evaluation.of(documents, precision)


def _studies(course: Course, reviewed: Iterable[Reviewed]) -> Iterator[tuple[Reviewed, Study]]:
    def begin(each: Reviewed) -> Study:
        document = _document_of(course, each)
        with about(each.number):
            return Study(course, document)

    ahead, behind = tee(reviewed)
    with closing(side_by_side(course.brief, ahead, begin)) as studies:
        for study, each in zip(studies, behind, strict=True):
            if isinstance(study, tokenloom.Error):
                raise study
            yield each, study


def examples_from(brief: Brief, fields: Sequence[Field], given: list[Reviewed]) -> dict[int, Example]:
    """By their numbers. Of many, it reads only a sample."""
    course, examples, tokens = Course(brief, is_for_learning=True), dict[str, tuple[int, Example]](), 0
    for each, study in _studies(course, _sample(fields, given)):
        if (evidence := study.evidence()) is None:
            continue
        if course.shelf:
            course.shelf.pin(study.source.text)
        with about(each.number):
            data = tidied(brief.shape.root, each.data, study.source, brief.options)
        # A copy of a text would give its values away when that is held out, so only the last one stays.
        if each.number > examples.get(study.source.text, (-1,))[0]:
            examples[study.source.text] = (
                each.number,
                Example(evidence, data, locate(evidence.words, fields, data, each.spans)),
            )
        if (tokens := tokens + len(evidence.states.codes)) > MOST_TOKENS:
            break
    return dict(sorted(examples.values()))


def _sample(fields: Sequence[Field], given: list[Reviewed]) -> list[Reviewed]:
    """Each field in turn names one of its documents, so that a rare one is kept."""
    shuffled = random.Random(0).sample(given, len(given))
    having = [
        [each for each in shuffled if any(value is not None for _, value in field.values_in(each.data))]
        for field in fields
    ]
    turns = (each for turn in zip_longest(*having, shuffled) for each in turn if each)
    return list({each.number: each for each in turns}.values())[:MOST_DOCUMENTS]


def _document_of(course: Course, reviewed: Reviewed) -> Document:
    source = reviewed.source
    with about(reviewed.number):
        if isinstance(source, str | Document):
            return Document(source) if isinstance(source, str) else source
        if not is_file(source):
            raise tokenloom.OptionError(f"expected a text or a file, got {type(source).__name__}")
        return course.document(source)


def _digest(source: Source | Document, reviewed: Reviewed) -> str:
    return digest_of([Reviewed(0, source.text, reviewed.data, {})])


def _marks(brief: Brief, finish: Callable[[], Extraction[Any]], due: Any) -> list[Mark]:
    """A value that was refused, as for its two readings, counts as missing."""
    try:
        found = finish()
    except ExtractionError as error:
        found = error.found
    return list(
        marks_of(brief.shape.root, to_jsonable_python(found.value, by_alias=True), due, found.confidence)
    )


def _not_found(examples: Mapping[int, Example]) -> list[NotFound]:
    return [
        NotFound(number, tokenloom.json_pointer(due.path), due.value)
        for number, example in examples.items()
        for due in example.dues
        if due.field.node.is_copied and not due.places
    ]
