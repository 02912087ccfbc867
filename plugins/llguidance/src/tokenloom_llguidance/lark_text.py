"""Reads just enough of a user's Lark to bound it, and to give its `%json` parts safe options."""

import json
import re
from typing import NamedTuple

import tokenloom

from .json_grammar import with_options
from .lengths import Part, TooLong, first_too_long, pattern_parts, times
from .limits import MAX_LEXEMES, MAX_PARTS, check_links, operators_in, operators_problem, schema_links

PART = re.compile(
    r"""(?P<comment>(?://|\#).*)
      | (?P<string>"(?:\\.|[^"\\\n])*+")
      | (?P<regex>/(?:\\.|[^/\\])++/)
      | (?P<json>%(?:json|regex|llguidance)\s*(?=\{))
      | (?P<forward_only>\b(?:stop|max_tokens)\s*=)
      | (?P<head>^[ \t]*+[?!]?[\w-]++(?=[ \t]*+[:\[.{]))
      | (?P<name>[\w-]+)
      | (?P<definition>:)
      | (?P<count>[?*]|\{[\d\s,]*+\}|~\s*+\d+)
      | (?P<mark>[|()\[\]])""",
    re.VERBOSE | re.MULTILINE,
)
_MARKS: dict[str, list[Part]] = {"[": ["("], "]": [")", times("?")]}
json_at = json.JSONDecoder().raw_decode


class Lark(NamedTuple):
    text: str
    links: int
    forward_only: bool
    source: str
    """The text as the user wrote it."""
    kept: list[tuple[int, int]]
    """Where each run that was not rewritten begins, in `text` and in `source`."""

    def source_offset(self, line: int, byte_column: int) -> int:
        *earlier, own = self.text.split("\n", line)[:line]
        column = len(own.encode()[: byte_column - 1].decode(errors="ignore"))
        offset = sum(map(len, earlier)) + len(earlier) + column
        begins, source_begins = max(run for run in self.kept if run[0] <= offset)
        return min(source_begins + offset - begins, len(self.source))


def read_lark(text: str) -> Lark:
    pieces, copied, offset, kept = [], 0, 0, [(0, 0)]
    bounds, forward_only = _Bounds(text), False
    while part := PART.search(text, offset):
        offset = part.end()
        forward_only |= part.lastgroup == "forward_only"
        bounds.add(part)
        if part.lastgroup != "json":
            continue
        try:
            data, offset = json_at(text, offset)
        except (ValueError, RecursionError) as error:
            reason = f"malformed JSON: {getattr(error, 'msg', 'it is nested too deeply')}"
            raise tokenloom.GrammarError.at_offset(reason, text, getattr(error, "pos", offset)) from None
        if part[0].startswith("%json"):
            bounds.links += schema_links(data)
            data = with_options(data, None)
        # Without a line break in the JSON, llguidance counts one column too few after it.
        pieces.append(f"{text[copied : part.end()]}{{\n{json.dumps(data)[1:]}")
        kept.append((kept[-1][0] + len(pieces[-1]), offset))
        copied = offset
    bounds.check_lengths()
    return Lark("".join([*pieces, text[copied:]]), bounds.links, forward_only, text, kept)


class _Bounds:
    """Counts what the limits apply to, and refuses as soon as one is passed."""

    def __init__(self, text: str) -> None:
        self.links = 0
        self._text = text
        self._name = ""
        self._body: list[Part] = []
        self._rules: dict[str, list[Part]] = {}
        self._offsets: dict[str, int] = {}
        self._lexemes: set[str] = set()
        self._operators = self._n_parts = 0

    def add(self, part: re.Match[str]) -> None:
        kind, written = part.lastgroup, part[0]
        self._n_parts += 1
        if kind == "head":
            self._name = written.lstrip(" \t?!")
            self._body = self._rules.setdefault(self._name, [])
            self._offsets[self._name] = part.start()
        elif kind == "definition":
            self.links += 1
            self._operators = 0
        elif kind == "name":
            self._body.append(written)
        elif kind == "count":
            self._operators += 1
            self._body.append(times(written))
        elif kind == "mark":
            self._operators += written in "(["
            self.links += written in "(["
            self._body += _MARKS.get(written, [written])
        elif kind == "string":
            self._body.append(len(written) - 2 - written.count("\\") // 2)
        elif kind == "regex":
            self._operators += operators_in(written)
        if kind in ("string", "regex") and not self._name.isupper():
            self._lexemes.add(written)
        self._check_counts(part.start())
        if kind == "regex":
            self._body += ["(", *pattern_parts(written[1:-1]), ")"]

    def check_lengths(self) -> None:
        if (name := first_too_long(self._rules)) is not None:
            raise self._error(f"{name:.80}: {TooLong()}", self._offsets[name])

    def _check_counts(self, offset: int) -> None:
        check_links(self.links)
        if problem := operators_problem(self._operators):
            raise self._error(problem, offset)
        if self._n_parts > MAX_PARTS:
            raise self._error(f"the grammar has more than the limit of {MAX_PARTS} parts", offset)
        if len(self._lexemes) > MAX_LEXEMES:
            reason = f"the rules hold more than the limit of {MAX_LEXEMES} distinct strings and patterns"
            raise self._error(f"{reason}: list them in a terminal, whose name is in capitals", offset)

    def _error(self, reason: str, offset: int) -> tokenloom.GrammarError:
        return tokenloom.GrammarError.at_offset(reason, self._text, offset)
