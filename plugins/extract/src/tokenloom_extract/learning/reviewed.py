"""A reviewed document as a person gives it, checked and with its values in one spelling."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom_documents import Document
from tokenloom_values import Conventions, Values

from ..forms import Typing, dense, refusal
from ..page.layout import Span
from ..page.source import Source
from ..shapes import NUMBER_KINDS, Node
from .fields import key_of

_SPANS = TypeAdapter(dict[str, Span])


class Reviewed(NamedTuple):
    number: int
    source: Any
    data: Any
    spans: Mapping[str, Span]


def reviewed_from(given: Iterable[Any]) -> Iterator[Reviewed]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise tokenloom.OptionError("expected pairs of a text or a path and its values", option="reviewed")
    for number, each in enumerate(given):
        with about(number):
            if not isinstance(each, tuple | list) or len(each) not in (2, 3):
                raise tokenloom.OptionError(f"expected a text or a path and its values (got {each!r:.80})")
            try:
                data = to_jsonable_python(each[1], by_alias=True)
                spans = _SPANS.validate_python(each[2] or {} if len(each) > 2 else {})
            except ValueError as error:
                raise tokenloom.OptionError(f"{error!s:.300}") from None
        yield Reviewed(number, each[0], data, spans)


@contextmanager
def about(number: int) -> Iterator[None]:
    try:
        yield
    except tokenloom.Error as error:
        error.args = (f"reviewed document {number}: {error}",)
        raise


def digest_of(reviewed: Iterable[Reviewed]) -> str:
    """It tells whether something was learned from just these."""
    digest = hashlib.sha256()
    for _, source, data, spans in reviewed:
        name = source.text if isinstance(source, Document) else source
        digest.update(json.dumps([name, data, spans], default=str).encode())
    return digest.hexdigest()[:16]


def tidied(root: Node, data: Any, source: Source, conventions: Conventions) -> Any:
    """JSON data. A date or a number may be spelled as in the text, and what is left out is absent."""
    value = (reader := _Reviewing(conventions, source)).read(root, data)
    for pointer, reason in reader.reasons.items():
        raise tokenloom.OptionError(f"{pointer or 'its values'}: {reason}")
    return dense(root, value)


class _Reviewing(Typing):
    """Nobody is there to ask, and a figure is more often a value than a spelling."""

    def __init__(self, conventions: Conventions, source: Source) -> None:
        super().__init__(conventions)
        self._source = source

    def meant(self, node: Node, value: Any) -> Any:
        if not node.is_parsed or isinstance(value, dict | list):
            return super().meant(node, value)
        if node.kind in NUMBER_KINDS and type(value) in (int, float):
            return value
        text, mentions = " ".join(str(value).split()), self._source.values.find(node.kind)
        readings = (it for each in mentions for it in (each.value, each.rival) if it is not None)
        spelled = [each for each in mentions if self._source.layout.phrase((each.start, each.end)) == text]
        is_a_number = node.kind in NUMBER_KINDS and key_of(node, text) != text.casefold()
        if key_of(node, text) in (key_of(node, each) for each in readings) or (is_a_number and not spelled):
            return text
        if not (found := spelled or Values(text, self.conventions).find(node.kind)):
            raise ValueError(refusal(node, value))
        whole = max(found, key=lambda each: each.end - each.start)
        if whole.rival is not None and whole.option:
            both = f"{whole.value} or {whole.rival}"
            raise ValueError(f"{text!r} may be {both}: write it so, or set {whole.option}")
        return whole.value
