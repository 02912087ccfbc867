from traceback import extract_tb

import pytest

import tokenloom
from tokenloom.testing import prefers, scripted_model
from tokenloom_chat import ChatTemplate, TemplateError, sandbox, template_of, verify_template
from tokenloom_chat.sources import CHATML

USER = [{"role": "user", "content": "Hi"}]


def model_with(vocab, **templates):
    metadata = {
        f"tokenizer.chat_template.{name}".removesuffix(".default"): text for name, text in templates.items()
    }
    return scripted_model(vocab, prefers(vocab), metadata=metadata)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ {'b': 'é<', 'a': [1]} | tojson }}", '{"b": "é<", "a": [1]}'),
        ("{{ {'b': 1, 'a': 2} | tojson(sort_keys=true, separators=(',', ':')) }}", '{"a":2,"b":1}'),
        ("  {% if true %}\na\n  {% endif %}\nb\n", "a\nb"),
        ("{% for i in range(5) %}{% if i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}", "01"),
        ("{% generation %}a{% endgeneration %}{{ strftime_now('%%') }}", "a%"),
        ("{{ ('[1]' | from_json)[0] }}{{ tools is none }}", "1True"),
    ],
)
def test_jinja_is_set_up_as_in_transformers(source, expected):
    assert ChatTemplate(source).render(USER) == expected


@pytest.mark.parametrize(
    ("expression", "with_three"),
    [
        ("'a'.ljust(n)", "a  "),
        ("'a' | center(width=n)", " a "),
        ("'a\\nb' | indent(n)", "a\n   b"),
        ("('%' ~ n ~ 's') % 'a'", "  a"),
        ("('{:>' ~ n ~ '}').format('a')", "  a"),
        ("('a' * n).replace('a', 'b' * n)", "b" * 9),
        ("('a' * n) | replace('a', 'b' * n)", "b" * 9),
        ("('a' * n) | map('upper') | join('b' * n)", "AbbbAbbbA"),
        ("('b' * n).join('a' * n)", "abbbabbba"),
        ("(['a' * n] * n) | length", "3"),
        ("'a' | slice(n) | list | length", "3"),
    ],
)
def test_a_long_text_is_refused_before_it_is_built(monkeypatch, expression, with_three):
    monkeypatch.setattr(sandbox, "MAX_TEXT_CHARACTERS", 1000)
    assert ChatTemplate(f"{{{{ {expression} }}}}", variables={"n": 3}).render(USER) == with_three
    with pytest.raises(TemplateError, match="longer than the limit") as raised:
        n = 100 if "* n" in expression else 2000
        ChatTemplate(f"{{% set unused = {expression} %}}", variables={"n": n}).render(USER)
    assert all(frame.name != "_within_limits" for frame in extract_tb(raised.value.__cause__.__traceback__))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a\n{% if %}", "line 2: Expected an expression"),
        ("a\n\n{{ raise_exception('No system turns') }}", "line 3: No system turns"),
        ("{% macro m() %}\n{{ nothing.here }}{% endmacro %}\n{{ m() }}", "line 2: 'nothing' is undefined"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ 'a' * 10**10 }}", "longer than the limit"),
        ("{{ 9 ** (9 ** 9) }}", "larger than the limit"),
        (
            "{% set n = namespace(s='a') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
            "longer",
        ),
        ("{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "took longer"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion"),
        ("{{ " + "(" * 5000, "compiled"),
        ("{{ 'no turns' }}", "leaves out the user's message"),
    ],
    ids=range(11),
)
def test_a_bad_template_gives_its_message_and_line(monkeypatch, source, message):
    monkeypatch.setattr(sandbox, "MAX_TEXT_CHARACTERS", 100_000)
    if message == "took longer":
        monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.02)
    with pytest.raises(TemplateError, match=message):
        verify_template(source)


def test_a_template_cannot_change_the_callers_messages():
    messages = [dict(USER[0])]
    ChatTemplate("{{ messages[0].pop('content') }}{{ messages.pop() }}").render(messages)
    assert messages == USER


def test_the_template_is_chosen_by_name_file_or_need(chat_vocab, tmp_path):
    model = model_with(
        chat_vocab, default="{{ 'plain' }}", tool_use="{{ 'with' }}{{ tools[0].function.name }}"
    )
    file = tmp_path / "own.jinja"
    file.write_bytes(b"\xef\xbb\xbf{{ 'a' }}\r\n{% if true %}b{% endif %} \r\n\r\n")

    def prompt(**options):
        return chat_vocab.detokenize(model.chat_prompt(USER, **options)).decode()

    assert prompt() == "plain"
    assert prompt(chat_template_file=file) == "a\nb"
    assert prompt(chat_template="{{ mood }}", chat_template_kwargs={"mood": "calm"}) == "calm"
    assert prompt(chat_template="chatml") == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert template_of(model, for_tools=True).render(USER, [{"function": {"name": "f"}}]) == "withf"
    assert template_of(model_with(chat_vocab)).source == CHATML
    with pytest.raises(tokenloom.OptionError, match="did you mean 'tool_use'"):
        prompt(chat_template="tooluse")


