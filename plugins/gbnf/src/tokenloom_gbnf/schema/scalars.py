"""Strings and numbers. Each function gives None where no value fits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import lru_cache

from tokenloom import GrammarError
from tokenloom_json_schema.normal import Pattern, Shape, Term, error_at

from . import regex
from .automaton import MAX_STATES, Automaton, searching, with_length
from .formats import PATTERNS
from .numbers import Bound, numbers
from .regex import ANY_TEXT, Characters, Inexpressible, Regex, Repeat
from .rules import QUOTE, Rules, joined

_INTEGER = '"-"? ("0" | [1-9] [0-9]*)'
# A longer exponent would overflow a double.
_NUMBER = f'{_INTEGER} ("." [0-9]+)? ([eE] ("-" [0-9]{{1,3}} | "+"? [0-2]? [0-9]{{1,2}}))?'
_FEW_STATES = 200
_TINY = 1e-30


def refusal(term: Term, *keywords: str, cause: object = "") -> GrammarError:
    what = f"this with {cause}" if cause else "this"
    return error_at(
        term, f"GBNF cannot enforce {what}; it needs the guard of tokenloom-json-schema", *keywords
    )


@contextmanager
def blaming(term: Term, *keywords: str) -> Iterator[None]:
    try:
        yield
    except Inexpressible as error:
        raise refusal(term, *keywords, cause=error) from None


@lru_cache(256)
def search_for(*trees: Regex, limit: int = MAX_STATES) -> Automaton:
    return searching(trees, limit=limit)


def count_range(shape: Shape) -> tuple[int, int | None]:
    return shape.least, None if shape.most == math.inf else int(shape.most)


def tree_of(pattern: Pattern) -> Regex:
    if not pattern.is_regular:
        raise Inexpressible("look-around, a word boundary or a back-reference")
    return regex.parse(pattern.for_mask)


def string(rules: Rules, term: Term, shape: Shape) -> str | None:
    least, most = count_range(shape)
    with blaming(term, "pattern"):
        trees = list(map(tree_of, shape.patterns))
    if "regex" in shape.formats:
        raise refusal(term, "format")
    trees += [regex.parse(f"^({PATTERNS[name]})$") for name in shape.formats if name in PATTERNS]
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
    lengths = ["maxLength"] * (shape.most != math.inf) + ["minLength"] * bool(shape.least)
    # Of two keywords that are too much together, the one that tells the model less takes the blame.
    with blaming(term, *(lengths if whole is not None else ()), "format" if shape.formats else "pattern"):
        automaton = search_for(*trees)
    if lengths:
        with blaming(term, *lengths):
            automaton = with_length(automaton, least, most)
    return quoted(rules, automaton)


def _has_open_end(tree: Regex) -> bool:
    return tree is ANY_TEXT or any(map(_has_open_end, getattr(tree, "items", ())))


def quoted(rules: Rules, automaton: Automaton, hint: str = "text") -> str | None:
    return rules.add(hint, f"{QUOTE} {rules.automaton(automaton, hint, QUOTE)}") if automaton else None


def number(rules: Rules, term: Term, shape: Shape) -> str | None:
    bounds, blamed = [], ["multipleOf"] * bool(shape.divisors)
    sides = (("maximum", -1, shape.high[0], not shape.high[1]), ("minimum", 1, *shape.low))
    for keyword, order, value, strict in sides:
        if abs(value) != math.inf:
            blamed.append(f"exclusive{keyword.title()}" if strict else keyword)
            if strict and not shape.integer and abs(value) < 2**53:
                # Digits that come closer than the next double would be read as the bound itself.
                value, strict = math.nextafter(value, order * math.inf) if value else order * _TINY, False
            bounds.append(Bound(Decimal(repr(value)), (order,) if strict else (0, order)))
    if not blamed:
        return rules.add("integer", _INTEGER) if shape.integer else rules.add("number", _NUMBER)
    divisors = tuple(Decimal(repr(divisor)) for divisor in shape.divisors)
    with blaming(term, *blamed):
        automaton = numbers(tuple(bounds), divisors, integer=shape.integer)
    return rules.automaton(automaton, "digits") if automaton else None
