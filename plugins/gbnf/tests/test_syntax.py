"""What grammars mean, and what is said about bad ones, on both matchers."""

import pytest

import tokenloom
from tokenloom.testing import toy_vocab
from tokenloom.testing.conformance import EngineSuite
from tokenloom_gbnf.llama_engine import LlamaMatcher
from tokenloom_gbnf.parser import parse
from tokenloom_native import LlamaGrammar, NativeError

both = pytest.mark.parametrize("prefix", ["", "gbnf:llama:"])

LANGUAGES = [
    ('root ::= "yes" | "no"', ["yes", "no"], ["", "ye", "yesno"]),
    ('root::="a"|', ["a", ""], ["aa"]),
    ('root ::= "ab"+ "c"?', ["ab", "ababc"], ["abb", "c"]),
    ('root ::= "a"{2} "b"{1,} "c"{ 0 , 2 } "d"{0}', ["aab", "aabbbcc"], ["ab", "aabccc", "aabd"]),
    ('root ::= ("a"{1, # at most\n 2} "b"){2}', ["abaab"], ["ab", "aaabab"]),
    (r'root ::= "\x41\u00e9\U0001F98A\t\r\n\\\"\[\]\-"', ['Aé🦊\t\r\n\\"[]-'], ["A"]),
    (r'root ::= "\xe9"', ["é"], [b"\xe9"]),
    (r"root ::= [-a-c\]^x-]+", ["-abc]^x"], ["d", "y"]),
    ("root ::= [^a-yé] .", ["z🦊", "è\n"], ["a.", "é.", "z", b"z\xf0\x9f"]),
    ('root ::= "#" [#] # not a rule ::= "x"', ["##"], ["##x"]),
    ('root ::= "north"\n  | "south"', ["north", "south"], ["northsouth"]),
    ('root ::= "north"\r\n  | "south"\r\n', ["north", "south"], ["north\r"]),
    ('root ::= "north"\n\n  # or\n  | "south" |\n  "east"', ["north", "south", "east"], [""]),
    ('root ::= a b\ra ::=\rb ::= "b"\r', ["b"], [""]),
    ('root ::=\n  ("a"\n   "b")', ["ab"], ["a"]),
    ('root ::= my_rule-1\nmy_rule-1 ::= "x"', ["x"], [""]),
    ('root ::= "old"\nroot ::= "new"', ["new"], ["old"]),
    ('root ::= word tail\nword ::= [a-z]+\ntail ::= "x" | "x" tail', ["abx", "xx"], ["ab", "x"]),
    ('root ::= gap* "end"\ngap ::= "_"*', ["end", "___end"], ["_e_"]),
    ('root ::= gap{2,} "end"\ngap ::= "_" |', ["end", "___end"], ["_e_"]),
    ('root ::= "(" root ")" root |', ["", "(()())()"], ["(()", "())"]),
    ("root ::= " + "(" * 200 + '"k"' + ")" * 200, ["k"], [""]),
    *[(f'root ::= "z"{{0,{n}}}', ["", "z" * n], ["z" * (n + 1)]) for n in (1999, 2000)],
]

BEYOND_LLAMA = [
    ('root ::= root "," [x-z] | [x-z]', ["x,y,z"], ["x,", ",x"], "left recursion in 'root'"),
    ('root ::= a\na ::= b "1" | "0"\nb ::= "-"? a', ["0", "--011"], ["--01"], "left recursion in 'a'"),
    ('root ::= root | "a"', ["a"], ["aa"], "left recursion in 'root'"),
    ('root ::= ""* "end"', ["end"], [""], "cannot repeat an empty literal"),
    ('root ::= "z"{0,2001}', ["z" * 2001], ["z" * 2002], "cannot count past 2000"),
    ('root ::= "z"{5000}', ["z" * 5000], ["z" * 4999, "z" * 5001], "cannot count past 2000"),
    ('root ::= "z"{1,18446744073709551615}', ["z" * 9], [""], "cannot count past 2000"),
    (r'root ::= "a\x00b"', ["a\0b"], ["a"], "NUL"),
    ("root ::= " + '"z"{0,2000} ' * 101, ["zz"], ["y"], "add up to over the limit"),
    (
        "root ::= r0\n" + "".join(f"r{n} ::= r{n + 1}\n" for n in range(5000)) + 'r5000 ::= "k"',
        ["k"],
        ["kk"],
        "depth|deep",
    ),
]

