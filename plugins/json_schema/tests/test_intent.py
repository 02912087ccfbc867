import json

import jsonschema
import pytest

import tokenloom
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab, writes

VOCAB = toy_vocab()
DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}
A, B = ({"type": "object", "properties": {name: DIGIT}} for name in "ab")


@pytest.fixture(params=["llg", "gbnf"])
def grammar(request):
    return lambda schema: f"{request.param}:json_schema:{json.dumps(schema)}"


def written(grammar, *texts, **options):
    model = scripted_model(VOCAB, writes(VOCAB, *texts))
    return model.generate(">", grammar=grammar, samplers="greedy", max_tokens=60, **options).text


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (A, {"a": 1}, {"z": 1}),
        (A | {"required": ["a"]}, {"a": 1}, {"a": 1, "z": 1}),
        ({"properties": {"a": DIGIT}}, {"a": 1}, "a"),
        ({"type": "array", "items": A}, [{"a": 1}], [{"z": 1}]),
        ({"allOf": [A, B]}, {"a": 1, "b": 2}, {"a": 1, "z": 2}),
        (A | {"$ref": "#/$defs/b", "$defs": {"b": B}}, {"a": 1, "b": 2}, {"z": 2}),
        ({"anyOf": [A, B, {"type": "string"}]}, "b", {"a": 1, "b": 2}),
        (A | {"required": ["c"]}, {"a": 1, "c": []}, {"c": 1, "z": 1}),
        (A | {"dependentRequired": {"a": ["c"]}}, {"a": 1, "c": 2}, {"z": 1}),
        (A | {"if": {"required": ["a"]}, "then": B}, {"a": 1, "b": 2}, {"a": 1, "z": 2}),
        (A | {"minProperties": 1}, {"a": 1}, {"z": 1}),
    ],
)
def test_only_named_keys_are_written_and_any_is_matched(grammar, schema, good, bad):
    assert written(grammar(schema), json.dumps(good)) == json.dumps(good)
    assert written(grammar(schema), json.dumps(bad)) != json.dumps(bad)
    assert tokenloom.compile_grammar(grammar(schema), VOCAB).accepts(json.dumps(bad))
    model = scripted_model(VOCAB, random_logits(VOCAB))
    result = model.generate(">", grammar=grammar(schema), seed=1, max_tokens=60, close_json=True)
    jsonschema.validate(result.value, schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {"type": "object", "properties": {}},
        A | {"additionalProperties": True},
        A | {"additionalProperties": DIGIT},
        A | {"unevaluatedProperties": DIGIT},
        A | {"patternProperties": {"^z": DIGIT}},
        A | {"propertyNames": {"maxLength": 1}},
        A | {"minProperties": 2},
        {"allOf": [A, {"additionalProperties": DIGIT}]},
    ],
)
def test_a_schema_may_ask_for_more_keys(grammar, schema):
    assert written(grammar(schema), '{"a": 1, "z": 2}') == '{"a": 1, "z": 2}'


@pytest.mark.parametrize(
    "wrapper",
    [
        {"name": "x", "strict": True, "schema": A},
        {"type": "json_schema", "name": "x", "schema": A},
        {"type": "json_schema", "json_schema": {"name": "x", "description": "y", "schema": A}},
    ],
)
def test_openais_wrapper_is_unwrapped(grammar, wrapper):
    assert written(grammar(wrapper), '{"a": "x"}', '{"a": 1}') == '{"a": 1}'
    assert not tokenloom.compile_grammar(grammar(wrapper), VOCAB).accepts('{"a": "x"}')


