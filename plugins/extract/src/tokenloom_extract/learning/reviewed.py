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

from ..page.layout import Span
from ..page.source import Source
from ..shapes import NUMBER_KINDS, Node, Path
from .fields import key_of

_SPANS = TypeAdapter(dict[str, Span])
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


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


def digest_of(reviewed: Iterable[Any]) -> str:
    """It tells whether something was learned from just these."""
    digest = hashlib.sha256()
    for each in reviewed:
        _, source, data, spans = each if isinstance(each, Reviewed) else next(reviewed_from([each]))
        name = source.text if isinstance(source, Document) else source
        digest.update(json.dumps([name, data, spans], default=str).encode())
    return digest.hexdigest()[:16]


def tidied(node: Node, data: Any, source: Source, conventions: Conventions, path: Path = ()) -> Any:
    """JSON data. A date or a number may be spelled as in the text, and what is left out is absent."""
    if data is None or data != data or (isinstance(data, str) and not data.strip()):
        return None
    if node.members:
        if not isinstance(data, dict):
            raise _refusal(path, f"expected the fields {', '.join(node.members)}", data)
        for name in data.keys() - node.members.keys():
            raise _refusal(path, tokenloom.unknown_name("field", name, node.members))
        return {
            name: tidied(each, data.get(name), source, conventions, (*path, name))
            for name, each in node.members.items()
        }
    if node.item:
        if not isinstance(data, list):
            raise _refusal(path, "expected a list", data)
        items = (tidied(node.item, each, source, conventions, (*path, at)) for at, each in enumerate(data))
        return [each for each in items if each is not None]
    if isinstance(data, dict | list):
        raise _refusal(path, "expected a single value", data)
    if node.kind in ("label", "boolean"):
        return _label(node, data, path)
    if node.is_parsed:
        return _figure(node, data, source, conventions, path)
    return str(data) if node.kind == "string" else data


def _label(node: Node, data: Any, path: Path) -> Any:
    choices = node.labels or _TRUTHS
    text = str(data).strip()
    alike = [value for name, value in choices.items() if name.casefold() == text.casefold()]
    if text not in choices and len(alike) != 1:
        raise _refusal(path, f"expected one of {', '.join(choices)}", data)
    return choices[text] if text in choices else alike[0]


def _figure(node: Node, data: Any, source: Source, conventions: Conventions, path: Path) -> Any:
    if node.kind in NUMBER_KINDS and type(data) in (int, float):
        return data
    text, mentions = " ".join(str(data).split()), source.values.find(node.kind)
    if any(
        key_of(node, text) == key_of(node, value)
        for each in mentions
        for value in each[2:4]
        if value is not None
    ):
        return text
    spelled = [each for each in mentions if source.layout.phrase(each[:2]) == text]
    if not spelled and node.kind in NUMBER_KINDS and key_of(node, text) != text.casefold():
        return text
    if not (found := spelled or Values(text, conventions).find(node.kind)):
        raise _refusal(path, f"expected a {node.kind.replace('integer', 'whole number')}", data)
    mention = max(found, key=lambda each: each.end - each.start)
    if mention.rival is not None and mention.option:
        raise _refusal(
            path, f"{text!r} may be {mention.value} or {mention.rival}: write it so, or set {mention.option}"
        )
    return mention.value


def _refusal(path: Path, reason: str, *data: Any) -> tokenloom.OptionError:
    got = f" (got {data[0]!r:.80})" if data else ""
    return tokenloom.OptionError(f"{tokenloom.json_pointer(path) or 'its values'}: {reason}{got}")
