"""Partial JSON, against `json` and against RFC 8259 as a grammar, which tells the start of a JSON text."""

import json
import re
from random import Random
from typing import Any

from fuzzing import CHARACTERS, damaged, random_json, run

import tokenloom
from tokenloom_json_schema.partial import PartialJsonError, heal, partial_value

# Narrower than the RFC in one way: half of a surrogate pair is no text.
JSON = tokenloom.compile_grammar(
    r"""
    root   ::= ws ("{" (member ("," member)* | ws) "}" | "[" (root ("," root)* | ws) "]" | scalar) ws
    member ::= ws string ws ":" root
    scalar ::= string | "true" | "false" | "null" | number
    number ::= "-"? ("0" | [1-9] [0-9]*) ("." [0-9]+)? ([eE] [+-]? [0-9]+)?
    string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" code))* "\""
    code   ::= ([0-9a-cefA-CEF] x | [dD] [0-7]) x x | [dD] [89abAB] x x "\\u" [dD] [c-fC-F] x x
    x      ::= [0-9a-fA-F]
    ws     ::= [ \t\r\n]*
    """,
    tokenloom.Vocab.from_pieces(),
)
CUT_SURROGATE = re.compile(r"\\u[dD]\w{1,3}(\\u?\w{0,3})?\Z")
MARKS = [*CHARACTERS, *"-+.eE", "\\u", "\\ud83d", "\\ude00", "true", "nul", "NaN", "\ufeff", "\xa0", "٣"]


def is_start_of(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return list(part) == list(whole)[: len(part)] and is_start_of([*part.values()], [*whole.values()])
    if isinstance(part, list) and isinstance(whole, list):
        n = len(part) - 1
        return not part or (part[:n] == whole[:n] and is_start_of(part[n], whole[n]))
    if isinstance(part, str) and isinstance(whole, str):
        return whole.startswith(part)
    return part == whole or {type(part), type(whole)} <= {int, float}


def fuzz(choices: Random) -> str:
    value = random_json(choices)
    whole = json.dumps(value, ensure_ascii=choices.random() < 0.5, indent=choices.choice([None, None, 1]))
    is_damaged = choices.random() < 0.5
    if is_damaged:
        whole = damaged(choices, whole, MARKS)
    text = whole[: choices.randint(0, len(whole) + 2)]
    matcher = JSON.matcher()
    is_start = matcher.consume_text(text)
    try:
        healed = heal(text)
    except PartialJsonError:
        assert not is_start, text
        return "refused"
    # An escape that the cut shortened is left out unread, even one that could only be half of a pair.
    assert is_start or CUT_SURROGATE.search(text), text
    json.loads(healed.json)
    part = partial_value(text)
    if not healed.healed:
        assert matcher.is_accepting() and (healed.json, part) == (text, json.loads(text)), text
        return "whole"
    assert not matcher.is_accepting() and text.startswith(healed.json[: healed.json.index(healed.marker)]), (
        text
    )
    assert part is not None or not text.lstrip().startswith(("{", "[", '"')), text
    assert is_damaged or part is None or is_start_of(part, value), text
    return "healed"


if __name__ == "__main__":
    run(fuzz)
