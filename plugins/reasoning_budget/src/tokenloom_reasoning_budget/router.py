from typing import Self

from .control import ReasoningControl
from .markers import Markers, Place

_CHANNELS = {"text": "text", "thought": "reasoning"}


class ReasoningRouter:
    def __init__(self, markers: Markers, place: Place, control: ReasoningControl) -> None:
        self._markers, self._place, self._control = markers, place, control

    def feed(self, data: bytes) -> list[tuple[str, bytes]]:
        place = self._place
        if place.thinking and data and not place.held and self._markers.end[0] not in data:
            return [("reasoning", data)]
        # Only the matcher can tell a marker that a grammar quotes, and it is never behind the router.
        self._place, parts = self._markers.scan(place, data, self._control._quoted)
        return [(_CHANNELS[kind], part) for kind, part in parts if part]

    def copy(self) -> Self:
        return type(self)(self._markers, self._place, self._control)

    def holding(self) -> bool:
        return bool(self._place.held)

    def flush(self) -> list[tuple[str, bytes]]:
        place, self._place = self._place, self._place._replace(held=b"")
        return [(_CHANNELS["thought" if place.thinking else "text"], place.held)] if place.held else []
