"""The least text that a pattern or a Lark grammar demands.

llguidance works out all forced text at once, with hundreds of bytes of memory for each of its own.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

MAX_DEMANDED = 100_000

_PIECE = re.compile(
    r"""(?P<mark>[|)]|\((?:\?[\w<>-]*:?)?)
      | (?P<count>[?*]|\{\s*\d{1,20}[\d\s,]*\})
      | \\[pPxuU]\{[^{}]*\} | \\. | \[(?:\\.|[^\]\\])*+\]?
      | (?P<plain>[^|()?*+{\\\[]+(?![?*{]))
      | [^+]""",
    re.VERBOSE | re.DOTALL,
)


class Times(NamedTuple):
    least: int


Part = int | Times | str
"""A number of characters, a repeat of what stands before, one of `(`, `|` and `)`, or a rule's name."""


class TooLong(Exception):
    def __str__(self) -> str:
        return f"it demands more than the limit of {MAX_DEMANDED} characters in a row"


def times(written: str) -> Times:
    least = re.search(r"\d+|,", written)
    return Times(int(least[0][:20]) if least and least[0] != "," else 0)


def pattern_parts(pattern: str) -> Iterator[Part]:
    for piece in _PIECE.finditer(pattern):
        if piece["mark"]:
            yield piece[0][0]
        else:
            yield times(piece[0]) if piece["count"] else len(piece["plain"] or ".")


def least_length(parts: Iterable[Part], known: Mapping[str, int]) -> int:
    """Raises `TooLong` if any alternative or optional part is, since a model may choose it."""
    outer: list[tuple[int, int]] = []
    best, length, last = MAX_DEMANDED, 0, 0
    for part in parts:
        if part == "(":
            outer.append((best, length))
            best, length, last = MAX_DEMANDED, 0, 0
        elif part == "|":
            best, length, last = min(best, length), 0, 0
        elif part == ")" and outer:
            last = min(best, length)
            best, length = outer.pop()
            length += last
        elif isinstance(part, Times):
            length += last * (part.least - 1)
            last *= part.least
        else:
            last = known.get(part, 0) if isinstance(part, str) else part
            length += last
        if length > MAX_DEMANDED:
            raise TooLong
    return min(best, length)


def first_too_long(rules: Mapping[str, list[Part]]) -> str | None:
    """A rule counts as empty inside itself, which can only make a length smaller."""
    known: dict[str, int] = {}
    pending = [(name, False) for name in rules]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            try:
                known[name] = least_length(rules[name], known)
            except TooLong:
                return name
        elif name not in known:
            known[name] = 0
            pending.append((name, True))
            pending += [(part, False) for part in rules[name] if isinstance(part, str) and part in rules]
    return None
