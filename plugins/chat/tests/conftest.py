import importlib

import pytest

import tokenloom
from tokenloom.testing import scripted_model, writes

_TURNS = """
{%- if tools %}[tools]{{ tools | tojson }}
{% endif %}
{%- for message in messages %}[{{ message.role }}]
{% if message.reasoning_content %}<think>
{{ message.reasoning_content }}
</think>

{% endif %}{{ message.content }}
{%- for call in message.tool_calls or [] %}CALL{% endfor %}{{ eos_token }}
{% endfor %}
{%- if add_generation_prompt %}[assistant]
{% if enable_thinking %}<think>
{% endif %}{% endif %}"""

_CALLS = {
    "json": '<tool_call>\n{"name": "{{ call.function.name }}", '
    '"arguments": {{ call.function.arguments | tojson }}}\n</tool_call>',
    "tag": "<|tool|>{{ call.function.name }}<args>{{ call.function.arguments | tojson }}</args>",
    "keyed": '<calls>[{"{{ call.function.name }}": {{ call.function.arguments | tojson }}}]</calls>',
    "bare": '{"name": "{{ call.function.name }}", "parameters": {{ call.function.arguments | tojson }}}',
    "xml": "<tool_call>\n<function={{ call.function.name }}>\n"
    "{% for key, value in call.function.arguments.items() %}<parameter={{ key }}>\n"
    "{{ value if value is string else value | tojson }}\n</parameter>\n{% endfor %}</function>\n</tool_call>",
}


@pytest.fixture(scope="session")
def templates():
    """Small templates, one for each way of writing a call."""
    return {name: _TURNS.replace("CALL", call) for name, call in _CALLS.items()}


@pytest.fixture(scope="session")
def tools():
    def tool(name, required, **properties):
        parameters = {"type": "object", "properties": properties, "required": required}
        return {"type": "function", "function": {"name": name, "parameters": parameters}}

    text, whole = {"type": "string"}, {"type": "integer"}
    return [
        tool("roll", ["sides"], sides={**whole, "minimum": 2}),
        tool("save", ["body"], body=text, pin=text, n=whole, note={"type": ["string", "null"]}),
        tool("brew", ["tea"], tea={"enum": ["green", "black"]}, minutes=whole),
    ]


@pytest.fixture(scope="session")
def chat_vocab():
    return tokenloom.Vocab.from_pieces(
        ["<think>", "</think>", "the", " the", '{"', '":'], controls=["<|tool|>"]
    )


@pytest.fixture(scope="session")
def writer(templates, chat_vocab):
    """A model that answers the nth time with the nth text, or with the first of several that it may write."""

    def make(template, *answers, vocab=chat_vocab, registry=None, after="[assistant]\n"):
        scripts = [
            writes(vocab, *([each] if isinstance(each, str) else each), after=after) for each in answers
        ]

        def script(tokens):
            *turns, written = vocab.detokenize(tokens).split(after.encode())
            # Tokens 0 to 255 are the bytes.
            return scripts[min(len(turns), len(scripts)) - 1]([*after.encode(), *written])

        metadata = {"tokenizer.chat_template": templates.get(template, template)}
        return scripted_model(vocab, script, metadata=metadata, registry=registry, n_batch=4096)

    return make


@pytest.fixture(scope="session")
def registry_without():
    def make(*names):
        registry = tokenloom.Registry()
        registry.register(importlib.import_module("tokenloom.builtin.plugin"), "builtin")
        for name in ("chat", "gbnf", "llguidance", "lazy", "reasoning_budget"):
            if name not in names:
                try:
                    registry.register(importlib.import_module(f"tokenloom_{name}.plugin"), name)
                except ModuleNotFoundError:
                    pytest.skip(f"tokenloom_{name} is not installed")
        return registry

    return make


@pytest.fixture(params=["llg", "gbnf"])
def engine(request):
    pytest.importorskip({"llg": "tokenloom_llguidance", "gbnf": "tokenloom_gbnf"}[request.param])
    return request.param
