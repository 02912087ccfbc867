"""Finds a short valid ending for unfinished JSON. The schema proposes, and the matcher decides."""

import math
import string
from collections.abc import Iterator

import tokenloom

from .cursor import Cursor, Refusal
from .keys import spelt
from .reader import Reader
from .rewriting import Rewriting
from .shapes import Shape, Term

_PATTERN_GUESS = 24
_OPENERS = {
    "object": [b"{}", b"{"],
    "array": [b"[]", b"["],
    "string": [b'""', b'"'],
    "number": [*(digit.encode() for digit in string.digits), b"-"],
    "boolean": [b"true", b"false"],
    "null": [b"null"],
}
_STRING_ENDS = [b'"', b'a"', b'0"', b'1"', b'Z"', b'A"']
# Marks come first, since they are what leads from one part of a pattern to the next.
_PREFERENCE = b"@:.-0123456789" + (string.ascii_letters + string.punctuation).encode() + bytes(range(256))


class Endings:
    def __init__(self, rewriting: Rewriting, vocab: tokenloom.Vocab) -> None:
        self.reader = Reader(rewriting, everything=True)
        self._shapes, self._vocab = rewriting.shapes, vocab
        singles = ((byte, vocab.prefixes_of(bytes([byte]))) for byte in dict.fromkeys(_PREFERENCE))
        self._single_bytes = {byte: tokens[0] for byte, tokens in singles if tokens}
        self._sizes: dict[Term, float] = dict.fromkeys(self._shapes, math.inf)
        before = None
        while before != self._sizes:
            before = self._sizes.copy()
            for term, shapes in reversed(self._shapes.items()):
                self._sizes[term] = min(map(self._size, shapes))
        sizes = [self._size(shape) for shapes in self._shapes.values() for shape in shapes]
        self._largest = max(size for size in sizes if size != math.inf)

    def is_far(self, cursor: Cursor, room: int) -> bool:
        """Whether any ending fits with ease, even after one more token."""
        return room > 64 + 2 * (cursor.frame.depth + 3) * self._largest

    def find(self, matcher: tokenloom.TrackedMatcher, cursor: Cursor, room: int) -> list[int] | None:
        """None if it finds none within `room` tokens."""
        trial, text = matcher.copy(), b""
        # Written in small steps, the ending takes more tokens than it will in one piece.
        limit = len(matcher.tokens) + 3 * room + 16
        while not trial.is_accepting():
            for step in self._steps(trial, cursor):
                tokens = self._spell(step)
                if tokens and trial.validate(tokens) == len(tokens):
                    try:
                        cursor = self.reader.feed(cursor, step, 0)
                    except Refusal:
                        continue
                    break
            else:
                return None
            text += step
            if not all(map(trial.consume, tokens)) or len(trial.tokens) > limit:
                return None
        tokens = min(self._vocab.tokenize(text), self._spell(text), key=len)
        return tokens if len(tokens) <= room else None

    def _spell(self, data: bytes) -> list[int]:
        tokens = self._vocab.longest_matches(data)
        return tokens if self._vocab.detokenize(tokens) == data else []

    def _size(self, shape: Shape) -> float:
        """About how many bytes its shortest value has."""
        if shape.values is not None:
            return len(_spellings(shape)[0])
        if shape.kind == "object":
            members = (
                len(name) + 6 + self._sizes.get(shape.member(name), math.inf) for name in shape.required
            )
            return 2 + sum(members) + 8 * shape.least
        if shape.kind == "array":
            sizes = [2 + self._sizes.get(term, math.inf) for term in shape.needs]
            return (
                2 + sum(sizes) + (max(sizes) * (shape.least - len(sizes)) if shape.least > len(sizes) else 0)
            )
        if shape.kind == "string":
            return 2 + max(shape.least, _PATTERN_GUESS * bool(shape.patterns or shape.formats))
        return 1 if shape.kind == "number" else 4

    def _steps(self, trial: tokenloom.TrackedMatcher, cursor: Cursor) -> Iterator[bytes]:
        """What to write next, best first."""
        frame, state, scalar = cursor[:3]
        missing = []
        if frame.kind == "object":
            lists = (
                [n for n in s.required if n not in frame.content and n != frame.key] for s in frame.shapes
            )
            missing = min(lists, key=len, default=[])
        if state.due == "key":
            wanted = [spelt(name) for name in missing]
        else:
            shapes = [] if state.due == "," else [s for t in frame.expected for s in self._shapes.get(t, ())]
            wanted = [text for shape in sorted(shapes, key=self._size) for text in _spellings(shape)]
        rests = (text[len(scalar) :] for text in wanted if text.startswith(scalar))
        if scalar[:1] == b'"':
            yield from rests
            yield from _STRING_ENDS
        else:
            may_close = scalar or state.due == "," or (not frame.content and frame.key is None)
            if may_close and not missing and frame.kind:
                closer, indent = b"}" if frame.kind == "object" else b"]", 2 * frame.depth - 2
                yield from (b" " * count + closer for count in range(indent + 1))
                yield b"\n" + b" " * indent + closer
            if scalar or state.due == ",":
                yield b","
            elif frame.key is not None:
                yield b":"
            yield from rests
            if not scalar:
                yield from (text for texts in _OPENERS.values() for text in texts if not wanted)
                yield from (b" ", b"\n")
        yield self._vocab.detokenize(trial.forced_tokens())
        mask = trial.mask()
        allowed = [byte for byte, token in self._single_bytes.items() if tokenloom.allows(mask, token)]
        yield from (bytes([byte]) for byte in sorted(allowed, key=scalar.count))


def _spellings(shape: Shape) -> list[bytes]:
    if shape.values is None:
        return _OPENERS[shape.kind]
    return sorted(map(spelt, shape.values.values()), key=len)
