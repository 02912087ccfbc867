"""From the nodes of a call's arguments, in whatever notation, to JSON text."""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, product
from typing import Any

from .peg import Event, ParseError
from .schemas import type_of

_BRACKETS = {"object": "{}", "array": "[]"}
_ESCAPE = re.compile(
    r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(.))", re.S
)
_SHORT_ESCAPES = dict(zip("nrtbf\\/'\"", "\n\r\t\b\f\\/'\"", strict=True))
_WORDS = {"True": "true", "False": "false", "None": "null"}
_NULLS = ("null", "None")
_GUESS = "string_or:"
_EITHER = "either:"
_MOST_READINGS = 256


class ArgumentWriter:
    """Gives the JSON that each event adds. Strings and JSON pass at once; other nodes when they close."""

    def __init__(self, fits: Callable[[str], bool]) -> None:
        """`fits` judges a call's whole JSON, where only that shows whether some raw text is a string."""
        self._fits = fits
        self._given: list[str] = []
        self._waiting: list[tuple[str, ...]] = []
        self._depth = 0
        self._held: list[str] = []
        self._in_key = False
        self._needs_comma = False
        self._is_string = False

    def write(self, event: Event) -> str:
        kind, tag, _ = event
        raw = "".join(self._held) if kind == "close" and tag.startswith(_EITHER) else None
        text = self._write(event)
        self._depth += (tag in _BRACKETS) * ((kind == "open") - (kind == "close"))
        if raw is not None and text != (string := f'"{_inside_quotes(raw)}"'):
            self._waiting.append((text, string))
        elif self._waiting:
            self._waiting.append((text,))
        else:
            self._given.append(text)
            return text
        if self._depth:
            return ""
        readings = list(map("".join, islice(product(*self._waiting), _MOST_READINGS)))
        self._waiting, given = [], "".join(self._given)
        return next((rest for rest in readings if self._fits(given + rest)), readings[0])

    def _write(self, event: Event) -> str:
        kind, tag, text = event
        if kind == "open":
            return "" if self._in_key else self._open(tag)
        if kind == "close":
            return self._close(tag)
        if tag == "json":
            return text
        if self._is_string:
            return _inside_quotes(text)
        if tag not in _BRACKETS:
            self._held.append(text)
        if tag == f"{_GUESS}null" and not any(word.startswith("".join(self._held)) for word in _NULLS):
            self._is_string = True
            return f'"{_inside_quotes(self._take())}'
        return ""

    def _open(self, tag: str) -> str:
        comma = ", " if self._needs_comma else ""
        self._needs_comma, self._in_key, self._is_string = False, tag == "key", tag == "string"
        return comma + ('"' if self._is_string else _BRACKETS.get(tag, "")[:1])

    def _close(self, tag: str) -> str:
        text = self._take()
        if tag == "quoted":
            text = _unescaped(text[1:-1])
            if self._in_key:
                self._held.append(text)
                return ""
        self._needs_comma, self._in_key = tag != "key", False
        if self._is_string:
            self._is_string = False
            return '"'
        if tag in ("key", "quoted"):
            return f'"{_inside_quotes(text)}"' + (": " if tag == "key" else "")
        if tag == "word":
            return _WORDS.get(text, text)
        if tag.startswith((_GUESS, _EITHER)):
            return json.dumps(_guessed(text, tag.partition(":")[2].split(",")), ensure_ascii=False)
        return _BRACKETS.get(tag, "")[1:]

    def _take(self) -> str:
        text = "".join(self._held)
        self._held.clear()
        return text


def _inside_quotes(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2] or escape[3]
        return chr(int(code, 16)) if code else _SHORT_ESCAPES.get(escape[4], escape[0])

    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _guessed(text: str, types: list[str]) -> Any:
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = json.loads(json.dumps(read(text), allow_nan=False, ensure_ascii=False).encode())
            kind = type_of(value)
            if kind in types or (kind == "integer" and "number" in types):
                return value
    return text


def load_arguments(text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(data := dict(pairs)) < len(pairs):
            raise ValueError("a key is given twice")
        return data

    def finite(number: str) -> float:
        if (value := float(number)) - value != 0:
            raise ValueError(f"{number:.40} is not a finite number")
        return value

    try:
        data = json.loads(text, object_pairs_hook=without_repeats, parse_float=finite, parse_constant=finite)
        json.dumps(data, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ParseError("bad arguments: half of a surrogate pair is not text") from None
    except ValueError as error:
        raise ParseError(f"bad arguments: {error}") from None
    return data
