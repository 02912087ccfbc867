import asyncio
import json
from typing import Literal

import pytest
from pydantic import BaseModel

import tokenloom
from tokenloom.cli.main import main

USER = [{"role": "user", "content": "Hi"}]
ROLL = '<tool_call>{"name":"roll","arguments":{"sides":6}}</tool_call>'
TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
CHANNELS = (
    "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endfor %}"
    "{{ tools | tojson }}{# <|channel|> functions. #}<|start|>assistant[assistant]\n\n"
)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def chat(request):
    def run(model, messages=USER, **options):
        options = {"samplers": "greedy", "max_tokens": 400, **options}
        if not request.param:
            return model.chat(messages, **options)
        stream = model.chat(messages, stream=True, **options)
        deltas, reply = list(stream), stream.reply
        assert "".join(delta.content for delta in deltas) == reply.content
        assert "".join(delta.reasoning for delta in deltas) == reply.reasoning
        assert [d.call.id for d in deltas if d.call and d.call.finished] == [c.id for c in reply.tool_calls]
        return reply

    return run


def calls_of(reply):
    return [(call.name, call.arguments) for call in reply.tool_calls]


def test_a_call_is_never_text_with_either_engine_alone(chat, writer, tools, engine, registry_without):
    model = writer("json", ROLL, registry=registry_without({"llg": "gbnf", "gbnf": "llguidance"}[engine]))
    reply = chat(model, tools=tools)
    assert (calls_of(reply), reply.content, reply.finish_reason) == (
        [("roll", {"sides": 6})],
        "",
        "tool_calls",
    )


def test_chat_without_tools_needs_no_engine(chat, writer, tools, registry_without):
    model = writer("json", "Hello. ", registry=registry_without("gbnf", "llguidance", "reasoning_budget"))
    reply = chat(model)
    assert (reply.content, reply.finish_reason, reply.complete) == ("Hello. ", "stop", True)
    assert reply.prompt == "[user]\nHi<eos>\n[assistant]\n"
    with pytest.raises(tokenloom.PluginError, match="tools need a grammar engine"):
        chat(model, tools=tools)


def test_the_grammar_wakes_at_a_control_token_and_corrects_the_model(chat, writer, tools):
    wanted = [f'Sure.<|tool|>roll<args>{{"sides": {sides}}}</args>' for sides in ('"six"', 6)]
    reply = chat(writer("tag", wanted), tools=tools)
    assert (reply.content, calls_of(reply)) == ("Sure.", [("roll", {"sides": 6})])


def test_tool_choice(chat, writer, tools):
    brew = '<tool_call>{"name":"brew","arguments":{"tea":"green"}}</tool_call>'
    model = writer("json", ["No.", ROLL + ROLL, ROLL, brew])
    assert chat(model, tools=tools).content == "No."
    assert len(chat(model, tools=tools, tool_choice="required").tool_calls) == 2
    assert len(chat(model, tools=tools, tool_choice="required", parallel_tool_calls=False).tool_calls) == 1
    for named in ("brew", {"type": "function", "function": {"name": "brew"}}):
        assert calls_of(chat(model, tools=tools, tool_choice=named)) == [("brew", {"tea": "green"})]
    assert "roll" not in chat(model, tools=tools, tool_choice="none").prompt


def test_a_call_cut_by_the_limit_is_unfinished_and_can_be_sent_back(chat, writer, tools):
    start = '<tool_call>{"name":"save","arguments":{"body":"ab'
    model = writer("json", start + 'cdef"}}</tool_call>', "Done.")
    reply = chat(model, tools=tools, max_tokens=len(model.vocab.tokenize(start)), reasoning_reserve=0)
    assert (reply.finish_reason, reply.complete, reply.tool_calls, reply.content) == ("length", False, [], "")
    cut = reply.unfinished_call
    assert (cut.name, cut.arguments) == ("save", '{"body":"ab')
    history = [*USER, {"role": "assistant", "tool_calls": [{"function": dict(cut)}]}, *USER]
    assert '{"body": "ab"}' in chat(model, history, tools=tools).prompt
    assert chat(model, [*USER, reply, *USER], tools=tools).content == "Done."


def test_tools_and_a_response_schema_allow_either_and_no_prose(chat, writer, tools):
    options = {"tools": tools, "grammar": TOTAL}
    called = chat(writer("json", ["Prose.", ROLL]), **options)
    assert (calls_of(called), called.value) == ([("roll", {"sides": 6})], None)
    answered = chat(writer("json", ["Prose.", '{"total": 4}']), **options)
    assert (answered.value, answered.tool_calls, answered.finish_reason) == ({"total": 4}, [], "stop")


class Note(BaseModel):
    text: str


