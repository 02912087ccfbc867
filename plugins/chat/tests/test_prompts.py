"""Whatever the template, all that a caller gives is in the prompt, or an error names it."""

import itertools
import json
import random
import re

import pytest

import tokenloom
from tokenloom_chat import ChatTemplate, TemplateError
from tokenloom_chat.sources import CHATML

_CALL = "<call>{{ {'name': c.function.name, 'arguments': c.function.arguments} | tojson }}</call>"
_CALLS = "{% for c in m.tool_calls or [] %}" + _CALL + "{% endfor %}"
_TOOLS = "{{ tools | tojson if tools }}"
_FIELDS = (
    "{% macro fields(s) %}{% for k, v in (s.properties or {}).items() if k != 'description' %}"
    "{{ k }}:{{ v.type }}{{ v.enum }}{{ v.description }}({{ fields(v) }}){% endfor %}{% endmacro %}"
    "{% for t in tools or [] %}{{ t.function.name }} {{ t.function.description }} "
    "{{ fields(t.function.parameters) }}{% endfor %}"
)


def small(head=_TOOLS, only="true", check="", turn="{{ m.content }}" + _CALLS):
    loop = "{% for m in messages %}" + check + "{% if " + only + " %}[{{ m.role }}]" + turn + "{% endif %}"
    return head + loop + "{% endfor %}{{ '[assistant]' if add_generation_prompt }}"


def refuses(condition):
    return "{{ raise_exception('no') if " + condition + " }}"


SMALL = {
    "chatml": CHATML,
    "whole": small(),
    "first system": small(only="m.role != 'system' or loop.first"),
    "known roles": small(only="m.role in ['system', 'user', 'assistant', 'tool']"),
    "alternating": small(
        "", check=refuses("m.role != ['user', 'assistant'][loop.index0 % 2]"), turn="{{ m.content }}"
    ),
    "no user after result": small(
        check=refuses("m.role == 'user' and not loop.first and loop.previtem.role == 'tool'")
    ),
    "first call": small(
        turn="{{ m.content }}" + _CALLS.replace("m.tool_calls or []", "(m.tool_calls or [])[:1]")
    ),
    "one call": small(check=refuses("m.tool_calls and m.tool_calls[1:]")),
    "text or calls": small(turn="{{ m.content if not m.tool_calls }}" + _CALLS),
    "own schemas": small(_FIELDS),
    "names only": small("{% for t in tools or [] %}{{ t.function.name }} {% endfor %}"),
    "xml_tools": small(
        "{% if xml_tools and '/bare' not in messages[0].content %}Use <tool_call>: "
        "{{ xml_tools }}{% endif %}",
        turn="{{ m.content }}",
    ),
}
AWKWARD = ("description", "type", "properties", "required", "items", "nullable", "name", "a-b", "größe")


def turns(*roles):
    return [{"role": role, "content": f"{role[0].upper()}{at}"} for at, role in enumerate(roles)]


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


def written(*calls):
    return "".join(f"<call>{json.dumps(each)}</call>" for each in calls)


def prompt(name, messages, **options):
    return ChatTemplate(SMALL[name]).apply(messages, **options).prompt


