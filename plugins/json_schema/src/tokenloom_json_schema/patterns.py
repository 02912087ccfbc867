"""A schema's patterns are ECMA-262. The validator and the engines read stricter dialects."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import jsonschema_rs

MAX_PATTERN_LENGTH = 100_000
NAMES = "x-names"
"""Beside `patternProperties`: lists of names. An engine may take the pattern of each as those names."""
_MAX_EXCLUDED_CHARACTERS = 200

_ESCAPE = (
    r"\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[pPux]\{[^}]*\}|k<\w+>|c\w|.)"
)
_PIECE = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*+\]|\(\?<?[=!]|\{{\d+(?:,\d*)?\}}|.", re.DOTALL)
_CLASS_PIECE = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_SET = re.compile(r"\\[dDwWsSpP]")
_BACK_REFERENCE = re.compile(r"\\[1-9k]")
_ANY = r"[\s\S]"
_PUNCTUATION = re.compile(r"[^0-9A-Za-z\x80-\U0010ffff]")
# Engines take `\s` as Unicode's blanks, which have U+0085 and lack U+FEFF.
_BLANKS = {
    r"\s": r"\x09-\x0d\x20\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
    r"\S": r"\x00-\x08\x0e-\x1f\x21-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e"
    + "\\u2060-\\u2fff\\u3001-\\ufefe\\uff00-\U0010ffff",
}
_WORD = "[0-9A-Za-z_]"
# The validator's own dot takes every line break but one, and its word boundaries know all of Unicode.
_ECMA = {
    ".": r"[^\n\r\u2028\u2029]",
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}


class Pattern(NamedTuple):
    exact: str
    for_mask: str
    """Without look-around and back-references, so it may match more."""
    is_regular: bool
    names: tuple[str, ...] = ()
    """All that it matches, if its schema lists that under `NAMES`."""


@lru_cache(1024)
def read_pattern(text: str) -> Pattern:
    """Raises `ValueError` if it is no regular expression."""
    if len(text) > MAX_PATTERN_LENGTH:
        raise ValueError(f"the pattern is longer than the limit of {MAX_PATTERN_LENGTH} characters")
    pieces = list(map(_strict, _PIECE.findall(text)))
    exact = "".join(_ECMA.get(piece, piece) for piece in pieces)
    try:
        finder(exact)
    except ValueError:
        raise ValueError(f"bad pattern, or one that repeats too much: {text!r:.100}") from None
    kept, depth, regular = [], 0, True
    for piece in pieces:
        if depth or piece.startswith("(?"):
            depth += piece.startswith("(") - (piece == ")")
            regular = False
        elif piece in (r"\b", r"\B") or _BACK_REFERENCE.match(piece):
            kept.append("" if piece in (r"\b", r"\B") else f"(?:{_ANY}*)")
            regular = False
        else:
            kept.append(_ECMA.get(piece, piece))
    return Pattern(exact, "".join(kept), regular)


def _strict(piece: str) -> str:
    if piece in ("[^]", "[]"):
        return _ANY if piece == "[^]" else r"[^\s\S]"
    if piece in _BLANKS or piece == _ANY:
        return f"[{_BLANKS[piece]}]" if piece in _BLANKS else _ANY
    if piece[0] != "[" or len(piece) == 1:
        return _character(piece, "{}]")
    start = 2 if piece[1] == "^" else 1
    parts = []
    for first, last in _CLASS_PIECE.findall(piece[start:-1]):
        dash = r"\-" if _SET.match(first) or _SET.match(last) else "-"
        parts.append(dash.join(_BLANKS.get(end) or _character(end, "[-&~^") for end in (first, last) if end))
    return f"{piece[:start]}{''.join(parts)}]"


def _character(piece: str, special: str) -> str:
    if len(piece) == 1:
        return f"\\{piece}" if piece in special else piece
    if len(piece) == 12 and piece[:2] == piece[6:8] == r"\u":
        return bytes.fromhex(piece.replace(r"\u", "")).decode("utf-16-be")
    is_needless = len(piece) == 2 and piece[0] == "\\" and (not piece.isascii() or piece[1] in "<>")
    return piece[1] if is_needless else piece


@lru_cache(1024)
def finder(pattern: str) -> Callable[[str], bool]:
    return jsonschema_rs.Draft202012Validator({"pattern": pattern}, offline=True).is_valid


def one_of(names: Iterable[str]) -> str:
    return f"^(?:{'|'.join(map(_spelt, names))})$"


def listed_names(schema: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each of an object's key patterns that stands for a list of names, that list."""
    try:
        return {one_of(names): names for names in schema.get(NAMES, ()) if isinstance(names, list)}
    except TypeError:
        return {}


def _spelt(text: str) -> str:
    return _PUNCTUATION.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def all_but(words: Collection[str]) -> Pattern | None:
    """Matches every other string. None if the words are too many."""

    def after(rests: list[str]) -> str:
        firsts = sorted({rest[0] for rest in rests if rest})
        options = [f"[^{_spelt(''.join(firsts))}]{_ANY}*" if firsts else f"{_ANY}+"]
        options += [
            _spelt(first) + after([rest[1:] for rest in rests if rest[:1] == first]) for first in firsts
        ]
        return f"(?:{'|'.join(options)}){'' if '' in rests else '?'}"

    if sum(map(len, words)) > _MAX_EXCLUDED_CHARACTERS or max(map(len, words)) > 40:
        return None
    text = f"^{after(list(words))}$"
    return Pattern(text, text, is_regular=True)