def test_a_grammars_text_is_left_as_it_is(chat, writer):
    text = '{"text": "a <think> b </think> <tool_call>"}'
    reply = chat(writer("json", text), grammar=Note)
    assert (reply.content, reply.value) == (text, Note.model_validate_json(text))


def test_a_stream_offers_the_value_so_far(writer):
    stream = writer("json", '{"text": "abc"}').chat(USER, grammar=Note, samplers="greedy", stream=True)
    seen = [stream.partial for _ in stream]
    assert {"text": "ab"} in seen and seen[-1] == {"text": "abc"}


@pytest.mark.parametrize("prefilled", [False, True])
@pytest.mark.parametrize("absent", [(), ("reasoning_budget",)])
def test_thoughts_are_set_apart(chat, writer, registry_without, prefilled, absent):
    model = writer("json", "<think>\nHm.\n</think>\n\nYes.", registry=registry_without(*absent))
    reply = chat(model, enable_thinking=prefilled or None)
    assert (reply.reasoning, reply.content, reply.complete) == ("Hm.", "Yes.", True)


def test_a_users_marker_does_not_open_thoughts(chat, writer):
    assert chat(writer("json", "Yes."), [{"role": "user", "content": "What is <think>"}]).content == "Yes."


def test_thoughts_are_free_budgeted_and_wake_no_grammar(chat, writer, tools, registry_without):
    model = writer("json", f"<think>\nUse <tool_call>?\n</think>\n\n{ROLL}", registry=registry_without())
    for choice in ("auto", "required"):
        reply = chat(model, tools=tools, tool_choice=choice, enable_thinking=True)
        assert (reply.reasoning, calls_of(reply)) == ("Use <tool_call>?", [("roll", {"sides": 6})])
    assert chat(model, reasoning_budget=3, enable_thinking=True).reasoning == "Use"


def test_thoughts_stay_free_where_the_budgets_keywords_are_not_registered(chat, writer, registry_without):
    model = writer("json", '<think>\nHm.</think>{"total": 4}', registry=registry_without("reasoning_budget"))
    reply = chat(model, grammar=TOTAL, enable_thinking=True)
    assert (reply.reasoning, reply.value) == ("Hm.", {"total": 4})


def test_the_plan_keeps_the_callers_keywords_and_edits(chat, writer, tools):
    seen = []

    class Noting(tokenloom.RequestOptions):
        def configure(self, plan):
            seen.append((plan.options.grammar, plan.options.layout))

    options = {"tools": tools, "grammar": TOTAL, "layout": "compact", "edits": [Noting()]}
    assert chat(writer("json", '{"total":4}'), **options).value == {"total": 4}
    assert seen == [(TOTAL, "compact")]


def test_markers_in_a_chain_win_over_the_formats(chat, writer):
    chain = 'reasoning_budget:start_marker="((":end_marker="))",greedy'
    reply = chat(writer("json", "((Hm.))Yes."), samplers=chain)
    assert (reply.reasoning, reply.content) == ("Hm.", "Yes.")


def test_channels_hold_thoughts_calls_and_a_constrained_answer(chat, writer, tools):
    names = ["<|start|>", "<|message|>", "<|channel|>", "<|end|>", "<|return|>", "<|call|>", "<|constrain|>"]
    vocab = tokenloom.Vocab.from_pieces(controls=names)
    thoughts = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    answer = writer(CHANNELS, thoughts + '<|channel|>final<|message|>{"total": 4}', vocab=vocab)
    for options in ({}, {"tools": tools}):
        reply = chat(answer, grammar=TOTAL, **options)
        assert (reply.reasoning, reply.content, reply.value) == ("Hm.", '{"total": 4}', {"total": 4})
    call = '<|channel|>commentary to=functions.roll <|constrain|>json<|message|>{"sides":6}'
    for choice in ("auto", "required"):
        reply = chat(writer(CHANNELS, thoughts + call, vocab=vocab), tools=tools, tool_choice=choice)
        assert (reply.reasoning, reply.content, calls_of(reply)) == ("Hm.", "", [("roll", {"sides": 6})])


def test_a_turn_ends_at_a_marker_that_is_no_token(chat, writer):
    model = writer("json", "Yes.<|im_end|>\n<|im_start|>user", after="assistant\n")
    assert chat(model, chat_template="chatml").result.text == "Yes."


