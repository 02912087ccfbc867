"""Writes a schema again with only the keywords that engines take, and notes what that leaves out."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from tokenloom import GrammarError

from .algebra import Algebra
from .intent import GENERATING, declared_only
from .liveness import derivable
from .nodes import Document, Node, closure
from .patterns import Pattern, finder
from .shapes import BARE, COUNTED, KINDS, NOTHING, Not, Origin, Shape, Term, both
from .validators import Validators

Schema = dict[str, Any]

# Engines' masks for the other formats admit some invalid strings, such as the 29th of any February.
_EXACT_FORMATS = ("uuid", "ipv4")
_MAX_INLINE_DEPTH = 16
_MAX_REPEATED_VALUES = 8


class Rewriting:
    """`schema` admits every valid value. It admits others only at the terms in `loose`."""

    def __init__(self, schema: Any) -> None:
        self.document = Document(schema)
        self.validators = Validators()
        self.root: Term = (self.document.root,)
        self._algebra = Algebra(len(self.document.nodes), self.validators)
        self._is_generating = isinstance(schema, dict) and schema.get(GENERATING) is True
        self._impossible: set[Term] = set()
        self._write()
        if impossible := self.slots.keys() - derivable(self._needs):
            if self.root in impossible:
                raise unsatisfiable(self.root, lambda term: next(self._lacking(term, impossible), None))
            # Left in, they would let a model start on something that it can never finish.
            self._impossible = impossible
            self._write()
        if isinstance(schema, dict) and "x-guidance" in schema:
            self.schema["x-guidance"] = schema["x-guidance"]

    def loosen(self, term: Term, *keywords: str, value: Any = None) -> None:
        """Hands to the guard those keywords of the term's schemas, or only the ones with that value."""
        origins = self.loose.setdefault(term, set())
        origins.update(part.origin for part in term if isinstance(part, Not))
        for keyword in keywords:
            if (term, keyword) not in self._not_loosened:
                self._not_loosened[term, keyword] = _origins_by_value(term, keyword)
            left = self._not_loosened[term, keyword]
            for each in list(left) if value is None else [value]:
                origins.update(left.pop(each, ()))

    def around(self, terms: Iterable[Term]) -> set[Term]:
        """These terms, and those whose values hold one of theirs."""
        queue = list(terms)
        found = set(queue)
        for term in queue:
            queue += (new := set(self._parents[term]) - found)
            found |= new
        return found

    def _write(self) -> None:
        self.shapes: dict[Term, list[Shape]] = {}
        self.loose: dict[Term, set[Origin]] = {}
        self._not_loosened: dict[tuple[Term, str], dict[Any, list[Origin]]] = {}
        self.owners: list[tuple[Schema, Term]] = []
        """Each written schema that has constraints, with the term that it stands for."""
        self.objects: dict[int, Schema] = {}
        """What was written for each shape of an object, by its id."""
        self._parents: dict[Term, list[Term]] = {self.root: []}
        self.slots: dict[Term, Schema] = {self.root: {}}
        """What was written for each term."""
        self._needs: list[tuple[Term, list[Term]]] = []
        self._queue = [(self.root, 1)]
        for self._term, self._depth in self._queue:  # noqa: B020
            self.slots[self._term].update(self._union(self._algebra.shapes(self._term)))
        definitions: Schema = {}
        for term, depth in self._queue:
            slot, shared = self.slots[term], len(self._parents[term]) > (term != self.root)
            if (shared or depth % _MAX_INLINE_DEPTH == 0) and not is_small(slot):
                name = f"{_label(term)}-{len(definitions)}"
                definitions[name] = body = slot.copy()
                self.owners.append((body, term))
                slot.clear()
                slot["$ref"] = f"#/$defs/{name}"
            else:
                self.owners.append((slot, term))
        self.schema = self.slots[self.root]
        if definitions:
            self.schema = self.schema | {"$defs": definitions}
            self.owners.append((self.schema, self.root))

    def _slot(self, term: Term) -> Schema | bool:
        """The schema for a value inside the present one. It is filled when its turn comes."""
        if term not in self.slots:
            if term in self._impossible or not self._algebra.shapes(term):
                return False
            self.slots[term], self._parents[term] = {}, []
            self._queue.append((term, self._depth + 1))
        self._parents[term].append(self._term)
        return self.slots[term]

    def _union(self, shapes: list[Shape]) -> Schema:
        term = self._term
        self.shapes[term] = shapes = declared_only(shapes, term) if self._is_generating else shapes
        bare = [shape.kind for shape in shapes if shape == BARE[shape.kind]]
        values: dict[Hashable, Any] = {}
        options = []
        for shape in shapes:
            if shape.kind in bare or shape.values is not None:
                self._needs.append((term, []))
                values.update({} if shape.kind in bare else shape.values or {})
            elif (option := self._constraints(shape)) is not None:
                options.append(option)
                if shape.loose:
                    self.loose.setdefault(term, set()).update(shape.loose)
        if values:
            options.append({"enum": list(values.values())})
        if bare := list(dict.fromkeys(bare)):
            options.append({} if len(bare) == len(KINDS) else {"type": bare if bare[1:] else bare[0]})
        if len(options) == 1:
            return options[0]
        self.owners += [(option, term) for option in options]
        return {"anyOf": options}

    def _constraints(self, shape: Shape) -> Schema | None:
        schema: Schema = {"type": "integer" if shape.integer else shape.kind}
        counts: tuple[int, float] | None = shape.least, shape.most
        if shape.kind == "object":
            counts = self._object(shape, schema)
            self.objects[id(shape)] = schema if counts else {"additionalProperties": False}
        elif shape.kind == "array":
            counts = self._array(shape, schema)
        elif shape.kind == "string":
            self._string(shape, schema)
        elif shape.kind == "number":
            (low, excluded), (high, included) = shape.low, shape.high
            if low != -math.inf:
                schema["exclusiveMinimum" if excluded else "minimum"] = low
            if high != math.inf:
                schema["maximum" if included else "exclusiveMaximum"] = high
            self._each(schema, "multipleOf", shape.divisors)
        if counts is None or counts[0] > counts[1]:
            return None
        if counts[0]:
            schema[f"min{COUNTED[shape.kind]}"] = counts[0]
        if counts[1] != math.inf:
            schema[f"max{COUNTED[shape.kind]}"] = counts[1]
        self._needs.append((self._term, shape.needs))
        return schema

    def _each(self, schema: Schema, keyword: str, values: tuple[Any, ...]) -> None:
        for value in values:
            if keyword in schema:
                schema.setdefault("allOf", []).append(extra := {keyword: value})
                self.owners.append((extra, self._term))
            else:
                schema[keyword] = value

    def _string(self, shape: Shape, schema: Schema) -> None:
        self._each(schema, "pattern", tuple(pattern.for_mask for pattern in shape.patterns))
        self._each(schema, "format", shape.formats)
        for pattern in shape.patterns:
            if not pattern.is_regular:
                self.loosen(self._term, "pattern", value=pattern.for_mask)
        for name in shape.formats:
            if name not in _EXACT_FORMATS:
                self.loosen(self._term, "format", value=name)

    def _array(self, shape: Shape, schema: Schema) -> tuple[int, float]:
        *first, rest = slots = [self._slot(term) for term in (*shape.prefix, shape.items or ())]
        most = min(shape.most, next((i for i, slot in enumerate(slots) if slot is False), math.inf))
        if first := first[: int(min(most, len(first)))]:
            schema["prefixItems"] = first
        if shape.items is not None and most > len(first):
            schema["items"] = rest
        if shape.unique and not shape.prefix:
            options = self._algebra.shapes(shape.items or ())
            if all(option.values is not None for option in options):
                most = min(most, len({key for option in options for key in option.values or ()}))
        return shape.least, most

    def _object(self, shape: Shape, schema: Schema) -> tuple[int, float] | None:
        members = {name: shape.member(name) for name in (*shape.order, *shape.required, *shape.members)}
        patterns, rest = self._undeclared(shape, members) if shape.others else ({}, ())
        if shape.names:
            patterns, rest = self._restrict_names(shape, members, patterns, rest)
        properties = {name: self._slot(term) for name, term in members.items()}
        if any(properties[name] is False for name in shape.required):
            return None
        others = self._slot(rest) if rest else True
        by_pattern = {pattern: self._slot(term) for pattern, term in patterns.items()}
        closed = others is False and all(slot is False for slot in by_pattern.values())
        if closed:
            properties, by_pattern = {key: slot for key, slot in properties.items() if slot is not False}, {}
        written = {
            "properties": properties,
            "patternProperties": by_pattern,
            "required": list(shape.required),
        }
        schema.update((keyword, value) for keyword, value in written.items() if value)
        if others is not True or any(each.rest is not None for each in shape.others):
            schema["additionalProperties"] = others
        room = len(properties) if closed else math.inf
        if shape.least > room:
            return None
        if shape.least > len(shape.required) + 1 and not closed:
            # A mask counts a repeated key twice.
            self.loosen(self._term, "minProperties")
        return shape.least * (
            shape.least > len(shape.required)
        ), shape.most if shape.most < room else math.inf

    def _undeclared(self, shape: Shape, members: dict[str, Term]) -> tuple[dict[str, Term], Term]:
        """The terms for undeclared keys: by pattern, and for the rest."""
        rest: Term = reduce(both, [others.rest or () for others in shape.others])
        patterns = list(dict.fromkeys(pattern for others in shape.others for pattern, _ in others.patterns))
        terms = dict[str, Term]()
        exact = True
        for pattern in patterns:
            term: Term = ()
            for others in shape.others:
                if (own := dict(others.patterns).get(pattern)) is not None or not others.patterns:
                    term = both(term, (others.rest or ()) if own is None else own)
                else:
                    exact = exact and not others.rest
            # Engines apply a pattern to declared names too, which another schema's rest must not reach.
            for name in filter(finder(pattern.exact), members):
                if not set(term) <= set(members[name]):
                    term, exact = tuple(part for part in term if part in members[name]), False
            terms[pattern.for_mask] = term
        if len(terms) < len(patterns) or not all(pattern.is_regular for pattern in patterns):
            terms, rest, exact = {}, (), False
        if not exact:
            self.loosen(self._term, "patternProperties", "additionalProperties", "unevaluatedProperties")
        by_term = defaultdict(list)
        for text, term in terms.items():
            by_term[term].append(text)
        return {either(texts): term for term, texts in by_term.items()}, rest

    def _restrict_names(
        self, shape: Shape, members: dict[str, Term], patterns: dict[str, Term], rest: Term
    ) -> tuple[dict[str, Term], Term]:
        members.update({name: NOTHING for name in members if not self.validators.accepts(shape.names, name)})
        options = [option for option in self._algebra.shapes(shape.names) if option.kind == "string"]
        if all(option.values is not None for option in options):
            for name in (name for option in options for name in (option.values or {}).values()):
                members.setdefault(name, shape.member(name))
            return {}, NOTHING
        if BARE["string"] in options or (rest == NOTHING and not patterns):
            return patterns, rest
        first = options[0].patterns[:1]
        if first and first[0].is_regular and not patterns and options == [Shape("string", patterns=first)]:
            matching = filter(finder(first[0].exact), members)
            if all(set(rest) <= set(members[name]) for name in matching):
                return {first[0].for_mask: rest}, NOTHING
        self.loosen(self._term, "propertyNames")
        return patterns, rest

    def _lacking(self, term: Term, impossible: set[Term]) -> Iterator[Term]:
        for shape in self._algebra.shapes(term):
            needs = (need for need in shape.needs if need != NOTHING)
            yield from (need for need in needs if need in impossible or not self._algebra.shapes(need))


