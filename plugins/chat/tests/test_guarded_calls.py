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


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "pattern": r"^[\w-.]+$"}, "a-.", "a b"),
        ({"type": "string", "pattern": "^[^]*$", "maxLength": 2}, "a", "abc"),
        ({"type": "array", "items": [{"type": "integer"}]}, [1, "a"], ["a"]),
        ({"type": "integer", "minimum": 1, "exclusiveMinimum": True}, 2, 1),
    ],
)
@pytest.mark.parametrize("form", ["json", "xml"])
def test_tools_take_the_schemas_that_responses_do(templates, chat_vocab, engine, form, schema, good, bad):
    tools = [{"name": "pick", "parameters": {"properties": {"ids": schema}}}]
    applied = ChatTemplate(templates[form], chat_vocab).apply(USER, tools=tools, tool_engine=engine)
    texts = [
        call(form, "pick", v if form == "xml" and isinstance(v, str) else json.dumps(v)) for v in (good, bad)
    ]
    assert list(map(applied.compile().accepts, texts)) == [True, False]
    assert applied.parse(texts[0]).tool_calls[0].arguments == {"ids": good}


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("<parameter=n>\n1\n</parameter>\n<", "/"),
        ("<parameter=n>\n1\n</parameter>\n<parameter=", "n"),
        ("<parameter=tea>\na\n</parameter>\n<parameter=n>\n1\n</parameter>\n<", "p"),
    ],
)
def test_tagged_keys_are_refused_at_the_first_byte_with_no_way_on(templates, chat_vocab, engine, good, bad):
    parameters = {"properties": {"tea": {"type": "string"}, "n": {"type": "integer"}}, "required": ["tea"]}
    tools = [{"name": "brew", "parameters": parameters}]
    applied = ChatTemplate(templates["xml"], chat_vocab).apply(USER, tools=tools, tool_engine=engine)
    matcher = applied.compile().matcher()
    assert matcher.consume_text(f"<tool_call>\n<function=brew>\n{good}")
    assert not matcher.consume_text(bad)


@pytest.mark.parametrize(("more", "is_taken"), [({}, False), ({"additionalProperties": True}, True)])
def test_an_argument_has_undeclared_keys_only_if_it_asks(templates, chat_vocab, engine, more, is_taken):
    ids = {"type": "object", "properties": {"must": {}, "may": {}}, "required": ["must"], **more}
    tools = [{"name": "pick", "parameters": {"properties": {"ids": ids}}}]
    grammar = (
        ChatTemplate(templates["json"], chat_vocab).apply(USER, tools=tools, tool_engine=engine).compile()
    )
    values = [json.dumps(dict.fromkeys(keys.split(), 1)) for keys in ("a b c must", "a b c")]
    assert [grammar.accepts(call("json", "pick", value)) for value in values] == [is_taken, False]


NOTE = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
ENDLESS = '{"a": "' + "very " * 50


def test_close_json_with_tools_and_a_schema(writer):
    reply = writer("json", ENDLESS).chat(
        USER, tools=TOOLS, grammar=NOTE, close_json=True, samplers="greedy", max_tokens=24
    )
    assert reply.value["a"].startswith("very")


def test_close_json_after_open_thoughts(writer):
    model = writer("json", "<think>\n" + "hm " * 50 + ENDLESS)
    options = {"samplers": "greedy", "max_tokens": 24, "chat_template_kwargs": {"enable_thinking": True}}
    reply = model.chat(USER, grammar=NOTE, close_json=True, reasoning_reserve=12, **options)
    assert reply.reasoning.startswith("hm") and list(reply.value) == ["a"]


def test_close_json_after_a_trigger(writer):
    model = writer("json", 'Sure, here: {"a": "ok"}')
    reply = model.chat(
        USER, grammar=NOTE, grammar_triggers=["{"], close_json=True, samplers="greedy", max_tokens=40
    )
    assert (reply.content, reply.value) == ('Sure, here: {"a": "ok"}', {"a": "ok"})


