"""A schema as a union of shapes. A shape is the values of one JSON type that meet some constraints."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple, TypeVar

from .nodes import Node
from .patterns import Pattern, finder

T = TypeVar("T")

KINDS = ("object", "array", "string", "number", "boolean", "null")
COUNTED = {"object": "Properties", "array": "Items", "string": "Length"}

Origin = tuple[Node, str]
"""A keyword, by its node and name."""


class Not(NamedTuple):
    node: Node
    origin: Origin


Term = tuple[Node | Not, ...]
"""Schemas that a value must all meet. They are combined only on demand, which keeps recursion finite."""

_NEVER = Node(False, ())
_NEVER.keywords["enum"] = []
NOTHING: Term = (_NEVER,)


class Others(NamedTuple):
    """What one schema asks of the keys that it does not declare."""

    patterns: tuple[tuple[Pattern, Term], ...]
    rest: Term | None

    def term_for(self, name: str) -> Term:
        matched = [term for pattern, term in self.patterns if finder(pattern.exact)(name)]
        return reduce(both, matched) if matched else self.rest or ()


class Shape(NamedTuple):
    kind: str
    values: Mapping[Hashable, Any] | None = None
    """By `identity`, if only listed values fit."""
    integer: bool = False
    least: int = 0
    """Of characters, items or members."""
    most: float = math.inf
    low: tuple[float, bool] = (-math.inf, False)
    """The bound, and whether it is itself excluded."""
    high: tuple[float, bool] = (math.inf, True)
    """The bound, and whether it is itself included."""
    divisors: tuple[float, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    formats: tuple[str, ...] = ()
    prefix: tuple[Term, ...] = ()
    items: Term | None = None
    unique: bool = False
    members: Mapping[str, Term] = {}
    order: tuple[str, ...] = ()
    """The members that `properties` declares. The mask writes them first."""
    required: tuple[str, ...] = ()
    others: tuple[Others, ...] = ()
    names: Term = ()
    excluded: tuple[Not, ...] = ()
    """Schemas that are yet to be taken away."""
    loose: tuple[Origin, ...] = ()
    """Keywords that the fields above leave out, so that the shape holds too much."""

    def member(self, name: str) -> Term:
        if name in self.members:
            return self.members[name]
        return reduce(both, [others.term_for(name) for others in self.others]) if self.others else ()

    def item(self, index: int) -> Term:
        return self.prefix[index] if index < len(self.prefix) else self.items or ()

    @property
    def needs(self) -> list[Term]:
        """Of the members or items that every value has."""
        if self.kind == "array":
            return list(map(self.item, range(min(self.least, len(self.prefix) + 1))))
        return list(map(self.member, self.required))

    def loosened(self, origin: Origin) -> Shape:
        return self._replace(loose=both(self.loose, (origin,)))


BARE = {kind: Shape(kind) for kind in KINDS}
ANYTHING = list(BARE.values())
_KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def both(first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(first + second)) if first and second else first or second


def identity(value: Any) -> Hashable:
    """Equal for values that JSON Schema holds equal, such as 1 and 1.0 but not true."""
    if isinstance(value, dict):
        return frozenset((key, identity(child)) for key, child in value.items())
    if isinstance(value, list):
        return tuple(map(identity, value))
    return (bool, value) if isinstance(value, bool) else value


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "null")


def listing(values: Iterable[Any]) -> list[Shape]:
    by_kind: dict[str, dict[Hashable, Any]] = {}
    for value in values:
        by_kind.setdefault(kind_of(value), {})[identity(value)] = value
    return [Shape(kind, listed) for kind, listed in by_kind.items()]


def term_of(node: Node) -> Term:
    while len(node.keywords) == 1 and "$ref" in node.keywords:
        node = node.keywords["$ref"]
    return NOTHING if node.written is False else (node,) if node.keywords else ()


def own_shapes(node: Node) -> list[Shape]:
    """From the keywords that need no other schema for the same value."""
    keywords = node.keywords
    types = keywords.get("type", KINDS)
    shapes = []
    for name in [types] if isinstance(types, str) else dict.fromkeys(types):
        if name != "integer":
            shape = BARE[name] if len(keywords) == 1 and "type" in keywords else _shape(node, name)
        elif isinstance(types, str) or "number" not in types:
            shape = _shape(node, "number")._replace(integer=True)
        else:
            continue
        if shape is BARE[shape.kind] or is_possible(shape):
            shapes.append(shape)
    for keyword in ("enum", "const"):
        if keyword in keywords:
            listed = listing(keywords["enum"] if keyword == "enum" else [keywords["const"]])
            shapes = [met for a in listed for b in shapes if a.kind == b.kind and (met := meet(a, b))]
    return shapes


def _shape(node: Node, kind: str) -> Shape:
    get, fields = node.keywords.get, dict[str, Any]()
    if kind in COUNTED:
        fields = {"least": get(f"min{COUNTED[kind]}", 0), "most": get(f"max{COUNTED[kind]}", math.inf)}
    if kind == "number":
        fields["low"] = max((get("minimum", -math.inf), False), (get("exclusiveMinimum", -math.inf), True))
        fields["high"] = min((get("maximum", math.inf), True), (get("exclusiveMaximum", math.inf), False))
        fields = {name: bound for name, bound in fields.items() if abs(bound[0]) != math.inf}
        fields["divisors"] = (divisor,) if (divisor := get("multipleOf")) else ()
    elif kind == "string":
        fields["patterns"] = (pattern,) if (pattern := get("pattern")) else ()
        fields["formats"] = (name,) if (name := get("format")) else ()
    elif kind == "array":
        fields["prefix"] = tuple(map(term_of, get("prefixItems", ())))
        fields["items"] = term_of(items) if (items := get("items")) else None
        fields["unique"] = get("uniqueItems", False)
        fields["loose"] = tuple((node, key) for key in ("uniqueItems", "contains") if get(key))
        if get("contains"):
            fields["least"] = max(fields["least"], get("minContains", 1))
    elif kind == "object":
        members = {name: term_of(child) for name, child in get("properties", {}).items()}
        patterns = tuple((key, term_of(child)) for key, child in get("patternProperties", {}).items())
        if patterns:
            by_pattern = Others(patterns, None)
            members = {name: both(term, by_pattern.term_for(name)) for name, term in members.items()}
        if (rest := get("additionalProperties")) or patterns:
            fields["others"] = (Others(patterns, term_of(rest) if rest else None),)
        fields["names"] = term_of(names) if (names := get("propertyNames")) else ()
        fields.update(
            members=members, order=tuple(members), required=tuple(dict.fromkeys(get("required", ())))
        )
    return Shape(kind, **fields)


def is_possible(shape: Shape) -> bool:
    """False if the shape's own bounds leave no value."""
    if shape.kind != "number":
        return max(shape.least, len(shape.required)) <= shape.most
    (low, excluded), (high, included) = shape.low, shape.high
    if shape.integer and -math.inf < low <= high < math.inf:
        first = math.floor(low) + 1 if excluded else math.ceil(low)
        return first <= (math.floor(high) if included else math.ceil(high) - 1)
    return low < high or (low == high and included and not excluded)


