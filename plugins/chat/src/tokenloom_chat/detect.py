"""Finds a template's output format by rendering probe turns and reading what surrounds their words."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from .formats import GENERIC, NAME, Format, calls_by_name, generic_call, generic_calls, json_arguments
from .habits import ANSWER, IDS, KEYS, NAMES, THOUGHT, THOUGHTFUL, TOOLS, USER, VALUES, calling
from .messages import Message
from .peg import Chars, Choice, Markup, ParseError, Pattern, Seq, Tag, optional, parse
from .peg.terminals import ATOM
from .renderer import Renderer
from .tagged import ArgumentTags
from .tools import Tool

# For templates that drop the thoughts from a turn, and so show a probe nothing.
_USUAL_MARKERS = (
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
)
_ID, _ARGUMENTS, _NUMBER = "\ue001", "\ue002", "\ue003"
_HOLE = re.compile("([\ue000-\ue003])")
_INTEGER = 73519
_json_at = json.JSONDecoder().raw_decode


class _Unrecognised(Exception):
    pass


def _atoms(text: str) -> list[str]:
    return ATOM.findall(text)


def _shared(first: Sequence[str], second: Sequence[str]) -> list[str]:
    return [a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]


def _prefix(first: str, second: str) -> str:
    return "".join(_shared(_atoms(first), _atoms(second)))


def _suffix(first: str, second: str) -> str:
    return "".join(reversed(_shared(_atoms(first)[::-1], _atoms(second)[::-1])))


def _is_marker(atom: str) -> bool:
    return len(atom) > 2 and atom[0] in "<["


def _around(text: str, *words: str) -> list[str]:
    """What stands before, between and after the words."""
    parts = []
    for word in words:
        before, found, text = text.partition(word)
        if not found:
            raise _Unrecognised
        parts.append(before)
    return [*parts, text]


class _Probe:
    def __init__(self, template: Renderer) -> None:
        self._template = template
        self._tools = [tool.as_openai() for tool in TOOLS] if template.habits.shows_tools else None
        self.opening = template.after_question([USER], self._tools, prompt=True)
        # The opening's first marker closes the question, and its second starts a turn.
        self._markers = list(filter(_is_marker, _atoms(self.opening)))
        self._ends = {*template.end_tokens, *self._markers[1:2]}

    def whole(self, message: Message) -> str:
        """From the end of the question to the end token."""
        text = self._template.after_question([USER, message], self._tools)
        last_word = max(text.rfind(word) for word in (ANSWER, *NAMES, *VALUES, str(_INTEGER)))
        ends = [index for name in self._ends if (index := text.find(name, last_word)) >= 0]
        return text[: min(ends, default=len(text))] if last_word >= 0 else ""

    def written(self, message: Message) -> str:
        """What the model would write after the prompt."""
        text = self.whole(message)
        return text.removeprefix(_prefix(text, self.opening)).removeprefix("".join(self._markers[-1:]))


def detect(template: Renderer) -> Format:
    probe = _Probe(template)
    before, _, after = probe.written({"role": "assistant", "content": ANSWER}).partition(ANSWER)
    reasoning = _reasoning(probe, before) or _usual_reasoning(template)
    answer_start = _without_thoughts(before, reasoning)
    generic = Format(
        GENERIC,
        generic_calls,
        reasoning,
        answer_start,
        turn_end=after.strip(),
        example=generic_call('"function_name"', '{"argument_name": "value"}'),
    )
    try:
        return _with_calls(probe, template, generic, after) if template.habits.shows_calls else generic
    except (_Unrecognised, ParseError):
        return generic


def _reasoning(probe: _Probe, before_answer: str) -> tuple[str, str] | None:
    text = probe.whole(THOUGHTFUL)
    try:
        before, between, _ = _around(text, THOUGHT, ANSWER)
    except _Unrecognised:
        return None
    first = next(filter(_is_marker, _atoms(between)), "")
    if first and first in before_answer:
        end = between[: between.index(first) + len(first)].strip()
    else:
        end = between.removesuffix(_suffix(between, before_answer)).strip()
    plain = probe.whole({"role": "assistant", "content": ANSWER})
    prompted = probe.opening.removeprefix(_prefix(probe.opening, plain))
    starts = (
        before.removeprefix(_prefix(before, probe.opening)).strip(),
        "" if end in prompted else prompted.strip(),
        *filter(_is_marker, _atoms(before.rstrip())[-1:]),
    )
    start = next(filter(None, starts), "")
    return (start, end) if start and end else None


def ends_thoughts_on_new_line(template: Renderer, start: str, end: str) -> bool:
    text = _Probe(template).whole(THOUGHTFUL)
    if THOUGHT in text:
        return f"{THOUGHT}\n" in text
    # The template drops thoughts, so its source is the only sign of how the model lays them out.
    source = template.source.replace("\\n", "\n")
    return f"{start}\n" in source or f"\n{end}" in source


def _usual_reasoning(template: Renderer) -> tuple[str, str] | None:
    for start, end in _USUAL_MARKERS:
        if end in template.source or (
            template.vocab and len(template.vocab.tokenize(end, special=True)) == 1
        ):
            return start, end
    return None


def _without_thoughts(text: str, reasoning: tuple[str, str] | None) -> str:
    """Many templates put an empty block of thoughts, or a half of one, before every answer."""
    for marker in reasoning or ():
        if text.lstrip().startswith(marker):
            text = text.lstrip()[len(marker) :].lstrip()
    return text


def _with_calls(probe: _Probe, template: Renderer, plain: Format, after_answer: str) -> Format:
    """Reads calls as text with holes: `start`, `body` and `close`, more after `separator`, an end, `tail`."""
    arguments = {KEYS[0]: VALUES[0]}
    one = probe.written(calling(arguments))
    tags = None if _json_span(one, arguments) else _argument_tags(probe)

    def skeleton(text: str) -> str:
        if tags:
            parts = [tags.before_key, KEYS[0], tags.before_string, VALUES[0], tags.after_value]
            text = re.sub(re.escape("".join(parts)) + r"\s*", _ARGUMENTS, text)
        while span := _json_span(text, arguments):
            text = text[: span[0]] + _ARGUMENTS + text[span[1] :]
        text = re.sub("|".join(NAMES), NAME, re.sub("|".join(IDS), _ID, text))
        return "".join(_NUMBER if atom.isdigit() else atom for atom in _atoms(text))

    found = re.fullmatch(
        f"(.*?)([{NAME}{_ID}].*[{_ARGUMENTS}{_ID}])(.*)",
        _without_thoughts(skeleton(one), plain.reasoning),
        re.S,
    )
    if not found or NAME not in found[2] or found[2].count(_ARGUMENTS) != 1:
        raise _Unrecognised
    start, body, after = found.groups()
    start = _after_last_header(start, probe.opening)
    tail = _suffix(after, after_answer)
    after = after.removesuffix(tail)
    close, separator, last = after, None, after
    two = skeleton(probe.written(calling(arguments, arguments))).split(body)
    if len(two) == 3 and not any(name in two[1] for name in template.end_tokens):
        close = _prefix(two[1], after).rstrip()
        separator, last = two[1].removeprefix(close), two[2].removesuffix(tail)
    ends = sorted({after.removeprefix(close), last.removeprefix(close)}, key=len, reverse=True)

    def filled(text: str, tool: Tool | None = None) -> Pattern:
        holes: dict[str, Pattern] = {_ID: Chars(r"A-Za-z0-9_\-", 1, 64), _NUMBER: Chars("0-9", 1, 4)}
        if tool is not None:
            own = tags.arguments(tool) if tags else json_arguments(tool)
            holes |= {NAME: Tag("name", tool.name), _ARGUMENTS: own}
        return Seq(*(holes.get(part) or Markup(part) for part in _HOLE.split(text) if part))

    before_name, _, from_name = body.partition(NAME)
    calls = calls_by_name(
        filled(before_name),
        partial(filled, from_name),
        _triggers(start, body, plain.answer_start + after_answer),
        close=filled(close),
        start=filled(start),
        separator=None if separator is None else filled(separator),
        end=Seq(Choice(*map(filled, ends)), optional(Markup(tail)) if tail.strip() else Markup(tail)),
    )
    sample = _without_thoughts(one, plain.reasoning)
    sample = sample[max(sample.find(start.strip().partition(_NUMBER)[0]), 0) :]
    if not parse(calls(TOOLS).pattern(parallel=False) + Markup(" "), sample).complete:
        raise _Unrecognised
    for word, shown in ((NAMES[0], "function_name"), (KEYS[0], "argument_name"), (VALUES[0], "value")):
        sample = sample.replace(word, shown)
    with_json = "json_native" if re.search(r'\{[^{}]*"$', start) else "tag_with_json"
    return replace(
        plain,
        name="tag_with_tagged" if tags else with_json,
        calls=calls,
        markup=tuple(filter(None, [after_answer.removesuffix(tail).strip()])),
        turn_end=tail.strip(),
        example=sample.removesuffix(tail),
    )


def _after_last_header(start: str, opening: str) -> str:
    """Some templates close an empty turn and open another for the calls."""
    header = next((line for line in opening.splitlines() if "assistant" in line.lower()), None)
    return start.rpartition(header)[2].lstrip() if header and header in start else start


def _json_span(text: str, value: Any) -> tuple[int, int] | None:
    start = text.rfind("{", 0, max(text.find(KEYS[0]), 0))
    try:
        found, end = _json_at(text, start) if start >= 0 else (None, 0)
    except ValueError:
        return None
    return (start, end) if found == value else None


def _argument_tags(probe: _Probe) -> ArgumentTags:
    pair = probe.written(calling(dict(zip(KEYS, VALUES, strict=True))))
    _, head, before_string, between, _, after = _around(
        pair, NAMES[0], KEYS[0], VALUES[0], KEYS[1], VALUES[1]
    )
    after_value = _prefix(between, after).rstrip()
    before_key = _suffix(head, between.removeprefix(after_value)).lstrip()
    gap = between.removeprefix(after_value).removesuffix(before_key)
    after_all = after.removeprefix(after_value)
    if not after_value or not before_key or gap.strip():
        raise _Unrecognised
    others = probe.written(calling({KEYS[0]: _INTEGER, KEYS[1]: True}))
    nested = probe.written(calling({KEYS[0]: [VALUES[0]], KEYS[1]: VALUES[1]}))
    awkward = f"{VALUES[0]}<&\n{VALUES[1]}"
    wrapper = None
    if awkward in (wrapped := probe.written(calling({KEYS[0]: awkward}))):
        _, first, last = _around(wrapped, KEYS[0] + before_string, awkward)
        wrapper = (first, last.partition(after_value)[0]) if first else None
    return ArgumentTags(
        before_key,
        before_string,
        _around(others, KEYS[0], str(_INTEGER))[1],
        after_value,
        after_all,
        gaps=(gap, after_all.removesuffix(after_all.lstrip())),
        python="True" in others or f"'{VALUES[0]}'" in nested,
        string_wrapper=wrapper,
    )


def _triggers(start: str, body: str, elsewhere: str) -> list[str]:
    """The shortest start of the calls' markup that an answer would not hold."""
    fixed = _HOLE.split(start)[0].strip()
    trigger = ""
    for atom in _atoms(fixed):
        if atom == "{":
            break
        trigger += atom
        if _is_marker(atom) and trigger not in elsewhere:
            break
    if re.search(r"\w", trigger):
        return [trigger.rstrip()]
    # Where a call is bare JSON, only a tool's name tells it from an answer.
    opening = re.split(f"[{_ID}{_NUMBER}]", (start + body).partition(_ARGUMENTS)[0].strip())[0]
    return [opening, re.sub(r"(?<=[:,]) ", "", opening)]
