import random
import re

import numpy as np
import pytest

import tokenloom
from tokenloom.testing import scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import EngineSuite, Oracle
from tokenloom_lazy import lazy_grammar

VOCAB = tokenloom.Vocab.from_pieces(
    ["run", "running", " @", "run(", "@run(7)", "@run(x", ").", ") @run(", "la ", "the"],
    controls=["<|tool|>"],
)
CALL = 'root ::= "@run(" [0-9] ")"'
POINT = {
    "type": "object",
    "properties": {"x": {"type": "integer"}},
    "required": ["x"],
    "additionalProperties": False,
}
ENGINES = pytest.mark.parametrize("call", [CALL, r"llg:regex:@run\([0-9]\)"], ids=["gbnf", "llg"])
RUN = pytest.mark.parametrize("trigger", ["@run", re.compile("@ru?n")], ids=["word", "pattern"])


def lazy(grammar, triggers, vocab=VOCAB, **options):
    return lazy_grammar(tokenloom.compile_grammar(grammar, vocab), triggers, **options)


def token(piece):
    return VOCAB.pieces.index(piece.encode())


def generate(*texts, vocab=VOCAB, **options):
    model = scripted_model(vocab, writes(vocab, *texts, after="Q:"))
    return model.generate("Q:", **{"samplers": "greedy", "drafter": "none", "max_tokens": 80, **options})


@ENGINES
@RUN
def test_a_token_that_completes_the_trigger_and_breaks_the_grammar_is_masked(call, trigger):
    matcher = lazy(call, trigger).matcher()
    assert tokenloom.tokens_in(~matcher.mask() & VOCAB.full_mask).tolist() == [token("@run(x")]
    assert matcher.consume(token(" @"))
    assert not tokenloom.allows(matcher.mask(), token("running"))
    assert not matcher.consume(token("running"))
    assert all(tokenloom.allows(matcher.mask(), token(piece)) for piece in ("run", "run(", "the"))
    assert matcher.consume(token("run("))
    assert not matcher.is_accepting()
    assert matcher.consume_text("4)") and matcher.is_finished()


@ENGINES
@RUN
@pytest.mark.parametrize("name", ["qwen2", "llama-spm"])
def test_real_vocabularies(corpus_vocab, name, call, trigger):
    texts = "I am @running late", "I am @run(3) and more"
    result = generate(*texts, vocab=corpus_vocab(name), grammar=call, grammar_triggers=trigger)
    assert (result.text, result.complete) == ("I am @run(3)", True)


def test_the_mask_and_consume_agree_on_every_token_of_a_real_vocabulary(corpus_vocab):
    vocab = corpus_vocab("llama-spm")
    matcher = lazy('root ::= "{" " "* "\\"n" [a-e]*', re.compile(r'\{\s*"n'), vocab).matcher()
    assert matcher.consume_text('so { "')
    refused = [t for t in range(vocab.size) if not matcher.validate([t])]
    assert len(refused) > 100
    assert refused == tokenloom.tokens_in(~matcher.mask() & vocab.full_mask).tolist()


def test_a_broad_pattern_gets_its_mask_after_one_refusal():
    options = {"grammar": 'root ::= "run(" [0-9] ")"', "grammar_triggers": re.compile(r"\w+\(")}
    matcher = lazy(*options.values()).matcher()
    assert matcher.consume(token("the")) and not matcher.consume(ord("("))
    assert not tokenloom.allows(matcher.mask(), token("run("))
    assert generate("la the(1)", "la the run(1) la", **options).text == "la the run(1)"
    assert generate("la the run(1)", "la the(1)", **options).text == "la the run(1)"


def test_text_without_a_trigger_is_free_and_complete():
    result = generate("no call here", grammar=POINT, grammar_triggers="{")
    assert (result.text, result.complete, result.value) == ("no call here", True, None)


def test_the_grammar_includes_the_trigger_unless_told_otherwise():
    texts = "Hm. ANSWER:9 of them", "Hm. ANSWER:4 of them"
    included = generate(*texts, grammar='root ::= "ANSWER:" [1-5]', grammar_triggers=["ANSWER:"])
    after = generate(*texts, grammar="root ::= [1-5]", grammar_triggers="ANSWER:", grammar_after_trigger=True)
    assert included.text == after.text == "Hm. ANSWER:4"


@pytest.mark.parametrize("trigger", ["<|tool|>", token("<|tool|>"), re.compile(r"<\|\w+\|>")])
@pytest.mark.parametrize("opening", ['"<|tool|>"', f"<[{token('<|tool|>')}]>"])
def test_a_control_token_fires_however_the_grammar_names_it(trigger, opening):
    grammar = f'root ::= {opening} "ok"'
    result = generate("so <|tool|>no", grammar=grammar, grammar_triggers=[trigger])
    assert result.text == "so <|tool|>ok"
    assert token("<|tool|>") in result.tokens
    cut = generate("so <|tool|>no", grammar=grammar, grammar_triggers=[trigger], stop="k")
    assert (cut.text, cut.complete) == ("so <|tool|>o", False)


