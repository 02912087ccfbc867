"""The combinators. Wherever a pattern is expected, a string stands for itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

from .cursor import Cursor, Event, ParseError, Run

MAX_DEPTH = 64


class Pattern(ABC):
    """Parses text and gives a grammar. `a + b` is a `Seq`, `a | b` a `Choice`, and a string is itself."""

    @abstractmethod
    def run(self, cursor: Cursor) -> Run: ...

    def __add__(self, other: Pattern | str) -> Pattern:
        return Seq(self, other)

    def __radd__(self, other: str) -> Pattern:
        return Seq(other, self)

    def __or__(self, other: Pattern | str) -> Pattern:
        return Choice(self, other)

    def __ror__(self, other: str) -> Pattern:
        return Choice(other, self)


class Text(Pattern):
    def __init__(self, text: str) -> None:
        self.text = text

    def run(self, cursor: Cursor) -> Run:
        while not cursor.text.startswith(self.text, cursor.index):
            if cursor.ended or not self.text.startswith(
                cursor.text[cursor.index : cursor.index + len(self.text)]
            ):
                return False
            yield
        cursor.advance(cursor.index + len(self.text))
        return True


def as_pattern(given: Pattern | str) -> Pattern:
    return Text(given) if isinstance(given, str) else given


class Seq(Pattern):
    """Patterns in a row."""

    def __init__(self, *parts: Pattern | str) -> None:
        self.parts = [as_pattern(part) for part in parts if part != ""]

    def run(self, cursor: Cursor) -> Run:
        for part in self.parts:
            if not (yield from part.run(cursor)):
                return False
        return True


class Choice(Pattern):
    """The first option that matches. A grammar allows any."""

    def __init__(self, *options: Pattern | str) -> None:
        self.options = list(map(as_pattern, options))

    def run(self, cursor: Cursor) -> Run:
        for option in self.options[:-1]:
            mark = cursor.mark()
            if (yield from option.run(cursor)):
                cursor.keep(mark)
                return True
            if not cursor.back_to(mark):
                return False
        return bool(self.options) and (yield from self.options[-1].run(cursor))


class Repeat(Pattern):
    """As many matches as there are, from `least` to `most`."""

    def __init__(self, item: Pattern | str, least: int = 0, most: int | None = None) -> None:
        self.item, self.least, self.most = as_pattern(item), least, most

    def run(self, cursor: Cursor) -> Run:
        count = 0
        while count != self.most:
            mark = cursor.mark()
            if not (yield from self.item.run(cursor)):
                return cursor.back_to(mark) and count >= self.least
            cursor.keep(mark)
            if cursor.position == mark.position:
                break
            count += 1
        return True


def optional(*parts: Pattern | str) -> Pattern:
    """These patterns in a row, or nothing."""
    return Repeat(Seq(*parts), 0, 1)


class Ahead(Pattern):
    """Matches where `inner` would, and consumes nothing. Grammars ignore it."""

    wanted = True

    def __init__(self, inner: Pattern | str) -> None:
        self.inner = as_pattern(inner)

    def run(self, cursor: Cursor) -> Run:
        mark = cursor.mark()
        matched = yield from self.inner.run(cursor)
        if not cursor.back_to(mark):
            raise ParseError("a look-ahead cannot hold a Commit")
        return matched == self.wanted


class Not(Ahead):
    """Matches where `inner` would not."""

    wanted = False


class Commit(Pattern):
    """Gives up every open alternative. Events wait while an alternative could still undo them."""

    def run(self, cursor: Cursor) -> Run:
        cursor.commit()
        yield from ()
        return True


class Tag(Pattern):
    """Reports what `parts` match as a node called `name`."""

    def __init__(self, name: str, *parts: Pattern | str) -> None:
        self.name, self.inner = name, Seq(*parts)

    def run(self, cursor: Cursor) -> Run:
        return tagged(self.name, self.inner.run(cursor), cursor)


def tagged(name: str, run: Run, cursor: Cursor) -> Run:
    cursor.tags.append(name)
    cursor.events.append(Event("open", name))
    matched = yield from run
    cursor.tags.pop()
    if matched:
        cursor.events.append(Event("close", name))
    return matched


class Narrowed(Pattern):
    """The parser reads `lenient`, and the grammar allows only `strict`, which must be a part of it."""

    def __init__(self, lenient: Pattern | str, strict: Pattern | str) -> None:
        self.lenient, self.strict = as_pattern(lenient), as_pattern(strict)

    def run(self, cursor: Cursor) -> Run:
        return self.lenient.run(cursor)


class Guarded(Narrowed):
    """A `Narrowed` whose `strict` is also read by a parser that guards."""

    def run(self, cursor: Cursor) -> Run:
        return (self.strict if cursor.guarding else self.lenient).run(cursor)


class Rule(Pattern):
    """A pattern that is built on first use, so that it can refer to itself."""

    def __init__(self, build: Callable[[], Pattern]) -> None:
        self._build = build

    @cached_property
    def inner(self) -> Pattern:
        return self._build()

    def run(self, cursor: Cursor) -> Run:
        if cursor.depth == MAX_DEPTH:
            raise ParseError(f"the text is nested deeper than the limit of {MAX_DEPTH}")
        cursor.depth += 1
        matched = yield from self.inner.run(cursor)
        cursor.depth -= 1
        return matched
