import json
import random
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, ConfigDict, Field, field_validator

import tokenloom
from tokenloom import GrammarError, compile_grammar
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import EngineSuite

VOCAB = toy_vocab()
OK = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}


class Size(BaseModel):
    width: int
    label: Literal["S", "L"] | None = None


class Box(BaseModel):
    note: str | None = None
    name: str
    sizes: list[Size] = Field(max_length=3)
    inner: "Box | None" = None


@pytest.fixture(scope="module")
def alone():
    """A registry of core and this plugin, so that no other plugin mends what these tests look for."""
    from tokenloom.builtin import plugin as core
    from tokenloom_llguidance import plugin

    registry = tokenloom.Registry()
    registry.register(core, "core")
    registry.register(plugin, "llguidance")
    return registry


class TestSchema(EngineSuite):
    grammar = OK
    valid = ('{"ok":true}', ' {\r\n\t"ok" : false\r\n}\r\n', '{\n        "ok": true\n}')
    invalid = ("{}", '{"ok":1}', '{"ok":true,"x":1}', "{" + " " * 500 + '"ok":true}')


@pytest.mark.parametrize(
    ("layout", "accepted"),
    [("line", {"line"}), ("compact", {"compact"}), ("indent", {"indent"}), ("auto", {"line", "indent"})],
)
@pytest.mark.parametrize(
    "value",
    [
        {"name": "é\n", "sizes": []},
        {"note": None, "name": "", "sizes": [{"width": 1}, {"width": -2, "label": "L", "more": 5}], "x": "y"},
    ],
)
def test_layouts_are_those_of_json_dumps(layout, accepted, value):
    styles = {"line": {}, "compact": {"separators": (",", ":")}, "indent": {"indent": 2}}
    grammar = compile_grammar(Box.model_json_schema(), VOCAB, layout=layout)
    texts = {name: json.dumps(value, ensure_ascii=False, **style) for name, style in styles.items()}
    assert {name for name, text in texts.items() if grammar.accepts(text)} == accepted


def test_indenting_keeps_the_schemas_meaning(alone):
    """Random objects with optional, required and extra keys: both layouts take the same values."""
    choices = random.Random(0)
    for _ in range(60):
        names = choices.sample(["a", "b", 'q"', "é"], choices.randint(1, 3))
        bounds = {"minItems": choices.randint(0, 1), "maxItems": choices.randint(1, 3)}
        kinds = [{"type": "integer"}, {"type": "array", "items": {"type": "integer"}, **bounds}]
        schema = {
            "type": "object",
            "properties": {name: choices.choice(kinds) for name in names},
            "required": [name for name in names if choices.random() < 0.5],
            "additionalProperties": choices.choice([False, {"type": "integer"}]),
        }
        grammar = compile_grammar(schema, VOCAB, layout="indent", registry=alone)
        for _ in range(15):
            keys = [name for name in [*names, "z"] if choices.random() < 0.7]
            value = {key: choices.choice([7, [], [1], [1, 2, 3]]) for key in keys}
            valid = jsonschema.Draft202012Validator(schema).is_valid(value)
            assert grammar.accepts(json.dumps(value, indent=2, ensure_ascii=False)) == valid, (schema, value)


@pytest.mark.parametrize("layout", ["auto", "line", "indent", "compact", "free"])
def test_random_output_is_valid_or_incomplete(layout):
    finished = 0
    for seed in range(12):
        model = scripted_model(VOCAB, random_logits(VOCAB, seed, spread=1))
        closers = {'"': 4, "}": 4, "]": 3, ",": 2}
        result = model.generate(
            ">", grammar=Box, layout=layout, seed=seed, max_tokens=300, logit_bias=closers
        )
        assert isinstance(result.value, Box) == result.complete
        finished += result.complete
    assert finished >= 6


def test_keys_and_punctuation_are_forced():
    class Note(BaseModel):
        model_config = ConfigDict(extra="forbid")
        name: str
        note: str

    model = scripted_model(VOCAB, writes(VOCAB, '{"name": "red", "note": "blue"}'))
    events = list(model.stream(">", grammar=Note, layout="line", samplers="greedy", drafter="none"))
    assert "".join(event.text for event in events if event.origin == "forced") == '{"name "note'


