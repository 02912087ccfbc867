"""A parsed GBNF grammar. Groups and repeats are rules of their own, so no structure is nested."""

from dataclasses import dataclass

import tokenloom

Ranges = tuple[tuple[int, int], ...]


@dataclass(frozen=True, slots=True)
class Literal:
    text: str


@dataclass(frozen=True, slots=True)
class Characters:
    """One code point within `ranges`, or outside them if `negated`. `.` is the negated empty set."""

    ranges: Ranges
    negated: bool


@dataclass(frozen=True, slots=True)
class Tokens:
    """One token, by ranges of ids or by its text with the angle brackets."""

    ranges: Ranges
    name: str | None
    negated: bool
    offset: int


@dataclass(frozen=True, slots=True)
class Reference:
    rule: str
    offset: int


@dataclass(frozen=True, slots=True)
class Repeat:
    rule: str
    least: int
    most: int | None
    offset: int


Item = Literal | Characters | Tokens | Reference | Repeat


@dataclass(slots=True)
class Rule:
    alternatives: list[list[Item]]
    offset: int
    owner: str
    """The rule that the user wrote: this one, or the one whose group or repeat this is."""


@dataclass(frozen=True)
class Syntax:
    text: str
    rules: dict[str, Rule]
    root: str
    replaced: list[Rule]
    """Definitions that a later one of the same name has replaced, as in llama.cpp."""

    def error(self, reason: str, offset: int) -> tokenloom.GrammarError:
        return tokenloom.GrammarError.at_offset(reason, self.text, offset)
