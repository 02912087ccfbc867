import json
import tracemalloc

import jsonschema
import pytest

import tokenloom
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import EngineSuite

VOCAB = toy_vocab()
COLOURS = {"type": "array", "items": {"enum": ["red", "green", "blue"]}, "uniqueItems": True, "minItems": 3}


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


@pytest.fixture(params=["llg", "gbnf"])
def grammar(request):
    return lambda schema: f"{request.param}:json_schema:{json.dumps(schema)}"


class TestGuard(EngineSuite):
    grammar = record(note={"type": "string", "format": "date"}, ok={"type": "boolean"})
    valid = ('{"note": "2024-02-29", "ok": true}', ' {"note":"2024-02-29","ok":true}\n')
    invalid = ('{"note": "2023-02-29", "ok": true}',)


def test_the_closing_token_is_refused_and_nothing_changes(grammar):
    matcher = tokenloom.compile_grammar(grammar({"contains": {"const": 1}}), VOCAB).matcher()
    assert matcher.consume_text("[2")
    assert matcher.validate(VOCAB.tokenize("3]")) == 1
    assert not matcher.consume_text("]")
    assert matcher.copy().consume_text(", 1]")
    assert matcher.consume_text(",1]") and matcher.is_accepting()


def test_escapes_may_span_tokens(grammar):
    compiled = tokenloom.compile_grammar(grammar({"uniqueItems": True}), VOCAB)
    for text, valid in [
        (r'["a\"", "a\\", "]"]', True),
        (r'["a", "\u0061"]', False),
        ('[{"a": 1, "a": 1}]', False),
        ("[1e999]", False),
    ]:
        matcher = compiled.matcher()
        assert (all(map(matcher.consume, text.encode())) and matcher.is_accepting()) == valid


def test_a_used_word_is_steered_around(grammar):
    model = scripted_model(VOCAB, prefers(VOCAB, "red", "green", "blue"))
    result = model.generate(">", grammar=grammar(COLOURS), samplers="greedy", layout="line", max_tokens=40)
    assert (result.value, result.stats.rewinds) == (["red", "green", "blue"], 0)


def test_a_dead_end_rewinds_and_is_never_streamed(grammar):
    schema = record(name={"type": "array", "items": {"enum": [4, 9]}, "uniqueItems": True})
    model = scripted_model(VOCAB, writes(VOCAB, '{"name": [4, 4]}', '{"name": [4, 9]}'))
    options = {"grammar": grammar(schema), "samplers": "greedy", "layout": "line", "max_tokens": 40}
    assert model.generate(">", **options).stats.rewinds == 1
    assert "".join(event.text for event in model.stream(">", **options)) == '{"name": [4, 9]}'


def test_only_the_checked_value_is_held_back(grammar):
    matcher = tokenloom.compile_grammar(grammar(record(a={}, b=COLOURS)), VOCAB).matcher()
    assert matcher.consume_text('{"a": "one two", "b": ') and matcher.held() == 0
    assert all(map(matcher.consume, b'["red"')) and matcher.held() == 6


@pytest.mark.parametrize("impossible", ["^(?=b)[ac]$", r"^(?=b)\d{3}$"])
def test_a_value_that_cannot_be_met_fails_with_pointer_and_keyword(grammar, impossible):
    schema = record(note={"type": "string", "pattern": impossible})
    model = scripted_model(VOCAB, random_logits(VOCAB))
    with pytest.raises(tokenloom.GenerationError, match="pattern at /note"):
        model.generate(">", grammar=grammar(schema), seed=1, max_tokens=60)


def test_a_number_at_the_root_is_checked_before_the_end(grammar):
    compiled = tokenloom.compile_grammar(grammar({"type": "integer", "not": {"multipleOf": 2}}), VOCAB)
    assert [text for text in ("12", "123", "12 ", "123 ") if compiled.accepts(text)] == ["123", "123 "]


def test_a_model_that_loves_spaces_still_finishes(grammar):
    model = scripted_model(VOCAB, prefers(VOCAB, " "))
    schema = grammar(record(ok={"type": "boolean"}))
    result = model.generate(">", grammar=schema, layout="free", samplers="greedy", max_tokens=200)
    assert (result.finish_reason, list(result.value)) == ("stop", ["ok"])


