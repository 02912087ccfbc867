import importlib
import json
import random
import string
from itertools import permutations, product

import jsonschema
import pytest

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab, writes

VOCAB = toy_vocab()
DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}


def record(required="", **properties):
    members = {"properties": properties, "required": required.split()}
    return {"type": "object", **members, "additionalProperties": False}


READ = record("path", path={"enum": ["x"]}, start=DIGIT, stop=DIGIT)
UNION = {
    "oneOf": [record("op a", op={"const": 1}, a=DIGIT, b=DIGIT), record("op c", op={"const": 2}, c=READ)]
}
TREE = record("n", n=DIGIT, left={"$ref": "#"})
COUNTED = record("c", a=DIGIT, b=DIGIT, c=DIGIT) | {"minProperties": 2, "maxProperties": 2}
PATTERNED = record("name", name=DIGIT, x1={"const": 1}) | {"patternProperties": {"^x[0-9]$": DIGIT}}
SILENT = {"type": "object", "properties": {"name": DIGIT, "note": DIGIT}, "required": ["name"]}


@pytest.fixture(params=["llg", "gbnf"])
def compiled(request):
    return lambda schema, **style: tokenloom.compile_grammar(
        f"{request.param}:json_schema:{json.dumps(schema)}", VOCAB, **style
    )


@pytest.mark.parametrize("indent", [None, 2])
def test_every_order_is_taken(compiled, indent):
    grammar = compiled(READ, layout="auto", key_order="auto")
    for members in permutations([("path", "x"), ("start", 1), ("stop", 2)]):
        assert grammar.accepts(json.dumps(dict(members), indent=indent))


@pytest.mark.parametrize(
    ("schema", "layout", "good", "bad"),
    [
        (READ, "line", '{"start": 1, "st', "a"),
        (READ, "line", '{"start": 1', "}"),
        (READ, "line", "{", "}"),
        (READ, "indent", '{\n  "start": 1', "\n"),
        (READ, "free", '{"stop": 1, "start": 1, "', "s"),
        (READ, "free", '{"stop": 1, "start": 1, "path": "x" ', ","),
        (READ | {"additionalProperties": True}, "line", '{"stop": 1, "stop', '"'),
        (UNION, "line", '{"op": 2, "c": {"stop": 1', "}"),
        (UNION, "line", '{"b": 1, "op": 1', "}"),
        (TREE, "line", '{"left": {"left": {"n": 1}', "}"),
        (COUNTED, "line", '{"a": 1, "', "b"),
        (COUNTED, "line", '{"c": 1', "}"),
        (PATTERNED, "line", '{"name": 1, "', "n"),
    ],
)
def test_the_first_byte_with_no_way_on_is_refused(compiled, schema, layout, good, bad):
    matcher = compiled(schema, layout=layout).matcher()
    assert all(map(matcher.consume, good.encode()))
    assert not tokenloom.allows(matcher.mask(), ord(bad)) and not matcher.consume(ord(bad))


@pytest.mark.parametrize(("order", "taken"), [("schema", []), ("auto", ["a"]), ("any", ["a", "a b"])])
def test_auto_keeps_the_order_where_every_key_is_required(compiled, order, taken):
    grammars = {need: compiled(record(need, a=DIGIT, b=DIGIT), key_order=order) for need in ("a", "a b")}
    assert [need for need, grammar in grammars.items() if grammar.accepts('{"b": 1, "a": 2}')] == taken


