"""A pattern as grammar text for either engine."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import tokenloom

from ..controls import controls_of
from .members import Members
from .patterns import Ahead, Choice, Commit, Narrowed, Pattern, Repeat, Rule, Seq, Tag, Text, as_pattern
from .terminals import ATOM, Chars, Json, Markup, Quoted, Until

Engine = Literal["llg", "gbnf"]
Rewrite = Callable[[Mapping[str, Any]], Mapping[str, Any]]

# Blanks between two words hold them apart, and are no gap.
_GAP = re.compile(r"((?<![\w\s])\s+|\s++(?!\w)|\s*\n\s*)")
_TAG = re.compile(r"(<[^<>]*>?)")
_GBNF_PART = re.compile(
    r"""("(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|<[^>]*>|\{[^}]*\}|\#.*)|([\w-]+)""", re.VERBOSE
)


def to_grammar(
    pattern: Pattern | str,
    engine: Engine,
    vocab: tokenloom.Vocab | None = None,
    *,
    layout: tokenloom.kit.Layout = "free",
    rewrite: Rewrite = lambda schema: schema,
    key_order: tokenloom.kit.KeyOrder = "schema",
) -> str:
    """Text for `compile_grammar`. The names of `vocab`'s control tokens become those tokens.

    Choices lose their order. `layout` is that of `Json` values, and `rewrite` gets each one's schema.
    """
    writers: dict[str, type[_Writer]] = {"llg": _Lark, "gbnf": _Gbnf}
    if engine not in writers:
        raise tokenloom.OptionError(tokenloom.kit.unknown_name("engine", str(engine), writers))
    return writers[engine](vocab, layout, rewrite, key_order).write(as_pattern(pattern))


class _Writer(ABC):
    prefix: str
    root: str
    defines: str

    def __init__(
        self,
        vocab: tokenloom.Vocab | None,
        layout: tokenloom.kit.Layout,
        rewrite: Rewrite,
        key_order: tokenloom.kit.KeyOrder,
    ) -> None:
        self._rewrite, self._key_order = rewrite, key_order
        self._controls = controls_of(vocab)
        self.layout = {"auto": "free", "indent": "line"}.get(layout, layout)
        self.lines: list[str] = []
        self._names: dict[object, str] = {}
        self._written: dict[Pattern, str] = {}

    def write(self, pattern: Pattern) -> str:
        start = self.expression(pattern) or '""'
        return "\n".join([f"{self.prefix}{self.root}{self.defines} {start}", *self.lines, ""])

    def expression(self, pattern: Pattern) -> str:
        """A sequence of symbols, which may be empty."""
        if pattern not in self._written:
            self._written[pattern] = self._expression(pattern)
        return self._written[pattern]

    def _expression(self, pattern: Pattern) -> str:
        match pattern:
            case Text():
                return self.literal(pattern.text)
            case Seq():
                return " ".join(filter(None, map(self.expression, pattern.parts)))
            case Choice() if pattern.options:
                return self.either(map(self.expression, pattern.options))
            case Repeat():
                item = self.expression(pattern.item)
                if not item or pattern.most == 0:
                    return ""
                return self.rule(item) + _count(pattern.least, pattern.most)
            case Tag():
                return self.expression(pattern.inner)
            case Narrowed():
                return self.expression(pattern.strict)
            case Members():
                return self.expression(pattern.strict(self._key_order))
            case Rule():
                name = self._written[pattern] = self.name(pattern)
                self.define(name, self.expression(pattern.inner))
                return name
            case Ahead() | Commit():
                return ""
            case Markup():
                return self._markup(pattern.text)
            case Chars():
                return self.chars(pattern)
            case Quoted():
                return self.quoted(pattern.quote)
            case Json():
                return self.json(self._rewrite(pattern.schema))
            case Until():
                return self._until(pattern)
        raise tokenloom.GrammarError(f"this {type(pattern).__name__} has no grammar: put it in a Narrowed")

    def name(self, key: object) -> str:
        return self._names.setdefault(key, f"r{len(self._names)}")

    def define(self, name: str, body: str) -> None:
        self.lines.append(f"{name}{self.defines} {body or chr(34) * 2}")

    def rule(self, body: str) -> str:
        if re.fullmatch(r"r\d+", body):
            return body
        if body not in self._names:
            self.define(self.name(body), body)
        return self.name(body)

    def either(self, options: Iterable[str]) -> str:
        distinct = list(dict.fromkeys(options))
        if len(distinct) == 1:
            return distinct[0]
        return self.rule(" | ".join(filter(None, distinct))) + ("?" if "" in distinct else "")

    def literal(self, text: str) -> str:
        parts = self._controls.split(text)
        return " ".join(f"<[{part}]>" if isinstance(part, int) else self.text(part) for part in parts)

    def _markup(self, text: str) -> str:
        symbols = []
        for part in self._controls.split(text):
            for index, piece in enumerate([] if isinstance(part, int) else _GAP.split(part)):
                if piece:
                    symbols.append(f"({self.text(piece)})?" if index % 2 else self.text(piece))
            if isinstance(part, int):
                symbols.append(f"<[{part}]>")
        return " ".join(symbols)

    def _until(self, pattern: Until) -> str:
        split = [self._controls.split(end) for end in pattern.ends]
        if not all(any(isinstance(part, int) for part in parts) for parts in split):
            return self.text_until(pattern)
        # No text matches a control token, so any text will do before one.
        options = []
        for end, (first, *_) in zip(pattern.ends, split, strict=True):
            head = first if isinstance(first, str) else ""
            options.append(f"{self.text_ending_in([head.lstrip()], [])} {self.literal(end[len(head) :])}")
        return self.either(options)

    def text_until(self, pattern: Until) -> str:
        return self.text_ending_in(pattern.ends, pattern.body.stops)

    def text(self, text: str) -> str:
        return _quote(text)

    @abstractmethod
    def chars(self, pattern: Chars) -> str: ...

    @abstractmethod
    def quoted(self, quote: str) -> str: ...

    @abstractmethod
    def json(self, schema: Mapping[str, Any]) -> str: ...

    @abstractmethod
    def text_ending_in(self, ends: Sequence[str], stops: Sequence[str]) -> str:
        """Text that holds none of `stops`, and then one of `ends`."""


