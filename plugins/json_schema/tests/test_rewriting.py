import json
import random

import jsonschema
import pytest
from pydantic import BaseModel

import tokenloom
from tokenloom.testing import toy_vocab
from tokenloom_json_schema.report import report
from tokenloom_json_schema.rewriting import Rewriting

VOCAB = toy_vocab()
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))


@pytest.fixture(params=["llg", "gbnf"])
def compiled(request):
    return lambda schema, **options: tokenloom.compile_grammar(
        f"{request.param}:json_schema:{json.dumps(schema)}", VOCAB, **options
    )


def accepted(grammar, values):
    return [value for value in values if grammar.accepts(json.dumps(value, ensure_ascii=False))]


def guarded(grammar):
    return [entry.pointer for entry in report(grammar.rewriting) if entry.by == "guard"]


def record(required="", **properties):
    return {"type": "object", "properties": properties, "required": required.split()}


SIZES = {"Box": record("size", size={"$ref": "#/$defs/Size"}), "Size": {"enum": ["S", "L"]}}
BY_MASK = [
    (STRING | {"pattern": r"^R\d{2}\/\w$"}, ["R07/k"], ["Rdd/k"]),
    (STRING | {"pattern": "cat"}, ["bobcats"], ["dog"]),
    (STRING | {"pattern": r"^[\w-.]{x}[^]$"}, ["-{x}\n"], ["!{x}a"]),
    (STRING | {"pattern": "^[01]+$", "minLength": 2, "maxLength": 4}, ["101"], ["1", "10101"]),
    ({"$ref": "#/$defs/Box", "$defs": SIZES}, [{"size": "S"}], [{"size": {}}]),
    ({"$ref": "#/$defs/Box", "$defs": dict(reversed(SIZES.items()))}, [{"size": "S"}], [{"size": {}}]),
    ({"enum": ["a", "b"], "not": {"const": "b"}}, ["a"], ["b"]),
    (STRING | {"not": {"enum": ["ab", "a."]}}, ["", "a", "abc", "ax"], ["ab", "a."]),
    (INTEGER | {"not": {"const": 0}}, [-1, 1], [0]),
    ({"$ref": "#/$defs/n", "maximum": 3, "$defs": {"n": INTEGER}}, [3], [4, "a"]),
    (
        {"$schema": DRAFT_7, "$ref": "#/definitions/n", "maximum": 3, "definitions": {"n": INTEGER}},
        [4],
        ["a"],
    ),
    ({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, [2], [1]),
    ({"items": [INTEGER], "additionalItems": False}, [[1]], [[1, 2], ["a"]]),
    ({"oneOf": [record("k", k={"const": 1}), record("k", k={"const": 2})]}, [{"k": 2}], [{"k": 3}]),
    ({"oneOf": [record("a", a={}), record("b", b={})]}, [{"a": 1}, {"b": 1}], [{"a": 1, "b": 1}, {}]),
    (record(a={}, b={}) | {"dependencies": {"a": ["b"]}}, [{"b": 1}, {"a": 1, "b": 1}], [{"a": 1}]),
    (
        record("k", k=STRING, v={}) | {"if": record(k={"const": "n"}), "then": record(v=INTEGER)},
        [{"k": "n", "v": 1}, {"k": "s", "v": "a"}],
        [{"k": "n", "v": "a"}],
    ),
    ({"allOf": [record(a={})], "unevaluatedProperties": False}, [{"a": 1}], [{"a": 1, "b": 1}]),
    ({"propertyNames": {"pattern": "^x"}}, [{"xa": 1}], [{"a": 1}]),
    (record(next={"$ref": "#", "required": ["v"]}, v={}), [{"next": {"v": 1}}], [{"next": {}}]),
    ({"format": "made-up"}, ["anything"], []),
]
BY_GUARD = [
    ({"type": "array", "items": {"enum": [4, 9]}, "uniqueItems": True}, "/uniqueItems", [[4, 9]], [[4, 4]]),
    (
        {"uniqueItems": True},
        "/uniqueItems",
        [[1, True, "1"]],
        [[1, 1.0], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]],
    ),
    ({"contains": {"const": 1}}, "/contains", [[2, 1]], [[2]]),
    ({"oneOf": [INTEGER, {"multipleOf": 2.5}]}, "/oneOf", [1, 2.5], [5]),
    (STRING | {"pattern": r"^(?!ab)(\w)\w\1$"}, "/pattern", ["aca"], ["aba", "acb"]),
    ({"not": {"pattern": "a"}}, "/not", ["b"], ["a"]),
    ({"format": "date"}, "/format", ["2024-02-29"], ["2023-02-29"]),
    ({"$schema": DRAFT_4, "format": "regex"}, "/format", ["a+"], ["(a"]),
    ({"propertyNames": {"maxLength": 1}}, "/propertyNames", [{"a": 1}], [{"ab": 1}]),
    ({"minProperties": 2}, "/minProperties", [{"a": 1, "b": 1}], [{"a": 1}]),
]


