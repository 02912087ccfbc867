"""One shape without another: what `not`, `oneOf` and `else` come down to."""

import math
from collections.abc import Callable, Iterator

from .patterns import all_but
from .shapes import BARE, NOTHING, Not, Origin, Shape, Term, both, is_possible, meet, term_of

_MAX_PIECES = 8
_LOOK_DOWN = 2


class _Inexpressible(Exception):
    pass


class Difference:
    def __init__(self, peek: Callable[[Term], list[Shape] | None]) -> None:
        self._peek = peek

    def of(self, shape: Shape, rival: Shape, origin: Origin) -> list[Shape] | None:
        """The values of `shape` that are not in `rival`, or None if a few shapes cannot say that."""
        if self._are_apart(shape, rival):
            return [shape]
        pieces = []
        try:
            for breach in self._breaches(shape, rival, origin):
                if (piece := meet(shape, breach)) and is_possible(piece) and not self._is_hollow(piece, 1):
                    pieces.append(piece)
                if len(pieces) > _MAX_PIECES:
                    return None
        except _Inexpressible:
            return None
        return pieces

    def _are_apart(self, shape: Shape, rival: Shape) -> bool:
        if shape.kind == "object":
            names = both(shape.required, rival.required)
            return any(self._is_empty(both(shape.member(name), rival.member(name))) for name in names)
        common = meet(shape, rival)
        return common is None or self._is_hollow(common, _LOOK_DOWN)

    def _is_empty(self, term: Term, depth: int = _LOOK_DOWN) -> bool:
        """True only if that is certain."""
        shapes = [] if NOTHING[0] in term else self._peek(term)
        return shapes is not None and all(depth and self._is_hollow(shape, depth - 1) for shape in shapes)

    def _is_hollow(self, shape: Shape, depth: int) -> bool:
        return any(self._is_empty(term, depth) for term in shape.needs)

    def _breaches(self, shape: Shape, rival: Shape, origin: Origin) -> Iterator[Shape]:
        """Each way in which a value of `shape` can break `rival`."""
        bare = BARE[shape.kind]
        lists = (rival.divisors, shape.divisors), (rival.formats, shape.formats), (rival.names, shape.names)
        lacking = any(set(theirs) - set(ours) for theirs, ours in (*lists, (rival.patterns, shape.patterns)))
        if rival.loose or lacking or rival.integer > shape.integer:
            raise _Inexpressible
        if rival.least > shape.least:
            yield bare._replace(most=rival.least - 1)
        if rival.most < shape.most:
            yield bare._replace(least=int(rival.most) + 1)
        if rival.low > shape.low:
            yield bare._replace(high=rival.low)
        if rival.high < shape.high:
            yield bare._replace(low=rival.high)
        if rival.values is not None:
            yield from _unlisted(bare, list(rival.values.values()))
        elif shape.kind == "array":
            yield from self._item_breaches(shape, rival, origin)
        elif shape.kind == "object":
            yield from self._member_breaches(shape, rival, origin)

    def _item_breaches(self, shape: Shape, rival: Shape, origin: Origin) -> Iterator[Shape]:
        count = max(len(shape.prefix), len(rival.prefix))
        for index in range(count):
            for term in _denials(shape.item(index), rival.item(index), origin):
                yield Shape("array", least=index + 1, prefix=(*[()] * index, term))
        ours, theirs = shape.item(count), rival.item(count)
        if shape.most > count and not self._implies(ours, theirs, origin):
            if not self._is_empty(both(ours, theirs)):
                raise _Inexpressible
            yield Shape("array", least=count + 1)

    def _member_breaches(self, shape: Shape, rival: Shape, origin: Origin) -> Iterator[Shape]:
        if not any(others.rest == NOTHING and not others.patterns for others in shape.others):
            ours: Term = sum((others.rest or () for others in shape.others if not others.patterns), ())
            for others in set(rival.others) - set(shape.others):
                terms = [others.rest or (), *(term for _, term in others.patterns)]
                if not all(self._implies(ours, term, origin) for term in terms):
                    raise _Inexpressible
        absent = [name for name in rival.required if name not in shape.required]
        for name in absent:
            if self._is_empty(shape.member(name)):
                return (yield BARE["object"])
            yield Shape("object", members={name: NOTHING})
        for name in {**rival.members, **(shape.members if rival.others else {})}:
            for term in _denials(shape.member(name), rival.member(name), origin):
                yield Shape("object", members={name: term}, required=(name,))

    def _implies(self, ours: Term, theirs: Term, origin: Origin) -> bool:
        return all(self._is_empty(both(ours, term)) for term in _denials(ours, theirs, origin))


def _denials(ours: Term, theirs: Term, origin: Origin) -> Iterator[Term]:
    for part in theirs:
        if part not in ours:
            yield (
                ()
                if part is NOTHING[0]
                else term_of(part.node)
                if isinstance(part, Not)
                else (Not(part, origin),)
            )


def _unlisted(bare: Shape, values: list[float] | list[str]) -> Iterator[Shape]:
    if bare.kind == "string" and (pattern := all_but(list(map(str, values)))):
        yield bare._replace(patterns=(pattern,))
    elif bare.kind == "number":
        edges = [-math.inf, *sorted(value for value in values if not isinstance(value, str)), math.inf]
        for index in range(len(edges) - 1):
            yield bare._replace(low=(edges[index], index > 0), high=(edges[index + 1], index == len(values)))
    else:
        raise _Inexpressible
