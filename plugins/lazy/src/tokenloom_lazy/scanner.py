"""Finds triggers in text that comes a token at a time, keeping only what may still become one."""

import codecs
import re
import string
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import regex

import tokenloom

from .triggers import MAX_MATCH_LENGTH, Trigger, expression

_SEARCH_SECONDS = 1.0
_BROAD_CHARACTERS = 16
_LOOKS_BACK = re.compile(r"(?<!\[)\^|\\[AbB]")


class Pending(NamedTuple):
    before: str
    """Stands for the character before `data`, where a pattern can see it."""
    data: bytes


class Hit(NamedTuple):
    data: bytes
    """From the trigger's start to the end of the text."""
    length: int
    """How much of `data` is the trigger."""


START = Pending("", b"")


class Scanner:
    def __init__(self, vocab: tokenloom.Vocab, triggers: Sequence[Trigger]) -> None:
        self._vocab = vocab
        self._inert: set[int] = set()
        self._tokens = frozenset(trigger for trigger in triggers if isinstance(trigger, int))
        self._patterns = [trigger for trigger in triggers if isinstance(trigger, re.Pattern)]
        self.is_broad = any(map(_is_broad, self._patterns))
        self._looks_back = any(_LOOKS_BACK.search(pattern.pattern) for pattern in self._patterns)
        if words := [trigger for trigger in triggers if isinstance(trigger, str)]:
            self._patterns.append(re.compile("|".join(map(re.escape, sorted(words, key=len)[::-1]))))
        self._expressions = list(map(expression, self._patterns))

    def scan_token(self, pending: Pending, token: int) -> Pending | Hit:
        if pending is START and token in self._inert:
            return START
        piece = self._vocab.pieces[token]
        found = Hit(piece, len(piece)) if token in self._tokens else self.scan(pending, piece)
        if found is pending is START:
            self._inert.add(token)
        return found

    def scan(self, pending: Pending, data: bytes) -> Pending | Hit:
        data = pending.data + data
        text, used = decode(data)
        text, first = pending.before + text, len(pending.before)
        keep, hit = self._search(text, first, len(text))
        if hit is not None:
            hit = self._first_hit(text, first, first + len(decode(pending.data)[0])) or hit
            return Hit(data[len(encode(text[first : hit.start()])) :], len(encode(hit[0])))
        if keep == len(text) and used == len(data) and not self._looks_back:
            return START
        if len(text) - keep > MAX_MATCH_LENGTH:
            raise tokenloom.GenerationError(
                f"a trigger pattern's match, from {text[keep : keep + 40]!r}, is still open past the limit "
                f"of {MAX_MATCH_LENGTH} characters: bound its repeats, as in [^>]{{0,200}}"
            )
        before = _stand_in(text[keep - 1]) if self._looks_back and keep else ""
        return Pending(before, encode(text[keep:]) + data[used:])

    def find(self, text: str, offset: int) -> tuple[int, int] | None:
        """The span of the first trigger in a finished text."""
        hit = self._first_hit(text, offset, offset)
        return None if hit is None else hit.span()

    def _first_hit(self, text: str, start: int, searched: int) -> regex.Match[str] | None:
        """The match that is whole first as the text grows, so that its tokens make no difference."""
        for end in range(searched + 1, len(text) + 1):
            start, hit = self._search(text, start, end)
            if hit is not None:
                return hit
        return None

    def _search(self, text: str, start: int, end: int) -> tuple[int, regex.Match[str] | None]:
        """Where the first unfinished match begins, and the first whole one."""
        keep, hit = end, None
        for compiled in self._expressions:
            if (match := search(compiled, text, start, end)) is None:
                continue
            if match.partial:
                keep = min(keep, match.start())
            elif hit is None or match.start() < hit.start():
                hit = match
        return keep, hit

    def hits(self, pending: Pending) -> Iterator[tuple[int, Hit]]:
        """The tokens that would complete a word or a pattern."""
        inside_character = decode(pending.data)[1] < len(pending.data)
        for token in self._closers | self._continuations if inside_character else self._closers:
            if isinstance(found := self.scan_token(pending, token), Hit):
                yield token, found

    @cached_property
    def _closers(self) -> frozenset[int]:
        """Tokens in which a match can end, whatever came before."""
        texts, characters = self._vocab.memo(Scanner, self._token_texts)
        closers: set[int] = set()
        for pattern in self._patterns:
            backwards = expression(pattern, backwards=True)
            last = {character for character in characters if _ends_in(backwards, character)}
            closers.update(
                token
                for token, text in enumerate(texts)
                if not last.isdisjoint(text) and _ends_in(backwards, text)
            )
        return frozenset(closers - self._vocab.end_tokens)

    @cached_property
    def _continuations(self) -> frozenset[int]:
        return frozenset(t for t, piece in enumerate(self._vocab.pieces) if b"\x80" <= piece[:1] <= b"\xbf")

    def _token_texts(self) -> tuple[list[str], set[str]]:
        texts = [piece.decode(errors="surrogateescape") for piece in self._vocab.pieces]
        return texts, set("".join(texts))


def search(
    compiled: regex.Pattern[str],
    text: str,
    offset: int = 0,
    end: int | None = None,
    *,
    anchored: bool = False,
) -> regex.Match[str] | None:
    """The first whole match, or else the first that more text could complete."""
    try:
        return (compiled.match if anchored else compiled.search)(
            text, offset, end, partial=True, timeout=_SEARCH_SECONDS
        )
    except TimeoutError:
        raise tokenloom.GenerationError(
            f"the trigger pattern {compiled.pattern!r:.80} backtracks for over {_SEARCH_SECONDS:g} s"
        ) from None


def decode(data: bytes) -> tuple[str, int]:
    """The text without a last character that is unfinished, and how many bytes it took."""
    return codecs.utf_8_decode(data, "surrogateescape", False)


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _is_broad(pattern: re.Pattern[str]) -> bool:
    """Whether a match may begin or end with much of the alphabet, and so with much of the vocabulary."""
    forwards, backwards = expression(pattern), expression(pattern, backwards=True)
    first = sum(bool(search(forwards, letter, anchored=True)) for letter in string.ascii_letters)
    last = sum(_ends_in(backwards, letter) for letter in string.ascii_letters)
    return max(first, last) > _BROAD_CHARACTERS


def _ends_in(backwards: regex.Pattern[str], text: str) -> bool:
    match = search(backwards, text)
    return match is not None and match.end() > 0


def _stand_in(character: str) -> str:
    """Anchors tell apart only these kinds of character, and few states mean few masks."""
    if character.isalnum() or character == "_":
        return "a" if character.isascii() else "é"
    return "\n" if character == "\n" else " "
