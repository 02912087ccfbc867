import json
import random

import pytest

import tokenloom
from tokenloom_chat import peg

LIST = peg.Seq("[", peg.Tag("n", peg.Chars("0-9")), peg.Repeat("," + peg.Tag("n", peg.Chars("0-9"))), "]")


def test_nodes_are_tagged_and_nested():
    pair = peg.Tag("pair", peg.Tag("key", peg.Chars("a-z")), "=", peg.Tag("value", peg.Json()))
    (node,), complete = peg.parse(pair, 'a={"b": [1]}')
    assert complete and node.text == 'a={"b": [1]}'
    assert [(child.tag, child.text) for child in node.children] == [("key", "a"), ("value", '{"b": [1]}')]


def test_partial_input_is_told_from_wrong_input():
    assert peg.parse(LIST, "[1,22]").complete
    assert not peg.parse(LIST, "[1,2").complete
    with pytest.raises(peg.ParseError, match="character 4: 'x]'"):
        peg.parse(LIST, "[1,x]")
    with pytest.raises(peg.ParseError, match="character 4"):
        peg.parse(LIST, "[1]]")


def test_events_wait_for_a_choice_until_it_is_committed():
    def first_events(*commit):
        parser = peg.Parser(peg.Seq("<", *commit, peg.Tag("a", peg.Chars("x")), "!") | peg.Chars("<x?"))
        return [event.text for event in parser.feed("<xx")], parser

    assert first_events(peg.Commit())[0] == ["", "xx"]
    events, parser = first_events()
    assert events == parser.feed("x") == parser.feed("?") == parser.close() == []
    assert parser.complete


def test_json_agrees_with_the_standard_library():
    rng = random.Random(0)
    pieces = [*'{}[],:"\\ 0-1.e', '"a"', '"a":', "true", "nul", "l", "\\u00e9", "\n"]
    valid = 0
    for _ in range(6000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 6))).strip()
        try:
            json.loads(text)
            expected = True
        except ValueError:
            expected = False
        try:
            assert peg.parse(peg.Json(), text).complete == expected, text
        except peg.ParseError:
            assert not expected, text
        valid += expected
    assert valid > 200


def test_every_start_of_json_is_partial():
    text = '{"a": [-1.5e+3, "x\\n\\u00e9", {}, [], null], "b": {"c": false}}'
    assert [peg.parse(peg.Json(), text[:cut]).complete for cut in range(len(text) + 1)][::-1][:2] == [
        True,
        False,
    ]


def test_nesting_has_a_limit():
    nested = peg.Rule(lambda: peg.Seq("(", peg.optional(nested), ")"))
    assert peg.parse(nested, "((()))").complete
    with pytest.raises(peg.ParseError, match="limit of 64"):
        peg.parse(nested, "(" * 10_000)


def test_a_long_value_leaves_little_unread():
    parser = peg.Parser(peg.Until("</a>", tag="body"))
    streamed = [event.text for _ in range(1000) for event in parser.feed("x</b")]
    assert "".join(streamed) == "x</b" * 1000


NESTED = peg.Rule(lambda: peg.Seq("(", peg.Repeat(NESTED), ")"))
GRAMMARS = [
    (LIST, ["[1]", "[1,22]"], ["[]", "[1,]"]),
    (NESTED, ["()", "(()())"], ["(", ")("]),
    (peg.Until("</a>") + "!", ["</a>!", "x</</a>!", "é\n</a>!"], ["x</a></a>!", "x!"]),
    (peg.Until("</a>", followed_by="<") + "<b>", ["x</a> y</a><b>"], ["x</a><y</a><b>"]),
    (peg.Markup("<a b>\n<c>"), ["<a b>\n<c>", "<a b><c>"], ["<ab><c>"]),
    (peg.Quoted("'") + ";", ["'a\\'b';", "'';"], ["'a'b';"]),
    ('"\\/' + peg.Chars(r"a\-/", 0, 2), ['"\\/', '"\\/-/'], ['"\\/aaa']),
    (
        "=" + peg.Json({"type": "integer", "maximum": 5}) + ";" + peg.Json({"const": "a"}),
        ['=5;"a"'],
        ['=6;"a"'],
    ),
]


@pytest.mark.parametrize(("pattern", "good", "bad"), GRAMMARS)
def test_the_grammar_and_the_parser_agree(engine, chat_vocab, pattern, good, bad):
    grammar = tokenloom.compile_grammar(peg.to_grammar(pattern, engine), chat_vocab)
    assert [text for text in good + bad if grammar.accepts(text)] == good
    assert all(peg.parse(pattern, text).complete for text in good)


def test_a_control_tokens_name_becomes_the_token(engine, chat_vocab):
    text = peg.to_grammar("<|tool|>" + peg.Until("<|tool|>!"), engine, chat_vocab)
    grammar = tokenloom.compile_grammar(text, chat_vocab)
    matcher = grammar.matcher()
    assert matcher.consume_text("<|tool|>any<|tool|>!", special=True) and matcher.is_accepting()
    assert not grammar.accepts("<|tool|>any<|tool|>!")


def test_a_pattern_without_a_grammar_says_so():
    with pytest.raises(tokenloom.GrammarError, match="Before has no grammar"):
        peg.to_grammar(peg.Before("x"), "llg")


def test_a_grammar_allows_no_blanks_after_json_that_the_parser_would_refuse(engine, chat_vocab):
    grammar = tokenloom.compile_grammar(peg.to_grammar(peg.Json({"type": "array"}), engine), chat_vocab)
    assert (grammar.accepts("[ 1 ]"), grammar.accepts("[ 1 ] ")) == (True, False)


def test_json_past_the_depth_limit_says_so():
    assert peg.parse(peg.Json(), "[" * 200 + "]" * 200).complete
    with pytest.raises(peg.ParseError, match="limit of 200"):
        peg.parse(peg.Json(), "[" * 201)