@pytest.mark.parametrize(("schema", "valid", "invalid"), BY_MASK)
def test_the_mask_alone_enforces(compiled, schema, valid, invalid):
    grammar = compiled(schema)
    assert accepted(grammar, valid + invalid) == valid
    assert not grammar.rewriting.loose


@pytest.mark.parametrize(("schema", "pointer", "valid", "invalid"), BY_GUARD)
def test_the_guard_enforces(compiled, schema, pointer, valid, invalid):
    grammar = compiled(schema)
    assert accepted(grammar, valid + invalid) == valid
    assert pointer in guarded(grammar)


def test_only_what_an_engine_refuses_moves_to_the_guard():
    overlapping = {"patternProperties": {"a": INTEGER, "b": {"minimum": 2}}}
    schema = record(
        n=INTEGER | {"minimum": -(2**63), "maximum": 5}, s=STRING | {"maxLength": 1}, o=overlapping
    )
    grammar = tokenloom.compile_grammar(schema, VOCAB)
    assert guarded(grammar) == ["/properties/n/minimum", "/properties/o/patternProperties"]
    values = [{"n": 1, "o": {"ab": 2}}, {"n": -(2**64)}, {"o": {"ab": 1}}, {"o": {"a": ""}}]
    assert accepted(grammar, values) == values[:1]


def test_a_keyword_that_its_draft_ignores_gives_a_warning():
    grammar = tokenloom.compile_grammar({"$schema": DRAFT_4, "const": 1}, VOCAB)
    assert grammar.warnings == ("at /const: draft 4 does not have this keyword",)


def test_a_pydantic_model_keeps_its_order_and_indentation(compiled):
    class Line(BaseModel):
        sku: str
        count: int | None

    class Order(BaseModel):
        lines: list[Line]
        gift: Line | None

    data = {"lines": [{"sku": "a", "count": 1}], "gift": {"sku": "b", "count": None}}
    assert compiled(Order.model_json_schema(), layout="indent").accepts(json.dumps(data, indent=2))


