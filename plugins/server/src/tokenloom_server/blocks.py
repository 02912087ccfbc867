"""A reply as a row of thoughts, texts and calls, which is how two of the APIs show it."""

import json
from bisect import bisect
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal

from tokenloom import Delta, Event, Reply, Vocab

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


class _Tokens:
    """Finds the tokens that wrote a text, among those of calls and markup."""

    def __init__(self, vocab: Vocab, events: Iterable[Event] = ()) -> None:
        self._pieces = vocab.pieces
        self._silent: list[Event] = []
        self._written, self._read = "", 0
        self._starts: deque[tuple[int, Event]] = deque()
        self.add(events)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.text:
                # Tokens with no text were held back for this one, or are markers around thoughts.
                held = [each for each in self._silent if self._pieces[each.token] in event.text.encode()]
                self._starts += [(len(self._written), each) for each in (*held, event)]
                self._written += event.text
            if event.text or event.channels:
                self._silent.clear()
            else:
                self._silent.append(event)

    def skip_all_before(self, events: Iterable[Event]) -> None:
        self._read = max(self._read, len(self._written) - sum(len(event.text) for event in events))

    def take(self, text: str) -> list[Event]:
        found = []
        # Text from both sides of a call is joined, so it is looked for in the longest runs there are.
        while length := self._longest_start(text):
            first = self._written.index(text[:length], self._read)
            self._read, text = first + length, text[length:]
            while self._starts and self._starts[0][0] < self._read:
                start, event = self._starts.popleft()
                if start >= first or start + len(event.text) > first:
                    found.append(event)
        return found

    def _longest_start(self, text: str) -> int:
        lengths = range(1, len(text) + 1)
        return bisect(lengths, False, key=lambda length: self._written.find(text[:length], self._read) < 0)


def blocks_of(reply: Reply, vocab: Vocab) -> list[Block]:
    blocks = [Block(0, "thoughts", pieces=[reply.reasoning])] if reply.reasoning else []
    if reply.content:
        events = _Tokens(vocab, reply.result.events or ()).take(reply.content)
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

    @cached_property
    def _tokens(self) -> _Tokens:
        return _Tokens(self.model.vocab)

    async def prepare(self) -> None:
        """In both APIs a request for no tokens caches its prompt, which the loop reads only to write one."""
        if self.keywords.get("max_tokens") == 0:
            await self.model.achat(self.inputs[0], **{**self.keywords, "max_tokens": 1})

    def opened(self, block: Block) -> Iterable[Json]:
        raise NotImplementedError

    def grew(self, block: Block, piece: str, events: Sequence[Event]) -> Json:
        raise NotImplementedError

    def closed(self, block: Block) -> Iterable[Json]:
        raise NotImplementedError

    def chunks(self, progress: Progress) -> Iterator[Json]:
        self._tokens.add(progress.events)
        # The deltas of one pass make one event for each block.
        for place, run in groupby(progress.deltas, _place):
            if (block := self._block) is None or (block.kind, block.call_id, block.name) != place:
                yield from self.closed(block) if block else ()
                self._block = block = Block(block.index + 1 if block else 0, *place)
                yield from self.opened(block)
            if block.kind == "call":
                self._tokens.skip_all_before(progress.events)
            if piece := "".join(
                each.call.arguments if each.call else each.reasoning + each.content for each in run
            ):
                events = self._tokens.take(piece) if block.kind == "text" else []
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