class Generated:
    """A conversation and its tools, with the words that the prompt must hold."""

    def __init__(self, seed):
        self.rng, self.words, self.ids = random.Random(seed), [], itertools.count()
        self.tools = [self.tool() for _ in range(self.rng.randint(0, 2))]
        roles = ["user", "assistant", "calls"] * 3 + ["system", "system", "developer", "tool", "function"]
        self.messages = [
            each for role in self.rng.choices(roles, k=self.rng.randint(1, 6)) for each in self.turns(role)
        ]
        self.odd = self.rng.random() < 0.1
        if self.odd:
            self.messages.insert(self.rng.randint(0, len(self.messages)), *self.turns("human"))

    def word(self):
        self.words.append(f"w{len(self.words)}w")
        return self.words[-1]

    def turns(self, role):
        if role != "calls":
            parts = [{"type": "text", "text": self.word()} for _ in range(self.rng.choice([0, 0, 0, 2]))]
            return [{"role": role, "content": parts or f'{self.word()} "é"\n<&> {self.word()}'}]
        calls = [
            {"id": f"call_{next(self.ids)}", **call(self.word(), **self.arguments(2))}
            for _ in range(self.rng.randint(1, 3))
        ]
        answered = self.rng.sample(calls, len(calls) - (self.rng.random() < 0.15))
        return [
            {
                "role": "assistant",
                "content": self.word() if self.rng.random() < 0.4 else None,
                "tool_calls": calls,
            },
            *({"role": "tool", "tool_call_id": each["id"], "content": self.word()} for each in answered),
        ]

    def arguments(self, depth):
        plain = {
            self.word(): self.rng.choice([0, 1.5, False, None, "", []]) for _ in range(self.rng.randint(0, 2))
        }
        texts = {key: self.word() for key in self.rng.sample(AWKWARD, self.rng.randint(0, 2))}
        nested = {self.word(): [self.arguments(depth - 1)]} if depth and self.rng.random() < 0.3 else {}
        return plain | texts | nested

    def tool(self):
        definitions = {}
        parameters = self.object(2, definitions) | ({"$defs": definitions} if definitions else {})
        return {"name": self.word(), "description": self.word(), "parameters": parameters}

    def object(self, depth, definitions):
        fields = {self.word(): self.schema(depth, definitions) for _ in range(self.rng.randint(1, 2))}
        # Such a name is in most prompts anyway, so its description stands for it.
        for key in self.rng.sample(AWKWARD, self.rng.randint(0, 1)):
            fields[key] = {"type": "string", "description": self.word()}
        return {"type": "object", "properties": fields, "required": list(fields)[:1]}

    def schema(self, depth, definitions):
        kind = self.rng.choice(
            ["plain", "enum", *(["object", "array", "ref", "ref", "union"] if depth else [])]
        )
        if kind == "plain":
            return self.rng.choice([{"type": "integer"}, {"type": ["string", "null"]}, {}, True])
        if kind == "enum":
            return {"enum": [self.word(), self.word()]}
        inner = self.object(depth - 1, definitions)
        if kind == "ref":
            reference = {"$ref": f"#/$defs/D{len(definitions)}"}
            definitions[f"D{len(definitions)}"] = inner
            if self.rng.random() < 0.3:
                inner["properties"][self.word()] = reference
            return self.rng.choice(
                [reference, {"allOf": [reference]}, {"anyOf": [reference, {"type": "null"}]}]
            )
        if kind == "union":
            return {"anyOf": [inner, self.object(0, definitions)]}
        return inner if kind == "object" else {"type": "array", "items": inner}


def faults(template, seeds):
    for seed in seeds:
        given = Generated(seed)
        try:
            text = template.apply(given.messages, tools=given.tools).prompt
        except TemplateError as error:
            if not (given.odd and re.search(r"messages\[\d+\] has the role 'human'", str(error))):
                yield seed, str(error)
        else:
            if lost := [word for word in given.words if word not in text]:
                yield seed, lost


@pytest.mark.parametrize("name", SMALL)
def test_small_templates_lose_nothing(name):
    assert list(faults(ChatTemplate(SMALL[name]), range(40))) == []


def test_public_templates_lose_nothing(corpus):
    files = sorted((corpus / "templates").glob("*.jinja"))
    chats = [file for file in files if not re.search("-tts|translategemma", file.stem)]
    assert len(chats) == 77
    found = {
        file.stem: list(faults(ChatTemplate(file.read_text(encoding="utf-8")), range(at, at + 400, 20)))
        for at, file in enumerate(chats)
    }
    assert {name: each for name, each in found.items() if each} == {}


@pytest.mark.parametrize(
    ("name", "roles", "expected"),
    [
        ("whole", "system user user system", "[system]S0[user]U1[user]U2[system]S3"),
        ("first system", "system developer user", "[system]S0\n\nD1[user]U2"),
        (
            "first system",
            "system user assistant system user",
            "[system]S0[user]U1[assistant]A2[user]S3\n\nU4",
        ),
        ("alternating", "user user", "[user]U0\n\nU1"),
        ("alternating", "assistant user", "[user]...[assistant]A0[user]U1"),
        ("whole", "human", "[human]H0"),
    ],
)
def test_turns_change_no_more_than_they_must(name, roles, expected):
    assert prompt(name, turns(*roles.split())) == f"{expected}[assistant]"


def test_a_lost_text_is_missed_even_if_its_words_stand_elsewhere():
    messages = [{"role": role, "content": "user"} for role in ("system", "user", "system", "user")]
    assert prompt("first system", messages) == "[system]user[user]user[user]user\n\nuser[assistant]"


@pytest.mark.parametrize("name", ["first call", "one call"])
def test_parallel_calls_become_turns_with_their_own_results(name):
    f, g = call("f", a=1), call("g")
    results = [{"role": "tool", "name": each, "content": each.upper()} for each in "gf"]
    assert prompt(name, [*turns("user"), {"role": "assistant", "tool_calls": [f, g]}, *results]) == (
        f"[user]U0[assistant]{written(f)}[tool]F[assistant]{written(g)}[tool]G[assistant]"
    )