def test_a_token_trigger_ignores_other_spellings():
    matcher = lazy('root ::= "the" "!"', token("the")).matcher()
    assert all(map(matcher.consume, b"the "))
    assert matcher.consume(token("the"))
    assert matcher.forced_tokens() == [ord("!")]


def test_a_trigger_is_found_across_the_bytes_of_a_character():
    matcher = lazy('root ::= "🦊é" "!"', re.compile("🦊[éè]")).matcher()
    assert all(map(matcher.consume, b"\xff" + "a🦊é".encode()[:-1]))
    assert not tokenloom.allows(matcher.mask(), "è".encode()[-1])
    assert matcher.consume("é".encode()[-1])
    assert matcher.forced_tokens() == [ord("!")]


@pytest.mark.parametrize(
    ("pattern", "free", "bound"),
    [
        (re.compile(r"^go"), "a\ngo?", "go?"),
        (re.compile(r"^go", re.M), "a go?", "a\ngo?"),
        (re.compile(r"\bgo"), "ego? égo?", "e go?"),
        (re.compile("GO", re.I), "g o?", "a go?"),
        (re.compile("(g|x)(?=o)"), "ga?", "a go?"),
    ],
)
def test_anchors_and_flags(pattern, free, bound):
    grammar = lazy('root ::= "go!"', pattern)
    assert grammar.accepts(free)
    assert not grammar.accepts(bound)
    assert grammar.accepts(bound.replace("?", "!"))


@ENGINES
def test_repeat_frees_the_text_between_calls(call):
    texts = "a @run(1) b @run(x) c", "a @run(1) b @run(2) c"
    result = generate(*texts, grammar=call, grammar_triggers="@run", grammar_repeat=True)
    assert (result.text, result.complete) == (texts[1], True)
    grammar = lazy(call, "@run", repeat=True)
    assert grammar.accepts("@run(1). And @run(2) @run(3)@run(7)")
    assert not grammar.accepts("@run(1) @run(")
    assert not lazy(call, "@run").accepts("@run(1).")


def test_the_value_is_that_of_the_constrained_part():
    assert generate('é: {"x": 1}', grammar=POINT, grammar_triggers="{").value == {"x": 1}
    text = 'é={"x": 1}. Or ={"x": 2}, é'
    options = {"grammar": POINT, "grammar_repeat": True}
    assert generate(text, grammar_triggers="{", **options).value == [{"x": 1}, {"x": 2}]
    after = generate(text, grammar_triggers="=", grammar_after_trigger=True, **options)
    assert after.value == [{"x": 1}, {"x": 2}]
    assert generate("none", grammar_triggers="{", **options).value == []


def test_the_value_skips_text_that_only_looks_like_a_token_trigger():
    vocab = tokenloom.Vocab.from_pieces([" {"])
    result = generate('a {b} is:{"x": 1}', vocab=vocab, grammar=POINT, grammar_trigger_tokens=[ord("{")])
    assert result.value == {"x": 1}


@pytest.mark.parametrize(("stop", "complete"), [(" b", True), (")", False)])
def test_a_stop_string_inside_the_grammar_is_incomplete(stop, complete):
    result = generate("a b @run(1)", grammar=CALL, grammar_triggers="@run", stop=stop)
    assert result.complete is complete


def test_drafts_cannot_slip_past_a_trigger():
    texts = "la @run(x) la", "la @run(5)"
    drafter = Oracle(tokens=tuple(VOCAB.tokenize(texts[0])), wrong_every=99)
    plain = generate(*texts, grammar=CALL, grammar_triggers="@run")
    assert generate(*texts, grammar=CALL, grammar_triggers="@run", drafter=drafter).tokens == plain.tokens
    assert plain.text == texts[1]


def test_a_long_match_fires():
    tag = f"<a{' la' * 100}>"
    options = {"grammar_trigger_patterns": "<a[^>]*>", "grammar_after_trigger": True, "max_tokens": 400}
    result = generate(f"{tag}x", f"{tag}7", grammar={"enum": [7, 8]}, **options)
    assert (result.text, result.value) == (f"{tag}7", 7)


def test_a_match_that_stays_open_is_an_error():
    matcher = lazy(CALL, re.compile("<a[^>]*>"), after_trigger=True).matcher()
    with pytest.raises(tokenloom.GenerationError, match=r"'<ala la.* still open past the limit of 16384"):
        matcher.consume_text("<a" + "la " * 6000)


@pytest.mark.parametrize("pieces", [[], ["Q12"], ["Q1234"], ["123"]])
@pytest.mark.parametrize("triggers", [[re.compile(r"Q\d+")], ["Q12", "Q1"], [re.compile(r"Q\d\b|Q1")]])
def test_a_trigger_ends_at_its_first_chance_whatever_the_tokens(pieces, triggers):
    vocab = tokenloom.Vocab.from_pieces(pieces)
    options = {"grammar_triggers": triggers, "grammar_after_trigger": True}
    result = generate("a Q1234", vocab=vocab, grammar={"enum": [234, 34, 4]}, **options)
    assert (result.text, result.complete, result.value) == ("a Q1234", True, 234)


