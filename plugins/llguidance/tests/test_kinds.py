import json

import pytest

import tokenloom
from tokenloom import GrammarError, allows, compile_grammar, tokens_in
from tokenloom.testing import scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import EngineSuite

VOCAB = toy_vocab()
GUIDANCE = json.dumps(
    {
        "grammars": [
            {"name": "main", "lark_grammar": 'start: "n=" @number'},
            {"name": "number", "json_schema": {"type": "integer"}},
        ]
    }
)


class TestRegex(EngineSuite):
    grammar = r"llg:regex:(red|green) [0-9]{2}/é"
    valid = ("red 42/é", "green 07/é")
    invalid = ("red 4/é", "blue 42/é", "red 42/")


class TestLark(EngineSuite):
    grammar = 'llg:lark:start: item ("," item)*\nitem: "(" start ")" | /[a-c]/'
    valid = ("a", "a,(b,(c))")
    invalid = ("", "a,", "(a")


class TestLarkThatCannotRollBack(EngineSuite):
    grammar = 'llg:lark:start: word "ok"\nword[stop="!"]: /[a-c]*/'
    valid = ("ab!ok",)
    invalid = ("abok", "ab!")


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('llg:json:{"type": "boolean"}', "true", "1"),
        ('llg:json_schema:{"type": "boolean"}', "false", "null"),
        ("llg:json:true", "[1, {}]", "[1"),
        (f"llg:llguidance:{GUIDANCE}", "n=-3", "n=x"),
        (f"llg:guidance:{GUIDANCE}", "n=12", "12"),
        ('%llguidance {}\nstart: "yes" | "no"', "no", "maybe"),
        ('\ufeff\r\n%llguidance {}\r\nstart: word\r\n\r\nword: "yes"\r\n', "yes", "no"),
        ("LLG:Regex:a+", "aaa", "b"),
        ("llg:regex:a/b\nc", "a/b\nc", "a/b"),
        ("llg:regex:", "", "a"),
    ],
)
def test_each_prefix(grammar, good, bad):
    compiled = compile_grammar(grammar, VOCAB)
    assert compiled.accepts(good)
    assert not compiled.accepts(bad)


@pytest.mark.parametrize(
    ("grammar", "line", "column", "cause"),
    [
        ("llg:regex:ab[c", 1, 3, "unclosed character class"),
        ("llg:regex:(?x)a+ # letters\n[0-9]", 1, 1, "one line"),
        ('llg:lark:start: a\na: "x" nowhere', 2, 8, "nowhere"),
        ('llg:lark:start: "a" (\n', 1, 13, "Expected token"),
        ('llg:lark:start: a b\na: %json {\n"type": "null"\n}\nb: missing', 5, 4, "missing"),
        ('llg:lark:start: %json {"type": }', 1, 23, "malformed JSON"),
        ('llg:json:{\n  "type": oops}', 2, 11, "malformed JSON"),
    ],
)
def test_errors_say_where(grammar, line, column, cause):
    with pytest.raises(GrammarError, match=cause) as caught:
        compile_grammar(grammar, VOCAB)
    assert (caught.value.line, caught.value.column) == (line, column)


def test_an_unknown_kind_lists_the_kinds():
    with pytest.raises(GrammarError, match=r"did you mean 'llg:regex:'.*llg:lark:"):
        compile_grammar("llg:regexp:a", VOCAB)


def test_a_mask_is_fresh_after_rollback():
    matcher = compile_grammar('llg:lark:start: "a" X "1" | "b" X "2"\nX: /x+/', VOCAB).matcher()
    assert matcher.consume_text("ax")
    assert allows(matcher.mask(), ord("1"))
    matcher.rollback(2)
    assert matcher.consume_text("bx")
    assert tokens_in(matcher.mask()).tolist() == [ord("2"), ord("x")]


def test_a_refused_token_or_bad_id_leaves_the_matcher_usable():
    matcher = compile_grammar("llg:regex:ab?", VOCAB).matcher()
    assert not matcher.consume(ord("z"))
    for bad in (-1, VOCAB.size, 2**40):
        with pytest.raises(tokenloom.OptionError, match="bad token id"):
            matcher.consume(bad)
    assert matcher.consume(ord("a"))
    assert matcher.is_accepting()


def test_rolling_back_the_end_token_keeps_the_text():
    matcher = compile_grammar("llg:regex:xy", VOCAB).matcher()
    assert not matcher.consume(VOCAB.eos)
    assert matcher.consume_text("xy")
    assert matcher.consume(VOCAB.eos)
    matcher.rollback(1)
    assert matcher.is_accepting()
    assert matcher.validate([VOCAB.eos]) == 1


def test_a_lexemes_token_limit_holds_in_validation_and_rollback():
    matcher = compile_grammar('llg:lark:start: x "!"\nx[max_tokens=2]: /[x-z]*/', VOCAB).matcher()
    assert matcher.validate(list(b"xxxx")) == 2
    assert matcher.consume_text("xy")
    matcher.rollback(1)
    assert matcher.consume_text("z!")
    assert matcher.is_accepting()


def test_control_tokens_match_only_token_terminals():
    (tool,) = VOCAB.tokenize("<|tool|>", special=True)
    assert not compile_grammar("llg:regex:.*", VOCAB).matcher().consume(tool)
    assert not compile_grammar('llg:lark:start: "<|tool|>"', VOCAB).matcher().consume(tool)
    for terminal in ("<|tool|>", f"<[{tool}]>"):
        assert compile_grammar(f"llg:lark:start: {terminal}", VOCAB).matcher().consume(tool)


def test_ctrl_c_inside_the_tokenizer_callback_is_not_lost(monkeypatch):
    vocab = tokenloom.Vocab.from_pieces(["hello"])
    matcher = compile_grammar("llg:regex:[ab]hello", vocab).matcher()
    matcher.consume(ord("a"))

    def interrupted(text):
        raise KeyboardInterrupt

    monkeypatch.setattr(vocab, "tokenize", interrupted)
    with pytest.raises(KeyboardInterrupt):
        matcher.forced_tokens()
    monkeypatch.undo()
    assert vocab.detokenize(matcher.forced_tokens()) == b"hello"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("llama-spm", "Hello world"),
        ("llama-spm", "a▁b c"),
        ("gemma-4", "<|tool_call>x ▁"),
        ("qwen2", "naïve 🦊"),
    ],
)
def test_forced_text_is_spelt_exactly(corpus_vocab, name, text):
    vocab = corpus_vocab(name)
    model = scripted_model(vocab, writes(vocab, "?"))
    result = model.generate(">", grammar=f"llg:lark:start: {json.dumps(text, ensure_ascii=False)}")
    assert (result.text, result.complete) == (text, True)
    assert result.stats.forced == len(result.tokens)


def test_a_byte_that_the_vocabulary_lacks_is_an_error(model):
    with pytest.raises(tokenloom.Error, match=r"allows no token|matches no text"):
        model.generate("Hi", grammar=r"llg:regex:ok \x04 then", max_tokens=8)