def test_older_calls_keep_their_text_and_a_user_may_follow_a_result():
    f = call("f", a=1)
    older = {"role": "assistant", "content": "Wait.", "function_call": {"name": "f", "arguments": '{"a": 1}'}}
    messages = [*turns("user"), older, *turns("function", "user")]
    assert prompt("text or calls", messages) == (
        f"[user]U0[assistant]Wait.[assistant]{written(f)}[tool]F0[user]U1[assistant]"
    )
    assert prompt("no user after result", messages).endswith("[tool]F0[assistant]OK.[user]U1[assistant]")


def test_an_answer_that_mentions_thoughts_is_not_cut_there(chat_vocab):
    source = small(turn="{{ m.content.split('</think>')[-1] }}") + "{# <think> #}"

    def shown(answer):
        messages = [*turns("user"), {"role": "assistant", "content": answer}, *turns("user")]
        return ChatTemplate(source, chat_vocab).apply(messages).prompt

    assert "[assistant]Use <think> and </think> tags.[user]" in shown("Use <think> and </think> tags.")
    assert "[assistant]Yes.[user]" in shown("<think>Hm.</think>Yes.")


def test_what_has_no_place_is_named():
    with pytest.raises(TemplateError, match=r"leaves out messages\[1\], of role 'human'"):
        prompt("known roles", turns("user", "human"))
    with pytest.raises(TemplateError, match=r"leaves out messages\[0\], of role 'user'"):
        ChatTemplate("{{ messages[-1].content }}").apply(turns("user", "assistant", "user"))
    with pytest.raises(tokenloom.OptionError, match=r"messages\[0\]: only the assistant makes calls"):
        prompt("whole", [{"role": "user", "content": "", "tool_calls": [call("f")]}])


def test_a_schema_is_inlined_or_else_spelled_out():
    def listing(**parameters):
        return prompt("own schemas", turns("user"), tools=[{"name": "ship", "parameters": parameters}])

    address = {"$defs": {"Addr": {"properties": {"city": {"type": "string"}}, "x-own": {"anyOf": 3}}}}
    assert listing(properties={"to": {"$ref": "#/$defs/Addr"}}, **address).startswith(
        "ship  to:object(city:string())[user]"
    )
    assert listing(properties={"description": {"type": "string"}}, required=["description"]).startswith(
        'ship Parameters: {"properties": {"description": {"type": "string"}}'
    )


def test_a_template_keeps_its_own_tool_prompt(tools):
    own = prompt("xml_tools", turns("user", "assistant", "tool"), tools=tools[:1])
    assert own.startswith("Use <tool_call>: [{'type': 'function', 'function': {'name': 'roll'")
    assert own.endswith("}}}][user]U0[assistant]A1[tool]T2[assistant]")
    assert '{"name": "roll"' in prompt(
        "xml_tools", [{"role": "system", "content": "/bare"}, *turns("user")], tools=tools
    )

    silent = ChatTemplate(small(turn="{{ m.content }}")).apply(turns("user"), tools=tools).prompt
    assert silent.count('"roll"') == 1
    assert "[system]To call a function, write:\n<tool_call>" in silent


def test_an_ordinary_conversation_and_a_known_shape_are_rendered_once(monkeypatch, tools):
    template, fills = ChatTemplate(SMALL["first system"]), []
    template.apply(turns("user", "system"), tools=tools)
    fill = template.fill
    monkeypatch.setattr(template, "fill", lambda *given: fills.append(given) or fill(*given))
    template.apply(turns("system", "user", "assistant", "user"), tools=tools)
    template.apply([{**each, "content": "Other"} for each in turns("user", "system")], tools=tools)
    assert len(fills) == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "ibm-granite-granite-3.3-2B-Instruct",
            '<|tool_call|>[{"name": "save", "arguments": {"body": "x"}}]',
        ),
        ("LFM2-8B-A1B", '<|tool_call_start|>[save(body="x")]<|tool_call_end|>'),
        ("LFM2.5-Instruct", '<|tool_call_start|>[save(body="x")]<|tool_call_end|>'),
    ],
)
def test_models_whose_templates_write_no_calls_get_their_own_form(corpus, engine, name, text):
    source = (corpus / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
    template = ChatTemplate(source, tokenloom.Vocab.from_pieces(controls=re.findall(r"<\|\w+\|>", text)))
    parameters = {"type": "object", "properties": {"body": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "save", "description": "d", "parameters": parameters}}]
    user, _, result = turns("user", "assistant", "tool")
    applied = template.apply([user], tools=tools, tool_engine=engine)
    turn, matcher = applied.parse(text), applied.compile().matcher()
    assert [(each.name, each.arguments) for each in turn.tool_calls] == [("save", {"body": "x"})]
    assert matcher.consume_text(text, special=True) and matcher.is_accepting()
    own = template.render([user, {"role": "assistant", "content": text}, result], tools)
    assert template.apply([user, turn, result], tools=tools).prompt == own
