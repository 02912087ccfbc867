"""Where in a user's text a mistake is. llguidance names only the start of the rule or group that holds it."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile

from llguidance import regex_to_lark

from .lark_text import PART, json_at

_REFERENCE_OR_PART = re.compile(
    rf"(?P<reference><[^<>\s]+>|@[\w-]+) | {PART.pattern}", re.VERBOSE | re.MULTILINE
)
_NAMED = re.compile(r'(?:unknown name|circular reference|.*special token|grammar references)[^"]*"(.*?)"')
_BAD_REGEX = re.compile(r'invalid regex "((?:\\.|[^"\\])*+)"')
_BAD_COUNT = re.compile(r"range \w+ must be >=.*\((\d+), (\d+)\)")
_RANGE_END = re.compile(r'\s*\.\.\s*("(?:\\.|[^"\\\n])*+")')
_RUST_ESCAPE = re.compile(r"\\(?:u\{(\w+)\}|(.))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}
_CARET = re.compile(r"^( {4}| *(\d+): ).*\n( *)\^+\n(?:error|~| *\d+: )", re.MULTILINE)
_WORD_EDGE = re.compile(r"(?<!\\)(?:\\\\)*+(\\[bB])")


def in_regex(message: str, pattern: str) -> int:
    """llguidance read the pattern as Lark, in which slashes and line breaks are escaped."""
    offset = _in_pattern(message, regex_to_lark(pattern, ""))
    return bisect_left(range(len(pattern)), offset, key=lambda end: len(regex_to_lark(pattern[:end], "")))


def in_lark(reason: str, text: str, start: int) -> int:
    """The offset of what `reason` blames, which stands at `start` or later."""
    if reason.startswith("duplicate"):
        before = takewhile(lambda part: part.start() < start, _parts(text, 0))
        return max((_start(part) for part in before if part.lastgroup == "head"), default=start)
    if invalid := _BAD_REGEX.match(reason):
        pattern = _RUST_ESCAPE.sub(_unescaped, invalid[1])
        for part in _parts(text, start):
            # Flags are put in front of the pattern.
            body = part[0][1:-1]
            if part.lastgroup == "regex" and re.fullmatch(r"(\(\?\w+\))?", pattern.removesuffix(body)):
                return max(part.end() - 1 - len(pattern) + _in_pattern(reason, pattern), part.start())
        return start
    return next(map(_start, _blamed(reason, _parts(text, start))), start)


def _blamed(reason: str, parts: Iterator[re.Match[str]]) -> Iterator[re.Match[str]]:
    if named := _NAMED.match(reason) or re.match(r"unknown grammar (@\S+)", reason):
        return (part for part in parts if part[0].strip() == named[1])
    if count := _BAD_COUNT.match(reason):
        numbers = re.compile(rf"[{{~]\s*{count[1]}\s*(?:,|\.\.)\s*{count[2]}\b")
        return (part for part in parts if numbers.match(part.string, part.start()))
    if reason.startswith(("range start", "range end", "invalid range order")):
        return filter(_is_bad_range, parts)
    if "JSON schema" in reason or reason.startswith("%json"):
        return (part for part in parts if part[0].startswith("%json"))
    return iter(())


def _is_bad_range(part: re.Match[str]) -> bool:
    if part.lastgroup != "string" or not (end := _RANGE_END.match(part.string, part.end())):
        return False
    try:
        low, high = json.loads(part[0]), json.loads(end[1])
    except ValueError:
        return False
    return len(low) != 1 or len(high) != 1 or bool(low > high)


def _parts(text: str, offset: int) -> Iterator[re.Match[str]]:
    while part := _REFERENCE_OR_PART.search(text, offset):
        yield part
        offset = json_at(text, part.end())[1] if part.lastgroup == "json" else part.end()


def _start(part: re.Match[str]) -> int:
    return part.end() - len(part[0].lstrip(" \t?!")) if part.lastgroup == "head" else part.start()


def _in_pattern(message: str, pattern: str) -> int:
    if caret := _CARET.search(message):
        earlier = pattern.split("\n")[: int(caret[2] or 1) - 1]
        return sum(len(line) + 1 for line in earlier) + len(caret[3]) - len(caret[1])
    edge = _WORD_EDGE.search(pattern) if "lookarounds" in message else None
    return edge.start(1) if edge else 0


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else _ESCAPED.get(escape[2], escape[2])
