"""Follows JSON text through a schema, token by token."""

from __future__ import annotations

import json
import math
from collections.abc import Collection
from functools import lru_cache, partial
from itertools import compress
from typing import Any, NamedTuple

from tokenloom.kit import common_prefix

from .contents import Contents
from .cursor import CLOSES, GOES_ON, LEVEL, Cursor, Frame, KeyRefusal, Refusal
from .keys import Declared, Keys, MayBegin, spelt
from .outlines import MAX_OUTLINE, after_key, after_member
from .rewriting import Rewriting
from .scanner import PartialJsonError, ScanState, scan_json
from .shapes import NOTHING, Shape, Term, identity

MAX_DEPTH = 500

_NEAR_LEVELS = (1 << 8 * LEVEL) - 1
_decode = json.JSONDecoder().raw_decode
_TOO_DEEP = "type", f"it is nested deeper than the limit of {MAX_DEPTH}"
_NO_ROOM = "maxProperties", "the room that is left is for required keys"
_TOO_FEW_KEYS = "minProperties", "the object needs more keys"
_NO_SUCH_KEY = "properties", "no key that is left starts this way"
_REPEATED_ITEM = "uniqueItems", "the item is already in the array"
_UNREADABLE = "type", "the value cannot be read as JSON"


class KeyRules(NamedTuple):
    """What a reader needs in order to keep count of keys, where the engine does not."""

    terms: Collection[Term]
    may_begin: MayBegin
    blank_closes: bool
    """Whether the layout has a blank after a value only on the way to the closing bracket."""
    steers: bool
    """Whether only a few undeclared keys may come while a required one is missing."""


class _Opening(NamedTuple):
    holds: bool
    is_simple: bool
    """Whether it has one shape, of which the engine knows all."""
    traits: tuple[str, bool, bool, tuple[Shape, ...], tuple[Keys, ...]] | None
    """A frame's fields from `kind` to `keys`. None if no such value can stand here."""


@lru_cache(8192)
def _parts(state: ScanState, data: bytes) -> tuple[list[tuple[str, bytes]], ScanState | None]:
    """The same few tokens make the structure of every output. There is no state if `data` is not JSON."""
    parts, state, end = scan_json(data.decode("latin-1"), state, max_depth=MAX_DEPTH)
    if end < len(data) and not (state.is_done and data[end:].isspace()):
        return [], None
    pieces = [(kind, data[start:stop]) for kind, start, stop in parts]
    return [*pieces, ("space", data[end:])] if data[end:] else pieces, state


