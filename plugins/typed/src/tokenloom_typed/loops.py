from typing import Self

import numpy as np

import tokenloom

_PROBE = 16
_LEAST_REPEATS, _LEAST_BYTES = 4, 96
_WINDOW = 1024
_DIGITS = b"0123456789"
MAX_DIGITS = 40


class EndLoops(tokenloom.Sampler):
    """Ends an endless JSON number, and a string once it ends in the same passage over and over."""

    strings: bool = True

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
        self._run = (self._run + piece).rpartition(b'"')[2][-_WINDOW:]

    def apply(self, candidates: tokenloom.Candidates) -> None:
        if (written := len(self._run) - len(self._run.rstrip(_DIGITS))) > MAX_DIGITS // 2:
            self._end_number(candidates, room=MAX_DIGITS - written)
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

    def _end_number(self, candidates: tokenloom.Candidates, room: int) -> None:
        digits = self._vocab.memo((EndLoops, "digits"), self._leading_digits)[candidates.ids]
        # Text takes letters, and a pattern or a bound may leave no choice but more digits.
        if digits.max() > room and not any(map(candidates.mask_allows, self._vocab.prefixes_of(b"z"))):
            short = digits <= max(room, 0)
            if short.any():
                candidates.keep(short)

    def _leading_digits(self) -> "np.ndarray[tuple[int], np.dtype[np.int32]]":
        return np.array([len(piece) - len(piece.lstrip(_DIGITS)) for piece in self._vocab.pieces], np.int32)

    def _loops(self) -> bool:
        run = self._run
        if len(run) < _LEAST_BYTES or run.endswith(b"\\"):
            return False
        period = len(run) - _PROBE - run.rfind(run[-_PROBE:], 0, -1)
        length = max(_LEAST_REPEATS * period, _LEAST_BYTES)
        return length <= len(run) and run[-length:-period] == run[period - length :]

    def _tokens_that_close(self) -> "np.ndarray[tuple[int], np.dtype[np.bool_]]":
        return np.array([piece.startswith(b'"') for piece in self._vocab.pieces])