ERRORS = [
    ('root ::= "a"\nnext ::= "b" missing', 2, 14, "undefined rule 'missing'"),
    ('start ::= "a"', 1, 1, "no rule named 'root'"),
    ("", 1, 1, "no rule named 'root'"),
    ('root = "a"', 1, 1, "expected a rule, as in name ::= ..., found 'root = \"a\"'"),
    ('root ::= "a"\r\n  "b"', 2, 3, "found '\"b\"'"),
    ('root ::= "abc', 1, 10, "'\"abc' is never closed"),
    ("root ::= (", 1, 10, "the '(' is never closed"),
    ("root ::= [a-z", 1, 10, "'[a-z' is never closed"),
    ('root ::= ("a" | "b"\nnext ::= "c"', 1, 10, "is never closed"),
    ('root ::= "a")', 1, 13, "found ')'"),
    ("root ::= 'a'", 1, 10, "found \"'a'\""),
    ('root ::= "é" “a”', 1, 14, "found '“a”'"),
    (r'root ::= "a\d"', 1, 12, r"bad escape \d"),
    (r"root ::= [a\U00110000]", 1, 12, r"bad escape \U00110000"),
    (r'root ::= "\ud83e\udd8a"', 1, 11, r"\ud83e is half of a UTF-16 pair"),
    ("root ::= [az-a]", 1, 12, "z-a runs backwards"),
    ("root ::= []", 1, 10, "[] is empty"),
    ('root ::= "a"{3,2}', 1, 13, "{3,2} run backwards"),
    ('root ::= "a"{,2}', 1, 13, "found '{,2}'"),
    ('root ::= "a" | *', 1, 16, "nothing comes before this '*'"),
    ("root ::= <[5-2]>", 1, 10, "found '<[5-2]>'"),
    ("root ::= <[99999]>", 1, 10, "token 99999 is outside"),
    ("root ::= <nope>", 1, 10, "<nope> is not one token"),
    ("root ::= <eos>", 1, 10, "an end token cannot be matched"),
    ('\nroot ::= "a" root', 2, 1, "'root' matches no text"),
    ("root ::= " + "(" * 100_000 + '"k"' + ")" * 100_000, 1, 266, "limit of 256"),
]


def short(value):
    return value[:30] if isinstance(value, str) else ""


def assert_language(text, valid, invalid, **options):
    grammar = tokenloom.compile_grammar(text, toy_vocab(), **options)
    assert [sample for sample in [*valid, *invalid] if grammar.accepts(sample)] == valid


@both
@pytest.mark.parametrize(("text", "valid", "invalid"), LANGUAGES, ids=short)
def test_language(prefix, text, valid, invalid):
    assert_language(prefix + text, valid, invalid)


def test_llamas_own_parser_reads_the_same_languages():
    vocab, n_read = tokenloom.Vocab.from_pieces([*"éè🦊"]), 0
    for text, valid, invalid in LANGUAGES:
        try:
            stock = LlamaMatcher(LlamaGrammar.parse(vocab.native, text), vocab)
        except NativeError:
            continue
        assert list(filter(tokenloom.Grammar(vocab, stock.copy).accepts, [*valid, *invalid])) == valid, text
        n_read += 1
    assert n_read >= 15


@pytest.mark.parametrize(("text", "valid", "invalid", "reason"), BEYOND_LLAMA, ids=short)
def test_what_llama_cannot_run_is_exact_here_and_refused_there(text, valid, invalid, reason):
    assert_language(text, valid, invalid)
    with pytest.raises(tokenloom.GrammarError, match=reason):
        tokenloom.compile_grammar("gbnf:llama:" + text, toy_vocab())


@both
@pytest.mark.parametrize(("text", "line", "column", "reason"), ERRORS, ids=short)
def test_an_error_says_where_and_what(prefix, text, line, column, reason):
    with pytest.raises(tokenloom.GrammarError) as caught:
        tokenloom.compile_grammar(prefix + text, toy_vocab())
    assert reason in caught.value.reason
    assert (caught.value.line, caught.value.column) == (line, column)


@both
def test_a_bom_and_another_root(prefix):
    assert_language(f'\ufeff{prefix}root ::= digit "!"\ndigit ::= [0-9]', ["7"], ["7!"], root="digit")


@both
def test_warnings(prefix):
    text = 'root ::= "a" | loop | b\nloop ::= "x" loop\nspare ::= ("s")*\nb ::= "1"\nb ::= "2"'
    assert tokenloom.compile_grammar(prefix + text, toy_vocab()).warnings == (
        "line 2, column 1: the rule 'loop' matches no text",
        "line 3, column 1: the rule 'spare' is never used",
        "line 4, column 1: the rule 'b' is replaced by a later definition",
    )


