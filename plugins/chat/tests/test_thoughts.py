"""When a model thinks, and what of its output is the answer."""

import numpy as np
import pytest

import tokenloom
from tokenloom.testing import scripted_model, writes
from tokenloom_chat import ChatTemplate, reasoning_evidence

pytest.importorskip("tokenloom_reasoning_budget")

USER = [{"role": "user", "content": "Hi"}]
ROLL = '<tool_call>\n{"name": "roll", "arguments": {"sides": 6}}\n</tool_call>'
TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
SILENT = (
    "{% for m in messages %}[{{ m.role }}]\n{{ m.content }}{{ eos_token }}{% endfor %}[assistant]\n{{ '' }}"
)
OFF = [
    {"enable_thinking": False},
    {"reasoning_effort": "none"},
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"enable_thinking": False, "reasoning_budget": 50},
]


@pytest.fixture(params=["whole", "streamed"])
def chat(request):
    def run(model, **options):
        options = {"samplers": "greedy", "max_tokens": 120, **options}
        if request.param == "whole":
            return model.chat(USER, **options)
        stream = model.chat(USER, stream=True, **options)
        deltas, reply = list(stream), stream.reply
        assert "".join(delta.content for delta in deltas) == reply.content
        assert "".join(delta.reasoning for delta in deltas) == reply.reasoning
        assert sum(bool(delta.call and delta.call.finished) for delta in deltas) == len(reply.tool_calls)
        return reply

    return run


@pytest.fixture(scope="module")
def controlled():
    return tokenloom.Vocab.from_pieces(["<think>", "</think>"], controls=["<|im_start|>", "<|python_tag|>"])


@pytest.mark.parametrize("template", ["json", SILENT], ids=["shown", "silent"])
@pytest.mark.parametrize("options", [{}, {"reasoning_budget": 8}])
@pytest.mark.parametrize("wish", ["Four.", "<b>Four</b>", "<thing>", "\nFour."])
def test_a_grammar_pushes_no_model_into_thoughts(chat, writer, engine, template, options, wish):
    model = writer(template, [wish, '<think>Hm.</think>{"total": 4}', '{"total": 5}'])
    reply = chat(model, grammar=f'{engine}:json_schema:{{"const": {{"total": 5}}}}', **options)
    assert (reply.reasoning, reply.value, reply.complete) == ("", {"total": 5}, True)
    assert b"<" not in model.vocab.detokenize(reply.result.tokens)


def test_nor_does_a_grammar_that_takes_the_marker_as_text(chat, writer):
    reply = chat(
        writer("json", ["Bold.", "<think>Hm.</think><b>", "<b>"]), grammar='root ::= "<" [a-z]{1,6} ">"'
    )
    assert (reply.reasoning, reply.complete) == ("", True) and reply.content.startswith("<")


def test_a_required_call_pushes_no_model_into_thoughts(chat, writer, tools, engine):
    model = writer("json", ["Six.", f"<think>Hm.</think>{ROLL}", ROLL])
    reply = chat(model, tools=tools, tool_choice="required", tool_engine=engine)
    assert (reply.reasoning, reply.tool_calls[0].arguments) == ("", {"sides": 6})


@pytest.mark.parametrize("template", ["json", SILENT], ids=["shown", "silent"])
@pytest.mark.parametrize("lead", ["", "\n"])
def test_a_model_that_reasons_thinks_before_a_constrained_answer(chat, writer, template, lead):
    reply = chat(writer(template, lead + '<think>Hm.</think>{"total": 4}'), grammar=TOTAL)
    assert (reply.reasoning, reply.value) == ("Hm.", {"total": 4})


def test_a_model_that_does_not_reason_has_its_first_tokens_forced(writer):
    model = writer(SILENT, "Four.")
    reply = model.chat(USER, grammar='root ::= "It is four."')
    assert reply.content == "It is four." and reply.stats.forced == reply.stats.output_tokens