@pytest.mark.parametrize(
    ("schema", "order", "keys", "is_taken"),
    [
        (SILENT, "auto", "a b note name c d e", True),
        (SILENT, "auto", "a b c name", False),
        (SILENT, "any", "a b c name", True),
        (SILENT | {"required": []}, "auto", "a b c name", True),
        (SILENT | {"additionalProperties": True}, "auto", "a b c name", True),
        (SILENT | {"additionalProperties": DIGIT}, "auto", "a b c name", True),
        (SILENT | {"patternProperties": {"^[a-c]$": DIGIT}}, "auto", "a b c name", True),
        ({"anyOf": [SILENT, SILENT | {"required": ["c"]}]}, "auto", "a b c d", True),
        ({"anyOf": [SILENT, SILENT | {"required": ["c"]}]}, "auto", "a b d c", False),
    ],
)
def test_under_auto_a_third_undeclared_key_waits_for_the_required(compiled, schema, order, keys, is_taken):
    text = json.dumps(dict.fromkeys(keys.split(), 1))
    assert compiled(schema, key_order=order).accepts(text) == is_taken


@pytest.mark.parametrize(("start", "allowed"), [("", {"n", "na", "nam", "no", "not"}), ("name", {'"', '":'})])
@pytest.mark.parametrize("engine", ["llg", "gbnf"])
def test_a_large_vocabulary_is_masked_down_to_the_declared_keys(engine, start, allowed):
    words = ["".join(letters) for size in (2, 3) for letters in product(string.ascii_lowercase, repeat=size)]
    vocab = tokenloom.Vocab.from_pieces([*words, '":'])
    grammar = tokenloom.compile_grammar(f"{engine}:json_schema:{json.dumps(SILENT)}", vocab, key_order="auto")
    matcher = grammar.matcher()
    assert matcher.consume_text('{"a": 1, "b": 2, "' + start)
    mask = matcher.mask()
    assert {piece.decode() for t, piece in enumerate(vocab.pieces) if tokenloom.allows(mask, t)} == allowed


@pytest.mark.parametrize("schema", [READ, UNION, TREE, COUNTED])
def test_a_random_model_meets_no_dead_end(compiled, schema):
    # Core alone, since other plugins' stages rewind for reasons of their own.
    registry = tokenloom.Registry()
    registry.register(importlib.import_module("tokenloom.builtin.plugin"), "builtin")
    for seed, layout in enumerate(["line", "indent", "auto"]):
        model = scripted_model(VOCAB, random_logits(VOCAB, seed), registry=registry)
        result = model.generate(">", grammar=compiled(schema, layout=layout), seed=seed, max_tokens=400)
        assert (result.complete, result.stats.rewinds) == (True, 0)
        jsonschema.validate(result.value, schema)


def test_an_early_optional_key_loses_nothing_and_is_streamed_at_once(compiled):
    text = '{"stop": 2, "start": 1, "path": "x"}'
    result = scripted_model(VOCAB, writes(VOCAB, text)).generate(">", grammar=READ, samplers="greedy")
    assert result.text == text
    matcher = compiled(UNION).matcher()
    assert matcher.consume_text('{"c": {"stop": 1') and matcher.held() == 0


def test_hundreds_of_keys(compiled):
    members = [(f"key_{index}", f"v{index}") for index in range(300)]
    grammar = compiled(record("key_7", **{name: {"const": value} for name, value in members}))
    random.Random(0).shuffle(members)
    assert grammar.accepts(json.dumps(dict(members)))
    assert not grammar.accepts('{"key_7": "v7", "key_299": "v298"}')
    assert not grammar.accepts('{"key_8": "v8"}')


@pytest.mark.parametrize("n_types", [2, 90])
def test_a_thousand_similar_names_keep_their_own_types(compiled, n_types):
    words = [letter * 5 for letter in string.ascii_lowercase[:16]]
    names = random.Random(0).sample(["_".join(each) for each in product(words, repeat=4)], 1300)
    grammar = compiled(record(**{name: {"const": n % n_types} for n, name in enumerate(names)}))
    late, early = ({names[n]: n % n_types} for n in (1201, 4))
    assert grammar.accepts(json.dumps(late | early))
    assert not grammar.accepts(json.dumps(late | {names[4]: 1}))


