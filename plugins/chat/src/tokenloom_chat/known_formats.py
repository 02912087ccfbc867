"""Formats that probing cannot find. Each is registered through the hook, as a third party's would be."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from .detect import detect
from .formats import GENERIC, NAME, Format, arguments_member, as_json, calls_by_name, json_arguments
from .habits import KEYS, USER, calling
from .notations import COMMA, GEMMA, PYTHON, keyword_arguments
from .peg import (
    Chars,
    Choice,
    Commit,
    Json,
    Markup,
    Narrowed,
    Pattern,
    Repeat,
    Rule,
    Seq,
    Tag,
    Until,
    optional,
)
from .renderer import Renderer
from .schemas import Schema, alternatives, members, plain, standalone
from .tagged import ArgumentTags, guess_tag
from .tools import Tool

_EXAMPLE = {"name": "function_name", "arguments": {"argument_name": "value"}}


def _has(template: Renderer, *texts: str) -> bool:
    return all(text in template.source for text in texts)


def harmony(template: Renderer) -> Format | None:
    if not _has(template, "<|channel|>", "<|message|>", "functions."):
        return None
    next_message, final = "<|end|><|start|>assistant", "<|channel|>final<|message|>"
    channels = ("<|channel|>commentary", "<|channel|>analysis")
    channel = optional(Choice(*channels))
    kind = optional(optional(" "), optional("<|constrain|>", optional(" ")), "json")
    calls = calls_by_name(
        Seq(channel, " to=functions."),
        lambda tool: Seq(channel, kind, "<|message|>", json_arguments(tool)),
        [f"{before} to=functions." for before in ("", *channels)],
        separator=next_message,
    )
    markup = (next_message, "<|end|>", "<|channel|>commentary<|message|>", final)
    return Format("harmony", calls, ("<|channel|>analysis<|message|>", next_message), final, markup)


def muse(template: Renderer) -> Format | None:
    if not _has(template, "<atem:invoke", "<|message|>"):
        return None
    next_message = "<|eom|><|start|>assistant"
    close = "</atem:invoke>\n</atem:function_calls>"
    tags = ArgumentTags('<atem:parameter name="', '">', '">', "</atem:parameter>", close)

    def rest(tool: Tool) -> Pattern:
        opening = Markup(f'<|message|><atem:function_calls>\n<atem:invoke name="{tool.name}">\n')
        return Seq(opening, tags.arguments(tool), Markup(close))

    calls = calls_by_name(" to=", rest, [f" to={NAME}<|message|>"], separator=next_message)
    to_user = " to=user<|message|>"
    markup = (next_message, to_user, " to=commentary<|message|>")
    return Format("muse", calls, (" to=self<|message|>", next_message), to_user, markup)


def kimi_k3(template: Renderer) -> Format | None:
    if not _has(template, "<|open|>", "<|close|>", "<|sep|>"):
        return None
    start, close = "<|open|>tools<|sep|>", "<|close|>call<|sep|>"
    other = Seq('" type="', Chars("a-z", 1, 8), '"<|sep|>')
    tags = ArgumentTags(
        '<|open|>argument key="', '" type="string"<|sep|>', other, "<|close|>argument<|sep|>", close
    )
    response = ("<|open|>response<|sep|>", "<|close|>response<|sep|>")
    last = "<|close|>message<|sep|>"
    calls = calls_by_name(
        '<|open|>call tool="',
        lambda tool: Seq('" index="', Chars("0-9", 1, 4), '"<|sep|>', tags.arguments(tool), close),
        [start],
        start=Seq(optional(*response), start),
        end=Seq("<|close|>tools<|sep|>", optional(last)),
    )
    thinking = ("<|open|>think<|sep|>", "<|close|>think<|sep|>")
    return Format("kimi_k3", calls, thinking, response[0], (response[1], last))


def inkling(template: Renderer) -> Format | None:
    invoke, header, end = "<|content_invoke_tool_json|>", "<|message_model|>", "<|end_message|>"
    if not _has(template, invoke):
        return None
    probe = template.render([USER, calling(dict.fromkeys(reversed(KEYS), 0))])
    sorts_keys = probe.find(KEYS[0]) < probe.find(KEYS[1])

    def rest(tool: Tool) -> Pattern:
        if sorts_keys:
            tool = replace(tool, parameters=json.loads(json.dumps(tool.parameters, sort_keys=True)))
        return Seq(Markup(f'{invoke}{{"name": "{tool.name}", "args": '), json_arguments(tool), Markup("}"))

    calls = calls_by_name(
        "", rest, [NAME + invoke], start=optional(header), separator=end + header, end=optional(end)
    )
    # One template opens the first message itself, and the other leaves that to the model.
    prompted = template.render([USER]).endswith(header)
    lead, trail = ("", header) if prompted else (header, "")
    markup = (header, end, "<|content_text|>")
    return Format(
        "inkling", calls, (f"{lead}<|content_thinking|>", end + trail), f"{lead}<|content_text|>", markup
    )


def functionary(template: Renderer) -> Format | None:
    if not _has(template, ">>>all"):
        return None
    triggers = [f">>>{NAME}\n", f"{NAME}\n{{"]
    calls = calls_by_name(
        "",
        lambda tool: "\n" + json_arguments(tool),
        triggers,
        start=optional(">>>"),
        separator=Markup("\n>>>"),
    )
    return Format("functionary", calls, answer_start="all\n", markup=(">>>all\n",))


def gemma4(template: Renderer) -> Format | None:
    if not _has(template, "<|tool_call>", '<|"|>'):
        return None
    arguments = partial(keyword_arguments, GEMMA, "{:}")
    calls = calls_by_name("<|tool_call>call:", arguments, ["<|tool_call>"], close="<tool_call|>")
    return Format("gemma4", calls, ("<|channel>thought", "<channel|>"))


def pythonic(template: Renderer) -> Format | None:
    start, end = "<|tool_call_start|>", "<|tool_call_end|>"
    # The earlier templates list the tools, and leave the calls to the text of a turn.
    lists_only = _has(template, "List of tools: ", "<|im_start|>") and not _has(template, "tool_calls")
    if not lists_only and not _has(template, start, "tool_calls"):
        return None

    def write_one(name: str, arguments: dict[str, Any]) -> str:
        pairs = (
            f"{key}={as_json(each) if isinstance(each, str) else repr(each)}"
            for key, each in arguments.items()
        )
        return f"{name}({', '.join(pairs)})"

    def write(past: Sequence[dict[str, Any]]) -> str:
        return f"{start}[{', '.join(write_one(**each) for each in past)}]{end}"

    arguments = partial(keyword_arguments, PYTHON, "(=)")
    calls = calls_by_name(
        "", arguments, [start], start=Markup(f"{start}["), separator=COMMA, end=Markup(f"]{end}")
    )
    form = detect(template) if lists_only else Format("", calls, ("<think>", "</think>"))
    return replace(form, name="pythonic", calls=calls, example=write([_EXAMPLE]), write_calls=write)


def granite3(template: Renderer) -> Format | None:
    start = "<|tool_call|>"
    if not _has(template, start, "<|start_of_role|>") or (form := detect(template)).name != GENERIC:
        return None

    def write(past: Sequence[dict[str, Any]]) -> str:
        return start + as_json(past)

    in_list = {"start": Markup(f"{start}["), "separator": COMMA, "end": Markup("]")}
    calls = calls_by_name(Markup('{"name": "'), arguments_member, [start], close=Markup("}"), **in_list)
    return replace(form, name="granite3", calls=calls, example=write([_EXAMPLE]), write_calls=write)


_ELEMENT = Chars(r"^<>/\n")
_NAMESPACE = "]<]minimax[>["


def minimax_m3(template: Renderer) -> Format | None:
    if not _has(template, _NAMESPACE):
        return None
    start = f"{_NAMESPACE}<tool_call>"
    calls = calls_by_name(
        Markup(f'\n{_NAMESPACE}<invoke name="'),
        lambda tool: Seq('">', _elements(plain(tool.parameters)), f"{_NAMESPACE}</invoke>"),
        [start],
        start=start,
        end=Markup(f"\n{_NAMESPACE}</tool_call>"),
    )
    return Format("minimax_m3", calls, ("<mm:think>", "</mm:think>"))


def _elements(root: Schema) -> Pattern:
    """Arguments as XML all the way down, where only the schema tells a list from an object."""
    opening, closing = f"{_NAMESPACE}<", f"{_NAMESPACE}</"
    rules: dict[int, tuple[Any, Pattern]] = {}

    def content(schema: Any) -> Pattern:
        if id(schema) not in rules:
            rules[id(schema)] = schema, Rule(lambda: of_any_type(list(alternatives(schema, root))))
        return rules[id(schema)][1]

    def of_any_type(options: list[Schema]) -> Pattern:
        nested = [Seq(of_one_type(each), closing) for each in options if each["type"] in ("array", "object")]
        scalars = [each for each in options if each["type"] not in ("array", "object")]
        if not scalars:
            return Choice(*nested)
        text = Until(closing, tag=guess_tag(scalars))
        strict = [
            text if each["type"] == "string" and "const" not in each else Seq(spelled(each), closing)
            for each in scalars
        ]
        return Narrowed(Choice(*nested, Seq(Commit(), text)), Choice(*nested, *strict))

    def spelled(schema: Schema) -> Pattern | str:
        return schema["const"] if schema["type"] == "string" else Json(standalone(schema, root))

    def of_one_type(schema: Schema) -> Pattern:
        if schema.get("type") == "array":
            item = Seq(f"{opening}item>", Commit(), content(schema.get("items", True)), "item>")
            return Tag("array", Repeat(item))

        def member(key: str, part: Any) -> Pattern:
            return Seq(opening, Tag("key", key), ">", Commit(), content(part), f"{key}>")

        def other(part: Any) -> Pattern:
            return Seq(opening, Tag("key", _ELEMENT), ">", Commit(), content(part), _ELEMENT, ">")

        return Tag("object", members(schema, root, member, other))

    return Seq(Commit(), of_one_type(root))


KNOWN_FORMATS: dict[str, Callable[[Renderer], Format | None]] = {
    claim.__name__: claim
    for claim in (functionary, gemma4, granite3, harmony, inkling, kimi_k3, minimax_m3, muse, pythonic)
}
