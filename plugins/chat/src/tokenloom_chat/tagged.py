"""Arguments that each stand in a tag of their own: strings raw, other values as JSON."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from .notations import NO_SPACE, PYTHON
from .peg import Ahead, Chars, Choice, Commit, Json, Markup, Narrowed, Pattern, Seq, Tag, Until, optional
from .schemas import UNDECIDED, Schema, alternatives, members, plain, standalone
from .tools import Tool

ANY_KEY = Tag("key", Chars(r"A-Za-z0-9_.$\-"))
CLOSED_BY = "closed_by:"
"""With a closing tag, it names the empty node that follows a string."""


def leaves_open(text: str, closed_by: str) -> bool:
    """Whether the tag that ended `text` may have been meant for an element in it."""
    name = re.escape(closed_by.removeprefix(f"{CLOSED_BY}</").removesuffix(">"))
    # An element opens a line or follows another tag. Elsewhere its tag is only mentioned.
    tags = re.finditer(rf"(?:^|(?<=>))[ \t]*<{name}(?:[ =][^<>]*)?(?<!/)>|(</{name}>)", text, re.MULTILINE)
    depth = 0
    for tag in tags:
        depth = max(depth - 1, 0) if tag[1] else depth + 1
    return depth > 0


def guess_tag(options: Sequence[Schema]) -> str:
    """The tag of raw text that is a string unless it spells a value of another of these types."""
    others = sorted({option["type"] for option in options} - {"string"})
    kind = "either" if any(UNDECIDED in option for option in options) else "string_or"
    return f"{kind}:{','.join(others)}" if others else "string"


@dataclass(frozen=True)
class ArgumentTags:
    """An argument is `before_key`, key, `before_string` or `before_other`, value, `after_value`.

    Strings have no quotes, so the schema decides each value's type: for a string parameter, `0042` stays
    text. If another type is allowed too, text that spells it is read as that type. If the type depends on
    another argument, the reading that makes the call valid wins, and the rest of the call is streamed only
    when it is finished.

    A string may contain its own closing tag. That ends it only if the next argument or the end of the call
    follows, after at most one line break. If a string ends while an element of the same name is open in it,
    it may have been cut short: the reply is then not `complete`, and the call is its `unfinished_call`.
    """

    before_key: str
    before_string: str
    before_other: str | Pattern
    after_value: str
    after_all: str
    """The markup that follows the last argument."""
    gaps: tuple[str, ...] = ("\n",)
    """The whitespace that may follow `after_value`."""
    python: bool = False
    """Whether other values may be written as Python writes them."""
    string_wrapper: tuple[str, str] | None = None
    """Texts that may stand around a string, and are no part of it."""

    def arguments(self, tool: Tool) -> Pattern:
        """The pattern of all arguments of a call to this tool."""
        root = plain(tool.parameters)
        python_value = PYTHON.values(root)

        def member(key: Pattern, schema: Any) -> Pattern:
            options = list(alternatives(schema, root))
            others = [option for option in options if option["type"] != "string"]
            part = {"anyOf": others} if len(others) < len(options) else schema
            if self.python:
                other = python_value(part)
            else:
                other = Tag("json", Json(standalone(part, root) if isinstance(part, dict) else {}))
            return Seq(Markup(self.before_key), key, self._value(options, other if others else None))

        inner = members(
            root, root, lambda key, part: member(Tag("key", key), part), partial(member, self._any_key)
        )
        # Some templates leave an empty line where there are no arguments.
        return Tag("object", Commit(), Narrowed(inner, Seq(optional("\n"), inner)))

    @cached_property
    def _any_key(self) -> Pattern:
        end = self.before_string[:1]
        return Tag("key", Chars(rf"^<\n{end}")) if end and end in '<>"' else ANY_KEY

    @cached_property
    def _ends(self) -> list[str]:
        closers = {self.after_value, self.after_value.lstrip()}
        return sorted({closer + gap for closer in closers for gap in ("", "\n", *self.gaps)})

    def _text(self, tag: str) -> Pattern:
        """A string ends at its closing tag only if the next key or the end of the call follows."""
        # Without its last bracket, the call's end can still turn out to be too early.
        followers = (self.before_key, self.after_all.strip().partition(">")[0])
        if not all(followers):
            return Until(*self._ends, tag=tag)
        # Only the whole of a follower shows that it is one. If it may not come yet, the other goes after it.
        misplaced = optional(Choice(*followers), Ahead(Choice(*{text[0] for text in followers})))
        closer = Tag(CLOSED_BY + self.after_value.strip())
        return Seq(Until(*self._ends, tag=tag, followed_by=followers), closer, misplaced)

    def _value(self, options: Sequence[Schema], other: Pattern | None) -> Pattern:
        close = Narrowed(Markup(self.after_value), Choice(*self._ends))
        strings = [option for option in options if option["type"] == "string"]
        before = Markup(self.before_other) if isinstance(self.before_other, str) else self.before_other
        typed = None if other is None else Seq(before, Commit(), NO_SPACE, other, close)
        if typed is not None and not strings:
            return typed
        marked = self.before_other != self.before_string
        opener = self.before_string.rstrip()
        start = Seq(Markup(opener), optional(self.before_string[len(opener) :]), Commit())
        text = self._text("string" if marked else guess_tag(options))
        if self.string_wrapper:
            first, last = self.string_wrapper
            text = Choice(Seq(first, Commit(), Until(last, tag="string"), close), Seq(Commit(), text))
        string: Pattern = Seq(start, text)
        if all("const" in option for option in strings):
            listed = Seq(start, Choice(*(option["const"] for option in strings)), close)
            string = Narrowed(string, listed if typed is None or marked else Choice(listed, typed))
        return Choice(string, typed) if typed is not None and marked else string
