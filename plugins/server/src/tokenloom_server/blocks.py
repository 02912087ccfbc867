"""A reply as a row of thoughts, texts and calls, which is how two of the APIs show it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from tokenloom import Delta, Event, Reply

from .job import Body, Job, Progress
from .replies import Json

Kind = Literal["thoughts", "text", "call"]


@dataclass
class Block:
    index: int
    kind: Kind
    call_id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    """Of its text, or of a call's arguments."""
    events: list[Event] = field(default_factory=list)
    """A text's tokens."""
    is_whole: bool = True

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def end_with(self, reply: Reply) -> None:
        self.is_whole = reply.unfinished_call is None if self.kind == "call" else reply.complete


def blocks_of(reply: Reply) -> list[Block]:
    blocks = [Block(0, "thoughts", pieces=[reply.reasoning])] if reply.reasoning else []
    if reply.content:
        events = _outside_thoughts(reply.result.events or [])
        blocks.append(Block(len(blocks), "text", pieces=[reply.content], events=events))
    for call in reply.tool_calls:
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        blocks.append(Block(len(blocks), "call", call.id, call.name, [arguments]))
    if cut := reply.unfinished_call:
        blocks.append(Block(len(blocks), "call", cut.id, cut.name, [cut.arguments]))
    if blocks:
        blocks[-1].end_with(reply)
    return blocks


class BlockJob(Job[Body]):
    """Streams one block at a time."""

    names_events = True
    _block: Block | None = None
    _unclaimed: Sequence[Event] = ()

    def opened(self, block: Block) -> Iterable[Json]:
        raise NotImplementedError

    def grew(self, block: Block, piece: str, events: Sequence[Event]) -> Json:
        raise NotImplementedError

    def closed(self, block: Block) -> Iterable[Json]:
        raise NotImplementedError

    def chunks(self, progress: Progress) -> Iterator[Json]:
        self._unclaimed = [*self._unclaimed, *_outside_thoughts(progress.events)]
        # The deltas of one pass make one event for each block.
        for place, run in groupby(progress.deltas, _place):
            if (block := self._block) is None or (block.kind, block.call_id, block.name) != place:
                yield from self.closed(block) if block else ()
                self._block = block = Block(block.index + 1 if block else 0, *place)
                yield from self.opened(block)
            events = self._unclaimed if block.kind == "text" else ()
            if block.kind != "thoughts":
                self._unclaimed = ()
            if piece := "".join(
                each.call.arguments if each.call else each.reasoning + each.content for each in run
            ):
                block.pieces.append(piece)
                block.events += events
                yield self.grew(block, piece, events)
        if isinstance(progress.outcome, Reply) and self._block:
            self._block.end_with(progress.outcome)
            yield from self.closed(self._block)


def _place(delta: Delta) -> tuple[Kind, str, str]:
    if delta.call is not None:
        return "call", delta.call.id, delta.call.name
    return "thoughts" if delta.reasoning else "text", "", ""


def _outside_thoughts(events: list[Event]) -> list[Event]:
    return [event for event in events if not event.channels]
