"""The place in the output where a value starts, and what the grammar takes there."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

import tokenloom


def since(context: tokenloom.SequenceContext, size: int) -> int:
    """How many of the output's last tokens hold its last `size` bytes."""
    count, pieces = 0, context.vocab.pieces
    while size > 0:
        count += 1
        size -= len(pieces[context.history[-count]])
    return count


def is_held(context: tokenloom.SequenceContext, size: int) -> bool:
    """Whether the output's last `size` bytes can still be replaced."""
    return len(context.history) - since(context, size) >= context.released


def logprob(logits: NDArray[np.float32] | None, token: int) -> float:
    if logits is None:
        return 0.0
    best = logits.max()
    return float(logits[token] - best - np.log(np.exp(logits - best).sum()))


def note_conversion(
    context: tokenloom.SequenceContext, written: str, value: str, chance: float, doubt: str | None = None
) -> None:
    note = {"written": written, "value": value, "logprob": chance, "doubt": doubt}
    context.notes.setdefault("converted", []).append(note)


def digit_first(vocab: tokenloom.Vocab) -> tokenloom.Mask:
    """The tokens that start with a digit or a minus."""

    def build() -> tokenloom.Mask:
        tokens = [token for token, piece in enumerate(vocab.pieces) if piece and piece[0] in b"-0123456789"]
        return tokenloom.mask_of(tokens, vocab.size)

    return vocab.memo(digit_first, build)


class Place:
    def __init__(self, context: tokenloom.SequenceContext, size: int) -> None:
        """It lies `size` bytes before the output's end."""
        self._vocab = vocab = context.vocab
        self.tokens = context.history[len(context.history) - since(context, size) :]
        data = vocab.detokenize(self.tokens)
        self._before, self.text = data[: len(data) - size], data[len(data) - size :]
        self.blanks = self.text[: len(self.text) - len(self.text.lstrip())]
        assert context.matcher is not None
        self._matcher = context.matcher.copy()
        self._matcher.rollback(len(self.tokens))

    def takes(self, *starts: bytes) -> bool:
        return any(self._fits(text) for start in starts for text in self._spaced(start))

    def takes_value(self, value: bytes) -> bool:
        """Whether it may be a whole string, in quotes or between tags, with a zone or without."""
        return self.takes(*(form % value for form in (b'"%s"', b'"%sZ"', b"%s\n<", b"%s<", b"%sZ")))

    def takes_digit(self, *openings: bytes) -> bool:
        """Whether a digit or a minus may follow one of these. One mask answers for all eleven."""
        digits = digit_first(self._vocab)
        for text in filter(self._fits, (text for opening in openings for text in self._spaced(opening))):
            trial = self._matcher.copy()
            if all(map(trial.consume, self._vocab.longest_matches(text))) and (trial.mask() & digits).any():
                return True
        return False

    def spelling(self, value: bytes, endings: Sequence[bytes]) -> list[int] | None:
        """Tokens for the value and the first ending that the grammar takes, which keeps more digits off."""
        for text in filter(self._fits, self._spaced(value)):
            if whole := next(filter(self._fits, (text + ending for ending in endings)), None):
                return self._vocab.tokenize(whole)
            trial = self._matcher.copy()
            if trial.consume_text(text) and trial.is_accepting():
                return self._vocab.tokenize(text)
        return None

    def tokens_for(self, text: bytes) -> list[int]:
        """To put in the place of `tokens`."""
        return self._vocab.tokenize(self._before + text)

    def opening_of(self, values: Sequence[bytes], n_read: int) -> list[int]:
        """The tokens before the first digit, or else a first token that one of the values starts with.

        A rewind that inserts nothing bans a token, which must not be one that the values need.
        """
        read, pieces = self.tokens[:n_read], self._vocab.pieces
        if opening := list(takewhile(lambda token: not re.search(rb"\d", pieces[token]), read)):
            return opening
        digits = b"".join(pieces[token] for token in read[:1]).removeprefix(self._before).lstrip(b' "')
        return read[:1] if any(value.startswith(digits) for value in values) else []

    def _spaced(self, value: bytes) -> Iterator[bytes]:
        return (self._before + blanks + value for blanks in dict.fromkeys([self.blanks, b" ", b""]))

    def _fits(self, text: bytes) -> bool:
        return self._matcher.validate(tokens := self._vocab.longest_matches(text)) == len(tokens)