class _Lark(_Writer):
    prefix, root, defines = "llg:lark:", "start", ":"

    def text(self, text: str) -> str:
        # The lexer never backs up, so a long literal would hide another that shares its start.
        units: list[str] = []
        for index, part in enumerate(_TAG.split(text)):
            for atom in ATOM.findall(part):
                units += atom if index % 2 or atom.isspace() else [atom]
        return " ".join(map(_quote, units))

    def text_until(self, pattern: Until) -> str:
        """Past an end, the parser reads by the character until it is plain whether a tag follows."""
        ends = {end.lstrip() for end in pattern.ends}
        first = min(ends, key=len)
        are_tags = all(_TAG.match(follower) for follower in pattern.followers)
        if not (first and are_tags and all(end.startswith(first) for end in ends)):
            return super().text_until(pattern)
        stops = tuple(sorted(end + follower for end in ends for follower in pattern.followers))
        if stops not in self._names:
            name, automaton = self.name(stops), _automaton(stops)
            names = {state: f"{name}_{index}" for index, state in enumerate(automaton)}
            # A rule is the text that leads to its state: recursion on the right would take quadratic time.
            ways: dict[str, list[str]] = {state: [] for state in automaton} | {"": ['""']}
            ways[first].append(f"{names['']} {self.text_ending_in([first], [first])}")
            for state, (moves, special) in list(automaton.items())[1:]:
                ways[""].append(f"{names[state]} /[^{_escape(special)}]/")
                for character, target in moves.items():
                    ways[target].append(f"{names[state]} {_quote(character)}")
            for state, options in ways.items():
                self.define(names[state], " | ".join(options))
            self.define(name, " | ".join(names[end] for end in sorted(ends)))
        return self.name(stops)

    def chars(self, pattern: Chars) -> str:
        members = re.sub(r"\\.|/", lambda found: r"\/" if found[0] == "/" else found[0], pattern.members)
        lexeme = f"/[{members}]{_count(max(pattern.least, 1), pattern.most)}/"
        return lexeme if pattern.least else f"{lexeme}?"

    def quoted(self, quote: str) -> str:
        mark = _escape(quote)
        return rf"/{mark}([^{mark}\\]|\\(?s:.))*{mark}/"

    def json(self, schema: Mapping[str, Any]) -> str:
        if self.layout != "free":
            item, key = (",", ":") if self.layout == "compact" else (", ", ": ")
            spacing = {"item_separator": item, "key_separator": key, "whitespace_flexible": False}
            schema = {**schema, "x-guidance": spacing}
        return self.rule(f"%json {json.dumps(schema)}")

    def text_ending_in(self, ends: Sequence[str], stops: Sequence[str]) -> str:
        if not any(ends):
            return "/(?s:.+)/?"
        # The lexer is greedy and never backs up, so the lexeme has to include its end.
        any_end, any_stop = ("|".join(map(_escape, texts)) for texts in (ends, stops))
        body = f"/(?s:.*)({any_end})/"
        if stops:
            body += f" & ~/(?s:.*)({any_stop})(?s:.{'+' if set(stops) == set(ends) else '*'})/"
        if body not in self._names:
            self.define(self.name(body).upper(), body)
        return self.name(body).upper()


