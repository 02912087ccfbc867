"""Sorts each token's bytes into channels, once: for the output, and for stages that read it sooner."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ..api.sampler import Router, Sampler, SequenceContext, Written

TEXT = "text"
Parts = list[tuple[str, bytes]]


class Routed(NamedTuple):
    """What one token gave, and the state after it."""

    routers: Sequence[Any]
    parts: Parts
    written: list[Written]
    is_holding: bool = False
    held: bytes = b""
    """The bytes that the routers may still hold."""
    positions: tuple[int, ...] = ()
    """The token that each of them came from."""


class Routing:
    def __init__(self, samplers: Sequence[Sampler], context: SequenceContext) -> None:
        self._samplers, self._context = sorted(samplers, key=lambda sampler: sampler.layer), context
        self._states = [Routed(routers := self._new_routers(), [], [])]
        self._copies = all(hasattr(router, "copy") for router in routers)
        self.is_read = False
        """Whether stages read the text. Tokens are then routed at once, when they can still be rewound."""

    def at(self, position: int) -> Routed:
        """Of the history's token at this position."""
        history, pieces = self._context.history, self._context.vocab.pieces
        if not self._states[0].routers:
            piece = pieces[history[position]]
            return Routed((), [(TEXT, piece)], [Written(TEXT, piece, position)] if self.is_read else [])
        while (at := len(self._states) - 1) <= position:
            last, piece = self._states[-1], pieces[history[at]]
            routers = self._spare_routers() if self.is_read and self._copies else last.routers
            parts = _routed(routers, [(TEXT, piece)], flush=False)
            self._states.append(
                self._traced(routers, parts, last.held + piece, last.positions + (at,) * len(piece))
            )
        return self._states[position + 1]

    def held(self) -> int:
        positions = self._states[-1].positions
        return len(self._context.history) - positions[0] if positions else 0

    def ending(self) -> Routed:
        """What the result would gain if the output ended here."""
        last = self._states[-1]
        routers = self._spare_routers() if self.is_read else last.routers
        return self._traced(routers, _routed(routers, [], flush=True), last.held, last.positions)

    def restore(self) -> None:
        """Comes into step with the history."""
        length = len(self._context.history)
        if len(self._states) > length + 1:
            del self._states[length + 1 :]
            self._states[-1] = self._states[-1]._replace(routers=self._spare_routers())
        if length and self.is_read:
            self.at(length - 1)

    def _new_routers(self) -> list[Router]:
        return [router for sampler in self._samplers if (router := sampler.route(self._context))]

    def _spare_routers(self) -> Sequence[Router]:
        if self._copies:
            return [router.copy() for router in self._states[-1].routers]
        routers = self._new_routers()
        for token in self._context.history[: len(self._states) - 1]:
            _routed(routers, [(TEXT, self._context.vocab.pieces[token])], flush=False)
        return routers

    def _traced(
        self, routers: Sequence[Router], parts: Parts, held: bytes, positions: tuple[int, ...]
    ) -> Routed:
        is_holding, written = any(router.holding() for router in routers), list[Written]()
        if not self.is_read:
            return Routed(routers, parts, written, is_holding)
        for number, (channel, data) in enumerate(parts, start=1):
            # A dropped marker before the last part may hold the same bytes.
            start = held.find(data) if is_holding or number < len(parts) else held.rfind(data)
            if start < 0:
                written.append(Written(channel, data, len(self._context.history) - 1))
                continue
            written += _by_token(channel, data, positions[start : start + len(data)])
            held, positions = held[start + len(data) :], positions[start + len(data) :]
        return Routed(routers, parts, written, *((True, held, positions) if is_holding else (False, b"", ())))


def _routed(routers: Sequence[Router], parts: Parts, *, flush: bool) -> Parts:
    """Each router sorts what the earlier ones left as text."""
    for router in routers:
        passed: Parts = []
        for channel, data in parts:
            passed += router.feed(data) if channel == TEXT else [(channel, data)]
        parts = [*passed, *router.flush()] if flush else passed
    return parts


def _by_token(channel: str, data: bytes, positions: Sequence[int]) -> Iterator[Written]:
    for position, run in groupby(zip(positions, data, strict=True), key=lambda pair: pair[0]):
        yield Written(channel, bytes(byte for _, byte in run), position)