def test_names_stay_text_and_listed_objects_have_no_order(compiled):
    data = {'a|"\n': 1, "": 2, ".*é": 3}
    grammar = compiled(record(**dict.fromkeys(reversed(data), DIGIT)))
    assert grammar.accepts(json.dumps(data, ensure_ascii=False)) and not grammar.accepts('{"a": 1}')
    listed = compiled({"const": [{"a": 1, "b": 2}]})
    assert listed.accepts('[{"b": 2, "a": 1}]') and not listed.accepts('[{"b": 2}]')


@pytest.mark.parametrize(("pattern", "good", "bad"), [("^.$", "é", "\u2028"), (r"a\B", "ab", "aé")])
def test_patterns_follow_ecma(compiled, pattern, good, bad):
    grammar = compiled({"type": "string", "pattern": pattern})
    assert [grammar.accepts(f'"{text}"') for text in (good, bad)] == [True, False]


@pytest.mark.parametrize("keyword", ["const", "enum"])
@pytest.mark.parametrize("depth", [200, 600, 900])
def test_a_deep_constant_is_refused_by_name(keyword, depth):
    value = json.loads("[" * depth + '{"a": 1, "b": 2}' + "]" * depth)
    with pytest.raises(tokenloom.GrammarError, match="nested"):
        tokenloom.compile_grammar({keyword: value}, VOCAB)


MIXED = record(
    "rows",
    rows={"type": "array", "items": READ, "minItems": 2, "maxItems": 4},
    pair={"type": "array", "prefixItems": [DIGIT, {"type": "string"}], "items": {"type": "null"}},
    fixed=record("a b", a={"type": "string"}, b={"type": "string", "maxLength": 2}),
    either=UNION,
    note={"type": "string"},
    count=DIGIT,
)


@pytest.mark.parametrize("layout", ["auto", "free"])
def test_a_mask_from_the_cache_is_the_one_that_the_engine_gives(compiled, layout, monkeypatch):
    grammar, choices = compiled(MIXED, layout=layout, key_order="auto"), random.Random(0)
    for _ in range(6):
        matcher = grammar.matcher()
        while not matcher.is_accepting() and len(matcher.tokens) < 300:
            allowed, forced = tokenloom.tokens_in(matcher.mask()).tolist(), matcher.forced_tokens()
            with monkeypatch.context() as patch:
                patch.setattr("tokenloom_json_schema.outlines.MAX_OUTLINE", 0)
                fresh = tokenloom.tokens_in(matcher.inner.mask()).tolist(), matcher.forced_tokens()
            assert (allowed, forced) == fresh, VOCAB.detokenize(matcher.tokens)
            marks = [token for token in allowed if VOCAB.pieces[token][:1] in b'",\\']
            matcher.consume(choices.choice(marks if marks and choices.random() < 0.6 else allowed))


@pytest.mark.parametrize(
    ("start", "taken", "banned"),
    [
        ("", "{", "{}"),
        ('{"left": ', "{", "{}"),
        ('{"left": {"n": 1', "},", "}}"),
        ('{"n": 1, "left": {"n": 1', "}}", "},"),
        ('{"n": 1, ', '"le', '"n'),
    ],
)
def test_a_token_of_several_marks_is_masked_by_all_that_it_does(start, taken, banned):
    vocab = tokenloom.Vocab.from_pieces(["{}", "},", "}}", '"le', '"n'])
    matcher = tokenloom.compile_grammar(f"gbnf:json:{json.dumps(TREE)}", vocab).matcher()
    assert all(map(matcher.consume, start.encode()))
    allowed = {vocab.pieces[token].decode() for token in tokenloom.tokens_in(matcher.mask())}
    assert taken in allowed and banned not in allowed


@pytest.mark.parametrize("names", [[["b"]], [["a", 1]], 5, ["a"]])
def test_names_that_do_not_spell_a_pattern_change_nothing(compiled, names):
    schema = {"patternProperties": {"^(?:a)$": DIGIT}, "additionalProperties": False, "x-names": names}
    assert [compiled(schema).accepts(json.dumps({key: 1})) for key in "ab"] == [True, False]
