"""From a model's text, in pieces of any size, to deltas and a turn."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import tokenloom
from tokenloom import CallDelta, Delta, ToolCall, Turn

from .arguments import ArgumentWriter, load_arguments
from .formats import Calls, Format
from .messages import new_call_id
from .peg import (
    Ahead,
    Before,
    Chars,
    Choice,
    Commit,
    Event,
    ParseError,
    Parser,
    Pattern,
    Repeat,
    Seq,
    Tag,
    optional,
)
from .peg.terminals import BLANKS
from .strays import Strays
from .tagged import CLOSED_BY, leaves_open
from .tools import Tool

_MORE = Ahead(Chars(r"\s\S", 1, 1))
_MOST_TRIES = 64


def turn_pattern(form: Format, calls: Calls | None, *, thinking: bool, constrained: bool) -> Pattern:
    """A whole turn. `thinking` means that it starts inside the thoughts.

    If `constrained`, an answer is a grammar's, and no marker counts inside it.
    """
    parts: list[Pattern] = []
    if form.reasoning:
        start, end = form.reasoning
        thoughts = Seq(Commit(), Tag("reasoning", Before(end)), end, Tag("markup"))
        if thinking:
            parts.append(thoughts)
        if not constrained:
            block = Seq(BLANKS, start.lstrip(), thoughts)
            parts += [Repeat(block), optional(BLANKS, end, Tag("markup"))]
    answer_start = optional(form.answer_marker if constrained else form.answer_start)
    options: list[Pattern] = []
    triggers: Sequence[str] = ()
    if calls is not None:
        triggers, section = calls.triggers, calls.pattern(parallel=True)
        options.append(Seq(Ahead(Choice(*triggers)), Commit(), Tag("markup"), section))
        if constrained:
            options.append(Seq(BLANKS, section))
    if constrained:
        return Seq(*parts, Choice(*options, Seq(answer_start, Commit(), Tag("verbatim", Before()))))
    markup = sorted(filter(None, [*form.markup, form.turn_end]), key=len, reverse=True)
    options += [Tag("markup", text) for text in markup]
    text = Seq(_MORE, Commit(), Tag("content", Before(*triggers, *markup)))
    return Seq(*parts, answer_start, Repeat(Choice(*options, text)))


class _Prose:
    """Text without the whitespace that only sets it off from markup."""

    def __init__(self, strays: Strays | None) -> None:
        self.parts: list[str] = []
        self._strays, self._held = strays, ""
        self._blanks: list[str] = []
        self._after_markup = False

    def add(self, text: str) -> str:
        if self._strays is None:
            return self._add(text)
        (first, *others), self._held = self._strays.split(self._held + text)
        new = self._add(first)
        for run in others:
            self.markup()
            new += self._add(run)
        return new

    def release(self) -> str:
        """What looked like the start of a control token's name."""
        held, self._held = self._held, ""
        return self._add(held)

    def _add(self, text: str) -> str:
        words = text.rstrip()
        if not words:
            self._blanks.append(text)
            return ""
        new = "".join(self._blanks) + words
        if self._after_markup and not self.parts:
            new = new.lstrip()
        self._blanks, self._after_markup = [text[len(words) :]], False
        self.parts.append(new)
        return new

    def markup(self) -> None:
        self._after_markup = True

    def flush(self) -> str:
        rest = "" if self._after_markup else "".join(self._blanks)
        self._blanks = []
        self.parts.append(rest)
        return rest


