"""The inputs of limits.py. A case makes its input and returns the job, so that only the job is measured."""

# The tables have one case a line.
# ruff: noqa: E501

import json
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from harness import SMALL_MODEL

import tokenloom
from tokenloom.cli.arguments import read_text
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab
from tokenloom_chat import ChatTemplate
from tokenloom_json_schema.partial import heal, partial_value

Job = Callable[[], object]
VOCAB = toy_vocab()
REAL_VOCAB = tokenloom.load_vocab(SMALL_MODEL)
USER = [{"role": "user", "content": "Hi"}]
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
_TURNS = (
    "{{ tools | tojson }}{% for m in messages %}[{{ m.role }}]{{ m.content }}"
    "{% for call in m.tool_calls or [] %}CALL{% endfor %}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
TAGGED = _TURNS.replace(
    "CALL",
    "<call><function={{ call.function.name }}>{% for key, value in call.function.arguments.items() %}"
    "<parameter={{ key }}>{{ value if value is string else value | tojson }}</parameter>{% endfor %}"
    "</function></call>",
)


def compiling(grammar: Any) -> Job:
    return lambda: tokenloom.compile_grammar(grammar, VOCAB).matcher().mask()


def gbnf_schema(schema: Any) -> Job:
    return compiling(f"gbnf:json_schema:{json.dumps(schema)}")


def matching(grammar: Any, text: str) -> Job:
    def job() -> None:
        matcher = tokenloom.compile_grammar(grammar, VOCAB).matcher()
        for token in VOCAB.tokenize(text):
            matcher.mask()
            assert matcher.consume(token)
        assert matcher.is_accepting()

    return job


def generating(prompt: Any = ">", vocab: tokenloom.Vocab = VOCAB, n_ctx: int = 4096, **options: Any) -> Job:
    model = scripted_model(vocab, prefers(vocab, "a"), n_ctx=n_ctx)
    return partial(model.generate, prompt, **{"max_tokens": 4, **options})


def writing(n: int, **options: Any) -> Job:
    model = scripted_model(VOCAB, random_logits(VOCAB, memory=3), n_ctx=2**17)

    def job() -> None:
        result = model.generate("><think>", max_tokens=n, ignore_eos=True, seed=0, temperature=2, **options)
        assert len(result.tokens) == n

    return job


def chatting(messages: Any = USER, vocab: tokenloom.Vocab = VOCAB, n_ctx: int = 2**16, **options: Any) -> Job:
    model = scripted_model(vocab, prefers(vocab, "a"), n_ctx=n_ctx)
    return partial(model.chat, messages, max_tokens=2, **options)


def rendering(source: str) -> Job:
    return lambda: ChatTemplate(source).render(USER)


def calling(tools: Any, **options: Any) -> Job:
    return lambda: ChatTemplate(TAGGED, VOCAB).apply(USER, tools=tools, **options).compile()


def reading(text: str, argument: Any = TEXT) -> Job:
    applied = ChatTemplate(TAGGED).apply(USER, tools=tool(record(1, argument)))

    def job() -> None:
        reader = applied.reader()
        for start in range(0, len(text), 4):
            reader.feed(text[start : start + 4])
        reader.close()
        assert reader.turn.complete

    return job


def tool(parameters: Any) -> list[Any]:
    return [{"name": "f", "parameters": parameters}]


def record(n: int, value: Any, *, required: bool = True) -> dict[str, Any]:
    properties = {f"key{i}": value for i in range(n)}
    names = list(properties) * required
    return {"type": "object", "properties": properties, "required": names, "additionalProperties": False}


def nested(n: int, wrap: Callable[[Any], Any], inner: Any = WHOLE) -> Any:
    return reduce(lambda inside, _: wrap(inside), range(n), inner)


def chain(n: int, link: Callable[[Any], Any]) -> dict[str, Any]:
    definitions = {f"d{i}": link({"$ref": f"#/$defs/d{i + 1}"}) for i in range(n)}
    return {"$ref": "#/$defs/d0", "$defs": {**definitions, f"d{n}": WHOLE}}


def words(n: int) -> list[str]:
    return [f"w{i * 2654435761 % 2**32:x}" for i in range(n)]


def classes(n: int) -> str:
    return "".join(f"[^{chr(0x10000 + i)}]" for i in range(n))


def warm_up() -> None:
    """Imports what the cases use, before they are forked."""
    for job in (compiling({"pattern": "a"}), gbnf_schema(TEXT), chatting(tools=tool({})), generating()):
        job()


# By name: words that the refusal must hold, and the case.
REFUSALS: dict[str, tuple[str, Callable[[], Job]]] = {
    "file size": ("limit of 64 MB", lambda: partial(read_text, "/dev/zero")),
    "grammar size": ("limit of 8 MB", lambda: compiling("#" * 2**26)),
    "GBNF nesting": ("limit of 256", lambda: compiling("root ::= " + "(" * 10**5)),
    "GBNF rules": ("250,000", lambda: compiling("".join(f'r{i} ::= "a"\n' for i in range(400_000)))),
    "GBNF repeats": ("250,000", lambda: compiling("root ::= " + '"a"? ' * 10**6)),
    "GBNF items": ("1,000,000", lambda: compiling("root ::= " + "[a-z] " * 1_100_000)),
    "GBNF empty alternatives": ("1,000,000", lambda: compiling("root ::= " + "|" * 8_000_000)),
    "GBNF class length": ("1,000,000 characters", lambda: compiling("root ::= [" + "ac" * 4_000_000 + "]")),
    "GBNF distinct classes": ("20,000 distinct", lambda: compiling("root ::= " + classes(900_000))),
    "GBNF work": ("work limit", lambda: partial(tokenloom.compile_grammar('root ::= root root root | root root | "a"', tokenloom.Vocab.from_pieces(["a" * 3000])).matcher().consume, 256)),
    "gbnf:llama: repeats": ("2000", lambda: compiling('gbnf:llama:root ::= "a"{1000000000}')),
    "gbnf:llama: all repeats": ("200000", lambda: compiling("gbnf:llama:root ::= " + '"a"{2000}' * 10**4)),
    "llg: pattern operators": ("4000", lambda: compiling("llg:regex:" + "a?" * 10**6)),
    "llg: rules": ("50000", lambda: compiling("llg:lark:" + "".join(f"r{i}: r{i + 1}\n" for i in range(400_000)))),
    "llg: references": ("50000", lambda: compiling(f"llg:lark:start: %json {json.dumps(chain(10**5, dict))}")),
    "llg: Unicode classes": ("4000", lambda: compiling("llg:regex:" + r"\pL" * 2_000_000)),
    "llg: demanded text, in a regex": ("100000", lambda: compiling("llg:regex:" + nested(20, "({}){{1000000}}".format, "a"))),
    "llg: demanded text, in Lark": ("100000", lambda: compiling('llg:lark:start: R0\nR99: "a"\n' + "".join(f"R{i}: R{i + 1} R{i + 1}\n" for i in range(99)))),
    "llg: demanded text, in a schema": ("100000", lambda: compiling({"const": "ab" * 4_000_000})),
    "llg: strings in rules": ("10000", lambda: compiling("llg:lark:start: " + "|".join(map(json.dumps, words(500_000))))),
    "llg: Lark parts": ("500000", lambda: compiling("llg:lark:start: " + '"a" ' * 2_000_000)),
    "GBNF schema rules": ("250,000", lambda: gbnf_schema({"type": "object", "required": ["ab" * 2**21]})),
    "schema key patterns": ("256", lambda: compiling({**record(3000, WHOLE), "patternProperties": dict.fromkeys(words(3000), WHOLE)})),
    "schema nesting": ("limit of 120", lambda: compiling(nested(400, lambda s: {"items": s}))),
    "JSON nesting": ("nested too deeply", lambda: compiling("llg:json:" + "[" * 10**6)),
    "schema references in a row": ("limit of 120", lambda: compiling(chain(10**4, dict))),
    "subschemas": ("subschemas", lambda: compiling({"anyOf": [{}] * 10**6})),
    "schema pattern length": ("100000", lambda: compiling({"pattern": "a" * 10**6})),
    "chain length": ("1048576", lambda: generating(samplers="top_k:1," * 10**6)),
    "chain stages": ("256", lambda: generating(samplers="top_k:1," * 10**5)),
    "chain stages, as a list": ("256", lambda: generating(samplers=["top_k:1"] * 10**5)),
    "prompt, as text": ("too long", lambda: generating("a" * 2**26, REAL_VOCAB)),
    "prompt, as tokens": ("too long", lambda: generating([1] * 2**24)),
    "prompt, as a chat": ("too long", lambda: chatting([{"role": "user", "content": "a" * 2**24}], REAL_VOCAB, 4096)),
    "context size": ("16777216", lambda: partial(tokenloom.load, SMALL_MODEL, n_ctx=2**40)),
    "rewinds": ("10000 rewinds", lambda: generating(n_ctx=2**16, grammar='root ::= ("x" [ab] "!"){20000}', max_tokens=-1, ban_phrases="xa!", drafter="none")),
    "the guard's rewinds": ("cannot meet", lambda: generating(grammar={"type": "string", "pattern": "^(?=b)[0-9]{9}$"}, max_tokens=99)),
    "stop strings": ("256", lambda: generating(stop=words(10**5))),
    "logprobs": ("1000", lambda: generating(logprobs=10**9)),
    "DRY breakers": ("64", lambda: generating(samplers=f"dry:breakers={json.dumps(words(10**4))}")),
    "banned phrases": ("20000", lambda: generating(ban_phrases=words(10**6))),
    "banned phrase length": ("200", lambda: generating(ban_phrases="a" * 2**24)),
    "triggers": ("1024", lambda: generating(grammar='root ::= "a"', grammar_triggers=words(10**5))),
    "trigger length": ("256", lambda: generating(grammar='root ::= "a"', grammar_triggers="a" * 2**24)),
    "trigger patterns": ("32", lambda: generating(grammar="root ::= .*", grammar_trigger_patterns=words(10**5))),
    "trigger pattern length": ("4096", lambda: generating(grammar="root ::= .*", grammar_trigger_patterns="a" * 2**24)),
    "reasoning marker": ("256", lambda: generating(reasoning_end="a" * 2**15)),
    "reasoning message": ("65536", lambda: generating(reasoning_budget_message="a" * 2**24)),
    "labels": ("10000", lambda: partial(scripted_model(VOCAB, prefers(VOCAB)).score, ">", words(10**6))),
    "tools": ("1024", lambda: chatting(tools=[{"name": name} for name in words(10**5)])),
    "tool name": ("128", lambda: chatting(tools=[{"name": "a" * 2**24}])),
    "retries": ("100", lambda: chatting(retries=10**9)),
    "tool schema size": ("8 MB", lambda: chatting(tools=tool({"description": "a" * 2**24}))),
    "template size": ("1048576", lambda: rendering("{{ 1 }}" * 10**6)),
    "template nesting": ("compiled", lambda: rendering("{{ " + "(" * 10**5)),
    "template text": ("67108864", lambda: rendering("{{ 'a' * 10**12 }}")),
    "template text, by padding": ("67108864", lambda: rendering("{{ 'a'.ljust(10**11) }}")),
    "template text, by a format": ("67108864", lambda: rendering("{{ '%99999999999s' % 'a' }}")),
    "template text, by replacing": ("67108864", lambda: rendering("{% set a = 'a' * 10**6 %}{{ a | replace('a', a) }}")),
    "template text, by joining": ("67108864", lambda: rendering("{% set a = 'a' * 10**6 %}{{ a | join(a) }}")),
    "template text, by shared lists": ("67108864", lambda: rendering("{{ [['a' * 10**6] * 10**3] * 10**3 }}")),
    "template number": ("65536", lambda: rendering("{{ 9 ** (9 ** 9) }}")),
    "template time": ("5 seconds", lambda: rendering("{% for a in range(99999) %}" * 3 + "{% endfor %}" * 3)),
    "partial JSON nesting": ("limit of 200", lambda: partial(partial_value, "[" * 10**7)),
    "tool call nesting": ("limit of 200", lambda: reading("<call><function=f><parameter=key0>" + "[" * 10**6, {"type": "array"})),
}  # fmt: skip

# Each must end, with a result or a refusal.
EXTREMES: dict[str, Callable[[], Job]] = {
    "GBNF: 8 MB literal": lambda: compiling('root ::= "' + "a" * 8_000_000 + '"'),
    "GBNF: nested bounds": lambda: compiling("root ::= " + nested(200, "({}){{1000000}}".format, '"a"?')),
    "GBNF: rules that double": lambda: compiling("root ::= r0\nr99 ::= \"a\"\n" + "".join(f"r{i} ::= r{i + 1} r{i + 1}\n" for i in range(99))),
    "llg: regex of 500,000 words": lambda: compiling("llg:regex:" + "|".join(words(500_000))),
    "llg: Lark bounds": lambda: compiling('llg:lark:start: a{0,2000000000}\na: "a" "b"'),
    "llg: 10,000 strings in a rule": lambda: compiling("llg:lark:start: " + "|".join(map(json.dumps, words(10_000)))),
    **{
        f"{engine} schema: {name}": partial(lambda use, make: use(make()), use, make)
        for engine, use in {"llg": compiling, "GBNF": gbnf_schema}.items()
        for name, make in {
            "500,000 values": lambda: {"enum": words(500_000)},
            "20,000 optional keys": lambda: record(20_000, WHOLE, required=False),
            "many long constants": lambda: {"type": "array", "minItems": 10**6, "items": {"const": "ab" * 40_000}},
            "huge counts": lambda: {"minItems": 10**18, "minLength": 10**18, "minProperties": 10**18},
            "huge numbers": lambda: {"minimum": -(10**4000), "maximum": 1e308, "multipleOf": 1e-300},
            "unions that multiply": lambda: {"allOf": [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(2000)]},
            "references that double": lambda: chain(25, lambda ref: {"allOf": [ref, {"not": {"not": ref}}]}),
            "256 key patterns": lambda: {**record(300, WHOLE), "patternProperties": dict.fromkeys(words(256), WHOLE)},
            "3,000 hard patterns": lambda: {"anyOf": [{"type": "string", "pattern": f"{word}a.{{20}}b", "maxLength": 99} for word in words(3000)]},
            "a deep constant": lambda: {"const": nested(900, lambda value: [value])},
        }.items()
    },
    "tool: unions that multiply": lambda: calling(tool(record(1, {"allOf": [{"anyOf": [{"minimum": i}, {"maximum": i}]} for i in range(40)]}))),
    "tool: 5,000 references": lambda: calling(tool({**record(5000, {"type": "array", "items": {"$ref": "#/$defs/a"}}), "$defs": {"a": WHOLE}})),
    "field list: references that fan out": lambda: chatting(grammar=chain(8, lambda ref: {"anyOf": [ref] * 200}), describe_fields=True),
    "stop string of 16 MB": lambda: generating(stop="a" * 2**24),
    "logit bias of 1,000,000 entries": lambda: generating(logit_bias=[(1, 1)] * 10**6),
    "100,000 messages": lambda: chatting(USER * 10**5),
}  # fmt: skip

ITEMS = {"type": "array", "items": WHOLE}
# By name: a large usual size, and the case.
GROWTH: dict[str, tuple[int, Callable[[int], Job]]] = {
    "compile GBNF of n rules": (2000, lambda n: compiling(f'root ::= r0\nr{n} ::= "b"\n' + "".join(f'r{i} ::= [a-z]+ "," r{i + 1}\n' for i in range(n)))),
    "compile GBNF of n words": (5000, lambda n: compiling("root ::= " + " | ".join(map(json.dumps, words(n))))),
    "compile Lark of n rules": (1000, lambda n: compiling(f'llg:lark:start: r0\nr{n}: "b"\n' + "".join(f'r{i}: "a" r{i + 1}\n' for i in range(n)))),
    "compile n values, llg": (2000, lambda n: compiling({"enum": words(n)})),
    "compile n values, GBNF": (2000, lambda n: gbnf_schema({"enum": words(n)})),
    "compile n keys, llg": (300, lambda n: compiling(record(n, {**TEXT, "format": "date"}))),
    "compile n keys, GBNF": (300, lambda n: gbnf_schema(record(n, {**TEXT, "format": "date"}))),
    "compile n optional keys, llg": (200, lambda n: compiling(record(n, TEXT, required=False))),
    "compile n optional keys, GBNF": (200, lambda n: gbnf_schema(record(n, TEXT, required=False))),
    "compile n tools, llg": (50, lambda n: calling([{"name": name, "parameters": record(4, WHOLE)} for name in words(n)])),
    "compile n tools, GBNF": (50, lambda n: calling([{"name": name, "parameters": record(4, WHOLE)} for name in words(n)], tool_engine="gbnf")),
    "match n items, llg": (1000, lambda n: matching(ITEMS, json.dumps(list(range(n))))),
    "match n items, GBNF": (1000, lambda n: matching(f"gbnf:json:{json.dumps(ITEMS)}", json.dumps(list(range(n))))),
    "match n items, guarded": (300, lambda n: matching({**ITEMS, "uniqueItems": True}, json.dumps(list(range(n))))),
    "write n tokens": (1000, writing),
    "write n tokens, with penalties and DRY": (1000, partial(writing, samplers="penalties:1.1,dry:0.8")),
    "write n tokens, with a grammar": (1000, partial(writing, grammar="root ::= [a-z ]*")),
    "write n tokens before a trigger": (1000, partial(writing, grammar='root ::= "@@@@"', grammar_triggers="@@@@")),
    "write n tokens of thoughts": (1000, partial(writing, reasoning_budget=-1, reasoning_reserve=0)),
    "ban n phrases": (1000, lambda n: generating(ban_phrases=words(n))),
    "read a prompt of n words": (5000, lambda n: generating("one two " * (n // 2), REAL_VOCAB, 2**17)),
    "render n messages": (500, lambda n: chatting(USER * n, n_ctx=2**19)),
    "read a reply of n characters": (20_000, lambda n: reading("a <cal " * (n // 7))),
    "read an argument of n characters": (20_000, lambda n: reading(f"<call><function=f><parameter=key0>{'a </p' * (n // 5)}</parameter></function></call>")),
    "heal n items of JSON": (10_000, lambda n: partial(heal, json.dumps(words(n))[:-3])),
}  # fmt: skip
