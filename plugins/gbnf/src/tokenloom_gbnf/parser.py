import re

import tokenloom

from .syntax import Characters, Item, Literal, Reference, Repeat, Rule, Syntax, Tokens

MAX_DEPTH = 256
MAX_RULES = 250_000
MAX_ITEMS = 1_000_000
MAX_CLASSES = 20_000
MAX_CLASS_CHARACTERS = 1_000_000
_EXCERPT_LENGTH = 20

_LINE_END = re.compile(r"[\r\n]")
_BLANK = re.compile(r"(?:[ \t]+|#[^\r\n]*)*+")
_BLANK_LINES = re.compile(r"(?:[ \t\r\n]+|#[^\r\n]*)*+")
_NAME = re.compile(r"[A-Za-z0-9_-]+")
_HEAD = re.compile(r"([A-Za-z0-9_-]+)[ \t]*::=")
_LITERAL = re.compile(r'"((?:[^"\\]+|\\.)*+)"', re.DOTALL)
_CLASS = re.compile(r"\[(\^?)((?:[^\]\\]+|\\.)*+)\]", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8}|.)", re.DOTALL)
_ONE = rf"(?:{_ESCAPE.pattern}|.)"
_RANGE = re.compile(rf"({_ONE})(?:-({_ONE}))?", re.DOTALL)
_TOKEN = re.compile(r"(!?)(?:<\[([^\]\n]*)\]>|(<[^>\n]*>))")
_IDS = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")
_GAP = _BLANK_LINES.pattern
_BOUNDS = re.compile(rf"\{{{_GAP}([0-9]{{1,20}}){_GAP}(?:(,){_GAP}([0-9]{{1,20}})?{_GAP})?\}}")
_SHORT_ESCAPES = {"t": "\t", "r": "\r", "n": "\n", **{mark: mark for mark in '\\"[]-'}}
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}

# For counting: no groups, and nothing to backtrack into.
_ITEM = (
    r'"(?:[^"\\]++|\\.)*+"|\[(?:[^\]\\]++|\\.)*+\]|[A-Za-z0-9_-]++(?![ \t]*+::=)'
    rf"|!?(?:<\[[^\]\n]*+\]>|<[^>\n]*+>)|\.|\|(?={_GAP}\|)"
)
_RULE = r"[(*+?]|[A-Za-z0-9_-]++[ \t]*+::=|\{(?:[0-9, \t\r\n]++|#[^\r\n]*+)*+\}"
_NEITHER = rf"[ \t\r\n)]++|\|(?!{_GAP}\|)|#[^\r\n]*+"


def parse(text: str, root: str = "root") -> Syntax:
    """Raises `GrammarError`, with line and column, for anything malformed or undefined."""
    _refuse_past(MAX_RULES, "rules, groups and repeats", text, counted=_RULE, others=_ITEM)
    _refuse_past(MAX_ITEMS, "items", text, counted=_ITEM, others=_RULE)
    return _Parser(text, root).parse()


def _refuse_past(limit: int, what: str, text: str, *, counted: str, others: str) -> None:
    """One match counts many times faster than parsing. It stops at a syntax error, as parsing will."""
    pattern = f"(?:(?:{_NEITHER}|{others})*+(?:{counted})){{{limit + 1}}}+"
    if len(text) > limit and (past := re.match(pattern, text, re.DOTALL)):
        reason = f"the grammar has over the limit of {limit:,} {what}"
        raise tokenloom.GrammarError.at_offset(reason, text, past.end() - 1)


