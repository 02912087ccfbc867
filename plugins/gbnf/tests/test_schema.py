import json
import random
import re
from decimal import Decimal
from itertools import product

import jsonschema_rs
import pytest

import tokenloom
import tokenloom_native
from tokenloom_gbnf.schema import json_schema_to_gbnf
from tokenloom_gbnf.schema.formats import PATTERNS

VOCAB = tokenloom.Vocab.from_pieces()


def compiled(schema, layout="free"):
    text = json_schema_to_gbnf(schema, layout=layout)
    # This is llama.cpp's own parser, on the text as it is printed.
    tokenloom_native.LlamaGrammar.parse(VOCAB.native, text, "root")
    return tokenloom.compile_grammar(text, VOCAB)


def accepted(schema, values):
    grammar = compiled(schema)
    return [value for value in values if grammar.accepts(json.dumps(value, ensure_ascii=False))]


def text(pattern, **more):
    return {"type": "string", "pattern": pattern, **more}


def record(required="", **properties):
    return {"type": "object", "properties": properties, "required": required.split()}


INTEGER = {"type": "integer"}
SIZES = {"Box": record("size", size={"$ref": "#/$defs/Size"}), "Size": {"enum": ["S", "L"]}}
CASES = [
    (text(r"^R\d{2}\/\w$"), ["R07/k"], ["Rdd/k"]),
    (text("cat"), ["bobcats", 'a\n"cat'], ["ca t"]),
    (text("^[01]+$", minLength=2, maxLength=4), ["101"], ["1", "10101"]),
    (text(r"^\w+@\w+$", maxLength=4), ["a@bc"], ["ab@cd", "abc"]),
    (text(r"^\p{Lu}[\w-.]$"), ["É-"], ["é-"]),
    (text('^["\\\\]$'), ['"', "\\"], ["a"]),
    ({"type": "string", "maxLength": 2}, ["🦊é", "\n\n"], ["abc"]),
    (
        {"type": "string", "minLength": 1001, "maxLength": 2500},
        ["a" * 1001, "a" * 2500],
        ["a" * 1000, "a" * 2501],
    ),
    ({"$ref": "#/$defs/Box", "$defs": SIZES}, [{"size": "S"}], [{"size": {}}]),
    ({"$ref": "#/$defs/Box", "$defs": dict(reversed(SIZES.items()))}, [{"size": "S"}], [{"size": {}}]),
    (record(next={"$ref": "#"}), [{}, {"next": {"next": {}}}], [{"next": {"next": 1}}]),
    (
        record("b", a=INTEGER, b=INTEGER),
        [{"b": 1}, {"a": 1, "b": 2, "ab": []}],
        [{"a": 1}, {"b": 1, "a": ""}],
    ),
    (record(a=False), [{"b": 1}], [{"a": 1}]),
    ({"allOf": [record("a", a=INTEGER), record(a={"minimum": 3})]}, [{"a": 3}], [{"a": 2}, {}]),
    ({"oneOf": [record("k", k={"const": 1}), record("k", k={"const": 2})]}, [{"k": 2}], [{"k": 3}]),
    (
        {"patternProperties": {"a": INTEGER, "b": {"minimum": 2}}},
        [{"ab": 2, "b": ""}],
        [{"ab": 1}, {"a": ""}],
    ),
    (
        {"prefixItems": [INTEGER, {"const": "x"}], "items": False, "minItems": 1},
        [[1], [1, "x"]],
        [[], [1, "x", 1]],
    ),
    ({"items": INTEGER, "minItems": 2, "maxItems": 3}, [[1, 2], [1, 2, 3]], [[1], [1, 2, 3, 4]]),
    (
        {"enum": ['"\n] root ::= x', {"a": [1]}, 2.0, 7], "maximum": 5},
        ['"\n] root ::= x', {"a": [1]}, 2],
        [7],
    ),
    ({"format": "date"}, ["2024-02-29", "2000-02-29"], ["2023-02-29", "1900-02-29", "2024-04-31"]),
    ({"format": "made-up"}, ["anything"], []),
]


@pytest.mark.parametrize(("schema", "valid", "invalid"), CASES)
def test_language(schema, valid, invalid):
    assert accepted(schema, valid + invalid) == valid


def test_a_declared_key_cannot_come_back_in_another_spelling():
    assert not compiled(record(a=INTEGER)).accepts(r'{"a": 1, "\u0061": "x"}')


@pytest.mark.parametrize(
    "pattern",
    ["^(a*)*b$", "(^a|b)c", "^a|b$", "a?$", "^(ab?){2,3}$", "^(a|$)b?", "^$", "", "^[^a]b*", "(a|^)+c"],
)
def test_patterns_agree_with_a_regex_engine(pattern):
    words = ["".join(letters) for length in range(5) for letters in product("abc", repeat=length)]
    assert accepted(text(pattern), words) == [word for word in words if re.search(pattern, word)]