def test_closing_is_opt_in(grammar):
    model = scripted_model(VOCAB, prefers(VOCAB, "a"))
    options = {"grammar": grammar(record(note={"type": "string"})), "samplers": "greedy", "max_tokens": 20}
    cut = model.generate(">", **options)
    assert (cut.finish_reason, cut.complete, cut.value) == ("length", False, None)
    closed = model.generate(">", close_json=True, **options)
    assert closed.complete and closed.value["note"].startswith("aaa") and len(closed.tokens) <= 20
    assert 10 < closed.notes["close_json"]["steered_from_token"] < 20


def test_closing_leaves_an_output_that_fits_alone(grammar):
    model = scripted_model(VOCAB, writes(VOCAB, '{"note": "very good"}'))
    schema = grammar(record(note={"type": "string"}))
    result = model.generate(">", grammar=schema, samplers="greedy", max_tokens=40, close_json=True)
    assert (result.value, "close_json" in result.notes) == ({"note": "very good"}, False)


TREE = {
    "type": "object",
    "properties": {
        "note": {"type": "string", "minLength": 3},
        "children": {"type": "array", "items": {"$ref": "#"}},
        "when": {"type": "string", "format": "date"},
        "mail": {"type": "string", "pattern": r"^\w+@\w+\.org$"},
        "size": {"type": "number", "minimum": 10.5, "maximum": 10.7},
        "tags": COLOURS,
    },
    "required": ["when", "mail", "size", "tags"],
}


@pytest.mark.parametrize("layout", ["auto", "indent", "free"])
def test_closing_always_ends_valid(grammar, layout):
    for seed in range(3):
        model, limit = scripted_model(VOCAB, random_logits(VOCAB, seed)), 110 + 9 * seed
        options = {"grammar": grammar(TREE), "layout": layout, "max_tokens": limit, "seed": seed}
        result = model.generate(">", close_json=True, **options)
        assert result.complete and len(result.tokens) <= limit, result.text
        jsonschema.validate(result.value, TREE, format_checker=jsonschema.FormatChecker())
        assert model.generate(">", close_json=True, drafter="none", **options).tokens == result.tokens


def test_closing_with_no_room_is_an_honest_cut():
    model = scripted_model(VOCAB, random_logits(VOCAB))
    assert model.generate(">", grammar=TREE, max_tokens=5, close_json=True).finish_reason == "length"


def test_closing_needs_a_schema():
    with pytest.raises(tokenloom.OptionError, match="close_json"):
        scripted_model(VOCAB, random_logits(VOCAB)).generate(">", grammar='root ::= "a"', close_json=True)


def test_an_item_that_was_rolled_back_or_only_tried_may_come_again(grammar):
    matcher = tokenloom.compile_grammar(grammar({"uniqueItems": True}), VOCAB).matcher()
    assert matcher.consume_text("[1,") and matcher.copy().consume_text("2,3,")
    assert matcher.consume_text("3,4,2,")
    assert [matcher.copy().consume_text(f"{n},") for n in (1, 2, 3, 4, 5)] == [False] * 4 + [True]
    matcher.rollback(4)
    assert not matcher.copy().consume_text("3,")
    assert matcher.consume_text("2,4]") and matcher.is_accepting()


@pytest.mark.parametrize("brackets", ["[]", "{}"])
def test_memory_grows_with_the_number_of_values_and_no_faster(brackets):
    schema = f"gbnf:json:{json.dumps({'uniqueItems': True, 'propertyNames': {'pattern': '^(?!a)'}})}"

    def peak(count):
        members = ",".join(f'"{n}"' + ":1" * (brackets == "{}") for n in range(count))
        tracemalloc.start()
        try:
            assert tokenloom.compile_grammar(schema, VOCAB).accepts(members.join(brackets))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(1000) < 30 * peak(100)


def test_too_many_key_patterns_or_too_long_a_key_are_refused():
    with pytest.raises(tokenloom.GrammarError, match="limit of 256 patterns"):
        tokenloom.compile_grammar({"patternProperties": dict.fromkeys(map(str, range(257)), True)}, VOCAB)
    with pytest.raises(tokenloom.GrammarError, match="250,000 rules"):
        tokenloom.compile_grammar(f"gbnf:json:{json.dumps({'required': ['ab' * 10**6]})}", VOCAB)


@pytest.mark.parametrize("keyword", ["const", "enum"])
def test_a_listed_64_bit_integer_is_written_exactly(keyword):
    number = 1234567890123456789
    schema = record(id={keyword: number if keyword == "const" else [number]})
    model = scripted_model(VOCAB, random_logits(VOCAB))
    assert model.generate("a", grammar=schema, max_tokens=60).value == {"id": number}
