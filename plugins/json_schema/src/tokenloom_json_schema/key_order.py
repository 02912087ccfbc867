"""Keys in any order. The engine lets an object's members repeat freely, and the guard counts them.

The engine gets the declared names as `patternProperties`, so it needs to know nothing of this.
"""

import json
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tokenloom import KeyOrder

from .contents import Contents
from .patterns import finder, one_of
from .rewriting import Rewriting, Schema, is_small
from .shapes import Shape, Term

# llguidance compares each two patterns: 30 take it 3 ms, and 300 take 4 s.
MAX_VALUE_SCHEMAS = 40
# A model that was not told the keys makes up its own without end, and the object can never close.
MAX_EARLY_UNDECLARED_KEYS = 2

_COUNTED_BY_GUARD = ("properties", "required", "minProperties", "maxProperties")

MayBegin = Callable[[str, bytes], bool]
"""Whether a JSON string that starts with these bytes can still match this pattern."""


def is_unordered(schema: Schema, key_order: KeyOrder) -> bool:
    """For one object's schema: whether its keys have an order, and it is to be given up."""
    names = [name for name, value in schema.get("properties", {}).items() if value is not False]
    is_open = schema.get("additionalProperties") is not False or "patternProperties" in schema
    if key_order == "schema" or len(names) + is_open < 2:
        return False
    required = schema.get("required", ())
    return key_order == "any" or not isinstance(required, list) or any(name not in required for name in names)


def unordered_terms(rewriting: Rewriting, key_order: KeyOrder) -> set[Term]:
    """A union is unordered as a whole, so that the guard and the engine drop the same branches."""
    return {
        term
        for schema, term in rewriting.owners
        if is_unordered(schema, key_order) or (key_order == "any" and _lists_objects(schema))
    }


