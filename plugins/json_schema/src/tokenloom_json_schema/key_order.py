"""Keys in any order. The engine lets an object's members repeat freely, and the guard counts them.

The engine gets the declared names as `patternProperties`, so it needs to know nothing of this, and
the grammar grows only with their number. `x-names` lists the names that each pattern stands for, which lets
an engine indent the object. The guard masks the tokens that would repeat a key or close the object early, so
no text is held back. In a tool call, or where a token goes wrong only after it has ended a key, such a token
is rejected once it is sampled.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tokenloom.kit import KeyOrder

from .patterns import NAMES, finder, one_of
from .rewriting import Rewriting, Schema, is_small
from .shapes import Term
from .walking import mapped

# llguidance compares each two patterns: 30 take it 3 ms, and 300 take 4 s.
MAX_VALUE_SCHEMAS = 40
# It gives up on comparing long ones, so their names are dealt out to several.
_PATTERN_CHARACTERS, _MOST_PARTS = 2000, 60

_Group = tuple[list[str], Any]
"""Names, and the schema of their values."""

_COUNTED_BY_GUARD = ("properties", "required", "minProperties", "maxProperties")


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
        new = mapped(schema, copy)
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
    alike: dict[object, _Group] = {}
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
    pools = [[group] for group in groups[:MAX_VALUE_SCHEMAS]]
    if len(groups) > MAX_VALUE_SCHEMAS:
        loosen()
        by_type = defaultdict(list)
        for names, value in groups[MAX_VALUE_SCHEMAS:]:
            by_type[str(value.get("type", "enum" in value))].append((names, value))
        pools += by_type.values()
    if len(pools) + len(patterns) > 1:
        size = max(_PATTERN_CHARACTERS, sum(map(len, schema["properties"])) // _MOST_PARTS)
        groups = [part for pool in pools for part in _parts(pool, size)]
    patterns |= {one_of(names): value for names, value in groups}
    kept = {keyword: value for keyword, value in schema.items() if keyword not in _COUNTED_BY_GUARD}
    added = {"properties": forbidden, "patternProperties": patterns, NAMES: [names for names, _ in groups]}
    return kept | {keyword: value for keyword, value in added.items() if value}


def _parts(pool: list[_Group], size: int) -> Iterator[_Group]:
    """The pool's names in runs of about `size` characters, each with a schema for all its values."""
    runs: dict[int, tuple[list[str], dict[int, Any]]] = defaultdict(lambda: ([], {}))
    written = 0
    for names, value in pool:
        for name in names:
            run, values = runs[written // size]
            run.append(name)
            values[id(value)], written = value, written + len(name)
    for run, values in runs.values():
        first, *others = values.values()
        yield run, {"anyOf": [first, *others]} if others else first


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
