"""JSON's syntax, for text that comes in pieces."""

import re
from typing import Literal, NamedTuple

import tokenloom

MAX_DEPTH = 200

_STRING = r'"(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+'
_WHOLE = r"-?(?:0|[1-9][0-9]*+)"
LEXEME = re.compile(
    rf"""(?P<mark>[][{{}}:,])
       | (?P<blank>[ \t\r\n]+)
       | (?P<string>{_STRING}(?:"|(?P<escape>(?:\\(?:u[0-9a-fA-F]{{0,3}})?)?)\Z))
       | (?P<cut>-|{_WHOLE}(?:\.|(?:\.[0-9]++)?(?:[eE][+-]?[0-9]*+)?)|t|tru?|f|fa|fals?|n|nul?)\Z
       | true | false | null | {_WHOLE}(?:\.[0-9]++|(?!\.))(?:[eE][+-]?[0-9]++|(?![eE]))""",
    re.VERBOSE,
)
_LATER_DIGITS = re.compile(r"(?<=[0-9])[0-9]+")
_CLOSERS = {"{": "}", "[": "]"}


class PartialJsonError(tokenloom.Error):
    """No continuation would make the text JSON."""


class ScanState(NamedTuple):
    """Where `scan_json` stands between two pieces of text."""

    due: Literal["value", "key", ":", ","] = "value"
    """What comes next, or is being written. The comma stands for whatever follows a value."""
    closers: str = ""
    """Of the open objects and arrays, the innermost last."""
    may_close: bool = False
    """Whether the innermost object or array may end here."""
    cut: str = ""
    """A short text that can go on as the unfinished key or value can."""

    @property
    def is_done(self) -> bool:
        """Whether the outermost value has ended."""
        return self.due == "," and not self.closers


class Scanned(NamedTuple):
    parts: list[tuple[str, int, int]]
    """Each with its start and end: a mark, a `key`, a `value`, a `blank` after a value, other `space`, or a
    `cut` key or value, which the next piece goes on with."""
    state: ScanState
    end: int
    """Where the scan stopped: after the outermost value, at what cannot come, or at the text's end."""


START = ScanState()


def scan_json(text: str, state: ScanState = START, start: int = 0, *, max_depth: int = MAX_DEPTH) -> Scanned:
    """Reads `text[start:]` as a piece of JSON that follows `state`.

    Returns `parts`, each a kind with its start and end (`{"a":12` has `{`, `key`, `:` and `cut`); the `state`
    to pass with the next piece; and the `end`, which is after the outermost value, at a mistake, or at the
    piece's end. Raises `PartialJsonError` only past `max_depth`.
    """
    due, closers, may_close, cut = state
    parts: list[tuple[str, int, int]] = []
    offset, shift = start, 0
    if cut:
        text, offset, shift, cut = cut + text[start:], 0, start - len(cut), ""
    while (closers or due != ",") and (found := LEXEME.match(text, offset)):
        kind, written = found.lastgroup or "word", found[0]
        if kind == "blank":
            kind = kind if due == "," else "space"
        elif kind != "mark" and (due == "value" or (due == "key" and kind == "string")):
            if kind == "cut" or found["escape"] is not None:
                cut = _LATER_DIGITS.sub("", written) if kind == "cut" else '"' + found["escape"]
                kind, may_close = "cut", False
            else:
                kind, may_close, due = due, due == "value", ":" if due == "key" else ","
        elif written in _CLOSERS and due == "value":
            kind, closers, may_close = written, closers + _CLOSERS[written], True
            due = "key" if written == "{" else "value"
            if len(closers) > max_depth:
                raise PartialJsonError(f"the JSON is nested deeper than the limit of {max_depth}")
        elif may_close and written == closers[-1]:
            kind, closers, due = written, closers[:-1], ","
        elif written == due:
            kind, may_close = due, False
            due = "key" if due == "," and closers[-1] == "}" else "value"
        else:
            break
        begin, offset = offset + shift if parts else start, offset + len(written)
        parts.append((kind, begin, offset + shift))
    return Scanned(parts, ScanState(due, closers, may_close, cut), max(offset + shift, start))
