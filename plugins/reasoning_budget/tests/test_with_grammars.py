import random
from types import SimpleNamespace

import numpy as np
import pytest

import tokenloom
from tokenloom.testing import random_logits, scripted_model, writes
from tokenloom.testing.conformance import Oracle
from tokenloom_reasoning_budget import ReasoningBudget

PLAIN = {"samplers": "greedy", "drafter": "none", "max_tokens": 200, "reasoning_budget": -1}
OPEN = "Q:<think>"
GBNF = 'root ::= "odd" | "even"'
PARITY = pytest.mark.parametrize("grammar", [GBNF, "llg:regex:odd|even"], ids=["gbnf", "llg"])
CALL = {"grammar": 'root ::= "<tool_call>" [0-9]', "grammar_triggers": "<tool_call>"}


def generate(vocab, *texts, prompt="Q:", **options):
    return scripted_model(vocab, writes(vocab, *texts, after="Q:")).generate(prompt, **{**PLAIN, **options})


@PARITY
@pytest.mark.parametrize(("budget", "thoughts"), [(-1, " la la la"), (2, " la la"), (0, "")])
def test_thoughts_are_free_and_the_answer_is_not(vocab, thinker, grammar, budget, thoughts):
    model = thinker(vocab, "<think>\n la la la</think>", "\n\nperhaps odd", "\n\neven then")
    result = model.generate(OPEN + "\n", **{**PLAIN, "grammar": grammar, "reasoning_budget": budget})
    assert (result.channels.get("reasoning", ""), result.text, result.complete) == (thoughts, "even", True)


@PARITY
@pytest.mark.parametrize("opening", ["", "<think>\nhm</think>", "<think></think>\n<think>\nhm</think>"])
def test_the_model_chooses_whether_to_think(vocab, grammar, opening):
    result = generate(vocab, opening + "odd", grammar=grammar)
    assert (result.channels.get("reasoning"), result.text) == ("\nhm" if opening else None, "odd")


@PARITY
def test_a_token_that_ends_the_thoughts_must_fit_the_grammar(plain_vocab, grammar):
    result = generate(plain_vocab, "<think>.</think>x", "<think>.</think>odd", grammar=grammar)
    assert (result.channels["reasoning"], result.text) == (".", "odd")


@pytest.mark.parametrize("text", ["<table>", "<thin>", "\nodd", " odd"])
@pytest.mark.parametrize("opening", ["", "<think>a</think>"])
def test_an_answer_may_begin_like_a_marker_or_a_gap(vocab, opening, text):
    grammar = f"root ::= {text!r}".replace("'", '"')
    result = generate(vocab, opening + "\n" * 4 * bool(opening) + text, grammar=grammar)
    assert (result.text, result.complete) == (text, True)


@pytest.mark.parametrize("grammar", ['root ::= "<think>" [a-z]* "</think>odd"', "llg:regex:<think>[a-z]*"])
def test_a_grammar_that_spells_out_the_thoughts_is_refused(plain_vocab, grammar):
    with pytest.raises(tokenloom.OptionError, match="must describe the answer alone"):
        generate(plain_vocab, "odd", grammar=grammar)


def test_a_marker_inside_the_grammar_is_text(plain_vocab):
    text = '"a <think>b</think> c"'
    result = generate(plain_vocab, f"<think>x</think>{text}", grammar={"type": "string"})
    assert (result.channels, result.value) == ({"reasoning": "x"}, text[1:-1])


def test_a_model_that_only_wants_to_think_must_answer_once_cut(vocab, thinker):
    model = thinker(vocab, "<think> la la la", "<think> la la la", "odd")
    assert model.generate("Q:", **{**PLAIN, "grammar": GBNF, "reasoning_budget": 1}).text == "odd"


@pytest.mark.parametrize("lead", ["", "So. "])
def test_a_trigger_in_the_thoughts_does_not_fire(vocab, lead):
    pytest.importorskip("tokenloom_lazy")
    thoughts = f"{lead}<think>skip <tool_call> here</think>"
    result = generate(vocab, thoughts + "Fine.", **CALL)
    assert (result.channels["reasoning"], result.text) == ("skip <tool_call> here", lead + "Fine.")
    called = generate(vocab, thoughts + "<tool_call>x", thoughts + "<tool_call>7 more", **CALL)
    assert called.text == lead + "<tool_call>7"


def test_a_draft_across_the_end_marker_keeps_the_grammar_in_step(marked_vocab):
    draft = Oracle(tokens=tuple(marked_vocab.tokenize("a</think>[oops", special=True)), wrong_every=99)
    schema = {"type": "array", "items": {"type": "integer"}}
    texts = "<think>a</think>[oops", "<think>a</think>[12]"
    result = generate(marked_vocab, *texts, prompt=OPEN, grammar=schema, drafter=draft)
    assert (result.text, result.value, result.stats.accepted) == ("[12]", [12], 2)


def test_stop_strings_apply_to_the_answer_alone(plain_vocab):
    result = generate(plain_vocab, "<think>odd</think>odd", grammar=GBNF, stop="dd")
    assert (result.channels["reasoning"], result.text, result.complete) == ("odd", "o", False)


