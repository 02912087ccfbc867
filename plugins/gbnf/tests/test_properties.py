"""Random grammars against three oracles: an enumeration of the language, llama.cpp, and `consume`.

`make fuzz-gbnf` runs this file with more seeds under the sanitizers.
"""

import codecs
import itertools
import multiprocessing
import os
import random
import signal

import numpy as np
import pytest

import tokenloom

SCALE = int(os.environ.get("FUZZ_SCALE", 1))
FIRST_SEED = int(os.environ.get("FUZZ_SEED", 0))

NAMES = ["root", "one", "two"]
SHORT_ATOMS = {'"a"': {"a"}, '"b"': {"b"}, '"ab"': {"ab"}, '""': {""}, "[ab]": {"a", "b"}}
SHORT_BOUNDS = [(0, None), (1, None), (0, 1), (2, 2), (0, 0), (2, None), (0, 3), (1, 4), (3, 5)]
RICH_ATOMS = [
    *['"a"', '" the"', '"\\""', '"é"', '"🦊"', '"\\n"', '"in"', '""', "[a-z]", "[a-zA-Z_0-9]", "[ -~]", "."],
    *['[^"]', "[^a]", "[^<\\n]", "[α-ω]", "[ \\t\\n]", "[a-z\\u0080-\\U0010FFFF]", "[0-9]"],
]
RICH_BOUNDS = [*SHORT_BOUNDS, (0, None), (0, 9), (7, 12), (9, None), (1, 20), (0, 150)]
TOKEN_ATOMS = ["<[260]>", "<[97,270-275]>", "!<[280]>"]
LONGEST = 6


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count * SCALE)


def random_rules(choices, atoms, bounds):
    """Each rule is a list of alternatives. An item is text, a group (a list) or a repeat (a tuple)."""

    def item(depth):
        roll = choices.random()
        if roll < 0.3:
            return (item(depth + 1), *choices.choice(bounds))
        if roll < 0.42 and depth < 3:
            return alternatives(depth + 1)
        return choices.choice(NAMES if roll < 0.6 else atoms)

    def alternatives(depth):
        return [[item(depth) for _ in range(choices.randint(0, 3))] for _ in range(choices.randint(1, 3))]

    return {name: alternatives(0) for name in NAMES}


def spell(node):
    if isinstance(node, dict):
        return "".join(f"{name} ::= {spell(body)}\n" for name, body in node.items())
    if isinstance(node, list):
        return f"({' | '.join(' '.join(map(spell, items)) for items in node)})"
    if isinstance(node, tuple):
        return f"{spell(node[0])}{{{node[1]},{'' if node[2] is None else node[2]}}}"
    return node


def language(rules):
    """The root's texts, each cut to one character more than `LONGEST`."""
    known = dict.fromkeys(rules, frozenset())

    def joined(firsts, seconds):
        cuts = [{second[:n] for second in seconds} for n in range(LONGEST + 1, -1, -1)]
        return {first + second for first in firsts for second in cuts[len(first)]}

    def texts(node):
        if isinstance(node, str):
            return known[node] if node in known else SHORT_ATOMS[node]
        found = set()
        if isinstance(node, list):
            for items in node:
                so_far = {""}
                for item in items:
                    so_far = joined(so_far, texts(item))
                found |= so_far
            return found
        once, so_far = texts(node[0]), {""}
        for count in range((LONGEST + 1 if node[2] is None else node[2]) + 1):
            found |= so_far if count >= node[1] else set()
            so_far = joined(so_far, once)
        return found

    while known != (larger := {name: texts(body) for name, body in rules.items()}):
        known = larger
    return known["root"]


def compiled(text, vocab):
    try:
        return tokenloom.compile_grammar(text, vocab)
    except tokenloom.GrammarError:
        return None


def varied_vocab():
    choices = random.Random(0)
    parts = [*'aaabeinthT_09 <>"\\\n', "é", "β", "🦊", " the"]
    words = ["".join(choices.choices(parts, k=choices.randint(2, 4))).encode() for _ in range(250)]
    fragments = [word[choices.randint(0, 1) : choices.randint(2, 6)] for word in words]
    return tokenloom.Vocab.from_pieces(
        [*words, *fragments, "a" * 9, " " * 14, b"a\0", b"\xe0\x80"], ["<|x|>"]
    )