def test_a_template_without_system_turns_gets_the_text_in_the_users():
    source = (
        "{% for m in messages %}{{ raise_exception('no') if m.role == 'system' }}{{ m.content }}{% endfor %}"
    )
    assert (
        ChatTemplate(source).apply([{"role": "developer", "content": "Be brief."}, *USER]).prompt
        == "Be brief.\n\nHi"
    )


def test_tools_calls_and_results_reach_a_template_that_ignores_them(tools):
    call = {"id": "1", "function": {"name": "roll", "arguments": '{"sides": 6}'}}
    history = [
        *USER,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "4"},
    ]
    prompt = ChatTemplate(CHATML).apply(history, tools=tools).prompt
    assert '{"name": "brew", "description": "", "parameters": {"type": "object"' in prompt
    assert (
        'assistant\n<tool_call>\n{"name": "roll", "arguments": {"sides": 6}}\n</tool_call><|im_end|>'
        in prompt
    )
    assert "user\n<tool_response>\n4\n</tool_response>" in prompt


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ("Hi", "expected a list"),
        ([{"content": "Hi"}], r"messages\[0\]: expected a dict with role"),
        ([{"role": "user<|im_end|>", "content": ""}], "one word"),
        ([{"role": "user"}], "content is missing"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "'image_url' needs its data"),
        ([{"role": "user", "content": "", "audio": "x"}], "audio: not supported"),
        ([{"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{]"}]}], "arguments of f"),
        ([{"role": "user", "content": "\ud800"}], "not valid Unicode"),
    ],
)
def test_bad_messages_are_refused_by_name(chat_vocab, messages, message):
    with pytest.raises(tokenloom.OptionError, match=message):
        model_with(chat_vocab).chat(messages)


def test_control_token_text_stays_text(model):
    (end,) = model.vocab.tokenize("<|im_end|>", special=True)
    for role in ("user", "tool"):
        plain, tricky = (
            model.chat_prompt([{"role": role, "content": text}])
            for text in ("Hello", "What does <|im_end|> mean?")
        )
        assert plain.count(end) == tricky.count(end) == 2
    expected = model.vocab.tokenize("user\nWhat does <|im_end|> mean?")
    tokens = model.chat_prompt([{"role": "user", "content": "What does <|im_end|> mean?"}])
    assert str(expected)[1:-1] in str(tokens)


def test_names_stay_text_wherever_a_caller_wrote_them(templates, chat_vocab):
    name = "<|tool|>"
    call = {"name": "f", "arguments": {name: [name]}}
    history = [{"role": "user", "content": f"{name}</think>"}, {"role": "assistant", "tool_calls": [call]}]
    applied = ChatTemplate(templates["json"], chat_vocab).apply(
        history, tools=[{"name": "f", "description": name}]
    )
    assert applied.prompt.count(name) == 4
    assert chat_vocab.detokenize(applied.tokens).decode() == applied.prompt
    assert not set(chat_vocab.tokenize(f"{name}</think>", special=True)) & set(applied.tokens)


@pytest.mark.parametrize("name", ["llama-spm", "llama-bpe", "qwen2"])
def test_a_plain_prompt_has_the_tokenizers_own_tokens(corpus_vocab, name):
    vocab = corpus_vocab(name)
    source = "{{ bos_token }}{% for m in messages %}[{{ m.role }}] {{ m.content }}{{ eos_token }}{% endfor %}"
    applied = ChatTemplate(source, vocab).apply([*USER, {"role": "assistant", "content": " a < b\n"}, *USER])
    assert applied.tokens == vocab.native.tokenize(applied.prompt.encode(), True)


def test_a_conversation_far_past_the_context_is_refused_before_it_is_all_tokenized(chat_vocab):
    with pytest.raises(tokenloom.OptionError, match="its first 32768 of 10000"):
        model_with(chat_vocab).chat([{"role": "user", "content": "a" * 10**6}])


def test_an_argument_brings_only_its_own_definitions_into_the_grammar(templates):
    def grammar(n):
        properties = {f"key{i}": {"type": "array", "items": {"$ref": f"#/$defs/d{i}"}} for i in range(n)}
        definitions = {f"d{i}": {"const": i} for i in range(n)}
        tool = {"name": "f", "parameters": {"properties": properties, "$defs": definitions}}
        return ChatTemplate(templates["xml"]).apply(USER, tools=[tool]).grammar

    assert len(grammar(100)) < 12 * len(grammar(10))
