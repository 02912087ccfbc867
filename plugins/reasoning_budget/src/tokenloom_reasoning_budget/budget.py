"""When thoughts must end, as pure steps from one `Meter` to the next."""

import codecs
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

import tokenloom

from .loops import is_looping

Reason = Literal["model", "budget", "total", "reserve", "loop", "force"]

_WORD_GRACE = 4
"""In this many last tokens of the grace, the end of a word will do."""
_SENTENCE_END = re.compile(r"""(?:(?<!\d)\.|[!?\n]|。|！|？)["')*\s]*\Z""".encode())


class State(StrEnum):
    """Where a request is in its thoughts."""

    IDLE = "idle"
    """No block of thoughts has opened."""
    COUNTING = "counting"
    """Inside a block, or in its grace."""
    WAITING_UTF8 = "waiting_utf8"
    """Due to end once the last character is whole, in at most three more tokens."""
    FORCING = "forcing"
    """Writing the message and the end marker."""
    DONE = "done"
    """A block has closed. Another start marker leads to `counting` again."""


class Block(NamedTuple):
    tokens: int
    ended_by: Reason


class Meter(NamedTuple):
    state: State = State.IDLE
    used: int = 0
    unsure: int = 0
    """Tokens that are thoughts only if the end marker that they began comes to nothing."""
    unfinished: bytes = b""
    """The bytes so far of a last character."""
    blocks: tuple[Block, ...] = ()
    allowance: int | None = None
    reason: Reason = "model"
    closing: tuple[int, ...] = ()
    """What remains to be forced."""
    wants_word_end: bool = False

    @property
    def was_cut(self) -> bool:
        return bool(self.blocks) and self.blocks[-1].ended_by != "model"


@dataclass(frozen=True)
class Budget:
    vocab: tokenloom.Vocab
    end: bytes
    closing: tuple[int, ...]
    per_block: int
    total: int
    grace: int
    max_repeats: int
    deadline: int | None
    """The length of output at which thoughts must stop for the answer to have its room."""

    def opened(self, meter: Meter) -> Meter:
        limits = [self.per_block] if self.per_block >= 0 else []
        if self.total >= 0:
            limits.append(max(self.total - sum(block.tokens for block in meter.blocks), 0))
        return Meter(State.COUNTING, blocks=meter.blocks, allowance=min(limits, default=None))

    def charged(self, meter: Meter, thought: bytes) -> Meter:
        """After a token inside a block. `thought` is empty if all of it may be the end marker."""
        if meter.state is State.FORCING:
            return meter
        if not thought:
            return meter._replace(unsure=meter.unsure + 1)
        unfinished = b"" if thought.isascii() else unfinished_in(meter.unfinished + thought)
        return Meter(meter.state, meter.used + meter.unsure + 1, 0, unfinished, *meter[4:])

    def closed(self, meter: Meter) -> Meter:
        reason = meter.reason if meter.state is State.FORCING else "model"
        blocks = (*meter.blocks, Block(meter.used, reason))
        if self.vocab.detokenize(meter.closing).isspace():
            return Meter(State.FORCING, blocks=blocks, closing=meter.closing)
        return Meter(State.DONE, blocks=blocks)

    def after_forced(self, meter: Meter, token: int) -> Meter | None:
        """Takes any token that spells the forced text, since a stage may ban the usual one."""
        if token == meter.closing[0]:
            return meter._replace(closing=meter.closing[1:])
        text, piece = self.vocab.detokenize(meter.closing), self.vocab.pieces[token]
        if not piece or not text.startswith(piece):
            return None
        return meter._replace(closing=tuple(self.vocab.tokenize(text[len(piece) :])))

    def judged(self, meter: Meter, position: int, output: bytearray, held: bytes) -> Meter:
        """Cuts a block that is open, if its time has come."""
        if meter.state is not State.COUNTING:
            return self.cut(meter, meter.reason, held) if meter.state is State.WAITING_UTF8 else meter
        if meter.allowance is not None and (over := meter.used + meter.unsure - meter.allowance) >= 0:
            reason: Reason = "budget" if meter.allowance == self.per_block else "total"
            left = self.grace - over if meter.allowance else 0
            wants_word_end = left <= min(_WORD_GRACE, (self.grace + 1) // 2)
            recent = output[-16:]
            if left <= 0 or _SENTENCE_END.search(recent) or (wants_word_end and recent[-1:].isspace()):
                return self.cut(meter, reason, held)
            meter = meter._replace(reason=reason, wants_word_end=wants_word_end)
        if self.deadline is not None and position >= self.deadline:
            return self.cut(meter, "reserve", held)
        if self.max_repeats and is_looping(output, self.max_repeats):
            return self.cut(meter, "loop", held)
        return meter

    def cut(self, meter: Meter, reason: Reason, held: bytes) -> Meter:
        meter = meter._replace(reason=reason, wants_word_end=False)
        if len(held.strip()) > 1:
            # The model has begun the end marker. Starting afresh would leave that part in the thoughts.
            rest = tuple(self.vocab.tokenize(self.end[len(held) :], special=True))
            return meter._replace(state=State.FORCING, reason="model", closing=rest)
        if meter.unfinished and not held:
            return meter._replace(state=State.WAITING_UTF8)
        return meter._replace(state=State.FORCING, used=meter.used + meter.unsure, closing=self.closing)


def unfinished_in(data: bytes) -> bytes:
    return data[codecs.utf_8_decode(data, "replace", False)[1] :]