def _refused(keys: tuple[Keys, ...], parent: Frame) -> int:
    own = CLOSES | GOES_ON if keys else 0
    for each in keys:
        own &= ~(CLOSES * each.may_close | GOES_ON * bool(each.free or not each.is_listed))
    return own if own & CLOSES else own | parent.refuses << LEVEL & _NEAR_LEVELS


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
        self._watched = set(rewriting.shapes) if everything else rewriting.around(self._loose)
        self._followed = rewriting.around(keys.terms) | self._watched if keys else self._watched
        self._unchecked = {(), *rewriting.shapes} - self._loose
        self._openings: dict[tuple[tuple[Term, ...], str, bool], _Opening] = {}
        self.first = Cursor(Frame(expected=(rewriting.root,)))

    def with_unmasked(self, terms: Collection[Term]) -> Reader:
        """One that also checks the values of these terms."""
        return Reader(self._rewriting, self._rules, unmasked=terms)

    def without_steering(self) -> Reader:
        """One for a guard that narrows no mask, and could find a declared key only by trial."""
        return Reader(self._rewriting, self._rules and self._rules._replace(steers=False))

    def is_open(self, cursor: Cursor) -> bool:
        return cursor.frame.depth > 0

    def held_from(self, cursor: Cursor) -> int | None:
        frame = cursor.frame
        if frame.held_from is None and cursor.scalar and not self._loose.isdisjoint(frame.expected):
            return cursor.start
        return frame.held_from

    def finish(self, cursor: Cursor) -> None:
        """A number at the root has no mark to close it."""
        if cursor.scalar:
            self._add(cursor.frame, _value(cursor.frame, cursor.scalar, cursor.start), cursor.start)

    def feed(self, cursor: Cursor, data: bytes, index: int) -> Cursor:
        """Reads the token at `index`, or raises `Refusal`."""
        frame, state, scalar, start, outline, _ = cursor
        if state.cut == '"' and 34 not in data and 92 not in data:
            scalar += data
        else:
            try:
                parts, after = _parts(state, data)
            except PartialJsonError:
                raise Refusal(frame, index, _TOO_DEEP) from None
            if after is None:
                raise Refusal(frame, start if scalar else index, _UNREADABLE)
            state = after
            for kind, text in parts:
                if kind in ("key", "value", "cut"):
                    scalar, start = scalar + text, start if scalar else index
                    if kind == "cut":
                        break
                    text, scalar = scalar, b""
                outline += text
                if kind == "key":
                    frame = self._with_key(frame, text, start)
                    if frame.mark and frame.is_unordered:
                        outline = outline[: frame.mark] + after_key(frame, self._rewriting.slots)
                elif kind == "value":
                    frame = self._add(frame, _value(frame, text, start), start)
                elif kind in ("}", "]"):
                    frame = self._close(frame)
                elif kind == ",":
                    self._check_room(frame, index)
                elif kind in ("{", "["):
                    frame = self._open(frame, "object" if kind == "{" else "array", index, len(outline))
                elif kind == "blank" and frame.refuses & CLOSES and self._rules and self._rules.blank_closes:
                    raise _too_early(frame)
                if frame.mark and kind in ("value", "}", "]"):
                    outline = outline[: frame.mark] + after_member(frame)
            outline = outline[:MAX_OUTLINE]
        if scalar and state.due == "key":
            if not (frame.takes_any_key or any(keys.may_begin(scalar) for keys in frame.keys)):
                raise KeyRefusal(frame, start, _NO_SUCH_KEY)
        elif (frame.unique or frame.strict) and frame.expected and scalar[:1] == b'"' and 92 not in scalar:
            self._check_listed(frame, scalar, start)
        return Cursor(frame, state, scalar, start, outline, data)

    def forced(self, cursor: Cursor) -> bytes:
        """What must come next in a key, since the keys that go another way are used."""
        every, start = cursor.frame.keys, cursor.scalar
        if not (start and cursor.state.due == "key" and all(keys.is_listed for keys in every)):
            return b""
        # The closing quote shares its token with what follows.
        rests = [text[len(start) : -1] for keys in every for text in keys.first_and_last(start)]
        return rests[0][: common_prefix(min(rests), max(rests))] if rests else b""

    def next_key(self, cursor: Cursor) -> bytes:
        """The rest of the key that the schema lists next, of those that the open key may become."""
        keys, start = cursor.frame.keys, cursor.scalar
        return keys[0].next_listed(start) if keys and start and cursor.state.due == "key" else b""

    def refuses_empty_object(self, frame: Frame) -> bool:
        traits = self._opening(frame.expected, "object", frame.strict).traits
        return bool(traits and traits[-1] and not any(keys.may_close for keys in traits[-1]))

    def _opening(self, expected: tuple[Term, ...], kind: str, in_strict: bool) -> _Opening:
        if (opening := self._openings.get((expected, kind, in_strict))) is not None:
            return opening
        terms, rules = [term for term in dict.fromkeys(expected) if NOTHING[0] not in term], self._rules
        known = self._rewriting.shapes
        shapes = tuple(shape for term in terms for shape in known.get(term, ()) if shape.kind == kind)
        checked = in_strict or len(shapes) > 1 or not self._unchecked.issuperset(expected)
        is_simple = not checked and len(shapes) == 1 and shapes[0].values is None
        # Counting keys leads to no dead end, so that alone holds nothing back from the stream.
        holds = not self._loose.isdisjoint(expected)
        if self._followed.isdisjoint(terms) or not all(term in known for term in terms):
            opening = _Opening(holds, is_simple, (kind, False, False, shapes if is_simple else (), ()))
        else:
            written = self._rewriting.objects
            keys = [
                Keys(Declared(shape, written.get(id(shape), {}), rules.may_begin, rules.steers))
                for shape in shapes
                if rules and kind == "object"
            ]
            holds |= len(shapes) > 1 and not self._watched.isdisjoint(terms)
            is_unordered = rules is not None and terms[0] in rules.terms
            traits = kind, checked, is_unordered, shapes, tuple(keys)
            opening = _Opening(holds, is_simple, traits if shapes else None)
        return self._openings.setdefault((expected, kind, in_strict), opening)

    def _open(self, parent: Frame, kind: str, index: int, outlined: int) -> Frame:
        holds, is_simple, traits = self._opening(parent.expected, kind, parent.strict)
        if traits is None:
            raise Refusal(parent, index, ("type", f"an {kind} cannot stand here"))
        *_, shapes, keys = traits
        held_from = index if parent.held_from is None and holds else parent.held_from
        # The byte after the bracket is kept too, since it tells the layouts apart.
        place = parent, index, held_from, parent.depth + 1, outlined + 1 if is_simple else 0
        expected = tuple([shape.item(0) for shape in shapes]) if kind == "array" else ()
        return Frame(*place, *traits, _refused(keys, parent), Contents(), None, expected)

    def _close(self, frame: Frame) -> Frame:
        assert frame.parent is not None
        if frame.refuses & CLOSES:
            raise _too_early(frame)
        pairs = frame.content.pairs()
        value = dict(pairs) if frame.kind == "object" else [item for _, item in pairs]
        return self._add(frame.parent, value, frame.start, frame.strict)

    def _check_room(self, frame: Frame, index: int) -> None:
        if frame.refuses & GOES_ON:
            raise KeyRefusal(frame, index, _NO_SUCH_KEY)
        if frame.strict and all(len(frame.content) >= shape.most for shape in frame.shapes):
            keyword = "maxItems" if frame.kind == "array" else "maxProperties"
            raise Refusal(frame, frame.start, (keyword, "there is no room for more"))

    def _with_key(self, frame: Frame, text: bytes, start: int) -> Frame:
        assert frame.parent is not None
        name, shapes, keys = _value(frame, text, start), frame.shapes, frame.keys
        if name in frame.content:
            raise KeyRefusal(frame, start, ("properties", f"the key {name!r:.60} is repeated"))
        if 92 in text:
            text = spelt(name)
            if any(0xD800 <= ord(character) < 0xE000 for character in name):
                raise Refusal(frame, start, ("type", "half of a surrogate pair is not text"))
        if keys:
            if not (keys := tuple([after for each in keys if (after := each.after(name))])):
                raise KeyRefusal(frame, start, _NO_ROOM)
            shapes = tuple([each.declared.shape for each in keys])
        if frame.strict:
            named = [self._rewriting.validators.accepts(shape.names, name) for shape in shapes]
            fits = [ok and NOTHING[0] not in s.member(name) for ok, s in zip(named, shapes, strict=True)]
            if not any(fits):
                keyword = "additionalProperties" if any(named) else "propertyNames"
                raise Refusal(frame, start, (keyword, f"the key {name!r:.60} is not allowed"))
            shapes, keys = tuple(compress(shapes, fits)), tuple(compress(keys, fits))
        frame.content.note_spelling(text)
        expected = tuple([shape.member(name) for shape in shapes])
        return Frame(*frame[:8], shapes, keys, _refused(keys, frame.parent), frame.content, name, expected)

    def _add(self, frame: Frame, value: Any, start: int, was_strict: bool = False) -> Frame:
        """Puts a finished value into its frame, and drops the shapes that it breaks."""
        parent, (kind, strict, _, shapes, keys, refuses, content, key, expected, _) = frame.parent, frame[5:]
        if expected and (was_strict or strict or parent is None or not self._unchecked.issuperset(expected)):
            validators = self._rewriting.validators
            verdicts = {term: validators.accepts(term, value) for term in set(expected)}
            if not any(fits := list(map(verdicts.get, expected))):
                raise Refusal(frame, start, partial(validators.complaint, expected[0], value))
            if parent and not all(fits):
                shapes, keys = tuple(compress(shapes, fits)), tuple(compress(keys, fits))
                refuses = _refused(keys, parent)
        if kind != "array":
            content = Contents(content, value, key) if parent else content
            return Frame(*frame[:8], shapes, keys, refuses, content)
        if unique := any(shape.unique for shape in shapes):
            item = identity(value)
            if item in content and not (shapes := tuple(s for s in shapes if not s.unique)):
                raise Refusal(frame, start, _REPEATED_ITEM)
        content = Contents(content, value, item) if unique else Contents(content, value)
        expected = tuple([shape.item(len(content)) for shape in shapes])
        return Frame(*frame[:8], shapes, (), refuses, content, None, expected, unique)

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


def _value(frame: Frame, text: bytes, start: int) -> Any:
    try:
        value = text[1:-1].decode() if text[0] == 34 and 92 not in text else _decode(text.decode())[0]
    except ValueError:
        raise Refusal(frame, start, _UNREADABLE) from None
    if value in (math.inf, -math.inf):
        raise Refusal(frame, start, ("type", "the number is too large for a double"))
    return value


def _too_early(frame: Frame) -> KeyRefusal:
    missing = frame.keys[-1].missing()
    cause = ("required", f"{missing[0]!r:.60} is missing") if missing else _TOO_FEW_KEYS
    return KeyRefusal(frame, frame.start, cause)
