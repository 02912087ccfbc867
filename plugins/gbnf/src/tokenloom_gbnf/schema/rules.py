"""The text of a GBNF grammar, built rule by rule."""

import re
from collections import Counter
from itertools import groupby

from tokenloom_json_schema import normal

from .automaton import Automaton
from .regex import EVERYTHING, Characters, Choice, Ranges, Regex, Repeat, complement, ranges_of, union

QUOTE = r'"\""'
EMPTY = '""'

_MOST_TRIED = 64
_NAME = re.compile(r"[A-Za-z0-9-]+")
_ONE_ITEM = re.compile(r'[A-Za-z0-9-]+|\[(?:[^\]\\]|\\.)*\]|"(?:[^"\\]|\\.)*"')
_UNSAFE_IN_LITERAL = re.compile(r'["\\\x00-\x1f\x7f-\xa0\u2028\u2029\ufeff]')
_SHORT_ESCAPES = {'"': r"\"", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
_NEEDS_ESCAPE = union([(0, 31), *ranges_of('"\\')])
_ANY_ESCAPE = (
    r'"\\" (["\\/bfnrt] | "u" (([0-9a-cefA-CEF] [0-9a-fA-F] | [dD] [0-7]) [0-9a-fA-F]{2}'
    r' | [dD] [89abAB] [0-9a-fA-F]{2} "\\u" [dD] [c-fC-F] [0-9a-fA-F]{2}))'
)


def literal(text: str) -> str:
    return '"' + _UNSAFE_IN_LITERAL.sub(lambda m: _SHORT_ESCAPES.get(m[0]) or _code(ord(m[0])), text) + '"'


def spelt(value: object) -> str:
    return normal.spelt(value).decode()


def joined(*items: str) -> str:
    return " ".join(item for item in items if item and item != EMPTY) or EMPTY


def _code(code: int) -> str:
    return f"\\x{code:02X}" if code < 256 else f"\\u{code:04X}" if code < 2**16 else f"\\U{code:08X}"


def _class(ranges: Ranges) -> str:
    def one(code: int) -> str:
        return chr(code) if 32 <= code < 127 and chr(code) not in "\\[]^-" else _code(code)

    if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
        return literal(chr(ranges[0][0]))
    negated = ranges[-1][1] == EVERYTHING[-1][1]
    listed = complement(ranges) if negated else ranges
    return f"[{'^' * negated}{''.join(one(a) if a == b else f'{one(a)}-{one(b)}' for a, b in listed)}]"


class Rules:
    def __init__(self, max_repeat: int) -> None:
        self._tried: set[Regex] = set()
        self._max_repeat = max_repeat
        self._bodies: dict[str, str] = {"root": ""}
        self._names: dict[str, str] = {}
        self._uses: Counter[str] = Counter()
        self._characters: dict[Ranges, str] = {}

    def __len__(self) -> int:
        return len(self._bodies)

    def text(self) -> str:
        return "".join(f"{name} ::= {body}\n" for name, body in self._bodies.items() if body)

    def may_try(self, tree: Regex) -> bool:
        """Whether to spend time on an automaton that would only make matching quicker."""
        if len(self._tried) < _MOST_TRIED:
            self._tried.add(tree)
        return tree in self._tried

    def reserve(self, hint: str) -> str:
        name = stem = "-".join(_NAME.findall(hint))[:40].strip("-") or "value"
        while name in self._bodies:
            self._uses[stem] += 1
            name = f"{stem}-{self._uses[stem]}"
        self._bodies[name] = ""
        return name

    def define(self, name: str, body: str) -> None:
        self._bodies[name] = body

    def add(self, hint: str, body: str) -> str:
        """A name for `body`. Equal bodies share one."""
        if _NAME.fullmatch(body):
            return body
        if body not in self._names:
            self._names[body] = self.reserve(hint)
            self.define(self._names[body], body)
        return self._names[body]

    def repeat(self, item: str, least: int, most: int | None) -> str:
        if most == 0 or (least, most) == (1, 1):
            return item if most else EMPTY
        # llama.cpp multiplies a bound by the size of a group, but counts a named rule as one.
        item = item if _ONE_ITEM.fullmatch(item) else self.add("part", item)
        if max(least, most or 0) > (size := self._max_repeat):
            block = self.add("block", self.repeat(item, size, size))
            if least:
                fixed = (
                    self.repeat(block, least // size, least // size),
                    self.repeat(item, *[least % size] * 2),
                )
                return joined(*fixed, self.repeat(item, 0, most and most - least))
            count, rest = divmod(most or 0, size)
            fewer = joined(self.repeat(block, 0, count - 1), self.repeat(item, 0, size - 1))
            full = joined(self.repeat(block, count, count), self.repeat(item, 0, rest))
            return self.add("blocks", f"{fewer} | {full}")
        short = {(0, 1): "?", (0, None): "*", (1, None): "+", (least, least): f"{{{least}}}"}
        return item + short.get((least, most), f"{{{least},{most or ''}}}")

    def character(self, ranges: Ranges) -> str:
        """One of these characters, as it stands in a JSON string."""
        if ranges not in self._characters:
            others = complement(ranges)
            plain = complement([*others, *_NEEDS_ESCAPE])
            escaped = [c for low, high in complement([*others, *plain]) for c in range(low, high + 1)]
            options = [_class(plain)] if plain else []
            if not others:
                options.append(_ANY_ESCAPE)
            elif escaped:
                spellings = sorted(spelt(chr(code))[1:-1] for code in escaped)
                groups = groupby(spellings, key=lambda spelling: spelling[:-1])
                escapes = [f"{literal(k)} {_class(ranges_of(s[-1] for s in group))}" for k, group in groups]
                options.append(self.add("escape", " | ".join(escapes)))
            body = " | ".join(options)
            self._characters[ranges] = body if _ONE_ITEM.fullmatch(body) else self.add("char", body)
        return self._characters[ranges]

    def regex(self, tree: Regex) -> str:
        """For a tree without anchors."""
        if isinstance(tree, Characters):
            return self.character(tree.ranges)
        if isinstance(tree, Repeat):
            return self.repeat(self.regex(tree.item), tree.least, tree.most)
        items = list(map(self.regex, getattr(tree, "items", ())))
        return self.add("choice", " | ".join(items)) if isinstance(tree, Choice) else joined(*items)

    def automaton(self, automaton: Automaton, hint: str, end: str = EMPTY) -> str:
        """A rule for each state. `end` comes last in the chain, which spares a parser unwinding it."""
        names = {number: self.reserve(hint) if state.moves else end for number, state in automaton.items()}
        for number, (accepting, moves) in automaton.items():
            options = [joined(self.character(r), names[n]) for n, r in moves.items() if n != number]
            body = " | ".join(options + [end] * accepting)
            if number in moves:
                body = joined(f"{self.character(moves[number])}*", f"({body})" if options else body)
            if moves:
                self.define(names[number], body)
        return names[0]
