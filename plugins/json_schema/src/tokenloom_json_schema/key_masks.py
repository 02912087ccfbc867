"""Takes out of an engine's mask the tokens that would repeat a key or close an object too early."""

import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np

import tokenloom

from .cursor import Cursor, Frame, KeyRefusal, Reader, Refusal
from .key_order import spelt

_FEW_WORDS = 400
_BITS = (1 << np.arange(32)).astype(np.uint32)
_STRING_BODY = re.compile(rb'(?:[^"\\]|\\.)*+(?=")', re.DOTALL)
_STRING = re.compile(rb'"(?:[^"\\]|\\.?)*+(")?', re.DOTALL)
_MARK = re.compile(rb'[\s,}"]')


class _Groups:
    """The tokens that can end a value or begin a key, grouped by the part of them that matters."""

    def __init__(self, vocab: tokenloom.Vocab, part_of: Callable[[bytes], bytes]) -> None:
        self.tokens: dict[bytes, list[int]] = defaultdict(list)
        for token, piece in enumerate(vocab.pieces):
            if token not in vocab.control_tokens and (part := part_of(piece)):
                self.tokens[part].append(token)
        ids = np.array([token for group in self.tokens.values() for token in group], np.intp)
        self._parts = [part for part, group in self.tokens.items() for _ in group]
        self._words, self._bits = ids >> 5, (1 << (ids & 31)).astype(np.uint32)

    def within(self, mask: tokenloom.Mask) -> set[bytes]:
        return set(map(self._parts.__getitem__, (mask[self._words] & self._bits).nonzero()[0].tolist()))


def _after_string(piece: bytes) -> bytes:
    body = _STRING_BODY.match(piece) if 34 in piece else None
    return _between_values(piece[body.end() :]) if body and piece[body.end() + 1 :] else b""


def _to_quote(piece: bytes) -> bytes:
    return piece[: piece.find(b'"') + 1]


def _between_values(piece: bytes) -> bytes:
    # Most tokens are a blank and a word, which can only be a value.
    if not _MARK.search(piece) or (piece.strip() and not _MARK.search(piece.lstrip()) and b"]" not in piece):
        return b""
    return re.sub(rb"\s+\Z" if 34 in piece else rb"\s+", b" ", piece)


def _outline(piece: bytes) -> bytes:
    """The same, where it does not matter what a string says."""
    return _STRING.sub(lambda found: b'"\xc2\xa0"' if found[1] else b'"', _between_values(piece))


def _whole_keys(piece: bytes) -> bytes:
    """The same, where a key matters only once it has ended."""
    return _STRING.sub(lambda found: found[0] if found[1] else b'"', _between_values(piece))


class KeyMasks:
    def __init__(self, reader: Reader, vocab: tokenloom.Vocab) -> None:
        self._reader, self._vocab = reader.without_validation(), vocab
        self._last: tuple[Frame | None, dict[bytes, bool]] = None, {}
        """What is known of the open string, which is the same for each of its tokens."""

    def narrowed(self, cursor: Cursor, mask: tokenloom.Mask) -> tokenloom.Mask:
        in_string = cursor.scalar[:1] == b'"'
        if in_string and cursor.in_key:
            if np.count_nonzero(mask) > _FEW_WORDS and (rests := self._reader.key_rests(cursor)):
                # The engine takes any key here, and the guard only these.
                spelling = [token for rest in rests for token in self._spelling(rest)]
                mask = mask & tokenloom.mask_of(spelling, self._vocab.size)
            banned = self._in_key(cursor, mask)
        elif cursor.escaped:
            banned = self._each(cursor, self._groups(_to_quote), mask)
        else:
            frame, known = self._last
            if frame is not cursor.frame or not in_string:
                known = {}
                self._last = cursor.frame if in_string else None, known
            groups, banned = self._groups(_after_string if in_string else self._part_between(cursor)), []
            # The string's own text does not matter here, and may end inside a character.
            place = Cursor(cursor.frame, b'"', cursor.start) if in_string else cursor
            for part in groups.within(mask):
                if part not in known:
                    known[part] = self._refuses(place, part)
                if known[part]:
                    banned += groups.tokens[part]
        if not banned:
            return mask
        ids, mask = np.array(banned), mask.copy()
        np.bitwise_and.at(mask, ids >> 5, ~(1 << (ids & 31)).astype(np.uint32))
        return mask

    def _part_between(self, cursor: Cursor) -> Callable[[bytes], bytes]:
        if self._reader.limits_next_key(cursor):
            return _between_values
        return _whole_keys if cursor.frame.kind == "object" and cursor.frame.key is None else _outline

    def _spelling(self, rest: bytes) -> list[int]:
        """The tokens that write a part of a key's rest, or all of it."""
        return [*self._groups(_to_quote).tokens.get(rest, ()), *self._vocab.prefixes_of(rest)]

    def _in_key(self, cursor: Cursor, mask: tokenloom.Mask) -> list[int]:
        start = cursor.scalar
        if self._reader.limits_next_key(cursor) and np.count_nonzero(mask) <= _FEW_WORDS:
            # For so few tokens this is quicker than unpacking the whole mask.
            words = (mask != 0).nonzero()[0]
            rows, bits = (mask[words, None] & _BITS).nonzero()
            suspects = (32 * words[rows] + bits).tolist()
        else:
            used = (spelt(key) for key, _ in cursor.frame.content.pairs())
            rests = (key[len(start) :] for key in used if key.startswith(start))
            suspects = [t for rest in rests for t in self._spelling(rest) if tokenloom.allows(mask, t)]
        return [token for token in suspects if self._refuses(cursor, self._vocab.pieces[token])]

    def _each(self, cursor: Cursor, groups: _Groups, mask: tokenloom.Mask) -> list[int]:
        tokens = (token for part in groups.within(mask) for token in groups.tokens[part])
        return [token for token in tokens if self._refuses(cursor, self._vocab.pieces[token])]

    def _groups(self, part_of: Callable[[bytes], bytes]) -> _Groups:
        return self._vocab.memo(part_of, lambda: _Groups(self._vocab, part_of))

    def _refuses(self, cursor: Cursor, data: bytes) -> bool:
        try:
            self._reader.feed(cursor, data, 0)
        except Refusal as refusal:
            return isinstance(refusal, KeyRefusal)
        return False
