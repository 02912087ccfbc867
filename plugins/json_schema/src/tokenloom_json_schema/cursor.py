"""Follows JSON text through a schema, token by token. The mask has already seen to its syntax.

Every state is immutable, so that copying or rolling back a matcher costs nothing.
"""

from __future__ import annotations

import copy
import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from tokenloom import json_pointer

from .contents import Contents
from .key_order import Keys, MayBegin, spelt
from .rewriting import Rewriting
from .shapes import NOTHING, Shape, Term, identity

MAX_DEPTH = 500

_STRING_BODY = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_WORD = re.compile(rb'[^\s,:\[\]{}"]*')
_decode = json.JSONDecoder().raw_decode


class Frame(NamedTuple):
    """An open object or array, or the document around the root value."""

    parent: Frame | None
    kind: str
    shapes: tuple[Shape, ...]
    """Those that it may still turn out to have. Empty where nothing inside needs following."""
    strict: bool
    """Whether the mask may admit members that none of the shapes does."""
    start: int
    """The index of the token that opened it."""
    held_from: int | None
    """The start of the outermost open value that is checked when it closes."""
    content: Contents
    key: str | None = None
    expected: tuple[Term, ...] = ()
    """What each of the shapes asks of the next value."""
    unique: bool = False
    """Whether it has items that may not be repeated."""
    depth: int = 0

    def pointer(self) -> str:
        """Of the value that is being written in it."""
        path: list[str | int] = []
        frame = self
        while frame.parent is not None:
            path += [len(frame.content)] if frame.kind == "array" else [frame.key] if frame.key else []
            frame = frame.parent
        return json_pointer(reversed(path))


class Cursor(NamedTuple):
    frame: Frame
    scalar: bytes = b""
    """The open key, string, number or literal."""
    start: int = 0
    escaped: bool = False
    after_value: bool = False

    @property
    def in_key(self) -> bool:
        return self.frame.kind == "object" and self.frame.key is None and not self.after_value


class Refusal(Exception):
    """The value begun at the token `start` is invalid. `cause` is a keyword and why, or asks a validator."""

    is_final = False
    """Whether the value has ended already, so that only a rewind can mend it."""

    def __init__(
        self, frame: Frame, start: int, cause: tuple[str, str] | Callable[[], tuple[str, str, str]]
    ) -> None:
        self.frame, self.start, self.cause = frame, start, cause

    def __str__(self) -> str:
        inner, keyword, words = self.cause() if callable(self.cause) else ("", *self.cause)
        return f"{keyword} at {self.frame.pointer() + inner or 'the root'}: {words}"


class KeyRefusal(Refusal):
    """A key is repeated or has no room, or an object closes without one."""


_TOO_FEW_KEYS = "minProperties", "the object needs more keys"
_REPEATED_ITEM = "uniqueItems", "the item is already in the array"


class KeyRules(NamedTuple):
    """What a reader needs in order to keep count of keys, where the engine does not."""

    terms: Collection[Term]
    may_begin: MayBegin
    blank_closes: bool
    """Whether the layout has a blank after a value only on the way to the closing bracket."""
    steers: bool
    """Whether only a few undeclared keys may come while a required one is missing."""