def test_the_evidence_is_the_template_and_then_the_model(writer):
    def evidence(*arguments, **keywords):
        model = writer(*arguments, **keywords)
        reasons, why = reasoning_evidence(model)
        passes = len(model.backend.batches)
        assert reasoning_evidence(model) == (reasons, why) and len(model.backend.batches) == passes
        return reasons, "test question" in why, passes > 0

    assert evidence("json", "No.") == (True, False, False)
    assert evidence(SILENT, "No.") == (False, True, True)
    assert evidence(SILENT, "<think>Hm.") == evidence(SILENT, "\n<think>Hm.") == (True, True, True)
    assert evidence(SILENT, "No.", vocab=tokenloom.Vocab.from_pieces()) == (False, False, False)


@pytest.mark.parametrize("off", OFF)
def test_off_means_off(chat, writer, templates, off):
    model = writer("json", ['<think>Hm.</think>{"total": 4}', '{"total": 5}', "<think></think>Five."])
    reply = chat(model, grammar=TOTAL, **off)
    assert (reply.reasoning, reply.value) == ("", {"total": 5})
    stubborn = writer(
        templates["json"].replace("if enable_thinking", "if true"), ["<think>\nHm.", "<think>\n</think>Five."]
    )
    for reply in (chat(model, **off), chat(stubborn, **off)):
        assert (reply.reasoning, reply.content) == ("", "Five.")


def test_after_a_cut_the_end_marker_stays_out_of_a_typed_answer(chat, writer):
    answers = [f'<think>H\n</think>"{text}"' for text in ("a</think>", "ab")]
    model = writer("json", ["<think>Hm, well", *answers])
    vocab, script = model.vocab, model.backend.script
    model.backend.script = lambda tokens: script(tokens) - 150 * (np.arange(vocab.size) == ord("<"))
    assert chat(model, grammar={"type": "string"}, reasoning_budget=1).value == "ab"


@pytest.mark.parametrize("thoughts", ["", "<think>Hm.</think>\n\n"])
@pytest.mark.parametrize("with_tools", [False, True])
@pytest.mark.parametrize(
    "text", ["Wrap it in `<think>` and `</think>` tags.", "End with </think>\n\nor <think>"]
)
def test_markers_that_an_answer_quotes_stay(chat, writer, tools, thoughts, with_tools, text):
    reply = chat(writer("json", thoughts + text), tools=tools if with_tools else None)
    assert (reply.content, reply.reasoning, reply.complete) == (text, "Hm." if thoughts else "", True)


@pytest.mark.parametrize("with_tools", [False, True])
@pytest.mark.parametrize(
    ("text", "content"),
    [
        ("xy</think>\n\nDone.", "xy\n\nDone."),
        ("xy</think> Done.", "xy Done."),
        ("Use <think> and </think>.", "Use <think> and </think>."),
        ("Use `</think>`.", "Use `</think>`."),
    ],
)
def test_after_a_cut_words_stay_apart_and_quotes_stay(chat, writer, tools, with_tools, text, content):
    model = writer("json", ["<think>Hm, well", f"<think>H\n</think>{text}"])
    assert chat(model, reasoning_budget=1, tools=tools if with_tools else None).content == content


def test_a_block_inside_plain_output_leaves_the_words_apart(chat_vocab):
    model = scripted_model(chat_vocab, writes(chat_vocab, "a<think>b</think>\n\nc", after=":"))
    assert model.generate("Q:", samplers="greedy", reasoning_budget=-1).text == "a\n\nc"


def test_control_tokens_are_not_shown(chat, writer, controlled):
    model = writer("json", "<think>H<|im_start|>m.</think>Yes.<|im_start|>\nNo <|im", vocab=controlled)
    reply = chat(model, stop=">>")
    assert (reply.reasoning, reply.content) == ("Hm.", "Yes.\nNo <|im")


def test_a_control_tokens_name_that_is_spelled_out_stays(chat, writer, controlled):
    model = writer("json", "", vocab=controlled)
    real = controlled.tokenize("<|im_start|>", special=True)
    tokens = [*real, *b"Use <|im_start|>", *real, *b".", *controlled.end_tokens]
    start = len(model.chat_prompt(USER))
    model.backend.script = lambda held: (
        50.0 * (np.arange(controlled.size) == tokens[min(len(held) - start, len(tokens) - 1)])
    )
    assert chat(model).content == "Use <|im_start|>."