def test_an_optional_member_that_can_never_end_is_not_offered(compiled):
    schema = record(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": record("a", a={"$ref": "#/$defs/a"})}}
    assert not compiled(schema).matcher().consume_text('{"a":')


def nested(depth):
    return {"items": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("schema", "pointer", "words"),
    [
        (STRING | {"pattern": "^[q-"}, "/pattern", "bad pattern"),
        ({"patternProperties": {"(": {}}}, "/patternProperties", "bad pattern"),
        (record(a={"type": "strin"}), "/properties/a/type", "invalid schema"),
        (record(a={"required": True}), "/properties/a/required", "list of names"),
        (record(a=3), "/properties/a", "invalid schema"),
        ({"items": {"$ref": "https://schemas.invalid/a.json"}}, "/items/$ref", "never fetched"),
        ({"$ref": "#/nowhere"}, "/$ref", "points to nothing"),
        ({"allOf": [{"$ref": "#"}]}, "/allOf/0/$ref", "no base"),
        (record("a", a={"$ref": "#"}), "", "no base"),
        (record("a", a=INTEGER | {"minimum": 3, "maximum": 1}), "/properties/a", "unsatisfiable"),
        ({"allOf": [INTEGER, STRING]}, "", "unsatisfiable"),
        (STRING | {"pattern": "^abc$", "maxLength": 2}, "", "(?i)unsatisfiable"),
        ({"type": "array", "items": {"const": 1}, "minItems": 2, "uniqueItems": True}, "", "unsatisfiable"),
        (nested(200), "/items" * 6, "nested deeper"),
    ],
)
def test_bad_schemas(compiled, schema, pointer, words):
    with pytest.raises(tokenloom.GrammarError, match=words) as caught:
        compiled(schema)
    assert caught.value.pointer == pointer


def test_choices_that_multiply_are_left_to_the_guard(compiled):
    names = [f"k{index}" for index in range(30)]
    schema = record(**dict.fromkeys(names, INTEGER))
    schema["allOf"] = [
        {"anyOf": [record(**{n: {"maximum": 0}}), record(**{n: {"minimum": 2}})]} for n in names
    ]
    assert accepted(compiled(schema), [{"k0": 0, "k29": 2}, {"k0": 1}, {"k29": 1}]) == [{"k0": 0, "k29": 2}]


SCALARS = [None, True, False, 0, 1, 2, 2.5, -3, "", "a", "b", "ab"]


def random_value(choices, depth=2):
    roll = choices.random() if depth else 1
    if roll < 0.4:
        return {key: random_value(choices, depth - 1) for key in choices.sample("abc", choices.randrange(3))}
    if roll < 0.6:
        return [random_value(choices, depth - 1) for _ in range(choices.randrange(3))]
    return choices.choice(SCALARS)


def random_schema(choices, depth=3):
    def inner():
        return random_schema(choices, depth - 1)

    def some(make):
        return lambda: {key: make() for key in choices.sample("abc", choices.randint(1, 2))}

    def names():
        return choices.sample("abc", choices.randint(1, 2))

    makers = {
        "type": lambda: choices.sample(["object", "array", "string", "integer", "number", "null"], 2),
        "enum": lambda: choices.sample(SCALARS, 4),
        "required": names,
        "pattern": lambda: choices.choice(["^a", "b$", "(?!a)."]),
        "uniqueItems": lambda: True,
        "multipleOf": lambda: 2,
        "dependentRequired": some(names),
        **dict.fromkeys(
            ["minimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"],
            lambda: choices.randrange(3),
        ),
        **dict.fromkeys(["minProperties", "maxProperties"], lambda: choices.randrange(3)),
    }
    if depth and choices.random() < 0.8:
        makers = dict(choices.sample(list(makers.items()), 6)) | {
            **dict.fromkeys(["not", "if", "then", "else", "items", "contains", "propertyNames"], inner),
            **dict.fromkeys(["additionalProperties", "unevaluatedProperties", "unevaluatedItems"], inner),
            **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], lambda: [inner(), inner()]),
            **dict.fromkeys(["properties", "patternProperties", "dependentSchemas"], some(inner)),
        }
    elif choices.random() < 0.2:
        return choices.random() < 0.4
    return {key: makers[key]() for key in choices.sample(list(makers), choices.randint(1, 3))}


@pytest.mark.parametrize("seed", range(4))
def test_random_schemas_mean_the_same_after_rewriting(seed):
    choices = random.Random(seed)
    values = SCALARS + [random_value(choices) for _ in range(40)]
    for schema in (random_schema(choices) for _ in range(100)):
        valid = list(map(jsonschema.Draft202012Validator(schema).is_valid, values))
        try:
            rewriting = Rewriting(schema)
        except tokenloom.GrammarError:
            assert not any(valid), schema
            continue
        masked = map(jsonschema.Draft202012Validator(rewriting.schema).is_valid, values)
        for value, is_valid, is_masked in zip(values, valid, masked, strict=True):
            assert is_masked == is_valid or (is_masked and rewriting.loose), (schema, value)


@pytest.mark.parametrize("seed", range(2))
def test_random_schemas_accept_nothing_invalid(compiled, seed):
    choices = random.Random(seed)
    values = SCALARS + [random_value(choices) for _ in range(30)]
    for schema in (random_schema(choices) for _ in range(60)):
        valid = list(filter(jsonschema.Draft202012Validator(schema).is_valid, values))
        try:
            texts = list(map(json.dumps, accepted(compiled(schema), values)))
        except tokenloom.GrammarError:
            texts = []
        assert set(texts) <= set(map(json.dumps, valid)), schema
        # An object is also held to an order of keys.
        assert {json.dumps(value) for value in valid if "{" not in json.dumps(value)} <= set(texts), schema


def test_the_test_suite_has_no_invalid_instance_accepted(compiled, corpus):
    n_refused = 0
    for file in (corpus / "json-schema-test-suite").glob("*.json"):
        for group in json.loads(file.read_text(encoding="utf-8")):
            invalid = [test["data"] for test in group["tests"] if not test["valid"]]
            try:
                grammar = compiled(group["schema"])
            except tokenloom.GrammarError as error:
                assert "unsatisfiable" in error.reason or "never fetched" in error.reason
            else:
                assert accepted(grammar, invalid) == [], group["description"]
                n_refused += len(invalid)
    assert n_refused > 400
