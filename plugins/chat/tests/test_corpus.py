"""The public templates: each renders, and reads back the turns that it writes."""

import json
import random
import re

import pytest

import tokenloom
from tokenloom.testing import scripted_model, writes
from tokenloom_chat import ChatTemplate

END_TOKENS = (
    "<|im_end|> <|eot_id|> <|eom_id|> <seed:eos> <|END_OF_TURN_TOKEN|> <|ifm|im_end|> <|end_of_msg|> [e~[ "
    "<end_of_sentence> <SPECIAL_12> <sep> <｜end▁of▁sentence｜> <turn|> <|tool_response> <|end_of_text|> "
    "<|role_end|> <|return|> <|call|> <|eot|> </assistant> <｜hy_eos:opensource｜> <|calls|> <|flush|> "
    "<|content_model_end_sampling|> <end_of_turn>"
)
OPTIONS = {"tags": {"type": "array", "items": {"type": "string"}}, "x": {"type": "number"}}
PROPERTIES = {
    "city": {"type": "string"},
    "days": {"type": "integer"},
    "exact": {"type": "boolean"},
    "options": {"$ref": "#/$defs/Options"},
    "unit": {"enum": ["c", "f"]},
    "zone": {"type": ["string", "null"]},
}
SCHEMA = {
    "type": "object",
    "properties": PROPERTIES,
    "required": ["city"],
    "$defs": {"Options": {"type": "object", "properties": OPTIONS}},
}
TOOLS = [{"name": "get", "parameters": SCHEMA}, {"name": "get_time"}]
ARGUMENTS = {
    "city": "São <b>\nPaulo",
    "days": 3,
    "exact": True,
    "options": {"tags": ["a", "b c"], "x": 1.5},
    "unit": "c",
    "zone": "nul",
}
CALLS = [{"name": "get", "arguments": ARGUMENTS}, {"name": "get_time", "arguments": {}}]
USER = {"role": "user", "content": "The question"}
OWN_INPUT = {
    "google-translategemma-4b-it": [
        {"type": "text", "text": "The question", "source_lang_code": "en", "target_lang_code": "de"}
    ]
}


@pytest.fixture(scope="module")
def chat_templates(corpus):
    """With the markers of each as control tokens."""
    loaded = {}
    for file in sorted((corpus / "templates").glob("*.jinja")):
        if not file.stem.endswith("-tts"):
            source = file.read_text(encoding="utf-8")
            names = set(re.findall(r"<[|｜][^<>\s]+>|\[[A-Z_]{4,}\]", source))
            names |= {"<|return|>", "<|call|>"} if "<|channel|>" in names else set()
            vocab = tokenloom.Vocab.from_pieces(controls=sorted(names))
            loaded[file.stem] = ChatTemplate(source, vocab, end_tokens=END_TOKENS.split())
    return loaded


def written(template, message, last_word):
    """An assistant's turn as the template renders it, from where the prompt stops to the end token."""
    prompt, whole = (
        template.apply(messages, tools=TOOLS, add_generation_prompt=len(messages) == 1).prompt
        for messages in ([USER], [USER, {"role": "assistant", **message}])
    )
    before, after = (
        re.findall(r"<[^<>]*>|.", text.rpartition(USER["content"])[2], re.S) for text in (prompt, whole)
    )
    text = "".join(after[tokenloom.kit.common_prefix(list(map(hash, before)), list(map(hash, after))) :])
    ends = [
        text.find(name, text.rindex(last_word)) for name in (*template.end_tokens, "<|START_OF_TURN_TOKEN|>")
    ]
    return text[: min((end for end in ends if end >= 0), default=None)].removeprefix("<|CHATBOT_TOKEN|>")


def test_every_chat_template_renders(chat_templates):
    for name, template in chat_templates.items():
        user = {**USER, "content": OWN_INPUT.get(name, USER["content"])}
        assert "The question" in template.apply([user]).prompt, name


def test_tools_and_results_reach_every_prompt(chat_templates):
    call = {"id": "call_of_some_client", **CALLS[0]}
    history = [
        {"role": "system", "content": "Be brief."},
        USER,
        {"role": "assistant", "content": "One moment.", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "Sunny"},
    ]
    for name in chat_templates.keys() - OWN_INPUT.keys():
        prompt = chat_templates[name].apply(history, tools=TOOLS).prompt
        assert [word for word in ("get_time", "Paulo", "Sunny") if word not in prompt] == [], name


