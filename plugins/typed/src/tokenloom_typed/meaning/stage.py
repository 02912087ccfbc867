"""A grammar that wants a year turns "14 March" into 1430. So where it refuses the model's favourite token
in such a value, the model finishes the value aside, and what that means takes its place."""

import re
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

import tokenloom

from .aside import AsideMatcher
from .place import Place, digit_first, is_held, logprob, note_conversion, since
from .readings import Reader

_TAIL = 96
_LONGEST_VALUE = 80
_MOST_VALUES = 2000
_BEGUN = re.compile(
    rb'(?:\A|(?<=[:\[,>=]))\s{0,40}("?)(-?(?:\d{1,24}(?:[.,:/T -]\d{1,24}){0,6}[.,:/T -]?)?)\Z'
)
_ENDED = re.compile(rb'\s*(?:"([^"\n]*)"(?=.)|([^"\s][^"\n<}\]]*?)(?=,?\s*["\n<}\]]))', re.DOTALL)
_NUMBER = re.compile(rb"(-?\d+(?:\.\d+)?)[., ]?")
_OPENS_NO_VALUE = re.compile(rb"\s*(?:[,:{}\[\]<`]|null|true|false|\Z)")
_AFTER_MEMBER = re.compile(rb'":\s*(?:"[^"]*"|[\w.+-]+),\Z')
_CLOCK = re.compile(rb"(?:\A|[T ])\d\d:\d\d\Z")
_NO_YEAR = re.compile(r"\d{1,3}(?!\d)|\d{4}-\d\d-\d\d\Z")
_MOMENTS = {"date-time": b"2000-01-01T12:00:00", "date": b"2000-01-01", "time": b"12:00:00"}


class _Begun(NamedTuple):
    """The end of the output, where it may be the start of a number, a date or a time."""

    start: int
    """In the output's bytes."""
    text: bytes = b""
    is_quoted: bool = False
    digits: bytes = b""


@dataclass
class _Memory:
    """What a rewind must leave as it is."""

    openings: dict[int, int] = field(default_factory=dict)
    """By position, the token from which the model writes aside."""
    aside: _Begun | None = None
    """The value that is written there. The opening token may start before it."""
    tried: set[int] = field(default_factory=set)
    tried_as_prose: set[int] = field(default_factory=set)
    """Values whose words meant nothing. They get another try once the model has begun with digits."""
    choices: dict[int, list[bytes]] = field(default_factory=dict)
    """For a value that could not be converted, the dates or times that it may be, in the grammar's form."""
    first_try: list[int] | None = None
    """The tokens of a number or a time that is being asked for again."""
    logprob: float = 0.0


class KeepMeaning(tokenloom.Sampler):
    """Converts a date, a time or an amount that the model writes in another form than the grammar's."""

    layer: ClassVar[int] = tokenloom.Phase.TOKENS - 1

    def wrap(self, matcher: tokenloom.TrackedMatcher, context: tokenloom.SequenceContext) -> AsideMatcher:
        return AsideMatcher(matcher, context.memory.setdefault(KeepMeaning, _Memory()).openings)

    def start(self, context: tokenloom.SequenceContext) -> Any:
        return _Stage(context)