class Reader:
    """Reads one turn. Its deltas add up to the turn, and none is ever taken back."""

    def __init__(
        self,
        pattern: Pattern,
        tools: Iterable[Tool],
        *,
        strays: Strays | None = None,
        calls: Calls | None = None,
        parallel: bool = True,
        guarding: bool = False,
    ) -> None:
        """With `calls`, a turn that says nothing outside its thoughts gets the calls that end them.

        One that is `guarding` refuses keys as early as it can, and leaves the values to the guard.
        """
        self._parser, self._guarding = Parser(pattern, guarding=guarding), guarding
        self.strays, self._format_calls, self._parallel = strays, calls, parallel
        self._lost_call = False
        self._tools = {tool.name: tool for tool in tools}
        self._content, self._reasoning = _Prose(strays), _Prose(strays)
        self._reasoning.markup()
        self._thoughts: list[str] = []
        self._calls: list[ToolCall] = []
        self._writer: ArgumentWriter | None = None
        self._name: list[str] = []
        self._id = ""
        self._arguments: list[str] = []
        self._value: list[str] = []
        self._in_doubt = False

    def feed(self, text: str) -> list[Delta]:
        """Raises `ParseError` for a malformed call, and `InvalidValueError` for invalid arguments."""
        try:
            return [] if self._in_doubt else self._deltas(self._parser.feed(text))
        except ParseError as error:
            raise ParseError(f"the model wrote a malformed or ambiguous tool call: {error}") from None

    def think(self, text: str) -> list[Delta]:
        """Takes thoughts that were set apart already."""
        self._content.markup()
        self._thoughts.append(text)
        new = self._reasoning.add(text)
        return [Delta(reasoning=new)] if new else []

    def close(self, *, cut_short: bool = False) -> list[Delta]:
        """Ends the turn, and gives the deltas that were held back."""
        deltas = [] if self._in_doubt else self._deltas(self._parser.close())
        if rest := self._reasoning.release():
            deltas.append(Delta(reasoning=rest))
        if rest := self._content.release() + self._content.flush():
            deltas.append(Delta(content=rest))
        if self._format_calls and not (cut_short or self._calls or self._id or self.content.strip()):
            deltas += self._calls_in_thoughts(self._format_calls)
        return deltas

    def _calls_in_thoughts(self, calls: Calls) -> list[Delta]:
        thoughts = "".join(self._thoughts)
        starts = [found.start() for found in re.finditer("|".join(map(re.escape, calls.triggers)), thoughts)]
        for start in starts[-_MOST_TRIES:]:
            reader = Reader(Seq(calls.pattern(parallel=True), BLANKS), self._tools.values())
            with suppress(tokenloom.Error):
                deltas = [*reader.feed(thoughts[start:]), *reader.close()]
                if reader.turn.complete and self._parser.complete:
                    if self._parallel or len(reader._calls) == 1:
                        self._calls = reader._calls
                        return deltas
                    break
        self._lost_call = bool(starts)
        return []

    @property
    def content(self) -> str:
        return "".join(self._content.parts)

    @property
    def turn(self) -> Turn:
        """All that was read so far."""
        return Turn(
            content=self.content,
            reasoning="".join(self._reasoning.parts),
            tool_calls=self._calls,
            unfinished_call=self._call_delta("".join(self._arguments)) if self._id else None,
            complete=self._parser.complete and not (self._lost_call or self._in_doubt),
        )

    def _deltas(self, events: list[Event]) -> list[Delta]:
        deltas: list[Delta] = []
        pieces: list[str] = []
        for event in events:
            kind, tag, text = event
            if tag == "call":
                if kind != "text":
                    self._content.markup()
                    self._writer = ArgumentWriter(self._fits) if kind == "open" else None
                if kind == "close":
                    deltas.append(Delta(call=self._finish("".join(pieces))))
                    pieces.clear()
            elif tag == "name":
                self._name.append(text)
                if kind == "close":
                    self._id = new_call_id()
                    deltas.append(Delta(call=self._call_delta("")))
            elif tag.startswith(CLOSED_BY):
                if kind == "open" and not self._guarding and leaves_open("".join(self._value), tag):
                    # The string may have been cut short, so the call stays unfinished.
                    self._in_doubt = True
                    break
            elif self._writer is not None:
                if kind == "open":
                    self._value.clear()
                elif tag != "object":
                    self._value.append(text)
                pieces.append(self._writer.write(event))
            elif tag == "markup":
                self._content.markup()
            elif text:
                deltas += self._text(tag, text)
        if piece := "".join(pieces):
            self._arguments.append(piece)
            deltas.append(Delta(call=self._call_delta(piece)))
        return deltas

    def _text(self, tag: str, text: str) -> list[Delta]:
        if tag == "reasoning":
            return self.think(text)
        if tag == "verbatim":
            self._content.parts.append(text)
        else:
            text = self._content.add(text)
        return [Delta(content=text)] if text else []

    def _call_delta(self, arguments: str, *, finished: bool = False) -> CallDelta:
        name = "".join(self._name)
        return CallDelta(
            index=len(self._calls), id=self._id, name=name, arguments=arguments, finished=finished
        )

    def _fits(self, text: str) -> bool:
        try:
            self._tools["".join(self._name)].check(load_arguments(text), text)
        except tokenloom.Error:
            return False
        return True

    def _finish(self, last_piece: str) -> CallDelta:
        delta = self._call_delta(last_piece, finished=True)
        text = "".join([*self._arguments, last_piece])
        arguments = load_arguments(text)
        if not self._guarding:
            self._tools[delta.name].check(arguments, text)
        self._calls.append(ToolCall(id=delta.id, name=delta.name, arguments=arguments))
        self._name, self._id, self._arguments = [], "", []
        return delta
