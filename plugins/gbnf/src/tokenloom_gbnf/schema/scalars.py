"""Strings, numbers and fixed values. Each function gives None where no value fits."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from . import regex
from .automaton import MAX_STATES, Automaton, accepts, searching, with_length
from .formats import PATTERNS
from .numbers import Bound, numbers
from .parts import Part, Parts, count_range, types_of, values_of
from .regex import ANY_TEXT, BadPattern, Characters, Inexpressible, Regex, Repeat
from .rules import QUOTE, Rules, joined

_INTEGER = '"-"? ("0" | [1-9] [0-9]*)'
# A longer exponent would overflow a double.
_NUMBER = f'{_INTEGER} ("." [0-9]+)? ([eE] ("-" [0-9]{{1,3}} | "+"? [0-2]? [0-9]{{1,2}}))?'
_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
_CONTAINER_KEYWORDS = {
    "object": "properties patternProperties additionalProperties required minProperties maxProperties",
    "array": "items prefixItems minItems maxItems",
}
_FEW_STATES = 200
_TINY = 1e-30


@contextmanager
def blaming(part: Part, keyword: str) -> Iterator[None]:
    try:
        yield
    except BadPattern as error:
        raise part.error(f"invalid schema: bad pattern: {error}", keyword) from None
    except Inexpressible as error:
        raise part.refusal(keyword, error) from None


@lru_cache(256)
def search_for(*trees: Regex, limit: int = MAX_STATES) -> Automaton:
    return searching(trees, limit=limit)


def _patterns(parts: Parts) -> Iterator[tuple[Part, str, Regex]]:
    for part, pattern in values_of(parts, "pattern"):
        with blaming(part, "pattern"):
            tree = regex.parse(pattern)
        yield part, "pattern", tree
    for part, name in values_of(parts, "format"):
        if name == "regex":
            raise part.refusal("format")
        if name in PATTERNS:
            yield part, "format", regex.parse(f"^({PATTERNS[name]})$")


def string(rules: Rules, parts: Parts) -> str | None:
    least, most = count_range(parts, "Length")
    if most is not None and most < least:
        return None
    patterns = list({tree: (part, keyword, tree) for part, keyword, tree in _patterns(parts)}.values())
    trees = [tree for _, _, tree in patterns]
    whole = ANY_TEXT if not trees else regex.without_anchors(trees[0]) if len(trees) == 1 else None
    if isinstance(whole, Repeat) and isinstance(whole.item, Characters):
        least, most = max(least, whole.least), min({most, whole.most} - {None}, default=None)  # type: ignore[type-var]
        if most is not None and most < least:
            return None
        whole = Repeat(whole.item, least, most)
    if whole is not None:
        shortest, longest = regex.lengths(whole)
        if least <= shortest and (most is None or longest <= most):
            if trees and not (least or most) and _has_open_end(whole) and rules.may_try(trees[0]):
                # Text around a match could be divided in many ways, which slows any parser.
                with suppress(Inexpressible):
                    return quoted(rules, search_for(*trees, limit=_FEW_STATES))
            return rules.add("string", joined(QUOTE, rules.regex(whole), QUOTE))
    lengths = [(part, key) for key in ("maxLength", "minLength") for part, _ in values_of(parts, key)]
    # Of two keywords that are too much together, the one that tells the model less takes the blame.
    with blaming(*(lengths[0] if lengths and whole is not None else patterns[-1][:2])):
        automaton = search_for(*trees)
    if lengths:
        with blaming(*lengths[0]):
            automaton = with_length(automaton, least, most)
    return quoted(rules, automaton)


def _has_open_end(tree: Regex) -> bool:
    return tree is ANY_TEXT or any(map(_has_open_end, getattr(tree, "items", ())))


def quoted(rules: Rules, automaton: Automaton, hint: str = "text") -> str | None:
    return rules.add(hint, f"{QUOTE} {rules.automaton(automaton, hint, QUOTE)}") if automaton else None


def _numbers(parts: Parts, *, integer: bool) -> Automaton | None:
    """None if nothing narrows them."""
    bounds, divisors, blamed = [], [], []
    for keyword, order in (("minimum", 1), ("maximum", -1)):
        exclusive = f"exclusive{keyword.title()}"
        for key in (keyword, exclusive):
            for part, value in values_of(parts, key):
                if not isinstance(value, bool):
                    strict = key == exclusive or part.keywords.get(exclusive) is True
                    if strict and not integer and abs(value) < 2**53:
                        # Digits that come closer than the next double would be read as the bound itself.
                        value = math.nextafter(value, order * math.inf) if value else order * _TINY
                        strict = False
                    bounds.append(Bound(Decimal(repr(value)), (order,) if strict else (0, order)))
                    blamed.append((part, key))
    for part, value in values_of(parts, "multipleOf"):
        divisors.append(Decimal(repr(value)))
        blamed.append((part, "multipleOf"))
    if not blamed:
        return None
    with blaming(*blamed[-1]):
        return numbers(tuple(bounds), tuple(divisors), integer=integer)


def number(rules: Rules, parts: Parts, *, integer: bool) -> str | None:
    automaton = _numbers(parts, integer=integer)
    if automaton is None:
        return rules.add("integer", _INTEGER) if integer else rules.add("number", _NUMBER)
    return rules.automaton(automaton, "digits") if automaton else None


def type_of(value: Any) -> str:
    return _TYPE_NAMES.get(type(value)) or ("integer" if value % 1 == 0 else "number")


def identity(value: Any) -> str:
    """Equal for values that JSON Schema holds equal, such as 1 and 1.0 but not true."""
    if isinstance(value, str):
        return f'"{value}'
    plain = json.loads(json.dumps(value), parse_float=lambda s: int(f) if (f := float(s)) % 1 == 0 else f)
    return json.dumps(plain, sort_keys=True)


def listed_values(parts: Parts) -> list[Any] | None:
    """The values that every `enum` and `const` has, or None if there is neither."""
    lists = [values for _, values in values_of(parts, "enum")] + [[v] for _, v in values_of(parts, "const")]
    if not lists:
        return None
    others = [set(map(identity, values)) for values in lists[1:]]
    return [value for value in lists[0] if all(identity(value) in other for other in others)]


def fitting_values(parts: Parts, values: list[Any]) -> list[Any]:
    types = types_of(parts)
    least, most = count_range(parts, "Length")

    def fits(value: Any) -> bool:
        kind = type_of(value)
        if kind not in types:
            return False
        for keyword in _CONTAINER_KEYWORDS.get(kind, "").split():
            for part, _ in values_of(parts, keyword):
                raise part.refusal(keyword, "enum or const beside it")
        if kind in ("integer", "number"):
            automaton = _numbers(parts, integer=False)
            return automaton is None or accepts(automaton, f"{Decimal(repr(value)):f}")
        if kind != "string":
            return True
        for part, keyword, tree in _patterns(parts):
            with blaming(part, keyword):
                if not accepts(search_for(tree), value):
                    return False
        return least <= len(value) and (most is None or len(value) <= most)

    return list(filter(fits, values))
