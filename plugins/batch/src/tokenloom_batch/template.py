"""A prompt made of a row's fields, in which only the template can write a control token."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import tokenloom

from .rows import Row, is_absent

_NAME = r"\w(?:[\w .-]{0,200}\w)?"
_PLACE = re.compile(rf"(\\?)(\{{\{{ *({_NAME}) *\}}\}}|\{{ *({_NAME}) *\}})")
_JINJA = re.compile(r"\{%-? *(?:if|for|set)\b|\{\{ *\w[\w.]* *[|\[(]")
_MARKER = re.compile(r"<[^<>\s]{1,60}>|\[/?[A-Z_]{2,60}\]")


class Template:
    """`{name}` and `{{ name }}` stand for a field. Other braces, as in JSON, are text."""

    def __init__(self, source: str) -> None:
        if jinja := _JINJA.search(source):
            raise tokenloom.OptionError(f"template: it takes {{field}}, and no Jinja such as {jinja[0]!r}")
        self.literals, self.fields, offset = [""], [], 0
        for place in _PLACE.finditer(source):
            self.literals[-1] += source[offset : place.start()]
            offset = place.end()
            if place[1]:
                self.literals[-1] += place[2]
            else:
                self.fields.append(place[3] or place[4])
                self.literals.append("")
        self.literals[-1] += source[offset:]
        if not self.fields:
            raise tokenloom.OptionError("template: it names no field; write one as {name}")

    def uses(self, name: str) -> bool:
        return any(name in (field, field.partition(".")[0]) for field in self.fields)

    def parts(self, row: Row) -> list[str]:
        """The template's own text at the even places, and the row's at the odd ones."""
        parts = [self.literals[0]]
        for field, literal in zip(self.fields, self.literals[1:], strict=True):
            value = _look_up(row, field)
            parts += [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), literal]
        return parts


def _look_up(row: Row, field: str) -> Any:
    value: Any = row
    for key in [field] if field in row else field.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        if not isinstance(value, dict) or key not in value:
            known = list(value)[:50] if isinstance(value, dict) else []
            raise tokenloom.OptionError(f"template: {tokenloom.kit.unknown_name('field', key, known)}")
        value = value[key]
    if is_absent(value):
        raise tokenloom.OptionError(f"template: the field {field!r} is null")
    return value


class Speller:
    """Tokenizes a filled template for a model that gets it as it is, outside a chat."""

    def __init__(self, template: Template, model: tokenloom.Model) -> None:
        self._vocab = vocab = model.vocab
        self._n_ctx = model.n_ctx
        names = {vocab.pieces[token].decode(errors="replace") for token in vocab.control_tokens}
        # A marker such as <think> may be one token without being a control token.
        markers = {marker for literal in template.literals for marker in _MARKER.findall(literal)}
        names |= {marker for marker in markers if len(vocab.tokenize(marker)) == 1}
        longest_first = sorted(names - {""}, key=len, reverse=True)
        self._names = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def prompt(self, parts: list[str]) -> str | list[int]:
        text, vocab = "".join(parts), self._vocab
        cuts = dict(self._cuts(text, parts))
        if all(cuts.values()):
            return text
        vocab.refuse_far_too_long(text, self._n_ctx)
        tokens: list[int] = []
        for (start, trusted), (end, _) in pairwise([(0, True), *cuts.items(), (len(text), True)]):
            tokens += vocab.tokenize(text[start:end], prompt=trusted, special=trusted)
        if vocab.add_bos and vocab.bos is not None and tokens[:1] != [vocab.bos]:
            tokens.insert(0, vocab.bos)
        return tokens

    def _cuts(self, text: str, parts: list[str]) -> Iterator[tuple[int, bool]]:
        """Offsets before each name that the template wrote (True), and inside each other one.

        A tokenizer that gets a name in two halves cannot make it one token.
        """
        own = list(pairwise([0, *accumulate(map(len, parts))]))[::2]
        offset = 0
        while found := self._names.search(text, offset):
            start, end = found.span()
            trusted = any(first <= start and end <= last for first, last in own)
            yield start + (not trusted and end - start > 1), trusted
            offset = end if trusted else start + 1