def test_a_control_token_before_a_call_is_no_content(chat, writer, templates, tools, controlled):
    text = '<|python_tag|>{"name": "roll", "parameters": {"sides": 6}}'
    parsed = ChatTemplate(templates["bare"] + "{# <|python_tag|> #}").apply(USER, tools=tools).parse(text)
    for turn in (chat(writer("bare", text, vocab=controlled), tools=tools), parsed):
        assert (turn.content, turn.tool_calls[0].arguments) == ("", {"sides": 6})


@pytest.mark.parametrize(
    ("thoughts", "options", "n_calls"),
    [
        (f"Roll.\n{ROLL}\n", {}, 1),
        (f"{ROLL}\n{ROLL}", {}, 2),
        (f"{ROLL}\n{ROLL}", {"parallel_tool_calls": False}, 0),
        (f"{ROLL} or not", {}, 0),
        (ROLL.replace("6", "1"), {}, 0),
    ],
)
def test_a_call_inside_thoughts_is_made_or_the_reply_is_incomplete(
    chat, writer, tools, thoughts, options, n_calls
):
    reply = chat(writer("json", f"<think>{thoughts}</think>"), tools=tools, max_tokens=400, **options)
    assert [call.arguments for call in reply.tool_calls] == [{"sides": 6}] * n_calls
    assert (reply.complete, reply.finish_reason) == ((True, "tool_calls") if n_calls else (False, "stop"))


def test_a_call_in_thoughts_that_never_close_is_not_lost_in_silence(chat, writer, tools, registry_without):
    for absent in ((), ("reasoning_budget",)):
        reply = chat(writer("json", f"<think>{ROLL}", registry=registry_without(*absent)), tools=tools)
        assert reply.tool_calls or not reply.complete


def test_a_call_that_is_only_considered_is_not_made(chat, writer, tools):
    reply = chat(writer("json", f"<think>{ROLL}</think>No need."), tools=tools)
    assert (reply.content, reply.tool_calls, reply.complete) == ("No need.", [], True)


def test_reasoning_effort_is_passed_on_or_noted(chat, writer):
    levels = writer("{{ reasoning_effort }}|" + SILENT, "Yes.")
    for effort in ("none", "low"):
        reply = chat(levels, reasoning_effort=effort)
        assert reply.prompt.startswith(effort + "|") and "reasoning_effort" not in reply.result.notes
    reply = chat(writer(SILENT, "Yes."), reasoning_effort="low")
    assert reply.content == "Yes." and "low had no effect" in reply.result.notes["reasoning_effort"]


def test_none_works_where_a_template_refuses_the_word(chat, writer):
    check = "{{ raise_exception('no such level') if reasoning_effort | default('low') != 'low' else '' }}"
    model = writer(check + SILENT, "Yes.")
    assert chat(model, reasoning_effort="none").content == "Yes."
    with pytest.raises(tokenloom.Error, match="no such level"):
        chat(model, reasoning_effort="high")


def showing(block):
    return SILENT.replace(
        "{{ m.content }}", "{% if m.reasoning_content %}" + block + "{% endif %}{{ m.content }}"
    )


ON_LINES = showing("<think>\n{{ m.reasoning_content }}\n</think>")


@pytest.mark.parametrize(
    ("template", "options", "written"),
    [
        (ON_LINES, {}, "\n"),
        (showing("<think>\n{{ m.reasoning_content }}</think>"), {}, ""),
        (SILENT + r"{% if hurry %}{{ '<think>\n\n</think>' }}{% endif %}", {}, "\n"),
        (SILENT + "{% if hurry %}<think></think>{% endif %}", {}, ""),
        (ON_LINES, {"reasoning_budget_message": "!"}, "!\n"),
        (ON_LINES, {"reasoning_budget_message": "!\n"}, "!\n"),
        (ON_LINES, {"reasoning_forced": "."}, "."),
        (ON_LINES, {"samplers": ["reasoning_budget:forced=.", "greedy"]}, "."),
        (ON_LINES, {"reasoning_end_on_new_line": False}, ""),
    ],
)
def test_a_cut_ends_the_thoughts_as_the_template_does(chat, writer, chat_vocab, template, options, written):
    reply = chat(writer(template, "<think>" + "x" * 20), reasoning_budget=3, **options)
    assert chat_vocab.detokenize(reply.result.tokens).startswith(f"<think>xxx{written}</think>".encode())
