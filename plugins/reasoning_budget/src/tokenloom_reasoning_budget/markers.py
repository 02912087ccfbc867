"""Splits bytes into thoughts and answer. The matcher and the router share it, so that they agree."""

import re
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

import tokenloom

NEWLINES = b"\r\n"
MAX_GAP = 4
"""How many line breaks after the end marker are dropped, and so allowed under any grammar."""
_MAX_BLANKS = 64

Kind = Literal["text", "thought", "open", "close", "stray", "gap"]
"""`stray` is an end marker outside thoughts."""
Part = tuple[Kind, bytes]
Opens = Literal["anywhere", "first", "never"]


class Place(NamedTuple):
    thinking: bool
    held: bytes = b""
    """May yet become a marker, or the blanks before the first one."""
    blank: bool = True
    """Whether the answer has yet to begin."""
    gap: int = 0
    """How many more line breaks are dropped."""
    seen: int = 0
    """How many markers have appeared outside thoughts. It numbers them."""


class Markers:
    def __init__(self, start: bytes, end: bytes, *, keeps_breaks: bool = False) -> None:
        """With `keeps_breaks`, the line breaks after a block in the middle of the answer are text."""
        self.start, self.end, self._keeps_breaks = start, end, keeps_breaks
        self._first_bytes = start[0], end[0]
        self._either = re.compile(re.escape(start) + b"|" + re.escape(end))
        self._start_begun, self._end_begun, self._either_begun = (
            _begun(start),
            _begun(end),
            _begun(start, end),
        )

    def scan(self, place: Place, data: bytes, quoted: Container[int] = ()) -> tuple[Place, list[Part]]:
        """`quoted` has the numbers of the markers that are part of the answer's text."""
        thinking, held, blank, gap, seen = place
        first, second = self._first_bytes
        if not (held or gap or first in data or second in data) and (thinking or not blank):
            return place, [("thought" if thinking else "text", data)]
        data = held + data
        parts: list[Part] = []
        while data:
            if thinking:
                index = data.find(self.end)
                stop = index if index >= 0 else _start_of(self._end_begun, data, 0)
                if stop:
                    parts.append(("thought", data[:stop]))
                if index < 0:
                    return Place(True, data[stop:], blank, 0, seen), parts
                parts.append(("close", b""))
                data, thinking, gap = data[stop + len(self.end) :], False, MAX_GAP
                if self._keeps_breaks and not blank:
                    gap = 0
            elif gap:
                count = min(gap, len(data) - len(data.lstrip(NEWLINES)))
                if count:
                    parts.append(("gap", b""))
                data, gap = data[count:], gap - count if count else 0
            else:
                offset = 0
                while (match := self._either.search(data, offset)) and seen in quoted:
                    offset, seen = match.end(), seen + 1
                stop = match.start() if match else _start_of(self._either_begun, data, offset)
                blank = blank and stop <= _MAX_BLANKS and not data[:stop].strip()
                if stop and not blank:
                    parts.append(("text", data[:stop]))
                if match is None:
                    return Place(False, data if blank else data[stop:], blank, 0, seen), parts
                thinking = match[0] == self.start
                parts.append(("open" if thinking else "stray", b""))
                data, gap, seen = data[match.end() :], MAX_GAP if blank and not thinking else 0, seen + 1
        return Place(thinking, b"", blank, gap, seen), parts

    def is_opening(self, place: Place) -> bool:
        """Whether the output so far may be the beginning of thoughts, with no answer before them."""
        begun = place.held.isspace() or self._start_begun.search(place.held) is not None
        return place.blank and not place.thinking and begun

    def left_open(self, prompt: Sequence[int], vocab: tokenloom.Vocab) -> bool:
        """Whether the prompt ends inside thoughts. A marker in an earlier turn is only a mention."""
        data = b"".join([vocab.pieces[token] for token in prompt])
        _, found, rest = data.rpartition(self.start)
        if not found or self.end in rest or (self.start == self.end and data.count(found) % 2 == 0):
            return False
        size = 0
        for token in reversed(prompt):
            size += len(vocab.pieces[token])
            if size > len(rest):
                break
            if token in vocab.control_tokens:
                return False
        return True


def _begun(*markers: bytes) -> re.Pattern[bytes]:
    prefixes = [re.escape(marker[:length]) for marker in markers for length in range(1, len(marker))]
    return re.compile(b"(?:%b)\\Z" % b"|".join(prefixes) if prefixes else b"(?!)")


def _start_of(begun: re.Pattern[bytes], data: bytes, offset: int) -> int:
    match = begun.search(data, offset)
    return match.start() if match else len(data)