@both
def test_a_control_token_matches_only_a_token_terminal(prefix):
    vocab = toy_vocab()
    (tool,) = vocab.tokenize("<|tool|>", special=True)
    for body, allowed in {".*": False, '"<|tool|>"': False, "<|tool|>": True, "!<[97]>": True}.items():
        matcher = tokenloom.compile_grammar(f"{prefix}root ::= {body}", vocab).matcher()
        assert (tokenloom.allows(matcher.mask(), tool), matcher.consume(tool)) == (allowed, allowed), body


@both
def test_a_named_token_no_longer_matches_as_text(prefix):
    vocab = tokenloom.Vocab.from_pieces(["</think>"])
    matcher = tokenloom.compile_grammar(f'{prefix}root ::= .* </think> "!"', vocab).matcher()
    assert matcher.consume_text("hm</think>")
    assert tokenloom.tokens_in(matcher.mask()).tolist() == [ord("!")]


@both
def test_a_character_may_span_tokens(prefix):
    vocab = tokenloom.Vocab.from_pieces()
    matcher = tokenloom.compile_grammar(prefix + 'root ::= "🦊" [α-γ]*', vocab).matcher()
    may_end = []
    for byte in "🦊β".encode():
        assert tokenloom.allows(matcher.mask(), byte) and matcher.consume(byte)
        may_end.append(tokenloom.allows(matcher.mask(), vocab.eos))
    assert may_end == [False, False, False, True, False, True]


def test_a_grammar_over_the_size_limit_is_refused():
    with pytest.raises(tokenloom.GrammarError, match="limit of 8 MB"):
        tokenloom.compile_grammar('root ::= "' + "a" * 2**23 + '"', toy_vocab())


@pytest.mark.parametrize(
    ("limit", "body"),
    [
        ("parser.MAX_RULES", '"a"' + "?" * 200),
        ("parser.MAX_ITEMS", "." * 200),
        ("parser.MAX_ITEMS", "|" * 200),
        ("parser.MAX_CLASSES", "".join(f"[{n}]" for n in range(101))),
        ("encoding.MAX_WORDS", "[^a] [^b]"),
    ],
    ids=short,
)
def test_a_grammar_with_too_many_parts_is_refused(limit, body, monkeypatch):
    monkeypatch.setattr(f"tokenloom_gbnf.{limit}", 100)
    with pytest.raises(tokenloom.GrammarError, match="over the limit of 100 "):
        tokenloom.compile_grammar(f"root ::= {body}", toy_vocab())


def test_parts_are_counted_exactly_and_not_inside_other_parts(monkeypatch):
    text = (
        'root ::= "a*\\"(" [+?\\]"] # a (b)* c ::= d\n  | (x | !<[1,2]>){ 1, # *\n 2 } | | .\nx ::= <a>? [a]'
    )
    for limit, count in (("MAX_RULES", 5), ("MAX_ITEMS", 8)):
        monkeypatch.setattr(f"tokenloom_gbnf.parser.{limit}", count - 1)
        with pytest.raises(tokenloom.GrammarError, match=f"line 4, .* limit of {count - 1} "):
            parse(text)
        monkeypatch.setattr(f"tokenloom_gbnf.parser.{limit}", count)
        parse(text)


def test_a_very_long_class_is_refused():
    with pytest.raises(tokenloom.GrammarError, match="1,000,000 characters"):
        tokenloom.compile_grammar(f"root ::= [{'ac' * 10**6}]", toy_vocab())


CORPUS = {
    "arithmetic": ("a+(b1*2) = c\n", "a+=c\n"),
    "c": ("int f(int n){/* twice */return n*2;}", "int f(){return;}"),
    "chess": ("1. e4 e5\n2. O-O Nxf6+\n", "1. e9 e5\n"),
    "english": ("Hello, world!", "naïve"),
    "japanese": ("こんにちは 世界", "hello"),
    "json": ('{"a": [1.5e3, "\\u00e9", null]}', '{"a": 01}'),
    "json_arr": ('[\n{"a": 1},\n2]', "[1]"),
    "list": ("- one\n- two\n", "- one\u2028\n"),
}


@both
@pytest.mark.parametrize("name", CORPUS)
def test_llamas_example_grammars(prefix, name, corpus):
    valid, invalid = CORPUS[name]
    assert_language(prefix + (corpus / "gbnf" / f"{name}.gbnf").read_text("utf-8"), [valid], [invalid])


class TestNativeEngine(EngineSuite):
    grammar = 'root ::= "name: " list "."\nlist ::= list ", " word | word\nword ::= [a-zé]{1,6} | "42"'
    valid = ("name: a.", "name: thé, 42, red.")
    invalid = ("name: .", "name: toolong.", "name: a")


class TestLlamaEngine(TestNativeEngine):
    grammar = 'gbnf:llama:root ::= "name: " word (", " word)* "."\nword ::= [a-zé]{1,6} | "42"'
