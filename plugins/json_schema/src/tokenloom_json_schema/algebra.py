"""From `allOf`, `anyOf`, `oneOf`, `not` and conditions to a plain union of shapes.

A step that would multiply the shapes too far is left out, and the shapes are marked as loose.
"""

from collections import Counter
from collections.abc import Hashable, Iterator

from .difference import Difference
from .nodes import DEPENDENCIES, IN_PLACE, REFERENCES, Node, closure
from .shapes import (
    ANYTHING,
    BARE,
    NOTHING,
    Not,
    Origin,
    Others,
    Shape,
    Term,
    both,
    identity,
    meet,
    own_shapes,
    term_of,
)
from .validators import Validators

_MAX_PRODUCT = 16
_MAX_UNION = 2000
_MAX_PIECES = 8
_MAX_EXCLUSIVE_BRANCHES = 100
_MAX_NESTED_EXPANSIONS = 8
_BASE_EFFORT = 30_000
_EFFORT_PER_NODE = 10
_UNEVALUATED = {"unevaluatedProperties": "object", "unevaluatedItems": "array"}
_COMPOUND = IN_PLACE | _UNEVALUATED.keys()
_FEW_VALUES: dict[str, dict[Hashable, bool | None]] = {
    "null": {None: None},
    "boolean": {identity(value): value for value in (True, False)},
}


