"""A parser's place in input that is still arriving."""

from collections.abc import Generator
from typing import Literal, NamedTuple

import tokenloom

Run = Generator[None, None, bool]
"""A match in progress. It yields to wait for input, and returns whether it matched."""


class ParseError(tokenloom.Error):
    """No continuation would make the text match."""


class Event(NamedTuple):
    """A `Tag` opens or closes, or text was read."""

    kind: Literal["open", "text", "close"]
    tag: str
    """For text, the innermost open tag."""
    text: str = ""


class Mark(NamedTuple):
    position: int
    n_events: int
    commits: int


class Cursor:
    """`text[index:]` is unread. What was read is set aside, so that a new piece is joined to little."""

    def __init__(self, *, guarding: bool = False) -> None:
        self.guarding = guarding
        """Whether the text is being generated, and can still be refused."""
        self.text, self.index = "", 0
        self.ended = False
        self.tags: list[str] = []
        self.events: list[Event] = []
        self.depth = 0
        self.furthest = 0
        self._start = 0
        self._read: list[str] = []
        self._marks: list[Mark] = []
        self._commits = 0
        self._released = 0

    @property
    def position(self) -> int:
        return self._start + self.index

    def extend(self, text: str) -> None:
        if self._marks:
            self._read.append(self.text[: self.index])
        else:
            self._read.clear()
        self._start += self.index
        self.text, self.index = self.text[self.index :] + text, 0

    def peek(self, count: int = 1) -> Generator[None, None, str]:
        """The next characters: fewer than `count` only at the end of the input."""
        while len(self.text) - self.index < count and not self.ended:
            yield
        return self.text[self.index : self.index + count]

    def advance(self, end: int) -> None:
        if self.tags and end > self.index:
            self.events.append(Event("text", self.tags[-1], self.text[self.index : end]))
        self.index = end

    def mark(self) -> Mark:
        self._marks.append(mark := Mark(self.position, len(self.events), self._commits))
        return mark

    def keep(self, mark: Mark) -> None:
        if mark.commits == self._commits:
            self._marks.pop()

    def back_to(self, mark: Mark) -> bool:
        """False if a commit has closed the way back."""
        if mark.commits != self._commits:
            return False
        self._marks.pop()
        self.furthest = max(self.furthest, self.position)
        pieces = [self.text]
        while self._start > mark.position:
            pieces.append(self._read.pop())
            self._start -= len(pieces[-1])
        self.text, self.index = "".join(reversed(pieces)), mark.position - self._start
        del self.events[mark.n_events :]
        return True

    def commit(self) -> None:
        self._commits += 1
        self._marks.clear()

    def release(self) -> list[Event]:
        """The new events that no backtracking can undo."""
        if self._marks:
            first, self._released = self._released, self._marks[0].n_events
            return self.events[first : self._released]
        events = self.events[self._released :]
        self.events, self._released = [], 0
        return events