@pytest.mark.parametrize("seed", range(12))
def test_numbers_agree_with_arithmetic(seed):
    choices = random.Random(seed)
    low, high = sorted(choices.sample([-120, -10.5, -1, -0.05, 0, 0.25, 1, 9.99, 10, 105], 2))
    step = choices.choice([0.01, 0.01, 0.05, 0.25])
    grammar = compiled({"type": "number", "exclusiveMinimum": low, "maximum": high, "multipleOf": step})
    low, high, step = (Decimal(str(number)) for number in (low, high, step))
    near = [
        edge + Decimal(offset) for edge in (low, high, 0) for offset in ("0", ".01", "-.01", ".001", "-1")
    ]
    for number in [*near, *(Decimal(choices.randrange(-2600, 2600)) / 20 for _ in range(60))]:
        assert grammar.accepts(f"{number:f}") == (low < number <= high and number % step == 0), number


@pytest.mark.parametrize(
    ("least", "most", "closed"), list(product([0, 1, 2], [None, 0, 1, 2, 3], [True, False]))
)
def test_property_counts(least, most, closed):
    if most is not None and most < max(least, 1):
        return
    schema = record("b", a={}, b={}, c={}) | {"minProperties": least, "additionalProperties": not closed}
    schema |= {} if most is None else {"maxProperties": most}
    objects = [dict.fromkeys("".join(keys), 0) for keys in product(*(("", key) for key in "abcxy"))]
    assert accepted(schema, objects) == [each for each in objects if jsonschema_rs.is_valid(schema, each)]


@pytest.mark.parametrize("name", PATTERNS)
def test_formats_admit_only_valid_strings(name):
    schema = {"type": "string", "format": name}
    grammar, choices = compiled(schema, "line"), random.Random(0)
    for _ in range(12):
        matcher = grammar.matcher()
        while not matcher.is_accepting():
            allowed = [token for token in tokenloom.tokens_in(matcher.mask()).tolist() if token < 128]
            marks = [token for token in allowed if chr(token) in '"@:.']
            assert matcher.consume(choices.choice(marks if marks and choices.random() < 0.15 else allowed))
        jsonschema_rs.validate(schema, json.loads(bytes(matcher.tokens)), validate_formats=True)


def test_a_number_cannot_round_to_an_excluded_bound():
    grammar = compiled({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})
    texts = ["0.999999999", "0.000000001", "0." + "9" * 20, "0." + "0" * 400 + "1"]
    assert list(filter(grammar.accepts, texts)) == texts[:2]


def test_llama_cpp_takes_many_optional_properties():
    schema = record(**{f"key{index}": INTEGER for index in range(600)})
    assert accepted(schema, [{"key599": 1}, {"key599": ""}]) == [{"key599": 1}]


def test_layouts():
    schema = record("a b", a={"type": "array", "items": INTEGER}, b=record(c=INTEGER))
    data = {"a": [1, 2], "b": {"c": 3}}
    texts = {
        "line": json.dumps(data),
        "compact": json.dumps(data, separators=(",", ":")),
        "indent": json.dumps(data, indent=2),
    }
    for layout, written in texts.items():
        assert list(filter(compiled(schema, layout).accepts, texts.values())) == [written]
    assert all(map(compiled(schema).accepts, texts.values()))
    assert not compiled(schema).accepts(" " * 100 + texts["line"])


@pytest.mark.parametrize(
    ("schema", "pointer", "words"),
    [
        (text("^[q-"), "/pattern", "bad pattern"),
        (text("(?=a)"), "/pattern", "cannot enforce"),
        (record(a={"uniqueItems": True}), "/properties/a/uniqueItems", "cannot enforce"),
        ({"oneOf": [INTEGER, {"minimum": 1}]}, "/oneOf", "overlap"),
        ({"type": "strnig"}, "/type", "invalid schema"),
        ({"$ref": "https://example.invalid/a"}, "/$ref", "never fetched"),
        ({"$ref": "#"}, "/$ref", "leads back"),
        (record("a", a={"$ref": "#"}), "", "no base"),
        (
            record("a", a={"type": "integer", "minimum": 0.2, "maximum": 0.8}),
            "/properties/a",
            "unsatisfiable",
        ),
        ({"description": "a" * 2**23}, "", "8 MB"),
    ],
)
def test_errors_have_pointers(schema, pointer, words):
    with pytest.raises(tokenloom.GrammarError, match=words) as caught:
        json_schema_to_gbnf(schema)
    assert caught.value.pointer == pointer


def test_malformed_json_has_a_line():
    with pytest.raises(tokenloom.GrammarError, match="malformed JSON") as caught:
        json_schema_to_gbnf('{\n"type": }')
    assert (caught.value.line, caught.value.pointer) == (2, None)
