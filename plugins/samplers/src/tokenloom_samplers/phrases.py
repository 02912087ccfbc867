import codecs
import copy
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field

import tokenloom

MAX_PHRASES = 20_000
MAX_PHRASE_LENGTH = 200


def _short(phrases: tuple[str, ...]) -> tuple[str, ...]:
    if max(map(len, phrases), default=0) > MAX_PHRASE_LENGTH:
        raise ValueError(f"a phrase is longer than the limit of {MAX_PHRASE_LENGTH} characters")
    return phrases


class BanPhrases(tokenloom.Sampler):
    """Holds back what may become a phrase, and rewinds to its last word or its start if it does.

    The answer and the thoughts are each searched by themselves. The markers around thoughts, a reasoning
    budget's message and the healed end of a prompt are never banned.
    """

    phrases: Annotated[
        tokenloom.Texts,
        Field(description="text that must not appear, even inside a word", max_length=MAX_PHRASES),
        AfterValidator(_short),
    ]
    ignore_case: bool = tokenloom.option(False, "match in any case")
    rewind: Literal["word", "phrase"] = tokenloom.option(
        "word", "choose again from the phrase's last word, or its start"
    )

    @cached_property
    def whole(self) -> frozenset[str]:
        return frozenset(map(self.fold, self.phrases))

    @cached_property
    def starts(self) -> frozenset[str]:
        return frozenset(phrase[:length] for phrase in self.whole for length in range(len(phrase)))

    def fold(self, text: str) -> str:
        return text.casefold() if self.ignore_case else text

    def start(self, context: tokenloom.SequenceContext) -> Any:
        return _Stage(self) if self.phrases else None


class _Tail(NamedTuple):
    """The longest end of a channel's text that starts a phrase."""

    text: str = ""
    origins: tuple[int, ...] = ()
    """The token in which each character began."""
    partial: bytes = b""
    partial_origin: int = 0


class _Stage:
    """Its fields are never changed in place, which makes the copy that the loop takes at each token cheap."""

    def __init__(self, ban: BanPhrases) -> None:
        self._ban = ban
        self._length = 0
        self._channel, self._tail = "text", _Tail()
        self._set_aside: dict[str, _Tail] = {}

    def accept(self, token: int) -> None:
        self._length += 1

    def accept_text(self, written: tokenloom.Written) -> tokenloom.Rewind | None:
        if written.channel != self._channel:
            self._turn_to(written.channel, written.position)
        tail, origins, partial, origin = self._tail
        origin, data = origin if partial else written.position, partial + written.data
        text, used = codecs.utf_8_decode(data, "replace", False)
        ban = self._ban
        for character in text:
            for folded in ban.fold(character):
                tail, origins = tail + folded, (*origins, origin)
                for start in range(len(tail)):
                    if (phrase := tail[start:]) in ban.whole:
                        last_word = phrase.rstrip().rfind(" ") + 1 if ban.rewind == "word" else 0
                        return tokenloom.Rewind(self._length - origins[start + last_word])
                start = next(start for start in range(len(tail) + 1) if tail[start:] in ban.starts)
                tail, origins = tail[start:], origins[start:]
            origin = written.position
        self._tail = _Tail(tail, origins, data[used:], origin)
        return None

    def held(self) -> int:
        _, origins, partial, partial_origin = self._tail
        if origins:
            return self._length - origins[0]
        return self._length - partial_origin if partial else 0

    def copy(self) -> Self:
        return copy.copy(self)

    def _turn_to(self, channel: str, position: int) -> None:
        """A phrase may go on after thoughts. Its start is not held, or they could not be streamed."""
        self._set_aside = {**self._set_aside, self._channel: self._tail}
        text, _, partial, _ = self._set_aside.get(channel, _Tail())
        self._channel, self._tail = channel, _Tail(text, (position,) * len(text), partial, position)