class _Parser:
    def __init__(self, text: str, root: str) -> None:
        self._text, self._offset = text, 0
        self._rules: dict[str, Rule] = {}
        self._classes: dict[str, Characters] = {}
        self._class_characters = 0
        self._syntax = Syntax(text, self._rules, root, [])

    def parse(self) -> Syntax:
        self._take(_BLANK_LINES)
        if self._text.startswith("%llguidance", self._offset):
            raise self._error("this is llguidance's Lark, not GBNF: install tokenloom-llguidance")
        while self._offset < len(self._text):
            self._rule()
            self._take(_BLANK_LINES)
        if self._syntax.root not in self._rules:
            raise self._syntax.error(f"the grammar has no rule named {self._syntax.root!r}", 0)
        for rule in self._rules.values():
            for item in (item for items in rule.alternatives for item in items):
                if isinstance(item, Reference) and item.rule not in self._rules:
                    raise self._syntax.error(f"undefined rule {item.rule!r}", item.offset)
        return self._syntax

    def _rule(self) -> None:
        start = self._offset
        head = self._take(_HEAD)
        if head is None:
            raise self._unexpected("a rule, as in name ::= ...")
        name = head[1]
        if name in self._rules:
            self._syntax.replaced.append(self._rules[name])
        self._rules[name] = Rule([[]], start, name)
        open_rules = [self._rules[name]]
        self._take(_BLANK_LINES)
        while self._step(open_rules):
            self._take(_BLANK_LINES if len(open_rules) > 1 else _BLANK)
        if len(open_rules) > 1:
            raise self._unclosed(open_rules[-1].offset)

    def _step(self, open_rules: list[Rule]) -> bool:
        """Reads one item or mark into the innermost open rule. False at the rule's end."""
        rule, start = open_rules[-1], self._offset
        mark = self._text[start : start + 1]
        if mark in ("\r", "\n"):
            self._take(_BLANK_LINES)
            return self._text.startswith("|", self._offset)
        if not mark or (_HEAD.match(self._text, start) and self._starts_line(start)):
            return False
        if mark == "|":
            rule.alternatives.append([])
            self._offset += 1
            self._take(_BLANK_LINES)
        elif mark == "(":
            if len(open_rules) > MAX_DEPTH:
                raise self._error(f"groups are nested deeper than the limit of {MAX_DEPTH}")
            name = self._add_rule([], rule.owner, start)
            rule.alternatives[-1].append(Reference(name, start))
            open_rules.append(self._rules[name])
            self._offset += 1
        elif mark == ")" and len(open_rules) > 1:
            open_rules.pop()
            self._offset += 1
        elif mark in "*+?{":
            self._repeat(rule)
        else:
            rule.alternatives[-1].append(self._atom())
        return True

    def _atom(self) -> Item:
        start = self._offset
        if name := self._take(_NAME):
            return Reference(name[0], start)
        if literal := self._take(_LITERAL):
            return self._literal(literal)
        if characters := self._take(_CLASS):
            return self._classes.get(characters[0]) or self._new_class(characters)
        if tokens := self._take(_TOKEN):
            return self._tokens(tokens)
        mark = self._text[start]
        if mark == ".":
            self._offset += 1
            return Characters((), negated=True)
        if mark in '"[<':
            raise self._unclosed(start)
        raise self._unexpected("a literal, a class, a token or a rule's name")

    def _literal(self, match: re.Match[str]) -> Literal:
        if "\\" not in match[1]:
            return Literal(match[1])

        def unescape(escape: re.Match[str]) -> str:
            offset = match.start(1) + escape.start()
            character = self._character(escape[0], offset)
            if "\ud800" <= character <= "\udfff":
                reason = f"{escape[0]} is half of a UTF-16 pair: write the character, or \\U and eight digits"
                raise self._syntax.error(reason, offset)
            return character

        return Literal(_ESCAPE.sub(unescape, match[1]))

    def _new_class(self, match: re.Match[str]) -> Characters:
        self._class_characters += len(match[2])
        if len(self._classes) == MAX_CLASSES or self._class_characters > MAX_CLASS_CHARACTERS:
            limits = f"{MAX_CLASSES:,} distinct classes, or {MAX_CLASS_CHARACTERS:,} characters in them"
            raise self._syntax.error(f"the grammar has over the limit of {limits}", match.start())
        ranges = []
        for part in _RANGE.finditer(self._text, *match.span(2)):
            low = ord(self._character(part[1], part.start()))
            high = ord(self._character(part[2], part.start(2))) if part[2] else low
            if high < low:
                raise self._syntax.error(f"the range {part[0]} runs backwards", part.start())
            ranges.append((low, high))
        if not ranges:
            raise self._syntax.error(f"the class {match[0]} is empty", match.start())
        return self._classes.setdefault(match[0], Characters(tuple(ranges), negated=bool(match[1])))

    def _character(self, written: str, offset: int) -> str:
        if len(written) == 1:
            return written
        if len(written) > 2 and (code := int(written[2:], 16)) <= 0x10FFFF:
            return chr(code)
        if written[1:] not in _SHORT_ESCAPES:
            raise self._syntax.error(f"bad escape {written}", offset)
        return _SHORT_ESCAPES[written[1:]]

    def _tokens(self, match: re.Match[str]) -> Tokens:
        ranges = []
        for part in [] if match[3] else match[2].split(","):
            ids = _IDS.fullmatch(part.strip())
            if ids is None or int(ids[2] or ids[1]) < int(ids[1]):
                self._offset = match.start()
                raise self._unexpected("token ids, as in <[12,20-30]>")
            ranges.append((int(ids[1]), int(ids[2] or ids[1])))
        return Tokens(tuple(ranges), match[3], bool(match[1]), match.start())

    def _repeat(self, rule: Rule) -> None:
        start, items = self._offset, rule.alternatives[-1]
        if not items:
            raise self._error(f"nothing comes before this {self._text[start]!r}")
        most: int | None
        if bounds := self._take(_BOUNDS):
            least = int(bounds[1])
            most = least if not bounds[2] else int(bounds[3]) if bounds[3] else None
            if most is not None and most < least:
                raise self._syntax.error(f"the bounds {bounds[0]} run backwards", start)
        elif self._text[start] == "{":
            raise self._unexpected("bounds such as {2}, {2,} or {2,5}")
        else:
            least, most = _REPEATS[self._text[start]]
            self._offset += 1
        items[-1] = Repeat(self._add_rule([items[-1]], rule.owner, start), least, most, start)

    def _add_rule(self, items: list[Item], owner: str, offset: int) -> str:
        # The space keeps these names apart from any that a user can write.
        name = f" {len(self._rules)}"
        self._rules[name] = Rule([items], offset, owner)
        return name

    def _starts_line(self, offset: int) -> bool:
        while self._text[offset - 1] in " \t":
            offset -= 1
        return self._text[offset - 1] in "\r\n"

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._offset):
            self._offset = match.end()
        return match

    def _error(self, reason: str) -> tokenloom.GrammarError:
        return self._syntax.error(reason, self._offset)

    def _unexpected(self, wanted: str) -> tokenloom.GrammarError:
        return self._error(f"expected {wanted}, found {self._excerpt(self._offset)}")

    def _unclosed(self, offset: int) -> tokenloom.GrammarError:
        opener, excerpt = repr(self._text[offset]), self._excerpt(offset)
        subject = opener if excerpt == opener else f"{opener} of {excerpt}"
        return self._syntax.error(f"the {subject} is never closed", offset)

    def _excerpt(self, offset: int) -> str:
        return repr(_LINE_END.split(self._text[offset : offset + _EXCERPT_LENGTH])[0])