@pytest.mark.parametrize("grammar", [OK, f"%llguidance {{}}\nstart: %json {json.dumps(OK)}"])
@pytest.mark.parametrize("layout", ["auto", "free"])
def test_a_model_that_loves_spaces_still_finishes(grammar, layout):
    model = scripted_model(VOCAB, prefers(VOCAB, " "))
    result = model.generate(">", grammar=grammar, layout=layout, samplers="greedy", max_tokens=200)
    assert result.finish_reason == "stop"
    assert set(json.loads(result.text)) == {"ok"}


def test_blanks_around_a_value_are_accepted_but_not_offered():
    grammar = compile_grammar(OK, VOCAB)
    assert all(map(grammar.accepts, [' {"ok":true}', '{"ok":true}\n', '\n{"ok":true} \n']))
    matcher = grammar.matcher()
    tokens = VOCAB.tokenize('{"ok":true}\n')
    assert matcher.validate(tokens) == len(tokens) and all(map(matcher.consume, tokens))
    matcher.rollback(1)
    assert matcher.is_finished()


def test_values():
    model = scripted_model(VOCAB, writes(VOCAB, '{"width": 42, "label": null}'))
    assert model.generate(">", grammar=Size).value == Size(width=42)
    assert model.generate(">", grammar=Size.model_json_schema()).value == {"width": 42, "label": None}
    cut = model.generate(">", grammar=Size, max_tokens=9)
    assert (cut.finish_reason, cut.complete, cut.value) == ("length", False, None)


def test_a_validator_that_refuses_gives_the_text():
    class Even(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def even(cls, n):
            assert n % 2 == 0, "odd"
            return n

    with pytest.raises(tokenloom.InvalidValueError, match=r"/n.*odd") as caught:
        scripted_model(VOCAB, writes(VOCAB, '{"n": 3}')).generate(">", grammar=Even)
    assert caught.value.text == '{"n": 3}'


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "object", "properties": {"a": {"type": "integer"}}}, r'{"a":1,"\u0061":"x"}'),
        ({"const": 2**53 + 1}, str(2**53)),
    ],
)
def test_what_the_masks_wrongly_admit_is_not_accepted(alone, schema, text):
    assert not compile_grammar(schema, VOCAB, registry=alone).accepts(text)


def test_an_invalid_value_is_an_error_not_a_result(alone):
    model = scripted_model(VOCAB, writes(VOCAB, str(2**53)), registry=alone)
    with pytest.raises(tokenloom.GenerationError, match="breaks its schema"):
        model.generate(">", grammar={"const": 2**53 + 1})


def test_strings_take_unicode_escapes():
    assert compile_grammar({"type": "string"}, VOCAB).accepts(r'"\u00e9"')


@pytest.mark.parametrize(
    "wrap",
    ["llg:json:{}", "llg:lark:start: %json {}", 'llg:guidance:{{"grammars": [{{"json_schema": {}}}]}}'],
)
def test_a_schema_cannot_switch_its_own_constraints_off(alone, wrap):
    schema = {"type": "array", "uniqueItems": True, "x-guidance": {"lenient": True}}
    with pytest.raises(GrammarError, match="uniqueItems"):
        compile_grammar(wrap.format(json.dumps(schema)), VOCAB, registry=alone)


@pytest.mark.parametrize("layout", ["free", "auto"])
@pytest.mark.parametrize(
    ("schema", "pointer"),
    [
        ({"type": "string", "pattern": "^[q-"}, "/pattern"),
        ({"properties": {"a/b": {"type": "array", "uniqueItems": True}}}, "/properties/a~1b/uniqueItems"),
        ({"properties": {"type": {"type": "strin"}}}, "/properties/type/type"),
        ({"items": {"$ref": "#/nowhere"}}, "/items/$ref"),
        ({"$ref": "https://schemas.invalid/a.json"}, "/$ref"),
        ({"type": "integer", "minimum": 3, "maximum": 1}, "/minimum"),
        ({"$ref": "#"}, ""),
    ],
)
def test_schema_errors_have_a_pointer(alone, schema, pointer, layout):
    with pytest.raises(GrammarError) as caught:
        compile_grammar(schema, VOCAB, layout=layout, registry=alone)
    assert caught.value.pointer == pointer


def test_a_schema_that_requires_itself_is_an_error(alone):
    schema = {"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}
    model = scripted_model(VOCAB, writes(VOCAB, "{}"), registry=alone)
    with pytest.raises(GrammarError):
        model.generate(">", grammar=schema, max_tokens=30)