def test_calls_come_back_as_the_template_wrote_them(chat_templates, engine):
    rng = random.Random(0)
    with_calls = {name: each for name, each in chat_templates.items() if "tool_calls" in each.source}
    assert len(with_calls) == 69
    for name, template in with_calls.items():
        applied = template.apply([USER], tools=TOOLS, tool_engine=engine)
        calls = CALLS[: 1 if applied.calls.separator is None or "gpt-oss" in name else 2]
        text = written(template, {"tool_calls": calls}, "get")
        if applied.thinking and applied.format.reasoning[1] not in text:
            text = applied.format.reasoning[1] + text

        reader, deltas, start = applied.reader(), [], 0
        while start < len(text):
            deltas += reader.feed(text[start : (start := start + rng.randint(1, 7))])
        deltas += reader.close()
        for turn in (reader.turn, applied.parse(text)):
            assert [call.model_dump(exclude={"id"}) for call in turn.tool_calls] == calls, name
            assert (turn.content, turn.reasoning, turn.complete) == ("", "", True), name
        for index, call in enumerate(calls):
            pieces = [delta.call.arguments for delta in deltas if delta.call.index == index]
            assert json.loads("".join(pieces)) == call["arguments"], name

        grammar = applied.compile()
        matcher = grammar.matcher()
        assert matcher.consume_text(text, special=True) and matcher.is_accepting(), name
        wrong = text.replace("1.5", "1.x")
        assert not grammar.matcher().consume_text(wrong, special=True), name


def test_the_guard_reaches_the_arguments_in_every_format(chat_templates):
    ids = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
    tools = [{"name": "get", "parameters": {"type": "object", "properties": {"ids": ids}}}]
    formats = {each.format.name: each for each in chat_templates.values() if "tool_calls" in each.source}
    for name, template in formats.items():
        grammar = template.apply([USER], tools=tools).compile()
        text = written(template, {"tool_calls": [{"name": "get", "arguments": {"ids": [71, 72]}}]}, "get")
        assert grammar.matcher().consume_text(text, special=True), name
        assert not grammar.matcher().consume_text(text.replace("72", "71"), special=True), name


def record(required="", **properties):
    return {"type": "object", "properties": properties, "required": required.split()}


TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
READ = record("path", path=TEXT, start=WHOLE, span=record(low=WHOLE, top=WHOLE))
BY_OP = {"oneOf": [record("op v", op={"const": op}, v=v) for op, v in (("name", TEXT), ("count", WHOLE))]}


@pytest.fixture(scope="module")
def formats(chat_templates):
    """One template for each format, and for each way of tagging arguments."""
    found = {}
    for name, each in chat_templates.items():
        if "tool_calls" in each.source:
            text = written(each, {"tool_calls": [{"name": "get", "arguments": {"city": "Rome"}}]}, "get")
            found[each.format.name, text[text.index("city") - 3 : text.index("Rome")]] = name, each
    return list(found.values())


def try_call(template, engine, parameters, arguments, change=("", "")):
    """Whether the grammar takes the call, the call's text, and the applied template."""
    applied = template.apply([USER], tools=[{"name": "get", "parameters": parameters}], tool_engine=engine)
    text = written(template, {"tool_calls": [{"name": "get", "arguments": arguments}]}, "get").replace(
        *change
    )
    if applied.thinking and applied.format.reasoning[1] not in text:
        text = applied.format.reasoning[1] + text
    matcher = applied.compile().matcher()
    return matcher.consume_text(text, special=True) and matcher.is_accepting(), text, applied


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        (READ, {"span": {"top": 2, "low": 1}, "start": 3, "path": "a"}),
        (BY_OP, {"op": "name", "v": "Ada"}),
        (BY_OP, {"op": "name", "v": "17"}),
        (BY_OP, {"op": "count", "v": 17}),
        ({"additionalProperties": TEXT}, {"Front Door": "open", "zip": "1234"}),
    ],
)
def test_arguments_come_back_in_every_format(formats, engine, parameters, arguments):
    for name, template in formats:
        taken, text, applied = try_call(template, engine, parameters, arguments)
        assert taken, name
        assert applied.parse(text).tool_calls[0].arguments == arguments, name


@pytest.mark.parametrize(
    ("parameters", "arguments", "change"),
    [
        (READ, {"start": 3}, ("", "")),
        (READ, {"path": "a", "start": 3, "zzz": 4}, ("zzz", "start")),
        (READ, {"path": "a", "span": {"low": 1, "top": 2}}, ("top", "low")),
        (record(day={"type": "string", "format": "date"}), {"day": "2023-02-29"}, ("", "")),
    ],
)
def test_invalid_arguments_are_refused_in_every_format(formats, engine, parameters, arguments, change):
    for name, template in formats:
        assert not try_call(template, engine, parameters, arguments, change)[0], name


