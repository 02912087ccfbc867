"""A reply as a row of thoughts, texts and calls, which is how two of the APIs show it."""

import json
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

import tokenloom
from tokenloom import Delta, Reply

from .service import Progress

Kind = Literal["thoughts", "text", "call"]


@dataclass
class Block:
    index: int
    kind: Kind
    pieces: list[str] = field(default_factory=list)
    """Of its text, or of a call's arguments."""
    call_id: str = ""
    name: str = ""
    is_whole: bool = True
    events: list[tokenloom.Event] = field(default_factory=list)
    """A text's tokens."""

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Change(NamedTuple):
    what: Literal["opened", "grew", "closed"]
    block: Block
    piece: str = ""
    events: tuple[tokenloom.Event, ...] = ()


def blocks_of(reply: Reply) -> list[Block]:
    blocks: list[Block] = []
    if reply.reasoning:
        blocks.append(Block(0, "thoughts", [reply.reasoning]))
    if reply.content:
        events = list(_outside_thoughts(reply.result.events or []))
        blocks.append(Block(len(blocks), "text", [reply.content], events=events))
    for call in reply.tool_calls:
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        blocks.append(Block(len(blocks), "call", [arguments], call.id, call.name))
    if cut := reply.unfinished_call:
        blocks.append(Block(len(blocks), "call", [cut.arguments], cut.id, cut.name, is_whole=False))
    elif blocks and blocks[-1].kind != "call":
        blocks[-1].is_whole = reply.complete
    return blocks


async def changes_of(updates: AsyncIterator[Progress | None]) -> AsyncIterator[Change | Reply | None]:
    """One block is open at a time, and the reply comes last. None means that nothing came for a while."""
    block: Block | None = None
    unclaimed: list[tokenloom.Event] = []
    async for progress in updates:
        if progress is None:
            yield None
            continue
        unclaimed += _outside_thoughts(progress.events)
        for kind, call_id, name, piece in _joined(progress.deltas):
            if block is None or (block.kind, block.call_id) != (kind, call_id):
                if block is not None:
                    yield Change("closed", block)
                block = Block(0 if block is None else block.index + 1, kind, [], call_id, name)
                yield Change("opened", block)
            events = tuple(unclaimed) if kind == "text" else ()
            if kind != "thoughts":
                unclaimed.clear()
            if piece:
                block.pieces.append(piece)
                block.events += events
                yield Change("grew", block, piece, events)
        if isinstance(reply := progress.outcome, Reply):
            if block is not None:
                block.is_whole = reply.unfinished_call is None if block.kind == "call" else reply.complete
                yield Change("closed", block)
            yield reply


def _joined(deltas: list[Delta]) -> Iterator[tuple[Kind, str, str, str]]:
    """The deltas of one pass make one event for each block."""

    def place(delta: Delta) -> tuple[Kind, str, str]:
        if delta.call is not None:
            return "call", delta.call.id, delta.call.name
        return "thoughts" if delta.reasoning else "text", "", ""

    for key, run in groupby(deltas, place):
        yield (
            *key,
            "".join(each.call.arguments if each.call else each.reasoning + each.content for each in run),
        )


def _outside_thoughts(events: list[tokenloom.Event]) -> Iterator[tokenloom.Event]:
    return (event for event in events if not event.channels)
