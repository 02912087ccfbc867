"""Numbers within bounds, as an automaton over their digits. They are written without exponents."""

from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from .automaton import Automaton, explore
from .regex import Inexpressible, Ranges, ranges_of

_DIGITS = "0123456789"
_MAX_BOUND_DIGITS = 400
# JSON's number syntax: for each phase, the characters that may follow and the phase that they begin.
_SYNTAX = {
    "start": {"-": "sign", "0": "zero", _DIGITS[1:]: "whole"},
    "sign": {"0": "zero", _DIGITS[1:]: "whole"},
    "zero": {".": "point"},
    "whole": {_DIGITS: "whole", ".": "point"},
    "point": {_DIGITS: "fraction"},
    "fraction": {_DIGITS: "fraction"},
}


class Bound(NamedTuple):
    value: Decimal
    orders: tuple[int, ...]
    """How a number may compare with it: -1 for less, 0 for equal, 1 for greater."""


class _Reading(NamedTuple):
    phase: str
    negative: bool
    comparisons: tuple[tuple[int, int], ...]
    """For each bound, how many digits of the present part were read, and the order so far."""
    remainders: tuple[tuple[int, int], ...]
    """For each divisor, the remainder so far and how many of its decimals are yet to come."""


@lru_cache(256)
def numbers(bounds: tuple[Bound, ...], divisors: tuple[Decimal, ...], *, integer: bool) -> Automaton:
    if any(abs(value.adjusted()) > _MAX_BOUND_DIGITS for value in (*divisors, *(b.value for b in bounds))):
        raise Inexpressible(f"more than {_MAX_BOUND_DIGITS} digits")
    digits = [_digits(bound.value) for bound in bounds]
    moduli = [int("".join(_digits(divisor))) for divisor in divisors]

    def moves(key: _Reading) -> Iterable[tuple[Ranges, _Reading]]:
        for characters, phase in _SYNTAX[key.phase].items():
            for character in "" if integer and phase == "point" else characters:
                pairs = zip(key.comparisons, digits, strict=True)
                comparisons = tuple(_compare(*seen, *parts, character, phase) for seen, parts in pairs)
                remainders = [
                    _divide(*seen, modulus, character, phase)
                    for seen, modulus in zip(key.remainders, moduli, strict=True)
                ]
                if None not in remainders:
                    negative, kept = key.negative or phase == "sign", tuple(filter(None, remainders))
                    yield ranges_of(character), _Reading(phase, negative, comparisons, kept)

    def accepting(key: _Reading) -> bool:
        for bound, (whole, fraction), (count, order) in zip(bounds, digits, key.comparisons, strict=True):
            if key.phase != "fraction":
                count, order = _compare(count, order, whole, fraction, ".", "point")
            order = order or -(count < len(fraction))
            if key.negative:
                order = -1 if bound.value > 0 else -order
            if (1 if not key.negative and bound.value < 0 else order) not in bound.orders:
                return False
        pairs = zip(key.remainders, moduli, strict=True)
        divisible = not any(remainder * 10**left % modulus for (remainder, left), modulus in pairs)
        return divisible and key.phase in ("zero", "whole", "fraction")

    decimals = tuple((0, len(_digits(divisor)[1])) for divisor in divisors)
    return explore(_Reading("start", False, ((0, 0),) * len(bounds), decimals), moves, accepting)


def _digits(value: Decimal) -> tuple[str, str]:
    whole, _, fraction = f"{value.copy_abs():f}".partition(".")
    return whole, fraction.rstrip("0")


def _compare(count: int, order: int, whole: str, fraction: str, digit: str, phase: str) -> tuple[int, int]:
    if phase == "sign":
        return count, order
    if phase == "point":
        return 0, -1 if count < len(whole) else order
    if phase != "fraction" and count >= len(whole):
        return count, 1
    other = (fraction if phase == "fraction" else whole)[count : count + 1] or "0"
    order = order or (digit > other) - (digit < other)
    if phase == "fraction":
        return 0 if order else min(count + 1, len(fraction)), order
    return count + 1, order


def _divide(remainder: int, left: int, modulus: int, digit: str, phase: str) -> tuple[int, int] | None:
    if phase in ("sign", "point"):
        return remainder, left
    if phase == "fraction" and not left:
        return (remainder, 0) if digit == "0" else None
    return (remainder * 10 + int(digit)) % modulus, left - (phase == "fraction")
