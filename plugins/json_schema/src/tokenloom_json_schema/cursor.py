"""A place in JSON text, and in its schema. It never changes, so a copy or a rollback costs nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tokenloom.kit import json_pointer

from .contents import Contents
from .keys import Keys
from .scanner import START, ScanState
from .shapes import Shape, Term

# What a token may ask: to write `{}`, and to close or go on with the open value or one that is around it.
EMPTY_OBJECT, CLOSES, GOES_ON = 1, 2, 4
LEVEL = 2


class Frame(NamedTuple):
    """An open object or array, or the document around the root value."""

    parent: Frame | None = None
    start: int = 0
    """The index of the token that opened it."""
    held_from: int | None = None
    """The start of the outermost open value that is checked when it closes."""
    depth: int = 0
    mark: int = 0
    """How much of the outline stays when a member ends. 0 where the engine may remember the member."""
    kind: str = ""
    strict: bool = False
    """Whether the mask may admit members that none of the shapes does."""
    is_unordered: bool = False
    shapes: tuple[Shape, ...] = ()
    """Those that it may still turn out to have. Empty where nothing inside needs following."""
    keys: tuple[Keys, ...] = ()
    """One for each shape, if keys are counted."""
    refuses: int = 0
    """`CLOSES` and `GOES_ON` if its keys forbid that, and a `LEVEL` higher the same for its parent."""
    content: Contents = Contents()
    key: str | None = None
    expected: tuple[Term, ...] = ()
    """What each of the shapes asks of the next value."""
    unique: bool = False
    """Whether it has items that may not be repeated."""

    @property
    def takes_any_key(self) -> bool:
        return not self.keys or self.keys[0].is_open or any(keys.is_open for keys in self.keys)

    def pointer(self) -> str:
        """Of the value that is being written in it."""
        path: list[str | int] = []
        frame = self
        while frame.parent is not None:
            path += [len(frame.content)] if frame.kind == "array" else [frame.key] if frame.key else []
            frame = frame.parent
        return json_pointer(reversed(path))


class Cursor(NamedTuple):
    frame: Frame
    state: ScanState = START
    scalar: bytes = b""
    """The open key, string, number or literal."""
    start: int = 0
    outline: bytes = b""
    """The text before that, without what the engine has forgotten. It is cut off at `MAX_OUTLINE`."""
    piece: bytes = b""
    """The last token."""


class Refusal(Exception):
    """The value begun at the token `start` is invalid. `cause` is a keyword and why, or asks a validator."""

    is_final = False
    """Whether the value has ended already, so that only a rewind can mend it."""
    markup: int | None = 0
    """How many tokens have come since then. None if the fault is not to be sought near the value's end."""

    def __init__(
        self, frame: Frame, start: int, cause: tuple[str, str] | Callable[[], tuple[str, str, str]]
    ) -> None:
        self.frame, self.start, self.cause = frame, start, cause

    def __str__(self) -> str:
        inner, keyword, words = self.cause() if callable(self.cause) else ("", *self.cause)
        return f"{keyword} at {self.frame.pointer() + inner or 'the root'}: {words}"


class KeyRefusal(Refusal):
    """A key is repeated or has no room, or an object closes without one."""