class Reader:
    def __init__(
        self,
        rewriting: Rewriting,
        keys: KeyRules | None = None,
        *,
        everything: bool = False,
        unmasked: Collection[Term] = (),
    ) -> None:
        self._rewriting, self._loose, self._rules = rewriting, {*rewriting.loose, *unmasked}, keys
        self._watched = rewriting.shapes.keys() if everything else rewriting.around(self._loose)
        self._followed = rewriting.around(keys.terms) | self._watched if keys else self._watched
        self._keys: dict[int, Keys] = {}
        self._accepts: Callable[[Term, Any], bool] = rewriting.validators.accepts
        self._checks_listed = True
        self.first = Cursor(Frame(None, "", (), False, 0, None, Contents(), expected=(rewriting.root,)))

    def with_unmasked(self, terms: Collection[Term]) -> Reader:
        """One that also checks the values of these terms."""
        return Reader(self._rewriting, self._rules, unmasked=terms)

    def without_steering(self) -> Reader:
        """One for a guard that narrows no mask, and could find a declared key only by trial."""
        twin = copy.copy(self)
        twin._rules, twin._keys = self._rules and self._rules._replace(steers=False), {}
        return twin

    def is_open(self, cursor: Cursor) -> bool:
        return cursor.frame.depth > 0

    def held_from(self, cursor: Cursor) -> int | None:
        frame = cursor.frame
        if frame.held_from is None and cursor.scalar and self._may_need_rewind(frame):
            return cursor.start
        return frame.held_from

    def finish(self, cursor: Cursor) -> None:
        """A number at the root has no mark to close it."""
        if cursor.scalar:
            self._close_scalar(cursor.frame, cursor.scalar, cursor.start)

    def feed(self, cursor: Cursor, data: bytes, index: int) -> Cursor:
        """Reads the token at `index`, or raises `Refusal`."""
        frame, scalar, start, escaped, after_value = cursor
        if scalar[:1] == b'"' and not (escaped or 34 in data or 92 in data):
            self._check_start(frame, scalar := scalar + data, start)
            return Cursor(frame, scalar, start)
        offset = 0
        while offset < len(data):
            if scalar:
                quoted = scalar[0] == 34
                end = (_STRING_BODY if quoted else _WORD).match(data, offset + escaped).end()  # type: ignore[union-attr]
                escaped = quoted and data[end:] == b"\\"
                if escaped or end == len(data):
                    scalar += data[offset:]
                    break
                after_value = frame.kind != "object" or frame.key is not None
                frame = self._close_scalar(frame, scalar + data[offset : end + quoted], start)
                scalar, offset = b"", end + quoted
                continue
            byte = data[offset]
            offset += 1
            if byte in b" \t\r\n:":
                if after_value and self._rules and self._rules.blank_closes:
                    self._check_close(frame)
                continue
            after_value = byte in b"}]"
            if byte in b"{[":
                frame = self._open(frame, "object" if byte == 123 else "array", index)
            elif after_value:
                assert frame.parent is not None
                self._check_close(frame)
                pairs = frame.content.pairs()
                value = dict(pairs) if frame.kind == "object" else [item for _, item in pairs]
                frame = self._add(frame.parent, value, frame.start, frame.strict)
            elif byte != 44:
                scalar, start = bytes([byte]), index
            elif self._rules and frame.kind == "object":
                self._check_start(frame, b'"', index)
            elif frame.strict and all(len(frame.content) >= shape.most for shape in frame.shapes):
                keyword = "maxItems" if frame.kind == "array" else "maxProperties"
                raise Refusal(frame, frame.start, (keyword, "there is no room for more"))
        if scalar[:1] == b'"':
            self._check_start(frame, scalar, start)
        return Cursor(frame, scalar, start, escaped, after_value)

    def key_rests(self, cursor: Cursor) -> list[bytes]:
        """Each way in which the open key may end, with its quote. Empty if they cannot be listed."""
        if not (self._rules and cursor.scalar and cursor.in_key):
            return []
        rests = [keys.rests(cursor.frame.content, cursor.scalar) for keys in self._keys_of(cursor.frame)]
        return [] if None in rests else [rest for each in rests for rest in each or ()]

    def forced(self, cursor: Cursor) -> bytes:
        """What must come next in a key, since the keys that go another way are used."""
        # The closing quote shares its token with what follows.
        if not (texts := [rest[:-1] for rest in self.key_rests(cursor)]):
            return b""
        return bytes(
            first
            for first, _ in takewhile(
                lambda pair: pair[0] == pair[1], zip(min(texts), max(texts), strict=False)
            )
        )

    def next_key(self, cursor: Cursor) -> bytes:
        """The rest of the key that the schema lists next, of those that the open key may become."""
        if not (self._rules and cursor.scalar and cursor.in_key and cursor.frame.shapes):
            return b""
        return next(self._keys_of(cursor.frame)).next_listed(cursor.frame.content, cursor.scalar)

    def limits_next_key(self, cursor: Cursor) -> bool:
        """Whether a key is due, and some keys may be ruled out before they end."""
        frame = cursor.frame
        is_due = frame.kind == "object" and frame.key is None and bool(frame.shapes)
        return is_due and not any(keys.takes_any_start(frame.content) for keys in self._keys_of(frame))

    def without_validation(self) -> Reader:
        """One that takes every value, for asking about keys alone."""
        twin = copy.copy(self)
        twin._accepts, twin._checks_listed = lambda term, value: True, False
        return twin

    def _keys_of(self, frame: Frame) -> Iterator[Keys]:
        assert self._rules is not None
        for shape in frame.shapes:
            if (keys := self._keys.get(id(shape))) is None:
                written = self._rewriting.objects.get(id(shape), {})
                keys = self._keys[id(shape)] = Keys(shape, written, self._rules.may_begin, self._rules.steers)
            yield keys

    def _check_close(self, frame: Frame) -> None:
        if self._rules and frame.kind == "object" and frame.shapes:
            for keys in self._keys_of(frame):
                if keys.may_close(frame.content):
                    return
            missing = keys.missing(frame.content)
            cause = ("required", f"{missing[0]!r:.60} is missing") if missing else _TOO_FEW_KEYS
            raise KeyRefusal(frame, frame.start, cause)

    def _check_start(self, frame: Frame, scalar: bytes, start: int) -> None:
        """Refuses the start of a key or string that has no valid end."""
        if frame.kind == "object" and frame.key is None:
            if self._rules and frame.shapes:
                for keys in self._keys_of(frame):
                    if keys.may_begin(frame.content, scalar):
                        return
                raise KeyRefusal(frame, start, ("properties", "no key that is left starts this way"))
        elif (
            (frame.unique or frame.strict) and frame.expected and self._checks_listed and b"\\" not in scalar
        ):
            self._check_listed(frame, scalar, start)

    def _is_checked(self, frame: Frame) -> bool:
        return frame.strict or any(
            t in self._loose or (t and t not in self._rewriting.shapes) for t in frame.expected
        )

    def _may_need_rewind(self, frame: Frame) -> bool:
        """Counting keys leads to no dead end, so that alone holds nothing back from the stream."""
        return any(term in self._loose for term in frame.expected)

    def _open(self, parent: Frame, kind: str, index: int) -> Frame:
        if parent.depth >= MAX_DEPTH:
            raise Refusal(parent, index, ("type", f"it is nested deeper than the limit of {MAX_DEPTH}"))
        terms = [term for term in dict.fromkeys(parent.expected) if NOTHING[0] not in term]
        shapes: tuple[Shape, ...] = ()
        known = self._rewriting.shapes
        if any(t in self._followed for t in terms) and all(t in known for t in terms):
            shapes = tuple(shape for term in terms for shape in known[term] if shape.kind == kind)
            if not shapes:
                raise Refusal(parent, index, ("type", f"an {kind} cannot stand here"))
        checked = self._is_checked(parent) or len(shapes) > 1
        holds = self._may_need_rewind(parent) or (len(shapes) > 1 and any(t in self._watched for t in terms))
        held_from = index if parent.held_from is None and holds else parent.held_from
        expected = tuple([shape.item(0) for shape in shapes]) if kind == "array" else ()
        strict = checked and bool(shapes)
        return Frame(
            parent, kind, shapes, strict, index, held_from, Contents(), None, expected, depth=parent.depth + 1
        )

    def _close_scalar(self, frame: Frame, text: bytes, start: int) -> Frame:
        try:
            value = _decode(text.decode())[0]
        except ValueError:
            raise Refusal(frame, start, ("type", "the value cannot be read as JSON")) from None
        if value in (math.inf, -math.inf):
            raise Refusal(frame, start, ("type", "the number is too large for a double"))
        if frame.kind != "object" or frame.key is not None:
            return self._add(frame, value, start, False)
        if value in frame.content:
            raise KeyRefusal(frame, start, ("properties", f"the key {value!r:.60} is repeated"))
        shapes = frame.shapes
        if not value.isascii() and any(0xD800 <= ord(character) < 0xE000 for character in value):
            raise Refusal(frame, start, ("type", "half of a surrogate pair is not text"))
        if self._rules and shapes:
            pairs = zip(shapes, self._keys_of(frame), strict=True)
            if not (shapes := tuple(shape for shape, keys in pairs if keys.allows(frame.content, value))):
                raise KeyRefusal(
                    frame, start, ("maxProperties", "the room that is left is for required keys")
                )
        if frame.strict:
            named = [shape for shape in shapes if self._accepts(shape.names, value)]
            shapes = tuple(shape for shape in named if NOTHING[0] not in shape.member(value))
            if not shapes:
                keyword = "additionalProperties" if named else "propertyNames"
                raise Refusal(frame, start, (keyword, f"the key {value!r:.60} is not allowed"))
        expected = tuple([shape.member(value) for shape in shapes])
        return Frame(frame.parent, "object", shapes, *frame[3:7], value, expected, *frame[9:])

    def _add(self, frame: Frame, value: Any, start: int, was_strict: bool) -> Frame:
        """Puts a finished value into its frame, and drops the shapes that it breaks."""
        shapes = frame.shapes
        if frame.expected and (was_strict or frame.parent is None or self._is_checked(frame)):
            fits = {term: self._accepts(term, value) for term in set(frame.expected)}
            if not any(fits.values()):
                raise Refusal(
                    frame, start, partial(self._rewriting.validators.complaint, frame.expected[0], value)
                )
            shapes = tuple(shape for shape, term in zip(shapes, frame.expected, strict=False) if fits[term])
        if frame.kind != "array":
            members = Contents(frame.content, value, frame.key) if frame.parent else frame.content
            return Frame(frame.parent, frame.kind, shapes, *frame[3:6], members, depth=frame.depth)
        if unique := any(shape.unique for shape in shapes):
            key = identity(value)
            if key in frame.content and not (shapes := tuple(s for s in shapes if not s.unique)):
                raise Refusal(frame, start, _REPEATED_ITEM)
        content = Contents(frame.content, value, key) if unique else Contents(frame.content, value)
        expected = tuple([shape.item(len(content)) for shape in shapes])
        return Frame(frame.parent, "array", shapes, *frame[3:6], content, None, expected, unique, frame.depth)

    def _check_listed(self, frame: Frame, scalar: bytes, start: int) -> None:
        """Of listed strings, one that is used or is another branch's is stopped at its first telling byte."""
        unique = frame.unique and all(shape.unique for shape in frame.shapes)
        for term in frame.expected:
            for shape in self._rewriting.shapes.get(term, [Shape("string")]):
                if shape.kind == "string":
                    begun = (word for word in shape.values or () if spelt(str(word)).startswith(scalar))
                    if shape.values is None or any(not unique or word not in frame.content for word in begun):
                        return
        raise Refusal(frame, start, _REPEATED_ITEM if unique else ("enum", "no listed value starts this way"))
