"""From released tokens to text: channels, whole characters, stop strings and events."""

import codecs
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..api.results import Event, Origin
from .routing import TEXT, Routing

_Decoder = codecs.getincrementaldecoder("utf-8")


@dataclass(slots=True)
class Step:
    """A committed token on its way to becoming an event."""

    token: int
    origin: Origin
    fields: dict[str, Any]
    texts: dict[str, str] = field(default_factory=dict)


class StopStrings:
    """Holds back text that may turn out to be the start of a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self.held = ""
        self.hit = False

    def feed(self, text: str) -> str:
        if self.hit or not self._stops:
            return "" if self.hit else text
        text = self.held + text
        found = [index for stop in self._stops if (index := text.find(stop)) >= 0]
        if found:
            self.hit, self.held = True, ""
            return text[: min(found)]
        starts = (i for i in range(len(text)) if any(stop.startswith(text[i:]) for stop in self._stops))
        safe = next(starts, len(text))
        self.held = text[safe:]
        return text[:safe]


class Output:
    def __init__(self, routing: Routing, stops: Sequence[str], *, streamed: bool) -> None:
        self._routing = routing
        self._stops = StopStrings(stops)
        self._decoders: dict[str, codecs.IncrementalDecoder] = defaultdict(lambda: _Decoder("replace"))
        self._streamed = streamed
        self._sent = 0
        self.steps: list[Step] = []
        self.events: deque[Event] = deque()
        self.channel_tokens: Counter[str] = Counter()

    @property
    def stopped(self) -> bool:
        return self._stops.hit

    def release(self, step: Step) -> None:
        routed = self._routing.at(len(self.steps))
        self.steps.append(step)
        if routed.routers:
            self.channel_tokens.update({channel for channel, _ in routed.parts if channel != TEXT})
        self._write(routed.parts)
        if self._streamed:
            # While text is held the last event waits, as the end of the output would add to it.
            self._send(len(self.steps) - (routed.is_holding or self._is_holding()))

    def close(self, *, cut_short: bool) -> None:
        """Writes what was held. A character that a length limit cut in two is left out."""
        if self.steps and not self.stopped:
            self._routing.at(len(self.steps) - 1)
            self._write(self._routing.ending().parts)
            if not cut_short:
                self._write([(channel, b"") for channel in self._decoders], final=True)
            self._append(TEXT, self._stops.held)
        if self._streamed:
            self._send(len(self.steps))

    def follow(self, other: "Output") -> None:
        """Takes on what another sequence has released."""
        # Only the last step can still get text.
        self.steps = other.steps[:-1] + [replace(last, texts=last.texts.copy()) for last in other.steps[-1:]]
        self._stops.held, self._sent = other._stops.held, other._sent
        for channel, decoder in other._decoders.items():
            self._decoders[channel].setstate(decoder.getstate())
        self.channel_tokens = other.channel_tokens.copy()
        self.events.clear()
        self.events += other.events

    def texts(self) -> dict[str, str]:
        parts = defaultdict(list)
        for step in self.steps:
            for channel, text in step.texts.items():
                parts[channel].append(text)
        return {channel: "".join(texts) for channel, texts in parts.items()}

    def _write(self, parts: list[tuple[str, bytes]], *, final: bool = False) -> None:
        for channel, data in parts:
            text = self._decoders[channel].decode(data, final)
            self._append(channel, self._stops.feed(text) if channel == TEXT else text)

    def _append(self, channel: str, text: str) -> None:
        if text:
            texts = self.steps[-1].texts
            texts[channel] = texts.get(channel, "") + text

    def _is_holding(self) -> bool:
        return bool(self._stops.held) or any(decoder.getstate()[0] for decoder in self._decoders.values())

    def _send(self, count: int) -> None:
        self.events.extend(map(event_of, self.steps[self._sent : count]))
        self._sent = count


def event_of(step: Step) -> Event:
    channels = dict(step.texts)
    text = channels.pop(TEXT, "")
    return Event(token=step.token, origin=step.origin, text=text, channels=channels, **step.fields)
