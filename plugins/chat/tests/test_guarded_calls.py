"""Keywords that no engine takes are kept by the guard in a tool's arguments too."""

import json

import pytest

import tokenloom
from tokenloom_chat import ChatTemplate

USER = [{"role": "user", "content": "Hi"}]
IDS = {"type": "array", "items": {"type": "integer", "maximum": 9}, "uniqueItems": True}
TOOLS = [
    {"name": "pick", "parameters": {"properties": {"ids": IDS}, "required": ["ids"]}},
    {"name": "list", "parameters": {"properties": {"ids": {"type": "array"}}}},
]


def call(form, name, ids):
    if form == "xml":
        return (
            f"<tool_call>\n<function={name}>\n<parameter=ids>\n{ids}\n</parameter>\n</function>\n</tool_call>"
        )
    return f'<tool_call>\n{{"name": "{name}", "arguments": {{"ids": {ids}}}}}\n</tool_call>'


@pytest.mark.parametrize("form", ["json", "xml"])
@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("drafter", ["none", "longest_match:6:min_bytes=1"])
def test_a_repeated_item_is_refused_and_the_model_goes_another_way(writer, engine, form, choice, drafter):
    first = call(form, "list", [1, 1]) + call(form, "pick", [1, 2])
    model = writer(form, [first + call(form, "pick", ids) for ids in ([2, 2], [2, 3])])
    options = {"tools": TOOLS, "tool_engine": engine, "tool_choice": choice, "drafter": drafter}
    stream = model.chat(USER, samplers="greedy", max_tokens=400, stream=True, **options)
    pieces = [delta.call.arguments for delta in stream if delta.call and delta.call.index == 2]
    ids = [each.arguments["ids"] for each in stream.reply.tool_calls]
    assert (ids, stream.reply.result.stats.rewinds > 0) == ([[1, 1], [1, 2], [2, 3]], True)
    assert json.loads("".join(pieces)) == {"ids": [2, 3]}


@pytest.mark.parametrize("form", ["json", "xml"])
def test_the_other_keywords_stay_in_the_mask(templates, chat_vocab, engine, form):
    grammar = ChatTemplate(templates[form], chat_vocab).apply(USER, tools=TOOLS, tool_engine=engine).compile()
    verdicts = [grammar.accepts(call(form, "pick", ids)) for ids in ([1, 2], [1, 1], [10], ["a"])]
    assert verdicts == [True, False, False, False]


def test_arguments_that_nothing_can_fit_are_an_error(writer):
    never = {"properties": {"n": {"type": "integer", "not": {"type": "number"}}}, "required": ["n"]}
    with pytest.raises(tokenloom.GrammarError, match="unsatisfiable"):
        writer("json", "").chat(USER, tools=[{"name": "f", "parameters": never}])