def test_the_note_of_close_json_does_not_move_with_the_drafter(writer):
    options = {"grammar": NOTE, "close_json": True, "samplers": "greedy", "max_tokens": 40}
    drafters = ("none", "longest_match:6:min_bytes=1")
    notes = [
        writer("json", ENDLESS).chat(USER, drafter=d, **options).result.notes["close_json"] for d in drafters
    ]
    assert notes[0] == notes[1]


def first_call(model, schema, **options):
    tools = [{"name": "pick", "parameters": {"properties": {"ids": schema}, "required": ["ids"]}}]
    reply = model.chat(USER, tools=tools, samplers="greedy", max_tokens=200, **options)
    return reply.tool_calls[0].arguments["ids"]


@pytest.mark.parametrize("form", ["json", "xml"])
def test_a_day_too_many_costs_one_digit(writer, engine, form):
    spelt = str if form == "xml" else json.dumps
    model = writer(form, [call(form, "pick", spelt(day)) for day in ("2031-02-29", "2031-02-28")])
    assert first_call(model, {"type": "string", "format": "date"}, tool_engine=engine) == "2031-02-28"


@pytest.mark.parametrize(("form", "null"), [("json", "null"), ("xml", "null"), ("xml", "None")])
@pytest.mark.parametrize("schema", [{"type": "string"}, {"type": "integer"}])
def test_a_nullable_argument_may_be_null(writer, engine, form, null, schema):
    model = writer(form, call(form, "pick", null))
    assert first_call(model, schema | {"nullable": True}, tool_engine=engine) is None


@pytest.mark.parametrize("form", ["json", "xml"])
def test_a_number_in_a_call_ends(writer, form):
    pytest.importorskip("tokenloom_typed")
    for endless, ended in [("3" * 300, "3" * 40), ("1e4" + "0" * 300, "1e40")]:
        model = writer(form, [call(form, "pick", number) for number in (endless, ended)])
        assert first_call(model, {"type": "number"}) == json.loads(ended)


def test_a_misspelt_keyword_of_a_tool_is_named(writer):
    with pytest.raises(tokenloom.GrammarError, match="'maxLenght' is no keyword"):
        first_call(writer("json", ""), {"type": "string", "maxLenght": 3})


@pytest.mark.parametrize("optional", [{}, {"note": {"type": "string"}}])
def test_a_call_that_ends_too_early_after_a_string_is_led_to_its_next_key(writer, engine, optional):
    properties = {"a": {"type": "string"}, "b": {"type": "integer"}, **optional}
    tools = [{"name": "f", "parameters": {"properties": properties, "required": ["a", "b"]}}]
    start, end = "<tool_call>\n<function=f>\n<parameter=a>\nx\n</parameter>\n</function", ">\n</tool_call>"
    model = writer("xml", [start + end, f"{start}<parameter=b>\n1\n</parameter>\n</function{end}"])
    reply = model.chat(USER, tools=tools, tool_engine=engine, samplers="greedy", max_tokens=200)
    assert reply.tool_calls[0].arguments == {"a": "x", "b": 1}


@pytest.mark.parametrize(
    ("value", "is_whole"),
    [
        ("<job>\n  <parameter>3</parameter>\n</job>", True),
        ("Use a <parameter> tag.", True),
        ("<function>\n  <parameter>3</parameter>\n</function>", False),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_string_with_its_own_tag_is_whole_or_its_call_is_unfinished(
    writer, engine, value, is_whole, stream
):
    tools = [{"name": "f", "parameters": {"properties": {"ids": {"type": "string"}}}}]
    options = {"tools": tools, "tool_engine": engine, "samplers": "greedy", "max_tokens": 150}
    reply = writer("xml", call("xml", "f", value)).chat(USER, stream=stream, **options)
    reply = reply.reply if stream else reply
    assert [each.arguments for each in reply.tool_calls] == [{"ids": value}] * is_whole
    assert (reply.complete, reply.unfinished_call is None) == (is_whole, is_whole)