@pytest.mark.parametrize(
    "triggers", [[f"@t{n}(" for n in range(40)], [re.compile(r"[a-z]*@t")]], ids=["words", "open pattern"]
)
def test_the_scan_keeps_a_bounded_text(triggers):
    matcher = lazy('root ::= [a-z ]* "@t" [0-9]+ "()"', triggers).matcher()
    assert all(map(matcher.consume, [token("la ")] * 20_000))
    assert len(matcher.inner.state.pending.data) <= 256
    assert matcher.consume_text("@t39(")
    assert matcher.forced_tokens() == [ord(")")]


@ENGINES
@pytest.mark.parametrize("repeat", [False, True])
def test_rollback_and_copies_agree_with_a_replay(call, repeat):
    grammar, choices = lazy(call, "@run", repeat=repeat), random.Random(0)
    pieces = [" @", "run", "run(", "(", "1", ")", ").", ") @run(", "@run(7)", "la "]
    matchers = [grammar.matcher()]
    for _ in range(600):
        matcher, roll = choices.choice(matchers[-3:]), choices.random()
        if roll < 0.1:
            matcher.rollback(choices.randint(0, min(6, len(matcher.tokens))))
        elif roll < 0.15:
            matchers.append(matcher.copy())
        else:
            matcher.consume(token(choices.choice(pieces)))
        replay = grammar.matcher()
        assert all(map(replay.consume, matcher.tokens))
        assert np.array_equal(matcher.mask(), replay.mask())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grammar_triggers": ""}, "empty"),
        ({"grammar_triggers": "@" * 300}, "1 to 256 characters"),
        ({"grammar_triggers": ["@run"] * 2000}, "1 to 1024 triggers"),
        ({"grammar_triggers": [1.5]}, "a trigger is text"),
        ({"grammar_triggers": [re.compile(b"@")]}, "a trigger is text"),
        ({"grammar_triggers": "\ud800"}, "not valid Unicode"),
        ({"grammar_triggers": [10**6]}, "bad token id"),
        ({"grammar_triggers": [token("<eos>")]}, "end token"),
        ({"grammar_triggers": ["@run", "@walk"]}, "never start with the trigger '@walk'"),
        ({"grammar_trigger_tokens": [token("the")]}, r"never start with the trigger token \d+ \('the'\)"),
        ({"grammar_trigger_patterns": r"@run\([a-z]"}, "never start with the trigger pattern"),
        ({"grammar_trigger_patterns": "@run("}, "bad trigger pattern.*missing"),
        ({"grammar_trigger_patterns": r"^[\s\S]*?(@run)"}, "leading wildcard"),
        ({"grammar_trigger_patterns": ["@run"] * 33}, "at most 32"),
        ({"grammar_trigger_patterns": "@?"}, "matches empty text"),
        ({"grammar_trigger_patterns": "(?<=a)@"}, "look-behind"),
        ({"grammar_trigger_patterns": "((@{999}){999}){999}"}, "repeat counts"),
        ({"grammar_trigger_patterns": "(?x)((@ {999}) {999}) {999}"}, "repeat counts"),
        ({"grammar_trigger_patterns": "(" * 2000 + "@" + ")" * 2000}, "bad trigger pattern"),
        ({"grammar_repeat": True}, "needs a grammar trigger"),
        ({"grammar_triggers": "@run", "grammar": None}, "needs a grammar"),
    ],
)
def test_bad_input_is_refused_before_any_pass(options, message):
    model = scripted_model(VOCAB, writes(VOCAB, "a"))
    with pytest.raises(tokenloom.OptionError, match=message):
        model.generate("Q:", **{"grammar": CALL, **options})
    assert model.backend.batches == []


class TestAsAnEngine(EngineSuite):
    valid = ("", "one two", "one a1.", "a2. the a3.")
    invalid = ("one a", "a1", "ab")

    @property
    def grammar(self):
        return lazy('root ::= "a" [0-9] "."', "a", toy_vocab(), repeat=True)

    def compiled(self):
        return self.grammar


def test_repeat_counts_in_a_row_do_not_multiply():
    grammar = lazy_grammar(
        tokenloom.compile_grammar("root ::= [0-9-]+", VOCAB), re.compile(r"\d{50}-\d{50}-\d{50}")
    )
    key = "-".join(["7" * 50] * 3)
    assert grammar.accepts(f"key {key}") and not grammar.accepts(f"key {key} and more")


def test_one_trigger_token_needs_no_list():
    (token,) = VOCAB.tokenize("@")
    plan = scripted_model(VOCAB, writes(VOCAB, "")).plan(grammar=CALL, grammar_trigger_tokens=token)
    assert plan.grammar.accepts("la @run(7)") and not plan.grammar.accepts("la @walk")
