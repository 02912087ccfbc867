"""Takes out of an engine's mask the tokens that would repeat a key or close an object too early.

No token is tried in turn. Tables for the vocabulary say what each one asks of the objects around it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

import numpy as np

import tokenloom

from .cursor import CLOSES, EMPTY_OBJECT, GOES_ON, LEVEL, Cursor
from .keys import Declared, Keys, starting
from .reader import Reader
from .scanner import LEXEME

_CACHED_MASKS = 256
_MAY_END = re.compile(rb'[,}\]"]|\s\Z')
_KEY_START = re.compile(rb'\s*("(?:[^"\\]|\\.?)*+"?)', re.DOTALL)
# What a token follows: a string's text, a backslash in one, a value, or a mark before a value.
_LEADS = ('"', '"\\', "0", ":")


def _needs(text: str, blank_closes: bool) -> int:
    """In the bits of `Frame.refuses`."""
    needs, level, opened, previous = 0, 0, 0, ""
    for found in LEXEME.finditer(text):
        first = found[0][0]
        if first in "{[":
            opened += 1
        elif opened:
            opened -= first in "}]"
            needs |= EMPTY_OBJECT * (previous + first == "{}" and not (opened or level))
        elif first in "}]":
            needs |= CLOSES << level
            level += LEVEL
        elif first == ",":
            needs |= GOES_ON << level
        elif first.isspace() and blank_closes and previous not in ",:":
            needs |= CLOSES << level
        previous = previous if first.isspace() else first
    return needs


class _Tokens:
    def __init__(self, vocab: tokenloom.Vocab, blank_closes: bool) -> None:
        self._vocab = vocab
        self._by_needs: dict[str, dict[int, list[int]]] = {lead: defaultdict(list) for lead in _LEADS}
        self.ending: dict[bytes, list[int]] = defaultdict(list)
        """Those that end a key, by their text up to its quote."""
        self.beginning: dict[bytes, list[int]] = defaultdict(list)
        """Those that open a key and write some of it, by that text."""
        for token, piece in enumerate(vocab.pieces):
            if _MAY_END.search(piece) and token not in vocab.control_tokens:
                for lead, tokens in self._by_needs.items():
                    tokens[_needs(lead + piece.decode("latin-1"), blank_closes)].append(token)
                if 34 in piece:
                    self.ending[piece[: piece.index(34) + 1]].append(token)
                if (key := _KEY_START.match(piece)) and len(key[1]) > 1:
                    self.beginning[key[1]].append(token)
        self.passing = lru_cache(_CACHED_MASKS)(self._passing)

    def spelling(self, rest: bytes) -> list[int]:
        """Those that write a part of a key's rest, or all of it."""
        return [*self.ending.get(rest, ()), *self._vocab.prefixes_of(rest)]

    def _passing(self, lead: str, refuses: int) -> tokenloom.Mask | None:
        """None if all do."""
        banned = [tokens for needs, tokens in self._by_needs[lead].items() if needs & refuses]
        return ~tokenloom.mask_of(np.concatenate(banned), self._vocab.size) if banned else None


class KeyMasks:
    def __init__(self, reader: Reader, vocab: tokenloom.Vocab, blank_closes: bool) -> None:
        self._reader, self._vocab, self._blank_closes = reader, vocab, blank_closes
        self._spellers: dict[tuple[Declared, bytes], dict[int, int]] = {}
        self._starts: dict[Declared, Iterable[bytes]] = {}

    def narrowed(self, cursor: Cursor, mask: tokenloom.Mask) -> tokenloom.Mask:
        frame, (due, _, _, cut) = cursor[:2]
        tokens = self._tokens
        if due == "key" and cut:
            return self._in_key(tokens, cursor, mask)
        refuses = frame.refuses
        if cut[:1] == '"':
            lead = cut if cut in _LEADS else '"'
        elif cut or due == ",":
            lead = "0"
        else:
            lead = ":"
            if due != "key":
                refuses |= EMPTY_OBJECT * self._reader.refuses_empty_object(frame)
            elif frame.keys and not frame.takes_any_key:
                mask = _without(mask, self._dead_starts(frame.keys, mask))
        passing = tokens.passing(lead, refuses) if refuses else None
        return mask if passing is None else mask & passing

    @cached_property
    def _tokens(self) -> _Tokens:
        key = _Tokens, self._blank_closes
        return self._vocab.memo(key, lambda: _Tokens(self._vocab, self._blank_closes))

    def _dead_starts(self, every: tuple[Keys, ...], mask: tokenloom.Mask) -> list[int]:
        beginning = self._tokens.beginning
        starts = {start for keys in every for start in self._starts_for(keys.declared)}
        offered = (start for start in starts if any(tokenloom.allows(mask, t) for t in beginning[start]))
        dead = (start for start in offered if not any(keys.may_begin(start) for keys in every))
        return [token for start in dead for token in beginning[start]]

    def _starts_for(self, declared: Declared) -> Iterable[bytes]:
        """The starts of keys that the engine may offer in one token."""
        beginning = self._tokens.beginning
        if declared.is_open or declared.patterns:
            return beginning
        if declared not in self._starts:
            starts = {text[:end] for text in declared.texts for end in range(2, len(text) + 1)}
            self._starts[declared] = starts & beginning.keys()
        return self._starts[declared]

    def _in_key(self, tokens: _Tokens, cursor: Cursor, mask: tokenloom.Mask) -> tokenloom.Mask:
        frame, start = cursor.frame, cursor.scalar
        if frame.keys and all(keys.is_listed for keys in frame.keys):
            declared = frame.keys[0].declared
            is_exact = not (frame.strict or declared.is_open or declared.patterns)
            if is_exact and not declared.starting(start) & ~frame.keys[0].free:
                return mask
            kept = np.zeros(len(mask), np.uint32)
            words = kept.data
            for keys in frame.keys:
                for token, bits in self._spelling(tokens, keys.declared, start).items():
                    if bits & keys.free:
                        words[token >> 5] |= 1 << (token & 31)
            return mask & kept
        # Any other key may come, so only the way to a used one can be closed.
        banned, written = [], frame.content.spellings
        for place in starting(written, start):
            text = written[place]
            if (ending := tokens.ending.get(text[len(start) :])) and json.loads(text) in frame.content:
                banned += ending
            if not frame.takes_any_key:
                for token in self._vocab.prefixes_of(text[len(start) : -1]):
                    if not any(keys.may_begin(start + self._vocab.pieces[token]) for keys in frame.keys):
                        banned.append(token)
        return _without(mask, banned)

    def _spelling(self, tokens: _Tokens, declared: Declared, start: bytes) -> dict[int, int]:
        """For each token, the declared keys that it goes on with."""
        if (found := self._spellers.get((declared, start))) is None:
            found = defaultdict(int)
            for number in starting(declared.texts, start):
                for token in tokens.spelling(declared.texts[number][len(start) :]):
                    found[token] |= 1 << number
            self._spellers[declared, start] = found
        return found


def _without(mask: tokenloom.Mask, banned: list[int]) -> tokenloom.Mask:
    if banned:
        mask = mask.copy()
        words = mask.data
        for token in banned:
            words[token >> 5] &= ~(1 << (token & 31))
    return mask