@pytest.fixture(scope="module")
def tagged(chat_templates):
    """One template for each way of closing strings with a tag, that tag, and its text for two arguments."""
    found = {}
    for name, each in chat_templates.items():
        if "tool_calls" in each.source:
            calls = [{"name": "get", "arguments": {"a": "ONE", "b": "TWO"}}]
            text = written(each, {"tool_calls": calls}, "get")
            if closer := re.search(r"ONE\s*(</[^<>]+>)", text):
                found[re.sub(r".*ONE|(?<=TWO)(.*?>.*?>).*", r"\1", text, flags=re.S)] = (
                    name,
                    each,
                    closer[1],
                    text,
                )
    assert len(found) >= 10
    return list(found.values())


def generated(template, engine, parameters, text):
    """The reply of a model that writes `text` wherever the grammar lets it."""
    vocab, tools = template.vocab, [{"name": "get", "parameters": parameters}]
    applied = template.apply([USER], tools=tools)
    if applied.thinking and applied.format.reasoning[1] not in text:
        text = applied.format.reasoning[1] + text
    script, start = writes(vocab, text), len(applied.tokens)
    model = scripted_model(
        vocab, lambda tokens: script([ord(">"), *tokens[start:]]), n_batch=4096, n_ctx=8192
    )
    options = {"tool_engine": engine, "samplers": "greedy", "max_tokens": len(text.encode()) + 60}
    return model.chat([USER], tools=tools, chat_template=template.source, **options)


@pytest.mark.parametrize(
    "value", ["<job>\n  <P>3</P>\n</job>", "<c><P>1</P><P>2</P></c>", "3\n</P>\n</P>\n<b>é</P>"]
)
def test_a_closing_tag_in_a_string_is_generated_whole(tagged, engine, value):
    for name, template, closer, _ in tagged:
        arguments = {"a": value.replace("P>", closer[2:]), "b": "x"}
        text = written(template, {"tool_calls": [{"name": "get", "arguments": arguments}]}, "get")
        reply = generated(template, engine, record("a", a=TEXT, b=TEXT), text)
        assert [call.arguments for call in reply.tool_calls] == [arguments], name


def test_a_string_that_holds_the_markup_of_arguments_is_whole_or_unfinished(tagged, engine):
    for name, template, closer, text in tagged:
        between = text[text.index("ONE") + 3 : text.index("TWO")]
        arguments = {"a": f"<job>\n<{closer[2:]}1{between}2{closer}\n</job>"}
        text = written(template, {"tool_calls": [{"name": "get", "arguments": arguments}]}, "get")
        reply = generated(template, engine, record("a", a=TEXT), text)
        expected = [arguments] if reply.complete else []
        assert [call.arguments for call in reply.tool_calls] == expected, name


def test_thoughts_and_answers_come_back(chat_templates):
    with_thoughts = 0
    for name in chat_templates.keys() - {*OWN_INPUT, "Qwen3-ASR"}:
        applied = chat_templates[name].apply([USER], tools=TOOLS)
        text = written(
            applied.template, {"content": "An answer.", "reasoning_content": "A thought."}, "An answer"
        )
        shown = "A thought." in text
        if applied.thinking and not shown:
            text = applied.format.reasoning[1] + text
        elif shown and not applied.thinking and text.lstrip().startswith("A thought."):
            text = applied.format.reasoning[0] + text
        turn = applied.parse(text)
        assert (turn.reasoning, turn.content.strip()) == ("A thought." if shown else "", "An answer."), name
        with_thoughts += shown
    assert with_thoughts >= 30


@pytest.mark.parametrize(
    ("name", "vocab_name"),
    [
        ("Qwen3-Coder", "qwen2"),
        ("google-gemma-4-31B-it", "gemma-4"),
        ("meta-llama-Llama-3.1-8B-Instruct", "llama-bpe"),
        ("mistralai-Mistral-Nemo-Instruct-2407", "llama-spm"),
    ],
)
def test_a_scripted_model_makes_its_call_in_a_real_vocabulary(
    chat_templates, corpus_vocab, engine, name, vocab_name
):
    vocab, source = corpus_vocab(vocab_name), chat_templates[name].source
    script = writes(vocab, written(chat_templates[name], {"tool_calls": CALLS[:1]}, "get"))
    n_prompt = len(ChatTemplate(source, vocab).apply([USER], tools=TOOLS).tokens)
    model = scripted_model(
        vocab, lambda tokens: script([*vocab.tokenize(">"), *tokens[n_prompt:]]), n_batch=4096
    )
    for choice in ("auto", "required"):
        options = {"tool_choice": choice, "tool_engine": engine, "samplers": "greedy", "max_tokens": 200}
        reply = model.chat([USER], tools=TOOLS, chat_template=source, **options)
        assert [(call.name, call.arguments) for call in reply.tool_calls] == [("get", ARGUMENTS)]
        assert reply.finish_reason == "tool_calls"
