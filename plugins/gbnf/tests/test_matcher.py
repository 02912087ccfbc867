"""The native matcher: forcing, UTF-8, bounds, limits, the cache and threads."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab, writes
from tokenloom_gbnf.native_engine import Trie

NESTED = 'root ::= "(" root* ")" | [a-z]{1,400} ";"'


def start(text, vocab=None):
    return tokenloom.compile_grammar(text, vocab or toy_vocab()).matcher()


def spelled(matcher, tokens):
    return [matcher.vocab.pieces[token].decode() for token in tokens]


@pytest.mark.parametrize(
    ("body", "forced"),
    [
        ('"the red one"', ["the", " red", " one"]),
        ('"the red" | "the blue"', ["the"]),
        ('"the " [0-9]', ["the", " "]),
        ('"the " [a-z]+', ["the"]),
        ('"one ab" "c"?', ["one"]),
        ('"one,ab" "c"?', ["one", ","]),
        ('"one,ab" "d"?', ["one", ",", "ab"]),
        ('"the"?', []),
        ('"the" <|tool|> | "the" " red"', ["the"]),
        ('"the" | <|tool|>', []),
        ("<|tool|>", ["<|tool|>"]),
    ],
)
def test_forced_tokens_stop_where_a_token_could_reach_further(body, forced):
    vocab = tokenloom.Vocab.from_pieces(["the", "one", " red", " one", " abc", "ab", "abc"], ["<|tool|>"])
    matcher = start(f"root ::= {body}", vocab)
    assert spelled(matcher, matcher.forced_tokens()) == forced


def test_forcing_leaves_the_mask_exact():
    matcher = start('root ::= "the red"')
    assert spelled(matcher, tokenloom.tokens_in(matcher.mask())) == ["t", "the"]


@pytest.mark.parametrize("name", ["llama-spm", "llama-bpe"])
def test_forced_tokens_are_the_tokenizers_own(name, corpus_vocab):
    vocab = corpus_vocab(name)
    matcher = start(r'root ::= "{\"departure_city\": \"" [^"]* "\"}"', vocab)
    forced = matcher.forced_tokens()
    assert vocab.detokenize(forced) == b'{"departure_city":'
    assert forced == vocab.tokenize('{"departure_city": "Oslo"}')[: len(forced)]


def test_long_forced_text_comes_in_parts_and_needs_no_choice():
    vocab = toy_vocab()
    model = scripted_model(vocab, random_logits(vocab))
    result = model.generate("go", grammar='root ::= " the"{400}', max_tokens=500, drafter="none")
    assert (result.text, result.complete, result.stats.forced) == (" the" * 400, True, 400)


def test_a_stream_holds_no_half_characters():
    vocab = tokenloom.Vocab.from_pieces()
    model = scripted_model(vocab, writes(vocab, "🦊β"))
    assert [event.text for event in model.stream(">", grammar='root ::= "🦊" [α-γ]') if event.text] == [
        *"🦊β"
    ]


def test_classes_are_exact_at_the_borders_of_utf8():
    borders = [0, 0x7F, 0x7FF, 0xFFF, 0x1FFF, 0xD7FF, 0xDFFF, 0xFFFF, 0x3FFFF, 0x10FFFE, 0x12345]
    codes = sorted({border + step for border in borders for step in (-64, -1, 0, 1) if border + step >= 0})
    choices = random.Random(0)
    for _ in range(40):
        low, high = sorted(choices.sample(codes, 2))
        for mark in ("", "^"):
            grammar = tokenloom.compile_grammar(f"root ::= [{mark}\\U{low:08x}-\\U{high:08x}] |", toy_vocab())
            for code in codes:
                matcher = grammar.matcher()
                taken = all(map(matcher.consume, chr(code).encode(errors="surrogatepass")))
                expected = (low <= code <= high) != bool(mark) and not 0xD800 <= code <= 0xDFFF
                assert (taken and matcher.is_accepting()) == expected, (mark, low, high, code)


@pytest.mark.parametrize("data", [b"\x80", b"\xc0", b"\xe0\x9f", b"\xed\xa0", b"\xf4\x90", b"\xc3a"])
def test_malformed_utf8_is_never_allowed(data):
    assert not all(map(start("root ::= .*").consume, data))


def test_masks_keep_both_bounds_at_every_count():
    vocab = tokenloom.Vocab.from_pieces(["x" * n + end for n in range(1, 9) for end in ("", ">", "é")])
    matcher = start('root ::= [^>]{30,60} ">"', vocab)
    for count in range(61):
        for token in range(256, vocab.eos):
            piece = vocab.pieces[token].decode()
            total = count + len(piece.removesuffix(">"))
            expected = total <= 60 and (total >= 30 or not piece.endswith(">"))
            assert tokenloom.allows(matcher.mask(), token) == expected, (count, piece)
        assert matcher.consume(ord("x")) == (count < 60)


@pytest.mark.parametrize("name", ["llama-spm", "llama-bpe"])
@pytest.mark.parametrize("body", ['[^>]{1,5} ">"', '[a-z] [a-z0-9]* (" " [A-Za-z]{1,200})*', r'[^"\\]* "\""'])
def test_masks_equal_consume_on_real_vocabularies(name, body, corpus_vocab):
    vocab = corpus_vocab(name)
    matcher = start(f"root ::= {body}", vocab)
    assert matcher.consume_text("a")
    takes = [token for token in range(vocab.size) if matcher.inner.validate([token])]
    assert tokenloom.tokens_in(matcher.mask() & ~vocab.end_mask).tolist() == takes


def test_a_long_list_of_words_keeps_its_language():
    every = ["".join(letters) for n in range(6) for letters in itertools.product("abéè", repeat=n)]
    words = {"", *random.Random(0).sample(every, 400)}
    listed = " | ".join(f'"{word}" "!"?' for word in sorted(words))
    grammar = tokenloom.compile_grammar(f'root ::= {listed} | [0-9] | root "."', toy_vocab())
    assert {word for word in every if grammar.accepts(word)} == words
    assert {word for word in every if grammar.accepts(word + "!.")} == words
    assert grammar.accepts("7.")


def test_no_token_leads_into_a_rule_that_never_ends():
    matcher = start('root ::= "a" loop | "b" loop?\nloop ::= "x" loop')
    assert spelled(matcher, tokenloom.tokens_in(matcher.mask())) == ["b"]
    assert matcher.consume_text("b") and matcher.is_finished()


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("root ::= root [a-z] | [a-z]", "ab"),
        ("root ::= [a-z] root |", "ab"),
        (
            'root ::= (text | element)*\nelement ::= "<b>" root "</b>"\ntext ::= [^<]*',
            "the <b>red <b>one</b></b> ",
        ),
    ],
)
def test_long_text_adds_nothing_to_the_cache(text, part):
    vocab = tokenloom.Vocab.from_pieces(["the", " red", "</"])
    matcher, sizes = start(text, vocab), []
    for _ in range(2):
        for token in vocab.tokenize(part * 200):
            assert tokenloom.allows(matcher.mask(), token) and matcher.consume(token)
        sizes.append(Trie.of(vocab).cached_bytes())
    assert sizes[0] == sizes[1]


def test_a_step_past_the_work_limit_is_an_error_that_changes_nothing():
    vocab = tokenloom.Vocab.from_pieces(["a" * 3000])
    matcher = start('root ::= root root root | root root | "a"', vocab)
    with pytest.raises(tokenloom.GrammarError, match="work limit of 30,000,000"):
        matcher.consume(256)
    assert not matcher.is_accepting()
    assert matcher.consume_text("aaa") and matcher.is_accepting()


def test_the_cache_stays_within_its_limit_across_grammars(monkeypatch):
    monkeypatch.setenv("TOKENLOOM_GBNF_CACHE_MB", "1")
    vocab = tokenloom.Vocab.from_pieces()
    matchers, sizes = [start(NESTED + " " * n, vocab) for n in range(3)], []
    for byte in b"(" * 1500 + b"ab;" + b")" * 1500:
        for matcher in matchers:
            assert not matcher.is_accepting()
            assert tokenloom.allows(matcher.mask(), byte) and matcher.consume(byte)
        sizes.append(Trie.of(vocab).cached_bytes())
    assert 2**19 < max(sizes) <= 2**20
    assert all(matcher.is_finished() for matcher in matchers)
    matchers[0].rollback(3002)
    assert matchers[0].consume_text(")") and matchers[0].is_finished()


def test_a_bad_cache_limit_is_named(monkeypatch):
    monkeypatch.setenv("TOKENLOOM_GBNF_CACHE_MB", "lots")
    with pytest.raises(tokenloom.OptionError, match=r"TOKENLOOM_GBNF_CACHE_MB.*'lots'"):
        start(NESTED, tokenloom.Vocab.from_pieces())


@pytest.mark.parametrize("cache_mb", ["256", "0"])
def test_threads_share_a_grammar_and_masks_never_change(cache_mb, monkeypatch):
    def walk(grammar, seed):
        choices, matcher, masks = random.Random(seed), grammar.matcher(), []
        assert matcher.consume_text("(" * 60)
        for _ in range(50):
            masks.append(matcher.mask())
            matcher = matcher.copy()
            assert matcher.consume(choices.choice(tokenloom.tokens_in(masks[-1])))
        return masks

    alone = tokenloom.compile_grammar(NESTED, tokenloom.Vocab.from_pieces(["((", ";)", "ab;"]))
    expected = [walk(alone, seed) for seed in range(8)]
    monkeypatch.setenv("TOKENLOOM_GBNF_CACHE_MB", cache_mb)
    shared = tokenloom.compile_grammar(NESTED, tokenloom.Vocab.from_pieces(["((", ";)", "ab;"]))
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(walk, [shared] * 8, range(8))), expected)