def next_token(choices, matcher):
    allowed = tokenloom.tokens_in(matcher.mask() & ~matcher.vocab.end_mask)
    return int(choices.choice(allowed)) if len(allowed) else None


def test_masks_are_exact_for_any_grammar():
    words = ["".join(letters) for n in (1, 2, 3) for letters in itertools.product("ab", repeat=n)]
    vocab = tokenloom.Vocab.from_pieces(words)
    ids = {word: vocab.pieces.index(word.encode()) for word in words}
    for seed in seeds(200):
        rules = random_rules(random.Random(seed), list(SHORT_ATOMS), SHORT_BOUNDS)
        texts, grammar = language(rules), compiled(spell(rules), vocab)
        assert (grammar is None) == (not texts), spell(rules)
        prefixes = {text[:n] for text in texts for n in range(len(text) + 1)}
        for prefix in sorted(prefix for prefix in prefixes if len(prefix) <= LONGEST):
            matcher = grammar.matcher()
            assert matcher.consume_text(prefix), (spell(rules), prefix)
            assert matcher.is_accepting() == (prefix in texts), (spell(rules), prefix)
            judged = [word for word in words if len(prefix + word) <= LONGEST + 1]
            allowed = [word for word in judged if tokenloom.allows(matcher.mask(), ids[word])]
            assert allowed == [word for word in judged if prefix + word in prefixes], (spell(rules), prefix)


def walk_and_return(matcher, choices):
    """Returns the number of steps."""
    vocab, masks = matcher.vocab, []
    while len(masks) < 8 and (token := next_token(choices, matcher)) is not None:
        masks.append(matcher.mask())
        takes = [other for other in range(vocab.size) if matcher.inner.validate([other])]
        assert takes == tokenloom.tokens_in(masks[-1] & ~vocab.end_mask).tolist(), matcher.tokens
        if forced := vocab.detokenize(matcher.inner.forced_tokens()):
            assert all(forced.startswith(vocab.pieces[t][: len(forced)]) for t in takes), matcher.tokens
        assert matcher.consume(token)
        matcher = matcher.copy()
    for mask in reversed(masks):
        matcher.rollback(1)
        assert np.array_equal(matcher.mask(), mask), matcher.tokens
    return len(masks)


@pytest.mark.parametrize(("cache_mb", "count"), [("256", 200), ("0", 15)])
def test_mask_consume_rollback_and_forcing_agree(cache_mb, count, monkeypatch):
    monkeypatch.setenv("TOKENLOOM_GBNF_CACHE_MB", cache_mb)
    vocab, n_steps = varied_vocab(), 0
    for seed in seeds(count):
        choices = random.Random(seed)
        text = spell(random_rules(choices, RICH_ATOMS + TOKEN_ATOMS * (seed % 2), RICH_BOUNDS))
        if len(text) < 400 and (grammar := compiled(text, vocab)):
            print(text)
            try:
                n_steps += walk_and_return(grammar.matcher(), choices)
            except tokenloom.GrammarError as error:
                assert "work limit" in str(error)
    assert n_steps > 2 * count * SCALE


def is_start_of_utf8(data):
    """llama.cpp lets overlong forms and surrogates through."""
    try:
        _, used = codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        return False
    return data[used:][:2] < b"\xed\xa0" or data[used] != 0xED