class _Stage:
    def __init__(self, context: tokenloom.SequenceContext) -> None:
        self._context, self._pieces = context, context.vocab.pieces
        self._reader = Reader(context)
        self._tail, self._size = b"", 0
        self._begun: _Begun | None = _Begun(0)
        self._aside_from: int | None = None
        self._logits: NDArray[np.float32] | None = None
        self._refused: int | None = None
        """The model's favourite, if the mask leaves it out."""

    def screen(self, logits: NDArray[np.float32]) -> tokenloom.Mask | None:
        if (begun := self._begun) is None or not (matcher := self._context.matcher):
            return None
        self._logits, favourite = logits, int(logits.argmax())
        self._refused = None if tokenloom.allows(matcher.mask(), favourite) else favourite
        if not (choices := self._memory.choices.get(begun.start)):
            return None
        vocab = self._context.vocab
        rests = (choice.removeprefix(begun.digits) for choice in choices if choice.startswith(begun.digits))
        fitting = [token for rest in rests for token in vocab.prefixes_of(rest)]
        return digit_first(vocab) & ~tokenloom.mask_of(fitting, vocab.size)

    def vetoes(self, token: int) -> bool:
        """The grammar would force seconds before the model could say PM, or a key after `1,` of 1,250."""
        if (begun := self._begun) is None or not begun.digits or not self._is_untried(begun):
            return False
        if begun.digits.endswith(b","):
            return self._reader.has_longer(begun.digits)
        return self._pieces[token][:1] == b":" and _CLOCK.search(begun.digits) is not None

    def accept(self, token: int) -> tokenloom.Rewind | None:
        begun, refused, logits, piece = self._begun, self._refused, self._logits, self._pieces[token]
        self._refused = self._logits = None
        self._tail, self._size = (self._tail + piece)[-_TAIL:], self._size + len(piece)
        position, memory = len(self._context.history) - 1, self._memory
        if self._aside_from is None and memory.openings.get(position) == token:
            self._aside_from, self._begun = position, (begun := memory.aside)
        if begun is not None:
            if self._aside_from is not None:
                memory.logprob += 0.0 if refused is not None else logprob(logits, token)
                return self._conclude(begun, self._aside_from, wants_to_end=refused is not None)
            if refused is not None and self._is_untried(begun) and self._is_bent(begun, refused):
                memory.first_try, memory.logprob = None, logprob(logits, refused)
                return self._go_aside(begun, 1, [refused])
        # An opening that a ban or another stage's rewind has passed over must not wait here.
        memory.openings.clear()
        found = _BEGUN.search(self._tail, int(self._size > _TAIL))
        self._begun = found and _Begun(self._size - len(found[0]), found[0], bool(found[1]), found[2])
        if begun is not None and begun.digits and not (self._begun and self._begun.start == begun.start):
            return self._ask_for_number(begun)
        if self._begun and _CLOCK.search(self._begun.digits):
            return self._ask_for_time(self._begun)
        return None

    def held(self) -> int:
        return 0 if self._begun is None else since(self._context, self._size - self._begun.start)

    def copy(self) -> Self:
        # The chain asks for a copy at every token, and copy.copy takes several times as long.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def _memory(self) -> _Memory:
        memory: _Memory = self._context.memory[KeepMeaning]
        return memory

    def _is_untried(self, begun: _Begun) -> bool:
        memory = self._memory
        if begun.start in memory.tried or (begun.start in memory.tried_as_prose and not begun.digits):
            return False
        has_tries = len(memory.tried) + len(memory.tried_as_prose) < _MOST_VALUES
        return has_tries and is_held(self._context, self._size - begun.start)

    def _place(self, begun: _Begun) -> Place:
        return Place(self._context, self._size - begun.start)

    def _is_bent(self, begun: _Begun, refused: int) -> bool:
        """Whether the model was writing a value, where the grammar wants one that starts with a digit."""
        text = begun.text + self._pieces[refused]
        if refused in self._context.vocab.control_tokens or _OPENS_NO_VALUE.match(text):
            return False
        # After a number, the model most often only wants another member, or none.
        is_number = not begun.is_quoted and _NUMBER.fullmatch(begun.digits)
        if is_number and (_ENDED.match(text) or not self._reader.has_longer(text.strip())):
            return False
        # A key starts here.
        if _AFTER_MEMBER.search(self._tail, 0, max(len(self._tail) - self._size + begun.start, 0)):
            return False
        place = self._place(begun)
        if place.takes(b'"z y', b"z y"):
            # A model that wants no quote around digits would fall to null, or end its number early.
            is_lost = is_number or (text.lstrip()[:1].isdigit() and place.takes(b"null"))
            return bool(is_lost) and not place.takes(b"z y")
        return place.takes_digit(b"", b'"')

    def _ask_for_number(self, begun: _Begun) -> tokenloom.Rewind | None:
        """A model drops a scale or a sign from a number, and keeps it in a string."""
        number = _NUMBER.fullmatch(begun.digits)
        if not (number and self._is_untried(begun) and self._reader.is_misread(number[1].decode())):
            return None
        place = self._place(begun)
        # Where any value or raw text may stand, the grammar did not ask for a number.
        if place.takes(b"true", b"z y") or not _ENDED.match(place.text + b"\n"):
            return None
        return self._ask_again(begun, place, place.blanks + b'"')

    def _ask_for_time(self, begun: _Begun) -> tokenloom.Rewind | None:
        """A model drops the PM after `05:30`, and keeps it after `5:30`."""
        day, clock = begun.text[:-5], begun.text[-5:]
        if not (self._is_untried(begun) and (face := self._reader.face_in_other_half(clock.decode()))):
            return None
        place = self._place(begun)
        if place.takes(b'"z y', b"z y"):
            return None
        return self._ask_again(begun, place, day.replace(b"T", b" ") + face.encode())

    def _ask_again(self, begun: _Begun, place: Place, opening: bytes) -> tokenloom.Rewind:
        self._memory.first_try, self._memory.logprob = place.tokens, 0.0
        return self._go_aside(begun, len(place.tokens), place.tokens_for(opening))

    def _go_aside(self, begun: _Begun, count: int, tokens: list[int]) -> tokenloom.Rewind:
        history, memory = self._context.history, self._memory
        memory.tried.add(begun.start)
        kept = tokenloom.kit.common_prefix(history[-count:], tokens[:-1])
        position = len(history) - count + kept
        memory.openings[position], memory.aside = tokens[kept], begun
        return tokenloom.Rewind(count - kept, tokens[kept:], is_optional=True)

    def _conclude(self, begun: _Begun, aside_from: int, *, wants_to_end: bool) -> tokenloom.Rewind | None:
        context, memory, place = self._context, self._memory, self._place(begun)
        last = context.history[-1]
        text = place.text[: -len(self._pieces[last]) or None] + b"\n" if wants_to_end else place.text
        ended = _ENDED.match(text)
        has_room = len(text.lstrip()) < _LONGEST_VALUE and len(context.history) < context.max_tokens
        if ended is None and has_room and not wants_to_end and last not in context.vocab.control_tokens:
            return None
        memory.openings.clear()
        tokens = (ended and self._converted(begun, place, ended)) or memory.first_try
        n_read = len(place.tokens) - (len(context.history) - aside_from)
        if not tokens and ended and (choices := self._choices(place, _written(ended))):
            memory.choices[begun.start] = choices
            return tokenloom.Rewind(len(place.tokens), place.opening_of(choices, n_read), is_optional=True)
        if not tokens:
            if not begun.digits:
                memory.tried.discard(begun.start)
                memory.tried_as_prose.add(begun.start)
            return tokenloom.Rewind(len(context.history) - aside_from)
        kept = tokenloom.kit.common_prefix(place.tokens[:n_read], tokens[:-1])
        return tokenloom.Rewind(len(place.tokens) - kept, tokens[kept:], is_optional=True)

    def _choices(self, place: Place, written: str) -> list[bytes]:
        kinds = [kind for kind, example in _MOMENTS.items() if place.takes_value(example)]

        def fitting(text: str) -> list[bytes]:
            found = (value.encode() for kind in kinds for value in self._reader.values_in(text, kind))
            return list(filter(place.takes_value, dict.fromkeys(found)))

        # Digits that mean nothing here would be made into a year or an hour, as 07:25 into 0725.
        is_astray = _NO_YEAR.match(written) and not place.takes_value(b"1")
        return fitting(written) or (fitting(self._reader.evidence) if is_astray else [])

    def _converted(self, begun: _Begun, place: Place, ended: re.Match[bytes]) -> list[int] | None:
        written, rest = _written(ended), ended.string[ended.end() :]
        closers = [b"}", b"]", b"\n"]
        endings = [rest, rest[:1], *([b",", *closers] if rest.lstrip()[:1] == b"," else [*closers, b","])]
        readings = self._reader.readings(written)
        if self._memory.first_try:
            read = self._reader.moments if _CLOCK.search(begun.digits) else self._reader.numbers
            readings = read(written)
        elif ended[2] and place.takes_digit(b""):
            readings = chain(self._reader.numbers(written), readings)
        for reading in readings:
            if tokens := place.spelling(reading.text.encode(), endings):
                value = reading.text.strip('"')
                note_conversion(self._context, written, value, self._memory.logprob, reading.doubt)
                return tokens
        return None


def _written(ended: re.Match[bytes]) -> str:
    return (ended[1] or ended[2] or b"").decode(errors="replace").strip()