def unsatisfiable(term: Term, cause_of: Callable[[Term], Term | None]) -> GrammarError:
    """Follows what is required down to where the trouble starts."""
    seen = set()
    while term not in seen and (cause := cause_of(term)) is not None:
        seen.add(term)
        term = cause
    reason = "a $ref cycle with no base: every value would hold another" if term in seen else "no value fits"
    return node_of(term).error(f"the schema is unsatisfiable: {reason}", unsatisfiable=True)


def rewritten(schema: Any) -> Rewriting:
    with reading():
        return Rewriting(schema)


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise GrammarError("the schema is nested too deeply", pointer="") from None
    except UnicodeEncodeError:
        raise GrammarError("invalid schema: it has half of a surrogate pair", pointer="") from None


def _origins_by_value(term: Term, keyword: str) -> dict[Any, list[Origin]]:
    """Made once, since each branch of a wide union asks."""
    found = defaultdict(list)
    for node in closure([part for part in term if isinstance(part, Node)]):
        if keyword in node.keywords:
            given = node.keywords[keyword]
            value = given.for_mask if isinstance(given, Pattern) else given
            found[value if isinstance(value, Hashable) else None].append((node, keyword))
    return found


def either(patterns: list[str]) -> str:
    return "|".join(f"(?:{pattern})" for pattern in patterns) if patterns[1:] else patterns[0]


def node_of(term: Term) -> Node:
    part = next((part for part in term if part is not NOTHING[0]), NOTHING[0])
    return part.node if isinstance(part, Not) else part


def _label(term: Term) -> str:
    words = [key for key in node_of(term).path if isinstance(key, str) and key.isascii() and key.isalnum()]
    return words[-1][:40] if words else "value"


def is_small(schema: Schema) -> bool:
    nesting = ("properties", "patternProperties", "additionalProperties", "items", "prefixItems", "anyOf")
    return schema.keys().isdisjoint(nesting) and len(schema.get("enum", ())) <= _MAX_REPEATED_VALUES