def test_what_no_grammar_enforces_is_kept_by_the_guard(chat, writer):
    tool = {"name": "f", "parameters": {"properties": {"a": {"type": "string", "not": {"const": "no"}}}}}
    text = "<tool_call>\n<function=f>\n<parameter=a>\n{}\n</parameter>\n</function>\n</tool_call>"
    reply = chat(writer("xml", [text.format("no"), text.format("yes")]), tools=[tool])
    assert reply.tool_calls[0].arguments == {"a": "yes"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": [{"name": "a b"}]}, "a name is"),
        ({"tools": [{"name": "f"}, {"name": "f"}]}, "2 are named f"),
        ({"tools": [{"type": "web_search"}]}, "only function tools"),
        ({"tools": [{"name": "f", "parameters": {"type": "string"}}]}, "Schema of an object"),
        ({"tools": [{"name": "f", "parameters": {"properties": {"a": {"type": "text"}}}}]}, "invalid schema"),
        ({"tools": [3]}, "expected a dict, a pydantic class"),
        ({"tool_choice": "required"}, "needs tools"),
        ({"tools": [{"name": "roll"}], "tool_choice": "rol"}, "did you mean 'roll'"),
        ({"tool": []}, "did you mean 'tools'"),
        ({"images": ["a.png"]}, "not supported"),
        ({"chat_template_kwargs": {"messages": []}}, "keyword of its own"),
    ],
)
def test_bad_options_are_refused(writer, options, message):
    with pytest.raises(tokenloom.Error, match=message):
        writer("json", "").chat(USER, **options)


def test_a_real_model_makes_a_valid_call(model):
    def weather(city: Literal["Oslo", "Lima"], days: int):
        """The forecast."""

    messages = [{"role": "user", "content": "Weather in Lima for 2 days?"}]
    reply = model.chat(messages, tools=[weather], tool_choice="weather", samplers="greedy", max_tokens=60)
    assert "The forecast." in reply.prompt and reply.finish_reason == "tool_calls"
    assert reply.tool_calls[0].arguments.keys() == {"city", "days"}


def test_the_template_command(templates, tmp_path, capsys):
    file = tmp_path / "xml.jinja"
    file.write_text(templates["xml"])
    assert main(["template", str(file), "--json", "--enable-thinking"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert (shown["format"], shown["triggers"], shown["starts_thinking"]) == (
        "tag_with_tagged",
        ["<tool_call>"],
        True,
    )
    assert "get_weather" in shown["grammar"] and "get_weather" in shown["prompt"]
    file.write_text("\n{% if %}")
    assert main(["template", str(file)]) == 2
    assert "line 2" in capsys.readouterr().err


def test_a_schema_that_the_engine_refuses_keeps_its_shape_and_is_checked(chat, writer, engine):
    ids = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
    options = {"tools": [{"name": "f", "parameters": {"properties": {"ids": ids}}}], "tool_engine": engine}
    wrong_type, good, repeated, longer = (
        f'<tool_call>{{"name":"f","arguments":{{"ids":{given}}}}}</tool_call>'
        for given in ('["a"]', "[1,2]", "[1,1]", "[1,12]")
    )
    assert calls_of(chat(writer("json", [wrong_type, good]), **options)) == [("f", {"ids": [1, 2]})]
    assert calls_of(chat(writer("json", [repeated, longer]), **options)) == [("f", {"ids": [1, 12]})]


@pytest.mark.parametrize("triggers", [{"grammar_triggers": ["go"]}, {"grammar_trigger_tokens": [7]}])
def test_a_requests_triggers_never_put_the_tool_grammar_to_sleep(writer, tools, triggers):
    with pytest.raises(tokenloom.OptionError, match="triggers cannot be combined"):
        writer("json", "Hello.").chat(USER, tools=tools, tool_choice="required", **triggers)


def test_thinking_is_switched_for_each_request(chat, writer):
    model = writer("json", ["<think>\nSeven.</think>Odd.", "Odd."])
    assert chat(model, enable_thinking=True).reasoning == "Seven."
    assert chat(model, enable_thinking=False, reasoning_budget=0).reasoning == ""


def test_achat_gives_what_chat_gives(writer, tools):
    model = writer("json", f"<think>\nhm</think>Sure.{ROLL}")
    options = {"tools": tools, "samplers": "greedy"}

    async def main():
        async with await model.achat(USER, stream=True, **options) as stream:
            deltas = [delta async for delta in stream]
            return deltas, await stream.reply(), await model.achat(USER, **options)

    deltas, *replies = asyncio.run(main())
    assert "".join(delta.reasoning + delta.content for delta in deltas) == "hmSure."
    for reply in (*replies, model.chat(USER, **options)):
        assert (reply.reasoning, reply.content, reply.tool_calls[0].arguments) == (
            "hm",
            "Sure.",
            {"sides": 6},
        )


def test_achat_asks_again_when_a_validator_refuses(writer):
    class Even(BaseModel):
        total: int

        def model_post_init(self, context):
            if self.total % 2:
                raise ValueError("it is odd")

    model = writer("json", '{"total": 3}', '{"total": 4}')
    assert asyncio.run(model.achat(USER, grammar=Even, retries=1)).value.total == 4
    with pytest.raises(tokenloom.InvalidValueError, match="odd"):
        asyncio.run(model.achat(USER, grammar=Even))