def compare_with_llama(text, vocab, choices, n_steps):
    """Returns the number of masks that were compared."""
    theirs = compiled("gbnf:llama:" + text, vocab)
    if theirs is None or any("matches no text" in warning for warning in theirs.warnings):
        return 0
    ours, theirs = tokenloom.compile_grammar(text, vocab).matcher(), theirs.matcher()
    for step in range(1, n_steps + 1):
        assert ours.is_accepting() == theirs.is_accepting(), (text, ours.tokens)
        written = vocab.detokenize(ours.tokens)
        for token in tokenloom.tokens_in(ours.mask() ^ theirs.mask()).tolist():
            piece = vocab.pieces[token]
            if tokenloom.allows(ours.mask(), token):
                assert b"\0" in piece, (text, ours.tokens, piece)
            else:
                assert not is_start_of_utf8(written + piece), (text, ours.tokens, piece)
        token = next_token(choices, ours)
        if token is None or not theirs.consume(token):
            return step
        assert ours.consume(token)
    return n_steps


def compare_random_grammars(vocab, atoms, n_masks, patience):
    """llama.cpp takes exponential time on some grammars, so it runs in a process that is ended after
    `patience` seconds of processor time on one."""
    context = multiprocessing.get_context("fork")
    seed, compared = context.RawValue("q", FIRST_SEED), context.RawValue("q", 0)

    def work():
        while compared.value < n_masks:
            signal.setitimer(signal.ITIMER_VIRTUAL, patience)
            choices = random.Random(seed.value)
            seed.value += 1
            text = spell(random_rules(choices, atoms, [*SHORT_BOUNDS, (0, 9), (1, 20)]))
            if len(text) < 250:
                compared.value += compare_with_llama(text, vocab, choices, 5)

    # What is made once for a vocabulary must not use up a worker's time.
    assert compare_with_llama('root ::= "a"', vocab, random.Random(0), 1)
    while compared.value < n_masks:
        worker = context.Process(target=work)
        worker.start()
        worker.join()
        assert worker.exitcode in (0, -signal.SIGVTALRM), f"seed {seed.value - 1}: see stderr"


def test_masks_equal_llamas_on_a_small_vocabulary():
    compare_random_grammars(varied_vocab(), RICH_ATOMS, 600 * SCALE, patience=0.1)


def test_token_terminals_equal_llamas():
    vocab = tokenloom.Vocab.from_pieces(map("".join, itertools.product("abcdef", repeat=2)), ["<|x|>"])
    atoms = [*SHORT_ATOMS, '"ae"', "[a-f]", "<|x|>", "<[260]>", "<[97,270-275]>", "!<[128-255]>"]
    compare_random_grammars(vocab, atoms, 300 * SCALE, patience=0.1)


@pytest.mark.parametrize("name", ["llama-spm", "llama-bpe"])
def test_masks_equal_llamas_on_real_vocabularies(name, corpus, corpus_vocab):
    vocab, choices = corpus_vocab(name), random.Random(FIRST_SEED)
    for path in sorted((corpus / "gbnf").glob("*.gbnf")):
        assert compare_with_llama(path.read_text(encoding="utf-8"), vocab, choices, 4 * SCALE)
    compare_random_grammars(vocab, RICH_ATOMS, 20 * SCALE, patience=1)


def test_damaged_text_gives_a_grammar_or_a_located_error():
    vocab, outcomes = varied_vocab(), set()
    marks = [
        *'()[]{}<>!|*+?.,-^"\\#\n\r \0é',
        "::=",
        "\\x",
        "\\U0010FFFF",
        "\\uD800",
        "4294967296",
        "<[",
        "]>",
    ]
    for choices in map(random.Random, seeds(1500)):
        text = spell(random_rules(choices, RICH_ATOMS + TOKEN_ATOMS, RICH_BOUNDS))
        for _ in range(choices.randint(1, 2)):
            at = choices.randrange(len(text))
            text = text[:at] + choices.choice(["", *marks]) + text[at + choices.randint(0, 2) :]
        try:
            matcher = tokenloom.compile_grammar("gbnf:" + text, vocab).matcher()
        except tokenloom.GrammarError as error:
            assert 1 <= error.line <= text.count("\n") + 1, text
            outcomes.add("refused")
            continue
        outcomes.add("compiled")
        if (token := next_token(choices, matcher)) is not None:
            assert matcher.consume(token), text
            assert all(map(matcher.consume, matcher.forced_tokens())), text
    assert outcomes == {"refused", "compiled"}
