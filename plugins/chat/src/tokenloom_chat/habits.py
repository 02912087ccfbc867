"""What form of conversation a template needs, found by trying, and conversations put into that form."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from .jinja import TemplateError, sparse
from .messages import REASONING_KEYS, Message, text_of
from .rewrites import system_as_user
from .tools import Tool

# Probes are made of words that no template holds.
QUESTION, ANSWER, THOUGHT, RULES, OUTCOME = "Qzuser", "Qzanswer", "Qzthought", "Qzsystem", "Qzresult"
NAMES, IDS, KEYS, VALUES = (
    ("qzfirst", "qzsecond"),
    ("qzcallid1", "qzcallid2"),
    ("qzkeya", "qzkeyb"),
    ("Qzvaluea", "Qzvalueb"),
)
USER = {"role": "user", "content": QUESTION}
THOUGHTFUL: Message = {"role": "assistant", "content": ANSWER, "reasoning_content": THOUGHT}
_PARAMETERS = {"type": "object", "properties": {key: {"type": "string", "description": "d"} for key in KEYS}}
TOOLS = [Tool(name, "Qzpurpose", {**_PARAMETERS, "required": []}) for name in NAMES]
_NULLABLE = Tool(NAMES[0], "Qzpurpose", {"properties": {KEYS[0]: {"type": ["string", "null"]}}})
_TOOL_VARIABLE = re.compile(r"\b(?:\w{1,40}_tools|tools?_\w{1,40}|functions)\b")
_MOST_TOOL_VARIABLES = 8

Render = Callable[[list[Message], list[Message] | None, bool, dict[str, Any]], str]


def calling(*arguments: dict[str, Any], ids: Sequence[str] = IDS) -> Message:
    calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": given}}
        for call_id, name, given in zip(ids, NAMES, arguments, strict=False)
    ]
    return {"role": "assistant", "content": "", "tool_calls": calls}


@dataclass(frozen=True)
class Habits:
    takes_text: bool = True
    """False if `content` must be a list of parts."""
    takes_system: bool = True
    shows_tools: bool = True
    shows_calls: bool = True
    shows_results: bool = True
    knows_developer: bool = False
    needs_tool_list: bool = False
    takes_null_type: bool = True
    tools_as_functions: bool = False
    """Whether the tools go in as the JSON text `functions`, beside a `datetime`."""
    tools_variable: str = ""
    """The variable that the template reads in place of `tools`, such as `xml_tools`."""
    arguments_as_text: bool = False
    calls_need_null_content: bool = False
    needs_reasoning: bool = False
    needs_short_ids: bool = False
    calls_take_one_text: bool = False
    """Whether a turn with calls may have content or reasoning, but not both."""

    def render(
        self,
        render: Render,
        messages: Sequence[Message],
        tools: list[Message] | None,
        prompt: bool = False,
    ) -> str:
        extra: Message = {}
        if self.tools_as_functions:
            extra = {"functions": json.dumps([tool["function"] for tool in tools or ()], indent=2)}
            extra["datetime"] = datetime.now().strftime("%b %d %Y")
        tools = tools or ([] if self.needs_tool_list else None)
        if not self.takes_null_type:
            tools = _without_null_type(tools)
        if self.tools_variable and tools:
            extra[self.tools_variable] = sparse(tools)
        adapted = list(map(self._adapt, messages))
        return render(adapted if self.takes_system else system_as_user(adapted), tools, prompt, extra)

    def _adapt(self, given: Message) -> Message:
        message = dict(given)
        if self.takes_text:
            message["content"] = text_of(message["content"])
        elif isinstance(message["content"], str) and message["role"] != "assistant":
            message["content"] = [{"type": "text", "text": message["content"]}]
        if message["role"] == "developer" and not self.knows_developer:
            message["role"] = "system"
        if "tool_call_id" in message:
            message["tool_call_id"] = self._id(message["tool_call_id"])
        reasoning = message.get("reasoning_content", "")
        if "tool_calls" in message:
            message["tool_calls"] = list(map(self._call, message["tool_calls"]))
            if self.calls_take_one_text and reasoning and message["content"]:
                reasoning, message["content"] = f"{reasoning}\n\n{message['content']}", ""
            if self.calls_need_null_content:
                message["content"] = None
        if reasoning:
            message |= dict.fromkeys(REASONING_KEYS, reasoning)
        elif self.needs_reasoning and message["role"] == "assistant":
            message["reasoning_content"] = ""
        return message

    def _call(self, call: Message) -> Message:
        function = dict(call["function"])
        if self.arguments_as_text:
            function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
        return {**call, "id": self._id(call["id"]), "function": function}

    def _id(self, given: str) -> str:
        if not self.needs_short_ids or len(str(given)) == 9:
            return given
        return hashlib.sha256(str(given).encode(errors="replace")).hexdigest()[:9]


def _without_null_type(data: Any) -> Any:
    if not isinstance(data, dict):
        return list(map(_without_null_type, data)) if isinstance(data, list) else data
    if isinstance(kinds := data.get("type"), list):
        data = {**data, "type": [kind for kind in kinds if kind != "null"]}
    return {key: _without_null_type(value) for key, value in data.items() if (key, value) != ("type", "null")}


def find_habits(render: Render, source: str) -> Habits:
    tools = [tool.as_openai() for tool in TOOLS]

    def tried(habits: Habits, *messages: Message, tools: list[Message] = tools) -> str:
        try:
            return habits.render(render, messages, tools if habits.shows_tools else None)
        except TemplateError:
            return ""

    habits = Habits(knows_developer="developer" in source, shows_tools=False)
    if not tried(habits, USER):
        with_functions = replace(habits, tools_as_functions=True)
        if "functions" in source and tried(with_functions, USER):
            habits = with_functions
        elif tried(replace(habits, shows_tools=True), USER):
            habits = replace(habits, needs_tool_list=True)
        else:
            return replace(
                habits, takes_text="iterable" not in source, shows_calls=False, shows_results=False
            )
    for variable in ("", *list(dict.fromkeys(_TOOL_VARIABLE.findall(source)))[:_MOST_TOOL_VARIABLES]):
        candidate = replace(habits, shows_tools=True, tools_variable=variable)
        text = tried(candidate, USER)
        if NAMES[0] in text and (not variable or KEYS[0] in text):
            habits = candidate
            break
    habits = replace(
        habits,
        takes_null_type=bool(tried(habits, USER, tools=[_NULLABLE.as_openai()])),
        takes_system=RULES in tried(habits, {"role": "system", "content": RULES}, USER),
        needs_reasoning=not tried(habits, USER, {"role": "assistant", "content": ANSWER}),
    )
    if habits.knows_developer and RULES not in tried(habits, {"role": "developer", "content": RULES}, USER):
        habits = replace(habits, knows_developer=False)

    call = calling({KEYS[0]: VALUES[0]})
    result = {"role": "tool", "content": OUTCOME, "name": NAMES[0], "tool_call_id": IDS[0]}
    for as_text, null_content in itertools.product((False, True), repeat=2):
        candidate = replace(habits, arguments_as_text=as_text, calls_need_null_content=null_content)
        text = tried(candidate, USER, {**call, "content": ANSWER})
        # Quotes of that kind mean that a dict was printed where JSON text was expected.
        if VALUES[0] in text and f"'{KEYS[0]}': '" not in text:
            return replace(
                candidate,
                shows_results=OUTCOME in tried(candidate, USER, call, result),
                needs_short_ids=not tried(candidate, USER, calling({}, ids=["call_of_any_length"])),
                calls_take_one_text=not tried(
                    candidate, USER, {**call, "content": ANSWER, "reasoning_content": THOUGHT}
                ),
            )
    # A template that knows no tools may print any role, but its model has never seen this one.
    answer = {"role": "assistant", "content": ANSWER}
    shows_results = habits.shows_tools and OUTCOME in tried(habits, USER, answer, result)
    return replace(habits, shows_calls=False, shows_results=shows_results)
