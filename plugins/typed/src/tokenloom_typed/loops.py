import math
import re
from typing import Self

import numpy as np

import tokenloom

_PROBE = 16
_LEAST_REPEATS, _LEAST_BYTES = 4, 96
_WINDOW = 4096
_DIGITS = b"0123456789"
MAX_DIGITS = 40
_EXACT_DIGITS, _ROUND_DIGITS, _EXPONENT_DIGITS = 15, 12, 3
# Not straight after a quote, a letter or a dash, where it would be part of a string.
_NUMBER = re.compile(rb"(?:\A|[\s\[(:,=>])-?([0-9]+(?:\.[0-9]*)?)([eE][+-]?[0-9]*)?\Z")


class EndLoops(tokenloom.Sampler):
    """Ends an endless JSON number, and a string once it ends in the same passage over and over."""

    strings: bool = tokenloom.option(True, "end strings too, and not only numbers")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage:
        return _Stage(context, strings=self.strings)


class _Stage:
    def __init__(self, context: tokenloom.SequenceContext, *, strings: bool) -> None:
        self._strings = strings
        self._context, self._vocab = context, context.vocab
        self._run = b""
        self._closing = False

    def accept(self, token: int) -> None:
        piece = self._vocab.pieces[token]
        if self._closing and piece.startswith(b'"'):
            note = {"token": len(self._context.history) - 1, "reason": "the string repeated itself"}
            notes = self._context.notes.setdefault("ended_loops", [])
            notes += [note] if note not in notes else []
        self._closing = False
        self._run = b"".join((self._run + piece).rpartition(b'"')[1:])[-_WINDOW:]

    def apply(self, candidates: tokenloom.Candidates) -> None:
        if self._run[-1:] in b"0123456789eE+-":
            self._end_number(candidates)
        # A string is the one place in JSON that takes no line break: thoughts and blanks do.
        if not (self._strings and self._loops()) or any(
            map(candidates.mask_allows, self._vocab.prefixes_of(b"\n"))
        ):
            return
        closers = self._vocab.memo(EndLoops, self._tokens_that_close)[candidates.ids]
        if closers.any():
            candidates.keep(closers)
            self._closing = True

    def copy(self) -> Self:
        # The chain asks for a copy at every token, and copy.copy takes several times as long.
        twin = type(self)(self._context, strings=self._strings)
        twin._run, twin._closing = self._run, self._closing
        return twin

    def _end_number(self, candidates: tokenloom.Candidates) -> None:
        written = len(self._run) - len(self._run.rstrip(_DIGITS))
        number = _NUMBER.search(self._run[-4 * MAX_DIGITS :])
        if written < _ROUND_DIGITS // 2 and not (number and (number[2] or len(number[1]) > _ROUND_DIGITS)):
            return
        # Text takes letters.
        if any(map(candidates.mask_allows, self._vocab.prefixes_of(b"z"))):
            return
        starts, index = self._vocab.memo((EndLoops, "digits"), self._leading_digits)
        fits = np.array([not more or written + len(more) <= MAX_DIGITS for more in starts])
        if number and (number[2] or b"." in number[1]):
            fits &= [not more or _is_a_double(number[1], number[2], more) for more in starts]
        kept = fits[index[candidates.ids]]
        if number and not kept.any():
            # A bound leaves no choice but more digits, and only another digit leads away from it.
            kept = np.array([more[:1] != self._run[-1:] for more in starts])[index[candidates.ids]]
        if kept.any() and not kept.all():
            candidates.keep(kept)

    def _leading_digits(self) -> "tuple[list[bytes], np.ndarray[tuple[int], np.dtype[np.int32]]]":
        """The runs of digits that tokens start with, and which of them is each token's."""
        found: dict[bytes, int] = {}
        starts = (piece[: len(piece) - len(piece.lstrip(_DIGITS))] for piece in self._vocab.pieces)
        index = np.array([found.setdefault(start, len(found)) for start in starts], np.int32)
        return list(found), index

    def _loops(self) -> bool:
        run = self._run
        if len(run) < _LEAST_BYTES or run.endswith(b"\\"):
            return False
        period = len(run) - _PROBE - run.rfind(run[-_PROBE:], 0, -1)
        length = max(_LEAST_REPEATS * period, _LEAST_BYTES)
        return length <= len(run) and run[-length:-period] == run[period - length :]

    def _tokens_that_close(self) -> "np.ndarray[tuple[int], np.dtype[np.bool_]]":
        return np.array([piece.startswith(b'"') for piece in self._vocab.pieces])


def _is_a_double(mantissa: bytes, exponent: bytes | None, more: bytes) -> bool:
    """Whether a number with more digits is still read as written: not as infinity, nor as a round bound."""
    if exponent:
        exponent += more
        return len(exponent.lstrip(b"eE+-")) <= _EXPONENT_DIGITS and math.isfinite(float(mantissa + exponent))
    # Zeros are of use only while a digit after them could still count.
    text = mantissa + more + (b"" if more.strip(b"0") else b"9")
    return _significant(text) <= _EXACT_DIGITS or _significant(repr(float(text)).encode()) > _ROUND_DIGITS


def _significant(number: bytes) -> int:
    return len(number.partition(b"e")[0].replace(b".", b"").strip(b"0"))
