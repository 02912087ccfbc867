"""From a model's text, in pieces of any size, to deltas and a turn."""

from collections.abc import Iterable, Sequence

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
from .reply import CallDelta, Delta, ToolCall, Turn
from .tools import Tool

_MORE = Ahead(Chars(r"\s\S", 1, 1))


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
    answer_start = optional(form.answer_start if form.answer_start.strip() or not constrained else "")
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

    def __init__(self) -> None:
        self.parts: list[str] = []
        self._blanks: list[str] = []
        self._after_markup = False

    def add(self, text: str) -> str:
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

    def __init__(self, pattern: Pattern, tools: Iterable[Tool]) -> None:
        self._parser = Parser(pattern)
        self._tools = {tool.name: tool for tool in tools}
        self._content, self._reasoning = _Prose(), _Prose()
        self._reasoning.markup()
        self._calls: list[ToolCall] = []
        self._writer: ArgumentWriter | None = None
        self._name: list[str] = []
        self._id = ""
        self._arguments: list[str] = []

    def feed(self, text: str) -> list[Delta]:
        """Raises `ParseError` for a malformed call, and `InvalidValueError` for invalid arguments."""
        try:
            return self._deltas(self._parser.feed(text))
        except ParseError as error:
            raise ParseError(f"the model wrote a malformed or ambiguous tool call: {error}") from None

    def think(self, text: str) -> list[Delta]:
        """Takes thoughts that were set apart already."""
        self._content.markup()
        new = self._reasoning.add(text)
        return [Delta(reasoning=new)] if new else []

    def close(self) -> list[Delta]:
        deltas = self._deltas(self._parser.close())
        rest = self._content.flush()
        return [*deltas, Delta(content=rest)] if rest else deltas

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
            complete=self._parser.complete,
        )

    def _deltas(self, events: list[Event]) -> list[Delta]:
        deltas: list[Delta] = []
        pieces: list[str] = []
        for event in events:
            kind, tag, text = event
            if tag == "call":
                if kind != "text":
                    self._content.markup()
                    self._writer = ArgumentWriter() if kind == "open" else None
                if kind == "close":
                    deltas.append(Delta(call=self._finish("".join(pieces))))
                    pieces.clear()
            elif tag == "name":
                self._name.append(text)
                if kind == "close":
                    self._id = new_call_id()
                    deltas.append(Delta(call=self._call_delta("")))
            elif self._writer is not None:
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

    def _finish(self, last_piece: str) -> CallDelta:
        delta = self._call_delta(last_piece, finished=True)
        text = "".join([*self._arguments, last_piece])
        arguments = load_arguments(text)
        self._tools[delta.name].check(arguments, text)
        self._calls.append(ToolCall(id=delta.id, name=delta.name, arguments=arguments))
        self._name, self._id, self._arguments = [], "", []
        return delta
