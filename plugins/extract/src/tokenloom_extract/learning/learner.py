"""`learn` and `evaluate`: reviewed documents in, and what they teach or show out."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import tee, zip_longest
from typing import Any

from pydantic_core import to_jsonable_python

import tokenloom

from ..reading.pictures import Picture
from ..records import first_of
from ..results import Extraction, ExtractionError
from .conventions import shown_by
from .evaluation import WANTED_PRECISION, Evaluation, Mark, marks_of
from .evidence import Example
from .fields import Field, fields_of
from .fitting import fit
from .learned import Learned, NotFound
from .locating import locate
from .reviewed import Reviewed, about, digest_of, reviewed_from, tidied
from .study import Course, Study

MOST_DOCUMENTS, MOST_TOKENS = 300, 40_000

_log = logging.getLogger("tokenloom")


def learn(
    model: tokenloom.Model, reviewed: Iterable[Any], shape: Any, *, keep_text: bool = True, **options: Any
) -> Learned:
    """Learns from pairs of a text or a path and its right values, as a dict or an instance.

    A field that is left out counts as absent. Give a number or a date as a value, or as the text spells it.
    Text is found regardless of case, punctuation and line breaks, also down a column, and also with a few
    letters of OCR mended. Where a value stands twice, the other documents decide which place is meant, unless
    a third element such as `{"/total": (120, 128)}` names the span.

    - It learns the words of single values, lists and table rows, and the choice of an enum or a boolean.
    - A field that no document has is found by the model as before, and believed less if it keeps being given
      wrongly.
    - `Ungrounded` fields, and lists whose items hold those or other lists, are not learned. A picture that
      the model looks at is read without what was learned.
    - The order of dates and the decimal mark decide an ambiguous value, if at least two documents and nine in
      ten agree. Where one disagreed, the value gets a note.

    What the model made of a text is kept, so one that `extract` has read needs no second reading: up to 128
    MiB in memory for each model, or 256 MiB in the file `cache`.

    Without `keep_text`, the result holds no reviewed value. The other keywords are `ExtractOptions`.
    """
    learned = learn_quietly(model, reviewed, shape, options, keep_text=keep_text)
    if missing := [f"{pointer} {value!r:.60} of document {at}" for at, pointer, value in learned.not_found]:
        named = first_of(missing, 5)
        _log.warning("reviewed values that are not in their texts: %d (%s)", len(missing), named)
    return learned


def learn_quietly(
    model: tokenloom.Model, reviewed: Iterable[Any], shape: Any, options: Any, *, keep_text: bool = True
) -> Learned:
    if options.get("learned") is not None:
        raise tokenloom.OptionError("learn starts anew: give it all the reviewed documents", option="learned")
    course = Course(model, shape, options, is_for_learning=True)
    if not (fields := fields_of(course.shape.root)):
        raise tokenloom.OptionError("it has no field that can be learned", option="shape")
    given = list(reviewed_from(reviewed))
    if not (examples := examples_from(course, fields, given)):
        raise tokenloom.OptionError("give at least one document that has a text", option="reviewed")
    knowledge, answers = fit(fields, examples, keeps_text=keep_text)
    shown = list(map(shown_by, examples))
    conventions, held_out = sum(shown, Counter[str]()), {}
    for example, found, own in zip(examples, answers, shown, strict=True):
        finish = partial(course.assembled, example.words.source, found, conventions - own)
        held_out[_digest(example.words.text, given[example.number])] = _marks(course, finish, example.data)
    learned = Learned.of(course, knowledge._replace(conventions=conventions), held_out, digest_of(given))
    learned.not_found = [
        NotFound(example.number, tokenloom.kit.json_pointer(due.path), due.value)
        for example in examples
        for due in example.dues
        if due.field.node.is_copied and not due.places
    ]
    return learned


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
        reason = f"expected a share such as 0.98 (got {precision!r:.80})"
        raise tokenloom.OptionError(reason, option="precision")
    course, documents = Course(model, shape, options, is_for_learning=True), list[Sequence[Mark]]()
    held_out = course.learned.header.held_out if course.learned else {}

    def unknown() -> Iterator[Reviewed]:
        for each in map(partial(_opened, course), reviewed_from(reviewed)):
            if (marks := held_out.get(_digest(each.source.text, each))) is None:
                yield each
            else:
                documents.append(marks)

    for each, study in _studies(course, unknown()):
        documents.append(_marks(course, study.finish, each.data))
    if not documents:
        raise tokenloom.OptionError("give at least one document", option="reviewed")
    return Evaluation.of(documents, precision)


def examples_from(course: Course, fields: Sequence[Field], given: list[Reviewed]) -> list[Example]:
    """In their order. Of many, it reads only a sample."""
    examples, tokens = list[Example](), 0
    for each, study in _studies(course, map(partial(_opened, course), _sample(fields, given))):
        if evidence := study.evidence():
            if course.shelf:
                course.shelf.pin(study.text)
            dues = locate(evidence.words, fields, each.data, each.spans)
            examples.append(Example(**vars(evidence), number=each.number, data=each.data, dues=dues))
            if (tokens := tokens + len(evidence.states.codes)) > MOST_TOKENS:
                break
    examples.sort(key=lambda each: each.number)
    # A copy of a text would give its values away when that is held out, so only the last one stays.
    last = {each.words.text: each for each in examples}
    return [each for each in examples if last[each.words.text] is each]


def _studies(course: Course, reviewed: Iterable[Reviewed]) -> Iterator[tuple[Reviewed, Study]]:
    """Each with its values in one spelling."""
    ahead, behind = tee(reviewed)
    with closing(course.side_by_side(each.source for each in ahead)) as studies:
        for study, each in zip(studies, behind, strict=True):
            with about(each.number):
                if isinstance(study, Exception):
                    raise study
                assert isinstance(study, Study)
                data = tidied(course.shape.root, each.data, study.source, course.options)
            yield each._replace(data=data), study


def _sample(fields: Sequence[Field], given: list[Reviewed]) -> list[Reviewed]:
    """Each field in turn names one of its documents, so that a rare one is kept."""
    shuffled = random.Random(0).sample(given, len(given))
    having = [
        [each for each in shuffled if any(value is not None for _, value in field.values_in(each.data))]
        for field in fields
    ]
    turns = (each for turn in zip_longest(*having, shuffled) for each in turn if each)
    return list({each.number: each for each in turns}.values())[:MOST_DOCUMENTS]


def _opened(course: Course, reviewed: Reviewed) -> Reviewed:
    with about(reviewed.number):
        found = course.opened(reviewed.source)
        return reviewed._replace(source=found.document() if isinstance(found, Picture) else found)


def _digest(text: str, reviewed: Reviewed) -> str:
    return digest_of([Reviewed(0, text, reviewed.data, {})])


def _marks(course: Course, finish: Callable[[], Extraction[Any]], due: Any) -> list[Mark]:
    """A value that was refused, as for its two readings, counts as missing."""
    try:
        found = finish()
    except ExtractionError as error:
        found = error.found
    given = to_jsonable_python(found.value, by_alias=True)
    return list(marks_of(course.shape.root, given, due, found.confidence))