def meet(a: Shape, b: Shape) -> Shape | None:
    """The values in two shapes of one kind. None if there are plainly none."""
    if a == BARE[a.kind] or b == BARE[a.kind]:
        return b if a == BARE[a.kind] else a
    values = a.values if b.values is None else b.values
    if a.values is not None and b.values is not None:
        values = {key: value for key, value in a.values.items() if key in b.values}
    integer = a.integer or b.integer
    if values is not None and integer:
        values, integer = {key: value for key, value in values.items() if value % 1 == 0}, False
    shape = Shape(
        a.kind,
        values,
        integer,
        max(a.least, b.least),
        min(a.most, b.most),
        max(a.low, b.low),
        min(a.high, b.high),
        both(a.divisors, b.divisors),
        both(a.patterns, b.patterns),
        both(a.formats, b.formats),
        tuple(both(a.item(index), b.item(index)) for index in range(max(len(a.prefix), len(b.prefix)))),
        None if a.items is None and b.items is None else both(a.items or (), b.items or ()),
        a.unique or b.unique,
        {name: both(a.member(name), b.member(name)) for name in {**a.members, **b.members}},
        both(a.order, b.order),
        both(a.required, b.required),
        both(a.others, b.others),
        both(a.names, b.names),
        both(a.excluded, b.excluded),
        both(a.loose, b.loose),
    )
    return shape if values != {} and is_possible(shape) else None