class Algebra:
    def __init__(self, n_nodes: int, validators: Validators) -> None:
        self._validators = validators
        self._effort = _BASE_EFFORT + _EFFORT_PER_NODE * n_nodes
        self._of_node: dict[Node, list[Shape]] = {}
        self._of_term: dict[Term, list[Shape]] = {(): ANYTHING, NOTHING: []}
        self._expanding: list[Term] = []
        self._difference = Difference(self._peek)

    def shapes(self, term: Term) -> list[Shape]:
        """Between them they hold every valid value, and no other unless one is loose."""
        if (shapes := self._of_term.get(term)) is None:
            self._expanding.append(term)
            shapes = ANYTHING
            for part in term:
                if isinstance(part, Not):
                    shapes = [shape._replace(excluded=(*shape.excluded, part)) for shape in shapes]
                else:
                    shapes = self._product(shapes, self._node_shapes(part), (part, ""))
            shapes = self._of_term[term] = [piece for shape in shapes for piece in self._settle(shape, term)]
            self._expanding.pop()
        return shapes

    def _peek(self, term: Term) -> list[Shape] | None:
        """None where looking would go round in a circle or too deep."""
        self._effort -= 1
        if term in self._of_term:
            return self._of_term[term]
        blocked = term in self._expanding or len(self._expanding) > _MAX_NESTED_EXPANSIONS
        return None if blocked or self._effort < 0 else self.shapes(term)

    def _node_shapes(self, node: Node) -> list[Shape]:
        if node not in self._of_node:
            shapes = own_shapes(node)
            if not _COMPOUND.isdisjoint(node.keywords):
                own, shapes = shapes, ANYTHING
                for keyword, factor in self._factors(node, own):
                    shapes = self._product(shapes, factor, (node, keyword))
                for keyword in node.keywords.keys() & _UNEVALUATED:
                    shapes = [
                        _closed(s, node, keyword) if s.kind == _UNEVALUATED[keyword] else s for s in shapes
                    ]
            self._of_node[node] = shapes
        return self._of_node[node]

    def _factors(self, node: Node, own: list[Shape]) -> Iterator[tuple[str, list[Shape]]]:
        """In the order written, which becomes the order of the properties. Conditions come last."""
        keywords = node.keywords
        if "properties" not in keywords:
            yield "", own
        for keyword, value in keywords.items():
            if keyword == "properties":
                yield "", own
            elif keyword in REFERENCES or keyword == "allOf":
                yield from ((keyword, self._node_shapes(child)) for child in node.children(keyword))
            elif keyword in ("anyOf", "oneOf"):
                yield keyword, self._union(node, keyword, value)
        if "not" in keywords:
            yield "not", _except(ANYTHING, Not(keywords["not"], (node, "not")))
        if "then" in keywords or "else" in keywords:
            then, otherwise = (
                self._node_shapes(keywords[k]) if k in keywords else ANYTHING for k in ("then", "else")
            )
            tested = [shape._replace(order=()) for shape in self._node_shapes(keywords["if"])]
            failing = _except(otherwise, Not(keywords["if"], (node, "if")))
            yield "if", self._product(then, tested, (node, "if")) + failing
        for keyword in DEPENDENCIES:
            for name, needs in keywords.get(keyword, {}).items():
                met = (
                    [Shape("object", required=tuple(needs))]
                    if isinstance(needs, list)
                    else self._node_shapes(needs)
                )
                present = [s._replace(required=both((name,), s.required)) for s in met if s.kind == "object"]
                yield keyword, [Shape("object", members={name: NOTHING}), *present, *ANYTHING[1:]]

    def _union(self, node: Node, keyword: str, branches: list[Node]) -> list[Shape]:
        shapes = []
        compared = keyword == "oneOf" and len(branches) <= _MAX_EXCLUSIVE_BRANCHES
        rivals = [Not(branch, (node, keyword)) for branch in branches] if compared else []
        for index, branch in enumerate(branches):
            own = self._node_shapes(branch)
            if keyword == "oneOf" and not compared:
                own = [shape.loosened((node, keyword)) for shape in own]
            shapes += _except(own, *rivals[:index], *rivals[index + 1 :]) if compared else own
        # Unions of the same unions would double at each level.
        shapes = list({id(shape): shape for shape in shapes}.values())
        if len(shapes) > max(_MAX_UNION, len(branches) * len(BARE)):
            return [BARE[kind].loosened((node, keyword)) for kind in dict.fromkeys(s.kind for s in shapes)]
        return shapes

    def _product(self, first: list[Shape], second: list[Shape], origin: Origin) -> list[Shape]:
        if first is ANYTHING or second is ANYTHING:
            return second if first is ANYTHING else first
        shapes: list[Shape] = []
        for kind, count in Counter(shape.kind for shape in first).items():
            left, right = ([shape for shape in side if shape.kind == kind] for side in (first, second))
            self._effort -= count * len(right)
            too_many = min(count, len(right)) > 1 and count * len(right) > _MAX_PRODUCT
            if right and (too_many or self._effort < 0):
                shapes += [shape.loosened(origin) for shape in left]
            else:
                shapes += [met for a in left for b in right if (met := meet(a, b)) and _has_room(met)]
        return shapes

    def _settle(self, shape: Shape, term: Term) -> list[Shape]:
        if shape.values is None and not shape.excluded:
            return [shape]
        if shape.values is not None or shape.kind in _FEW_VALUES:
            values = shape.values or _FEW_VALUES[shape.kind]
            if shape.values is None or shape != Shape(shape.kind, values):
                values = {
                    key: value for key, value in values.items() if self._validators.accepts(term, value)
                }
            if len(values) == len(_FEW_VALUES.get(shape.kind, ())):
                return [BARE[shape.kind]] if values else []
            return [Shape(shape.kind, values)] if values else []
        pieces = [shape._replace(excluded=())]
        for node, origin in shape.excluded:
            rivals = self._peek(term_of(node))
            left: list[Shape] | None = None if rivals is None else pieces
            for rival in rivals or ():
                if left and rival.kind == shape.kind:
                    left = self._without(left, rival, origin)
            pieces = [piece.loosened(origin) for piece in pieces] if left is None else left
        return pieces

    def _without(self, pieces: list[Shape], rival: Shape, origin: Origin) -> list[Shape] | None:
        left: list[Shape] = []
        self._effort -= len(pieces)
        for piece in pieces:
            rest = self._difference.of(piece, rival, origin) if self._effort > 0 else None
            left += [s for s in ([piece.loosened(origin)] if rest is None else rest) if s not in left]
        return left if len(left) <= _MAX_PIECES else None


def _except(shapes: list[Shape], *rivals: Not) -> list[Shape]:
    return [shape._replace(excluded=shape.excluded + rivals) for shape in shapes]


def _has_room(shape: Shape) -> bool:
    return not any(NOTHING[0] in shape.member(name) for name in shape.required)


def _closed(shape: Shape, node: Node, keyword: str) -> Shape:
    """Applies `unevaluatedProperties` or `unevaluatedItems`, where the shape shows what was evaluated."""
    unknowable = {"anyOf", "if", "not", "contains"}
    if shape.loose or any(unknowable & inner.keywords.keys() for inner in closure([node])):
        return shape.loosened((node, keyword))
    term = term_of(node.keywords[keyword])
    if shape.kind == "array":
        return shape if shape.items is not None else shape._replace(items=term)
    if any(others.rest is not None for others in shape.others):
        return shape
    patterns = tuple((pattern, ()) for others in shape.others for pattern, _ in others.patterns)
    closing = Shape("object", members=dict.fromkeys(shape.order, ()), others=(Others(patterns, term),))
    return meet(shape, closing) or shape
