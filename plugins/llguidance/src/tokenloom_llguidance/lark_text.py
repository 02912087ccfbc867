"""Reads just enough of a user's Lark to bound it, and to give its `%json` parts safe options."""

import json
import re
from typing import NamedTuple

import tokenloom

from .json_grammar import with_options
from .limits import check_links, pattern_problem, schema_links

_PART = re.compile(
    r"""(?P<comment>(?://|\#).*)
      | (?P<string>"(?:\\.|[^"\\\n])*+")
      | (?P<regex>/(?:\\.|[^/\\])++/)
      | (?P<json>%(?:json|regex|llguidance)\s*(?=\{))
      | (?P<forward_only>\b(?:stop|max_tokens)\s*=)
      | (?P<definition>:)
      | (?P<operator>[?*{(\[])""",
    re.VERBOSE,
)
_json_at = json.JSONDecoder().raw_decode


class Lark(NamedTuple):
    text: str
    links: int
    forward_only: bool


def read_lark(text: str) -> Lark:
    parts, copied, offset = [], 0, 0
    links, forward_only = 0, False
    operators: list[str] = []
    while part := _PART.search(text, offset):
        offset = part.end()
        check_links(links)
        match part.lastgroup:
            case "definition":
                links += 1
                _check_definition(operators, text, part.start())
            case "operator" | "regex":
                links += part[0] in "(["
                operators.append(part[0].replace("[", "(") if len(part[0]) == 1 else part[0])
            case "forward_only":
                forward_only = True
            case "json":
                try:
                    data, offset = _json_at(text, offset)
                except (ValueError, RecursionError) as error:
                    reason = f"malformed JSON: {getattr(error, 'msg', 'it is nested too deeply')}"
                    raise tokenloom.GrammarError.at_offset(
                        reason, text, getattr(error, "pos", offset)
                    ) from None
                if part[0].startswith("%json"):
                    links += schema_links(data)
                    # The blank lines keep later rules on the lines that error messages will name.
                    blanks = "\n" * text.count("\n", part.end(), offset)
                    parts += [
                        text[copied : part.end()],
                        "{",
                        blanks,
                        json.dumps(with_options(data, None))[1:],
                    ]
                    copied = offset
    _check_definition(operators, text, len(text))
    return Lark("".join([*parts, text[copied:]]), links, forward_only)


def _check_definition(operators: list[str], text: str, end: int) -> None:
    if problem := pattern_problem("".join(operators)):
        raise tokenloom.GrammarError.at_offset(problem, text, end)
    operators.clear()
