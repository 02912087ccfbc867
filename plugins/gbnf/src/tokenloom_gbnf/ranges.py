"""Sets of numbers as inclusive ranges, and sets of characters as UTF-8."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from .syntax import Characters, Ranges

SURROGATES = (0xD800, 0xDFFF)
_LAST_CHARACTER = 0x10FFFF
_LAST_OF_EACH_LENGTH = (0x7F, 0x7FF, 0xFFFF)


def gaps(ranges: Iterable[tuple[int, int]], last: int) -> Ranges:
    """The numbers from 0 to `last` that are in none of `ranges`, in order."""
    found, start = [], 0
    for low, high in sorted(ranges):
        if start < low:
            found.append((start, low - 1))
        start = max(start, high + 1)
    return (*found, (start, last)) if start <= last else tuple(found)


def select(ranges: Ranges, *, negated: bool, never: Iterable[tuple[int, int]], last: int) -> Ranges:
    return gaps([*(ranges if negated else gaps(ranges, last)), *never], last)


def code_points(characters: Characters) -> Ranges:
    return select(characters.ranges, negated=characters.negated, never=[SURROGATES], last=_LAST_CHARACTER)


@lru_cache(1024)
def utf8_forms(characters: Characters) -> tuple[Ranges, tuple[Ranges, ...]]:
    """The single bytes, and for the longer characters, sequences with one range for each byte."""
    forms = [form for low, high in code_points(characters) for form in _forms(low, high)]
    return tuple(form[0] for form in forms if len(form) == 1), tuple(form for form in forms if len(form) > 1)


def _forms(low: int, high: int) -> Iterator[Ranges]:
    cut = _cut(low, high)
    if cut is None:
        yield tuple(zip(chr(low).encode(), chr(high).encode(), strict=True))
    else:
        yield from _forms(low, cut)
        yield from _forms(cut + 1, high)


def _cut(low: int, high: int) -> int | None:
    """Where to split a range whose bytes do not vary independently of each other."""
    for last in _LAST_OF_EACH_LENGTH:
        if low <= last < high:
            return last
    for trailing in range(1, len(chr(low).encode())):
        bits = (1 << 6 * trailing) - 1
        if low | bits != high | bits:
            if low & bits:
                return low | bits
            if high & bits != bits:
                return (high & ~bits) - 1
    return None
