import pytest

import tokenloom
from tokenloom_chat import Calls, ChatTemplate, Format, json_arguments, one_of, peg

USER = [{"role": "user", "content": "Hi"}]
ROLL = '<tool_call>{"name":"roll","arguments":{"sides":6}}</tool_call>'


@pytest.fixture
def applied(templates, tools, chat_vocab):
    return lambda name, **options: ChatTemplate(templates[name], chat_vocab).apply(
        USER, tools=tools, **options
    )


def calls_of(turn):
    return [(call.name, call.arguments) for call in turn.tool_calls]


def xml(name, **arguments):
    inner = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{inner}</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("name", "family", "text"),
    [
        ("json", "json_native", ROLL),
        ("keyed", "json_native", '<calls>[{"roll": {"sides": 6}}]</calls>'),
        ("bare", "json_native", '{"name": "roll", "parameters": {"sides": 6}}'),
        ("tag", "tag_with_json", '<|tool|>roll<args>{"sides": 6}</args>'),
        ("xml", "tag_with_tagged", xml("roll", sides=6)),
    ],
)
def test_each_family_is_found_and_read_at_any_split(applied, name, family, text):
    request = applied(name)
    assert (request.format.name, request.format.reasoning) == (family, ("<think>", "</think>"))
    text = f"<think>\nHm.\n</think>\n\nLet me roll.\n{text}"
    for cut in range(len(text) + 1):
        reader = request.reader()
        deltas = [*reader.feed(text[:cut]), *reader.feed(text[cut:]), *reader.close()]
        turn = reader.turn
        assert (turn.reasoning, turn.content, turn.complete) == ("Hm.", "Let me roll.", True)
        assert calls_of(turn) == [("roll", {"sides": 6})]
        assert "".join(delta.content for delta in deltas) == turn.content
        assert "".join(delta.reasoning for delta in deltas) == turn.reasoning
        assert "".join(d.call.arguments for d in deltas if d.call).replace(" ", "") == '{"sides":6}'


def test_half_a_marker_at_the_end_is_content(applied):
    reader = applied("json").reader()
    assert [delta.content for delta in reader.feed("3 <to")] == ["3"]
    assert [delta.content for delta in reader.close()] == [" <to"]
    assert reader.turn.complete


def test_json_that_is_no_call_is_content(applied):
    assert applied("bare").parse('{"name": "Alice"}').content == '{"name": "Alice"}'


def test_tagged_arguments_take_their_type_from_the_schema(applied):
    text = "<tool_call><function=save><parameter=body>7</parameter><parameter=pin>0042</parameter>"
    text += "<parameter=n>7</parameter><parameter=note>null</parameter></function></tool_call>"
    assert calls_of(applied("xml").parse(text)) == [
        ("save", {"body": "7", "pin": "0042", "n": 7, "note": None})
    ]


@pytest.mark.parametrize(
    "body", ["end it with </parameter> please", "", "  two\n\nlines \n", 'a "b" \\n <c>', "nul", "😀"]
)
def test_a_raw_string_survives_parser_and_grammar(applied, engine, body):
    request, text = applied("xml", tool_engine=engine), xml("save", body=body, note=body)
    reader = request.reader()
    for character in text:
        reader.feed(character)
    assert calls_of(reader.turn) == [("save", {"body": body, "note": body})]
    assert request.compile(lazy=False).accepts(text)


def test_a_value_that_looks_closed_is_whole_or_reported(applied):
    body = "a </parameter><b> c"
    assert calls_of(applied("xml").parse(xml("save", body=body))) == [("save", {"body": body})]
    with pytest.raises(peg.ParseError, match="ambiguous"):
        applied("xml").parse(xml("save", body="a </parameter></function> c"))


def test_the_order_of_arguments_is_free(applied):
    expected = [("brew", {"tea": "green", "minutes": 3})]
    assert calls_of(applied("xml").parse(xml("brew", minutes=3, tea="green"))) == expected
    text = '<tool_call>{"name":"brew","arguments":{"minutes":3,"tea":"green"}}</tool_call>'
    assert calls_of(applied("json").parse(text)) == expected


@pytest.mark.parametrize("text", [xml("roll", sides=1), xml("roll"), xml("brew", tea="mint")])
def test_invalid_arguments_are_an_error_and_outside_the_grammar(applied, engine, text):
    request = applied("xml", tool_engine=engine)
    with pytest.raises(tokenloom.InvalidValueError):
        request.parse(text)
    assert not request.compile(lazy=False).accepts(text)


@pytest.mark.parametrize("text", [ROLL.replace("roll", "rob"), ROLL.replace("6", '6,"sides":7')])
def test_an_unknown_tool_or_a_repeated_key_is_an_error(applied, text):
    with pytest.raises(peg.ParseError):
        applied("json").parse(text)


@pytest.mark.parametrize(("name", "text"), [("json", ROLL), ("xml", xml("save", body="ab"))])
def test_no_start_of_a_call_is_finished(applied, name, text):
    request = applied(name)
    for cut in range(len("<tool_call>"), len(text)):
        turn = request.parse(text[:cut])
        assert (turn.tool_calls, turn.complete, turn.content) == ([], False, "")


def test_arguments_stream_as_they_come(applied):
    reader = applied("xml").reader()
    deltas = reader.feed("<tool_call>\n<function=save>\n<parameter=body>\nab")
    assert "".join(delta.call.arguments for delta in deltas) == '{"body": "ab'
    assert [delta.call.arguments for delta in reader.feed('"c')] == ['\\"c']


def test_a_third_party_can_register_a_format(tools, chat_vocab, registry_without):
    def calls(tools):
        call = one_of(tools, lambda tool: peg.Tag("name", tool.name) + " " + json_arguments(tool))
        return Calls("CALL " + call, triggers=["CALL "], separator="\n")

    class Plugin:
        @tokenloom.hookimpl
        def tokenloom_chat_formats(self):
            return {"shout": lambda template: Format("shout", calls) if "SHOUT" in template.source else None}

    registry = registry_without()
    registry.register(Plugin(), "shout")
    request = ChatTemplate("SHOUT {{ messages }}", chat_vocab, registry=registry).apply(USER, tools=tools)
    text = 'Sure. CALL roll {"sides": 6}\nCALL roll {"sides": 8}'
    assert calls_of(request.parse(text)) == [("roll", {"sides": 6}), ("roll", {"sides": 8})]
    assert request.compile().accepts(text) and not request.compile().accepts("CALL roll {}")


def test_an_argument_without_values_is_left_out_or_refused(templates, chat_vocab):
    def grammar(*required):
        tool = {"name": "f", "parameters": {"properties": {"a": {"enum": []}}, "required": list(required)}}
        return ChatTemplate(templates["xml"], chat_vocab).apply(USER, tools=[tool]).compile(lazy=False)

    assert grammar().accepts(xml("f")) and not grammar().accepts(xml("f", a=1))
    with pytest.raises(tokenloom.GrammarError, match="no value fits"):
        grammar("a")


@pytest.mark.parametrize("arguments", [r'{"\ud800": 1}', r'{"more": ["\udc00"]}'])
def test_half_of_a_surrogate_pair_never_reaches_a_call(templates, arguments):
    applied = ChatTemplate(templates["json"]).apply(
        [{"role": "user", "content": "Hi"}], tools=[{"name": "f"}]
    )
    with pytest.raises(tokenloom.Error, match="half of a surrogate pair"):
        applied.parse(f'<tool_call>{{"name": "f", "arguments": {arguments}}}</tool_call>')