GRAMMARS = [
    GBNF,
    'root ::= "\\n"? "<" [a-z<>/ ]{0,12} "."',
    "llg:regex:[^x]{0,20}",
    r'llg:regex:"[^"]{0,30}"',
]
PIECES = [
    "<th",
    "ink",
    ">",
    "<",
    "</",
    "think",
    ">\n",
    ">odd",
    ">x",
    " <",
    ".</",
    "\n",
    "\nodd",
    "><",
    " ",
    '"',
]


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_complete_text_is_in_the_grammar_with_or_without_drafts(plain_vocab, grammar):
    vocab, noise = plain_vocab, random_logits(plain_vocab, spread=1.5)
    habits = [vocab.tokenize(marker) for marker in ("<think>", "</think>", " <think>\n", ".</think>odd")]

    def script(tokens):
        logits = noise(tokens)
        logits[[vocab.tokenize(piece)[0] for piece in PIECES]] += 9
        logits[vocab.eos] += 9
        for habit in habits:
            for length in range(1, len(habit)):
                logits[habit[length]] += 3 * (list(tokens[-length:]) == habit[:length])
        return logits

    model, compiled = scripted_model(vocab, script), tokenloom.compile_grammar(grammar, vocab)
    thought = 0
    for seed in range(40):
        options = {
            **PLAIN,
            "grammar": compiled,
            "samplers": "",
            "seed": seed,
            "reasoning_budget": seed % 9 - 1,
        }
        prompt = [OPEN, "Q:"][seed % 2]
        result = model.generate(prompt, **options)
        assert result.complete and compiled.accepts(result.text)
        options["drafter"] = Oracle(tokens=tuple(result.tokens))
        drafted = model.generate(prompt, **options)
        assert (drafted.tokens, drafted.text, drafted.notes) == (result.tokens, result.text, result.notes)
        thought += bool(result.channels)
    assert thought > 15


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_rollback_and_copies_agree_with_a_replay(plain_vocab, grammar):
    vocab, choices = plain_vocab, random.Random(0)
    compiled, stage = tokenloom.compile_grammar(grammar, vocab), ReasoningBudget(budget=6)

    def new_matcher():
        return stage.wrap(compiled.matcher(), tokenloom.SequenceContext(vocab, [0], [], 0, 1000))

    matchers = [tokenloom.TrackedMatcher(vocab, new_matcher)]
    for _ in range(300):
        matcher, roll = choices.choice(matchers[-2:]), choices.random()
        if roll < 0.15:
            matcher.rollback(choices.randint(0, len(matcher.tokens)))
        elif roll < 0.2:
            matchers.append(matcher.copy())
        else:
            matcher.consume_text(choices.choice([*PIECES, *["<think>", "</think>"] * 5]))
        replay = tokenloom.TrackedMatcher(vocab, new_matcher)
        assert all(map(replay.consume, matcher.tokens))
        assert np.array_equal(matcher.mask(), replay.mask())
        for token in (vocab.tokenize(piece)[0] for piece in PIECES):
            assert matcher.validate([token]) or not tokenloom.allows(matcher.mask(), token)


@PARITY
def test_a_real_model_with_a_prefilled_start(model, grammar):
    prompt = "<|im_start|>user\nIs 7 odd or even?<|im_end|>\n<|im_start|>assistant\n<think>\n"
    options = {**PLAIN, "grammar": grammar, "reasoning_budget": 8}
    result = model.generate(prompt, **options)
    assert result.complete and result.text in ("odd", "even")
    assert result.notes["reasoning_budget"] == {"blocks": [{"tokens": 8, "ended_by": "budget"}]}
    drafted = model.generate(prompt, **{**options, "drafter": Oracle(tokens=tuple(result.tokens))})
    assert drafted.stats.accepted > 0 and drafted.notes == result.notes


@pytest.mark.parametrize("budget", [0, 2])
def test_token_healing_of_a_prefilled_marker(plain_vocab, thinker, budget):
    pytest.importorskip("tokenloom_samplers")
    options = {**PLAIN, "samplers": "token_healing,greedy", "grammar": GBNF, "reasoning_budget": budget}
    result = thinker(plain_vocab, "<think>\n la la", "odd").generate(OPEN, **options)
    assert (result.channels.get("reasoning", ""), result.text) == ("\n la" * bool(budget), "odd")


class DislikesOdd(tokenloom.Sampler):
    def start(self, context):
        def accept(token):
            is_odd = context.vocab.detokenize(context.history).endswith(b"la</think>odd")
            return tokenloom.Rewind(len(context.history) - 1) if is_odd else None

        return SimpleNamespace(accept=accept, held=lambda: len(context.history))


def test_a_stage_rewinds_across_the_end_marker(plain_vocab):
    texts = "<think> la</think>odd", "<think> la.</think>even"
    samplers = [DislikesOdd(), "greedy"]
    result = generate(plain_vocab, *texts, prompt=OPEN, samplers=samplers, grammar=GBNF)
    assert result.stats.rewinds > 0 and result.complete
    assert (result.channels.get("reasoning"), result.text) != (" la", "odd")
    assert len(result.notes["reasoning_budget"]["blocks"]) == 1


@PARITY
def test_the_installed_drafter_changes_neither_cut_nor_answer(vocab, thinker, grammar):
    pytest.importorskip("tokenloom_speculative")
    model = thinker(vocab, "<think>" + " la" * 60, "even")
    options = {**PLAIN, "grammar": grammar, "reasoning_budget": 30}
    plain, drafted = (
        model.generate(OPEN, **{**options, "drafter": name}) for name in ("none", "longest_match")
    )
    assert drafted.stats.accepted > 0
    assert (drafted.tokens, drafted.notes) == (plain.tokens, plain.notes)
