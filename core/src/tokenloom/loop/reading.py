"""The output as the result will have it, for stages that judge text before it is released."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ..api.sampler import Router, SequenceContext, Written
from .output import TEXT, routed


class _State(NamedTuple):
    routers: Sequence[Any]
    held: bytes = b""
    """The bytes that the routers may still hold."""
    positions: tuple[int, ...] = ()
    """The token that each of them came from."""


class Reading:
    """Runs routers of its own, since the output's get only the tokens that can no longer be rewound."""

    def __init__(self, new_routers: Callable[[], Sequence[Router]], context: SequenceContext) -> None:
        self._new_routers, self._history, self._pieces = new_routers, context.history, context.vocab.pieces
        self._states = [_State(routers := new_routers())]
        self._is_routed = bool(routers)
        self._copies = all(hasattr(router, "copy") for router in routers)

    def feed(self, token: int) -> list[Written]:
        """What the history's last token adds to the result."""
        piece = self._pieces[token]
        if not self._is_routed:
            return [Written(TEXT, piece, len(self._history) - 1)]
        routers, held, positions = self._states[-1]
        routers = self._spare_routers() if self._copies else routers
        state = _State(routers, held + piece, positions + (len(self._states) - 1,) * len(piece))
        written, state = self._traced(routed(routers, [(TEXT, piece)], flush=False), state)
        self._states.append(state)
        return written

    def held(self) -> int:
        positions = self._states[-1].positions
        return len(self._history) - positions[0] if positions else 0

    def ending(self) -> list[Written]:
        """What the result would gain if the output ended here."""
        state = self._states[-1]._replace(routers=self._spare_routers())
        return self._traced(routed(state.routers, [], flush=True), state)[0]

    def restore(self) -> None:
        """Comes into step with the history."""
        if not self._is_routed:
            return
        if len(self._states) > len(self._history) + 1:
            del self._states[len(self._history) + 1 :]
            self._states[-1] = self._states[-1]._replace(routers=self._spare_routers())
        for token in self._history[len(self._states) - 1 :]:
            self.feed(token)

    def _spare_routers(self) -> Sequence[Router]:
        if self._copies:
            return [router.copy() for router in self._states[-1].routers]
        routers = self._new_routers()
        for token in self._history[: len(self._states) - 1]:
            routed(routers, [(TEXT, self._pieces[token])], flush=False)
        return routers

    def _traced(self, parts: list[tuple[str, bytes]], state: _State) -> tuple[list[Written], _State]:
        routers, held, positions = state
        holding, written = any(router.holding() for router in routers), list[Written]()
        for number, (channel, data) in enumerate(parts, start=1):
            # A dropped marker before the last part may hold the same bytes.
            start = held.find(data) if holding or number < len(parts) else held.rfind(data)
            if start < 0:
                written.append(Written(channel, data, len(self._history) - 1))
                continue
            written += _by_token(channel, data, positions[start : start + len(data)])
            held, positions = held[start + len(data) :], positions[start + len(data) :]
        return written, _State(routers, held, positions) if holding else _State(routers)


def _by_token(channel: str, data: bytes, positions: Sequence[int]) -> Iterator[Written]:
    for position, run in groupby(zip(positions, data, strict=True), key=lambda pair: pair[0]):
        yield Written(channel, bytes(byte for _, byte in run), position)