class _Gbnf(_Writer):
    prefix, root, defines = "gbnf:", "root", " ::="

    def chars(self, pattern: Chars) -> str:
        members = re.sub(r"\\([^\\nrtxu])", lambda found: _escape(found[1]), pattern.members)
        return f"[{members}]{_count(pattern.least, pattern.most)}"

    def quoted(self, quote: str) -> str:
        return self.rule(rf'{_quote(quote)} ([^{_escape(quote)}\\] | "\\" .)* {_quote(quote)}')

    def json(self, schema: Mapping[str, Any]) -> str:
        key = ("json", json.dumps(schema))
        if key not in self._names:
            # Either engine will do for chat, so this one may be absent.
            from tokenloom_gbnf import json_schema_to_gbnf

            name = self.name(key)
            rules = json_schema_to_gbnf(dict(schema), layout=self.layout)
            # Blanks around the value are the surrounding pattern's to allow.
            rules = re.sub(r"\Aroot ::= ws (\S+) ws\n", r"root ::= \1\n", rules)
            self.lines.append(_GBNF_PART.sub(lambda part: part[1] or f"{name}-{part[2]}", rules).strip())
        return f"{self.name(key)}-root"

    def text_ending_in(self, ends: Sequence[str], stops: Sequence[str]) -> str:
        return f"{self._text_without(stops)} {self.either(_quote(end) if end else '' for end in ends)}"

    def _text_without(self, stops: Sequence[str]) -> str:
        key = tuple(stops)
        if not stops:
            return ".*"
        if key in self._names:
            return self.name(key)
        name, automaton = self.name(key), _automaton(key)
        names = {state: f"{name}-{index}" if state else name for index, state in enumerate(automaton)}
        for state, (moves, special) in automaton.items():
            options = [f"{_quote(character)} {names[target]}" for character, target in moves.items()]
            self.define(names[state], " | ".join([*options, f"[^{_escape(special)}] {name}", '""']))
        return name


def _automaton(stops: tuple[str, ...]) -> dict[str, tuple[dict[str, str], str]]:
    """For text without `stops`. A state is the longest start of a stop that the text ends in.

    Each has its moves, and the characters that do not lead back to the first, empty state.
    """
    states = {stop[:length] for stop in stops for length in range(len(stop))}
    alphabet = sorted(set("".join(stops)))
    automaton = {}
    for state in sorted(states):
        moves, special = {}, ""
        for character in alphabet:
            text = state + character
            target = next(text[start:] for start in range(len(text) + 1) if text[start:] in states)
            if target or text.endswith(stops):
                special += character
            if target and not text.endswith(stops):
                moves[character] = target
        automaton[state] = moves, special
    return automaton


def _count(least: int, most: int | None) -> str:
    usual = {(0, None): "*", (1, None): "+", (0, 1): "?", (1, 1): ""}
    return usual.get((least, most), f"{{{least},{'' if most is None else most}}}")


def _quote(text: str) -> str:
    unsafe = re.compile(r'["\\\n]|[\x00-\x1f\x7f]')
    short = {'"': r"\"", "\\": r"\\", "\n": r"\n"}
    return '"' + unsafe.sub(lambda found: short.get(found[0], rf"\u{ord(found[0]):04x}"), text) + '"'


def _escape(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else rf"\x{ord(c):02x}" for c in text)
