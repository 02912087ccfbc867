"""Patterns that read text themselves. None reads a character twice, beyond a delimiter's length."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import tokenloom
from tokenloom_json_schema import PartialJsonError, ScanState, scan_json

from .cursor import Cursor, ParseError, Run
from .patterns import Pattern, Text, tagged

ATOM = re.compile(r"<[^<>\s\"=]+>|\[/?[A-Z_]+\]|\w+|\s+|.", re.DOTALL)
"""The units of markup: a whole marker, a word, a run of blanks, or one character."""


class Chars(Pattern):
    """A run of characters from a class written as in a regular expression, such as `a-z_` or `^"`."""

    def __init__(self, members: str, least: int = 1, most: int | None = None) -> None:
        self.members, self.least, self.most = members, least, most
        self._run = re.compile(f"[{members}]*")

    def run(self, cursor: Cursor) -> Run:
        count = 0
        while True:
            limit = len(cursor.text) if self.most is None else cursor.index + self.most - count
            found = self._run.match(cursor.text, cursor.index, limit)
            assert found
            count += found.end() - cursor.index
            cursor.advance(found.end())
            if cursor.index < len(cursor.text) or cursor.ended or count == self.most:
                return count >= self.least
            yield


BLANKS = Chars(r" \t\r\n", 0)


class Markup(Pattern):
    """Fixed text whose whitespace may vary. A grammar allows each of its gaps as written, or closed."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _atoms(self) -> list[Text]:
        return [Text(atom) for atom in ATOM.findall(self.text) if not atom.isspace()]

    def run(self, cursor: Cursor) -> Run:
        for atom in self._atoms:
            yield from BLANKS.run(cursor)
            if not (yield from atom.run(cursor)):
                return False
        if self.text[-1:].isspace():
            yield from BLANKS.run(cursor)
        return True


class Before(Pattern):
    """All text up to the first of `stops`, or to the end. It has no grammar."""

    def __init__(self, *stops: str) -> None:
        if not all(stops):
            raise tokenloom.OptionError("a delimiter cannot be empty")
        self.stops = stops
        self._longest = max(map(len, stops), default=0)

    @cached_property
    def _finder(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.stops)) or "(?!)")

    @cached_property
    def _starts(self) -> set[str]:
        return {stop[:length] for stop in self.stops for length in range(1, len(stop))}

    def run(self, cursor: Cursor) -> Run:
        while True:
            text = cursor.text
            found = self._finder.search(text, cursor.index)
            end = found.start() if found else len(text)
            if not cursor.ended:
                # A longer stop may have begun earlier than the one found.
                near_end = range(max(cursor.index, len(text) - self._longest + 1), end)
                safe = next((start for start in near_end if text[start:] in self._starts), end)
                if not found or safe < end:
                    cursor.advance(safe)
                    yield
                    continue
            cursor.advance(end)
            return True


class Until(Pattern):
    """Any text, reported as the node `tag`, and then the first of `ends` to appear.

    With `followed_by`, an end counts only where one of those texts comes next.
    """

    def __init__(self, *ends: str, tag: str = "text", followed_by: Iterable[str] = ()) -> None:
        self.ends, self.tag = sorted(set(ends), key=lambda end: (-len(end), end)), tag
        self.followers: Sequence[str] = sorted(set(followed_by)) or [""]
        self.body = Before(*(end + follower for end in self.ends for follower in self.followers))

    def run(self, cursor: Cursor) -> Run:
        yield from tagged(self.tag, self.body.run(cursor), cursor)
        for end in self.ends:
            for follower in self.followers:
                mark = cursor.mark()
                matched = yield from Text(end + follower).run(cursor)
                cursor.back_to(mark)
                if matched:
                    cursor.advance(cursor.index + len(end))
                    return True
        return False


class Quoted(Pattern):
    """Text between two `quote` characters, in which a backslash protects the next character."""

    def __init__(self, quote: str) -> None:
        self.quote = quote
        self._plain = Chars(rf"^{re.escape(quote)}\\", 0)

    def run(self, cursor: Cursor) -> Run:
        if not (yield from Text(self.quote).run(cursor)):
            return False
        while True:
            yield from self._plain.run(cursor)
            if (yield from cursor.peek()) != "\\":
                return (yield from Text(self.quote).run(cursor))
            if len((yield from cursor.peek(2))) < 2:
                return False
            cursor.advance(cursor.index + 2)


class Json(Pattern):
    """One JSON value. The parser takes any; a grammar allows those of `schema`."""

    def __init__(self, schema: Mapping[str, Any] | None = None) -> None:
        self.schema = schema or {}

    def run(self, cursor: Cursor) -> Run:
        state = ScanState()
        while True:
            try:
                _, state, end = scan_json(cursor.text, state, cursor.index)
            except PartialJsonError as error:
                raise ParseError(str(error)) from None
            cursor.advance(end)
            if state.is_done or end < len(cursor.text):
                return state.is_done
            if cursor.ended:
                # Only the end of the input ends a number here.
                return scan_json(" ", state).state.is_done
            yield