def unordered_schema(rewriting: Rewriting, terms: set[Term]) -> Schema:
    """A copy of the rewritten schema, in which those terms' objects take any members any number of times."""
    owners = {id(schema): term for schema, term in rewriting.owners if term in terms}

    def copy(schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        new = dict(schema)
        for keyword in ("properties", "patternProperties", "$defs"):
            if keyword in new:
                new[keyword] = {name: copy(child) for name, child in new[keyword].items()}
        for keyword in ("anyOf", "prefixItems"):
            if keyword in new:
                new[keyword] = list(map(copy, new[keyword]))
        for keyword in ("items", "additionalProperties"):
            if keyword in new:
                new[keyword] = copy(new[keyword])
        if (term := owners.get(id(schema))) is None:
            return new
        if _lists_objects(new):
            rewriting.loosen(term)
            return {"anyOf": list(map(_unordered_value, new.pop("enum"))), **new}
        return _with_names_as_patterns(new, partial(rewriting.loosen, term)) if "properties" in new else new

    written: Schema = copy(rewriting.schema)
    return written


def _with_names_as_patterns(schema: Schema, loosen: Callable[[], None]) -> Schema:
    patterns, forbidden = dict(schema.get("patternProperties", {})), {}
    alike: dict[object, tuple[list[str], Any]] = {}
    for name, value in schema["properties"].items():
        if value is False:
            forbidden[name] = False
        elif covering := [other for pattern, other in patterns.items() if finder(pattern)(name)]:
            # Patterns may not overlap, so the name goes by the wider one.
            if covering != [value]:
                loosen()
        else:
            key = json.dumps(value) if is_small(value) else id(value)
            alike.setdefault(key, ([], value))[0].append(name)
    groups = sorted(alike.values(), key=lambda group: -len(group[0]))
    if len(groups) > MAX_VALUE_SCHEMAS:
        loosen()
        by_type = defaultdict(list)
        for names, value in groups[MAX_VALUE_SCHEMAS:]:
            by_type[str(value.get("type", "enum" in value))].append((names, value))
        groups[MAX_VALUE_SCHEMAS:] = [
            ([name for names, _ in group for name in names], {"anyOf": [value for _, value in group]})
            for group in by_type.values()
        ]
    patterns |= {one_of(names): value for names, value in groups}
    kept = {keyword: value for keyword, value in schema.items() if keyword not in _COUNTED_BY_GUARD}
    return kept | {k: v for k, v in (("properties", forbidden), ("patternProperties", patterns)) if v}


def _lists_objects(schema: Schema) -> bool:
    return any(map(_has_order, schema.get("enum", ())))


def _has_order(value: Any) -> bool:
    if isinstance(value, dict):
        return len(value) > 1 or any(map(_has_order, value.values()))
    return isinstance(value, list) and any(map(_has_order, value))


def _unordered_value(value: Any) -> Schema:
    if not _has_order(value):
        return {"enum": [value]}
    if isinstance(value, list):
        items = list(map(_unordered_value, value))
        return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
    members = {name: _unordered_value(child) for name, child in value.items()}
    closed = {"type": "object", "properties": members, "additionalProperties": False}
    return _with_names_as_patterns(closed, lambda: None)


class Keys:
    """Which keys may still come in an object of one shape."""

    def __init__(self, shape: Shape, schema: Schema, may_begin: MayBegin, steers: bool) -> None:
        self._shape, self._may_begin = shape, may_begin
        self.names = [name for name, value in schema.get("properties", {}).items() if value is not False]
        self._spelt = sorted((spelt(name), name) for name in self.names)
        self._patterns = [p for p, value in schema.get("patternProperties", {}).items() if value is not False]
        self._is_open = schema.get("additionalProperties") is not False
        # A schema that speaks of undeclared keys wants them.
        is_silent = schema.keys().isdisjoint(("additionalProperties", "patternProperties"))
        self._declared = frozenset(self.names if steers and is_silent and shape.required else ())

    def takes_any_start(self, used: Contents) -> bool:
        return self._shape.most == math.inf and self._takes_undeclared(used)

    def missing(self, used: Contents) -> list[str]:
        return [name for name in self._shape.required if name not in used]

    def may_close(self, used: Contents) -> bool:
        return len(used) >= self._shape.least and not self.missing(used)

    def allows(self, used: Contents, name: str) -> bool:
        if self._only_missing(used):
            return name in self._shape.required
        return name in self._declared or not self._only_declared(used)

    def may_begin(self, used: Contents, start: bytes) -> bool:
        """Whether a key that is still free is spelt with this start, its opening quote included."""
        if self._only_missing(used):
            return any(spelt(name).startswith(start) for name in self.missing(used))
        if self._takes_undeclared(used):
            return True
        if any(name not in used for _, name in self._starting(start)):
            return True
        return any(len(start) < 2 or self._may_begin(pattern, start) for pattern in self._patterns)

    def next_listed(self, used: Contents, start: bytes) -> bytes:
        """What follows `start` in the first free key after the last one written, without its quote."""
        last = [name for name, _ in used.pairs()[-1:] if name in self.names]
        place = self.names.index(last[0]) if last else 0
        free = (spelt(name) for name in self.names[place:] + self.names[:place] if name not in used)
        return next((text[len(start) : -1] for text in free if text.startswith(start)), b"")

    def rests(self, used: Contents, start: bytes) -> list[bytes] | None:
        """What may follow `start` in a key. None if undeclared keys may."""
        if self._only_missing(used):
            texts = [text for text in map(spelt, self.missing(used)) if text.startswith(start)]
        elif self._takes_undeclared(used) or self._patterns:
            return None
        else:
            texts = [text for text, name in self._starting(start) if name not in used]
        return [text[len(start) :] for text in texts]

    def _starting(self, start: bytes) -> Iterator[tuple[bytes, str]]:
        for index in range(bisect_left(self._spelt, (start, "")), len(self._spelt)):
            if not self._spelt[index][0].startswith(start):
                return
            yield self._spelt[index]

    def _takes_undeclared(self, used: Contents) -> bool:
        return self._is_open and not self._only_declared(used)

    def _only_declared(self, used: Contents) -> bool:
        """Whether further undeclared keys must wait for the required ones."""
        if not self._declared or len(used) < MAX_EARLY_UNDECLARED_KEYS or not self.missing(used):
            return False
        return sum(name not in self._declared for name, _ in used.pairs()) >= MAX_EARLY_UNDECLARED_KEYS

    def _only_missing(self, used: Contents) -> bool:
        """Whether the room that is left is needed for required keys."""
        room = self._shape.most - len(used)
        return room <= len(self._shape.required) and room <= len(self.missing(used))


def spelt(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")
