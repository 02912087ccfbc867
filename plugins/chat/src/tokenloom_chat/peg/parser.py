from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from .cursor import Cursor, Run
from .cursor import Event as Event
from .cursor import ParseError as ParseError
from .patterns import Pattern, as_pattern


class Parser:
    """Matches a text that arrives in pieces. An event, once returned, is never taken back."""

    def __init__(self, pattern: Pattern | str, *, guarding: bool = False) -> None:
        self._cursor = Cursor(guarding=guarding)
        self._run = _whole(as_pattern(pattern), self._cursor)
        self._matched: bool | None = None

    @property
    def complete(self) -> bool:
        """After `close`: whether the text was a whole match, and not only the start of one."""
        return bool(self._matched)

    def feed(self, text: str) -> list[Event]:
        """Raises `ParseError` as soon as no continuation could match."""
        cursor = self._cursor
        if cursor.ended:
            raise ParseError("the parser is closed")
        cursor.extend(text)
        self._resume()
        if self._matched is False:
            position = max(cursor.furthest, cursor.position)
            rest = cursor.text[cursor.index + position - cursor.position :]
            raise ParseError(f"unexpected text at character {position + 1}: {rest[:40]!r}")
        return cursor.release()

    def close(self) -> list[Event]:
        """Ends the text, and returns the events that still waited."""
        self._cursor.ended = True
        self._resume()
        return self._cursor.release()

    def _resume(self) -> None:
        if self._matched is None:
            try:
                next(self._run)
            except StopIteration as stop:
                self._matched = stop.value
            except RecursionError:
                self._matched = False
                raise ParseError("the text is nested too deeply") from None


def _whole(pattern: Pattern, cursor: Cursor) -> Run:
    return (yield from pattern.run(cursor)) and not (yield from cursor.peek())


@dataclass
class Node:
    """What a `Tag` matched. It is not `closed` if the text ended within it."""

    tag: str
    text: str = ""
    children: list[Node] = field(default_factory=list)
    closed: bool = False


class Parsed(NamedTuple):
    """The outermost nodes, and whether the text was a whole match."""

    nodes: list[Node]
    complete: bool


def parse(pattern: Pattern | str, text: str) -> Parsed:
    """The tagged nodes of `text`. The start of a match is not `complete`; anything else is a `ParseError`."""
    parser = Parser(pattern)
    root = Node("")
    path: list[tuple[Node, list[str]]] = [(root, [])]

    def leave() -> Node:
        node, texts = path.pop()
        node.text = "".join(texts)
        path[-1][1].append(node.text)
        return node

    for event in [*parser.feed(text), *parser.close()]:
        if event.kind == "open":
            path[-1][0].children.append(node := Node(event.tag))
            path.append((node, []))
        elif event.kind == "text":
            path[-1][1].append(event.text)
        else:
            leave().closed = True
    while len(path) > 1:
        leave()
    return Parsed(root.children, parser.complete)
