"""Regular patterns as trees. A schema's front end has checked them, and spelt out the dot."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby

from ..ranges import SURROGATES, gaps
from ..syntax import Ranges as Ranges

MAX_DEPTH = 64
EVERYTHING: Ranges = ((0, 0xD7FF), (0xE000, sys.maxunicode))


class Inexpressible(Exception):
    """Valid, but past what a grammar of reasonable size can say."""


@dataclass(frozen=True)
class Characters:
    ranges: Ranges


@dataclass(frozen=True)
class Sequence:
    items: tuple["Regex", ...]


@dataclass(frozen=True)
class Choice:
    items: tuple["Regex", ...]


@dataclass(frozen=True)
class Repeat:
    item: "Regex"
    least: int
    most: int | None


@dataclass(frozen=True)
class Anchor:
    at_start: bool


Regex = Characters | Sequence | Choice | Repeat | Anchor


def union(ranges: Iterable[tuple[int, int]]) -> Ranges:
    return gaps(gaps(ranges, sys.maxunicode), sys.maxunicode)


def complement(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """Never with surrogates, which UTF-8 cannot spell."""
    return gaps([*ranges, SURROGATES], sys.maxunicode)


def ranges_of(characters: Iterable[str]) -> Ranges:
    return union((ord(character), ord(character)) for character in characters)


def literal(text: str) -> Regex:
    return Sequence(tuple(Characters(ranges_of(character)) for character in text))


_SHORTHANDS = {
    "d": ((48, 57),),
    "w": ((48, 57), (65, 90), (95, 95), (97, 122)),
    "s": union([*ranges_of("\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"), (0x2000, 0x200A)]),
}
_CONTROLS = {"t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "0": "\0", "b": "\b"}
_CATEGORY_NAMES = {"Letter": "L", "Number": "N", "Mark": "M", "Punctuation": "P", "Symbol": "S"}
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]{1,12})(,([0-9]{0,12}))?\})\??")
_GROUP = re.compile(r"\((?:\?:|\?P?<[A-Za-z_$][\w$]*>|(?P<flags>\?))?")
_ESCAPE = re.compile(
    r"""\\(?: (?P<hex>x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|u\{0*(?:10|[0-9a-fA-F])?[0-9a-fA-F]{1,4}\})
            | c(?P<control>[A-Za-z]) | [pP]\{(?P<category>[\w=]+)\} | (?P<other>.))""",
    re.VERBOSE | re.DOTALL,
)


@lru_cache(256)
def parse(pattern: str) -> Regex:
    return _Parser(pattern).choice(0)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self.offset = text, 0

    def choice(self, depth: int) -> Regex:
        if depth > MAX_DEPTH:
            raise Inexpressible(f"groups nested deeper than {MAX_DEPTH}")
        options: list[list[Regex]] = [[]]
        while self.offset < len(self._text) and self._text[self.offset] != ")":
            if self._skip("|"):
                options.append([])
            else:
                options[-1].append(self._repeated(self._atom(depth)))
        trees = [items[0] if len(items) == 1 else Sequence(tuple(items)) for items in options]
        return trees[0] if len(trees) == 1 else Choice(tuple(trees))

    def _repeated(self, item: Regex) -> Regex:
        bounds = self._take(_QUANTIFIER)
        if bounds is None:
            return item
        if bounds[1]:
            return Repeat(item, int(bounds[1] == "+"), 1 if bounds[1] == "?" else None)
        least = int(bounds[2])
        most = least if not bounds[3] else int(bounds[4]) if bounds[4] else None
        return Repeat(item, least, most)

    def _atom(self, depth: int) -> Regex:
        if group := self._take(_GROUP):
            if group["flags"]:
                raise Inexpressible("flags")
            inner = self.choice(depth + 1)
            self._skip(")")
            return inner
        if self._take(_QUANTIFIER):
            raise Inexpressible("a repeat of a repeat")
        if self._skip("^") or self._skip("$"):
            return Anchor(self._text[self.offset - 1] == "^")
        return Characters(complement(complement(self._class() if self._skip("[") else self._character())))

    def _class(self) -> Ranges:
        negated, ranges = self._skip("^"), list[tuple[int, int]]()
        while not self._skip("]"):
            first = self._character()
            if not self._text.startswith("-]", self.offset) and self._skip("-"):
                last = self._character()
                if any(len(end) > 1 or end[0][0] != end[0][1] for end in (first, last)):
                    first = (*first, *ranges_of("-"), *last)
                else:
                    first = ((first[0][0], last[0][0]),)
            ranges += first
        return complement(ranges) if negated else union(ranges)

    def _character(self) -> Ranges:
        if self._text[self.offset : self.offset + 2] in ("", "\\"):
            raise Inexpressible("a class that ECMA-262 would not end there")
        escape = self._take(_ESCAPE)
        if escape is None:
            self.offset += 1
            return ranges_of(self._text[self.offset - 1])
        if escape["hex"]:
            return ranges_of(chr(int(escape["hex"].strip("xu{}"), 16)))
        if escape["control"]:
            return ranges_of(chr(ord(escape["control"]) % 32))
        mark = escape[0][1]
        if escape["category"] or mark in "dwsDWS":
            ranges = _category(escape["category"]) if escape["category"] else _SHORTHANDS[mark.lower()]
            return complement(ranges) if mark.isupper() else ranges
        if mark.isascii() and mark.isalnum() and mark not in _CONTROLS:
            raise Inexpressible(f"the escape {escape[0]}")
        return ranges_of(_CONTROLS.get(mark, mark))

    def _skip(self, mark: str) -> bool:
        found = self._text.startswith(mark, self.offset)
        self.offset += found
        return found

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self.offset):
            self.offset = match.end()
        return match


@cache
def _categories() -> list[tuple[str, int, int]]:
    runs, start = [], 0
    for name, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(run))
        runs.append((name, start, end - 1))
        start = end
    return runs


def _category(name: str) -> Ranges:
    short = _CATEGORY_NAMES.get(name, name)
    if ranges := union((low, high) for category, low, high in _categories() if category.startswith(short)):
        return ranges
    raise Inexpressible(f"the Unicode property {name}")


def lengths(tree: Regex) -> tuple[int, float]:
    """The fewest and the most characters in a match."""
    match tree:
        case Characters():
            return 1, 1
        case Anchor():
            return 0, 0
        case Repeat(item, least, most):
            low, high = lengths(item)
            return low * least, high and most != 0 and high * (most or float("inf"))
    lows, highs = zip(*map(lengths, tree.items), strict=True) if tree.items else ((), ())
    return (sum(lows), sum(highs)) if isinstance(tree, Sequence) else (min(lows), max(highs))


def without_anchors(tree: Regex) -> Regex | None:
    """A tree for the whole strings that hold a match, or None if only an automaton can give that."""
    whole = _opened(_opened(tree, at_start=True), at_start=False)
    return whole if _is_plain(whole) else None


ANY_TEXT = Repeat(Characters(EVERYTHING), 0, None)


def _opened(tree: Regex, *, at_start: bool) -> Regex:
    if tree == Anchor(at_start):
        return Sequence(())
    if isinstance(tree, Choice):
        return Choice(tuple(_opened(item, at_start=at_start) for item in tree.items))
    if isinstance(tree, Sequence) and tree.items:
        items, edge = list(tree.items), 0 if at_start else -1
        items[edge] = _opened(items[edge], at_start=at_start)
        kept = [item for item in items if item != Sequence(())]
        return kept[0] if len(kept) == 1 else Sequence(tuple(kept))
    return Sequence((ANY_TEXT, tree) if at_start else (tree, ANY_TEXT))


def _is_plain(tree: Regex) -> bool:
    match tree:
        case Characters(ranges):
            return bool(ranges)
        case Anchor():
            return False
        case Repeat(item, _, most):
            # llama.cpp cannot repeat what can be empty.
            return _is_plain(item) and (most == 1 or lengths(item)[0] > 0)
    return all(map(_is_plain, tree.items))