@pytest.mark.parametrize(
    ("schema", "words", "pointer"),
    [
        ({"vendor": "string", "title": "string"}, "constrains nothing, since 'vendor'", ""),
        ({"type": "object", "Properties": {"a": DIGIT}}, "mean 'properties'", "/Properties"),
        ({"items": {"type": "string", "maxLenght": 3}}, "mean 'maxLength'", "/items/maxLenght"),
        ({"properties": {"a": {"min_items": 3}}}, "mean 'minItems'", "/properties/a/min_items"),
        ({"type": "object", "city": {"type": "string"}}, "'city' looks like a field", "/city"),
        ({"items": {"type": "object", "n": {"type": "integer"}}}, "outside .properties.", "/items/n"),
        (A | {"require": ["a"]}, "mean 'required'", "/require"),
        ({"anyOf": [{"tpye": "string"}]}, "mean 'type'", "/anyOf/0/tpye"),
    ],
)
def test_a_mistake_is_named_when_generating(grammar, schema, words, pointer):
    with pytest.raises(tokenloom.GrammarError, match=words) as caught:
        written(grammar(schema), "1")
    assert caught.value.pointer == pointer
    assert tokenloom.compile_grammar(grammar(schema), VOCAB).accepts("{}")


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"title": "Anything", "$comment": "at all", "x-owner": "me"},
        {"properties": {"Items": DIGIT, "maxLenght": DIGIT}},
        A | {"example": {"Type": "string"}, "x-pattern": "a", "note": {}, "Type": "AWS::Bucket"},
    ],
)
def test_names_and_annotations_are_no_mistakes(grammar, schema):
    assert written(grammar(schema), "{}") == "{}"


@pytest.mark.parametrize("part", [DIGIT, {"enum": [1]}, {"allOf": [DIGIT]}, {"$ref": "#/$defs/digit"}])
def test_nullable_allows_null(grammar, part):
    for nullable in (True, False):
        schema = {"type": "array", "items": part | {"nullable": nullable}, "$defs": {"digit": DIGIT}}
        assert (written(grammar(schema), "[1, null]") == "[1, null]") == nullable


@pytest.mark.parametrize("day", ["2031-02-28", "2031-02-27"])
def test_the_guard_goes_back_as_little_as_it_can(grammar, day):
    assert written(grammar({"type": "string", "format": "date"}), '"2031-02-29"', f'"{day}"') == f'"{day}"'


@pytest.mark.parametrize("pattern", [r"^\s$", r"^[\sa]$", r"^[^\S]$", r"^\S$", r"^[\Sa]$", r"^[^\s]$"])
@pytest.mark.parametrize(("character", "is_blank"), [("\ufeff", True), ("\x85", False), ("😀", False)])
def test_blanks_are_ecmas(grammar, pattern, character, is_blank):
    text = json.dumps(character, ensure_ascii=False)
    compiled = tokenloom.compile_grammar(grammar({"type": "string", "pattern": pattern}), VOCAB)
    assert compiled.accepts(text) == (is_blank == (pattern in (r"^\s$", r"^[\sa]$", r"^[^\S]$")))


def test_thoughts_leave_room_for_the_shortest_value(grammar):
    pytest.importorskip("tokenloom_reasoning_budget")
    names = ["title", "author", "summary", "verdict"]
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    model = scripted_model(VOCAB, prefers(VOCAB, "a"))
    options = {"reasoning_prefilled": True, "close_json": True, "samplers": "greedy", "max_tokens": 96}
    result = model.generate("<think>", grammar=grammar(schema), **options)
    assert (list(result.value), result.channels["reasoning"][:3]) == (names, "aaa")


def test_keywords_that_their_draft_ignores_are_logged_once_when_generating(grammar, caplog):
    members = {name: DIGIT | {"const": 1} for name in "abcdefg"}
    schema = {"$schema": "http://json-schema.org/draft-04/schema#", "type": "object", "properties": members}
    model = scripted_model(VOCAB, writes(VOCAB, '{"a": 7}'))
    warnings = tokenloom.compile_grammar(grammar(schema), VOCAB, registry=model.registry).warnings
    assert len(warnings) == 6 and not caplog.messages
    for _ in range(2):
        assert model.generate(">", grammar=grammar(schema), samplers="greedy").value == {"a": 7}
    (message,) = caplog.messages
    assert "at /properties/a/const: draft 4 does not have this keyword" in message
    assert "and 2 more" in message
