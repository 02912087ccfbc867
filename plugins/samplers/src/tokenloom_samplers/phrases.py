import codecs
import copy
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

import tokenloom

MAX_PHRASES = 20_000
MAX_PHRASE_LENGTH = 200


def _short(phrases: tuple[str, ...]) -> tuple[str, ...]:
    if max(map(len, phrases), default=0) > MAX_PHRASE_LENGTH:
        raise ValueError(f"a phrase is longer than the limit of {MAX_PHRASE_LENGTH} characters")
    return phrases


class BanPhrases(tokenloom.Sampler):
    """Holds back what may become a phrase, and rewinds to its last word or its start if it does."""

    phrases: Annotated[tokenloom.Texts, Field(max_length=MAX_PHRASES), AfterValidator(_short)]
    ignore_case: bool = False
    rewind: Literal["word", "phrase"] = "word"

    @cached_property
    def whole(self) -> frozenset[str]:
        return frozenset(map(self.fold, self.phrases))

    @cached_property
    def starts(self) -> frozenset[str]:
        return frozenset(phrase[:length] for phrase in self.whole for length in range(len(phrase)))

    def fold(self, text: str) -> str:
        return text.casefold() if self.ignore_case else text

    def start(self, context: tokenloom.SequenceContext) -> Any:
        return _Stage(self, context.vocab) if self.phrases else None


class _Stage:
    """Its fields are immutable, which makes the copy that the loop takes at each token cheap."""

    def __init__(self, ban: BanPhrases, vocab: tokenloom.Vocab) -> None:
        self._ban, self._pieces = ban, vocab.pieces
        self._length = 0
        # The longest end of the text that starts a phrase, and the token in which each character began.
        self._tail = ""
        self._origins: tuple[int, ...] = ()
        self._partial, self._partial_origin = b"", 0

    def accept(self, token: int) -> tokenloom.Rewind | None:
        origin = self._partial_origin if self._partial else self._length
        data = self._partial + self._pieces[token]
        text, used = codecs.utf_8_decode(data, "replace", False)
        self._length += 1
        for character in text:
            for folded in self._ban.fold(character):
                if (target := self._extend(folded, origin)) is not None:
                    return tokenloom.Rewind(self._length - target)
            origin = self._length - 1
        self._partial, self._partial_origin = data[used:], origin
        return None

    def held(self) -> int:
        if self._origins:
            return self._length - self._origins[0]
        return self._length - self._partial_origin if self._partial else 0

    def copy(self) -> Self:
        return copy.copy(self)

    def _extend(self, character: str, origin: int) -> int | None:
        """Returns the position to rewind to, if the character completes a phrase."""
        tail, origins = self._tail + character, (*self._origins, origin)
        for start in range(len(tail)):
            if (phrase := tail[start:]) in self._ban.whole:
                last_word = phrase.rstrip().rfind(" ") + 1 if self._ban.rewind == "word" else 0
                return origins[start + last_word]
        start = next(start for start in range(len(tail) + 1) if tail[start:] in self._ban.starts)
        self._tail, self._origins = tail[start:], origins[start:]
        return None
