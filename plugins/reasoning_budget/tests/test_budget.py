import numpy as np
import pytest

import tokenloom
from tokenloom.testing import scripted_model, writes
from tokenloom.testing.conformance import Oracle, SamplerSuite
from tokenloom_reasoning_budget import ReasoningBudget

PLAIN = {"samplers": "greedy", "drafter": "none", "max_tokens": 200}
OPEN = "Q:<think>"
ENDLESS = "<think>" + " la" * 60


def blocks(result):
    return [(block["tokens"], block["ended_by"]) for block in result.notes["reasoning_budget"]["blocks"]]


def states(stream):
    """Each state that the control shows between events."""
    control = stream.controls["reasoning_budget"]
    seen = [control.state, *(control.state for _ in stream)]
    return [state for index, state in enumerate(seen) if seen[index - 1 : index] != [state]]


def wrapped(vocab, prompt="Q:", **options):
    context = tokenloom.SequenceContext(vocab, vocab.tokenize(prompt, special=True), [], 0, 1000)
    free = tokenloom.Grammar(vocab, lambda: tokenloom.kit.FreeMatcher(vocab))
    stage = ReasoningBudget(**options)
    matcher = tokenloom.TrackedMatcher(vocab, lambda: stage.wrap(free.matcher(), context))
    return matcher, context.controls["reasoning_budget"]


def bytewise(vocab, data):
    return [vocab.prefixes_of(bytes([byte]))[0] for byte in data]


def test_every_transition(vocab):
    matcher, control = wrapped(vocab, budget=2)
    closing = vocab.tokenize("</think>", special=True)

    def after(*tokens):
        assert all(map(matcher.consume, tokens))
        return control.state, control.force() if control.state != "counting" else None

    start, (la,) = vocab.tokenize("<think>", special=True), vocab.tokenize(" la")
    first, second, third = bytewise(vocab, "€".encode())
    assert after(la) == ("idle", False)
    assert after(*start, la) == ("counting", None)
    assert after(first) == ("waiting_utf8", False)
    assert not matcher.consume(first) and not tokenloom.allows(matcher.mask(), first)
    assert after(second) == ("waiting_utf8", False)
    assert after(third) == ("forcing", False)
    assert matcher.forced_tokens() == closing and not matcher.consume(la)
    assert after(*closing) == ("done", False)
    assert after(*start, la) == ("counting", None)
    assert after(la) == ("forcing", False)
    assert after(*closing, *start) == ("counting", None)
    assert after(*closing) == ("done", False)
    assert after(*start, first) == ("counting", None)
    assert control.force() and control.state == "waiting_utf8"
    assert after(second, third) == ("forcing", False)
    assert control.tokens == 4 + 2 + 0 + 3


def test_markers_are_recognised_a_byte_at_a_time(vocab):
    matcher, control = wrapped(vocab)
    assert all(map(matcher.consume, bytewise(vocab, b"<<think>")))
    assert control.state == "counting"
    assert all(map(matcher.consume, bytewise(vocab, b"a</</think>")))
    assert control.state == "done"


def test_the_budget_cuts_and_the_model_answers(vocab, thinker):
    model = thinker(vocab, ENDLESS, "\n\nodd")
    result = model.generate("Q:", reasoning_budget=5, reasoning_budget_message=" Enough.", **PLAIN)
    assert (result.channels, result.text) == ({"reasoning": " la" * 5 + " Enough."}, "odd")
    assert result.complete and blocks(result) == [(5, "budget")]
    forced = [*vocab.tokenize(" Enough."), *vocab.tokenize("</think>", special=True)]
    assert result.stats.forced == len(forced)
    assert [*vocab.tokenize(" la"), *forced] in [batch.tokens for batch in model.backend.batches]


def test_thoughts_within_the_budget_are_left_alone(vocab, thinker):
    model = thinker(vocab, "<think> la la</think>", "odd")
    stream = model.stream("Q:", reasoning_budget=20, **PLAIN)
    assert states(stream) == ["idle", "counting", "done"]
    result = stream.result
    assert (result.channels, result.text, result.stats.forced) == ({"reasoning": " la la"}, "odd", 0)
    assert result.stats.channel_tokens == {"reasoning": 2} and blocks(result) == [(2, "model")]


@pytest.mark.parametrize("prompt", ["Q:", OPEN, OPEN + " la"])
@pytest.mark.parametrize("budget", [0, 3])
def test_a_prefilled_start_counts_as_thinking(vocab, thinker, prompt, budget):
    result = thinker(vocab, ENDLESS, "odd").generate(prompt, reasoning_budget=budget, **PLAIN)
    assert (result.channels.get("reasoning", ""), result.text) == (" la" * budget, "odd")


@pytest.mark.parametrize(
    ("prompt", "options", "state"),
    [
        ("<|turn|>Use <think> tags.<|turn|>", {}, "idle"),
        ("<think>\n\n</think>\n\n", {}, "idle"),
        ("<think>a</think>b<|turn|><think>\nSo", {}, "counting"),
        ("Use <think> tags.", {"prefilled": False}, "idle"),
        ("No marker.", {"prefilled": True}, "counting"),
        ("§a§ b", {"start_marker": "§", "end_marker": "§"}, "idle"),
    ],
)
def test_only_an_open_block_in_the_last_turn_is_prefilled(marked_vocab, prompt, options, state):
    assert wrapped(marked_vocab, prompt, **options)[1].state == state


def test_a_cut_inside_the_end_marker_finishes_it(plain_vocab, thinker):
    model = thinker(plain_vocab, "<think> la</think>", "odd")
    result = model.generate(OPEN, reasoning_budget=2, reasoning_budget_message="!", **PLAIN)
    assert (result.channels, blocks(result)) == ({"reasoning": " la"}, [(1, "model")])


@pytest.mark.parametrize("answer", ["</think>odd", "\n\n</think>\n\nodd", "o</think>dd"])
def test_no_tag_leaks_after_a_forced_end(vocab, thinker, answer):
    stream = thinker(vocab, ENDLESS, answer).stream(OPEN, reasoning_budget=3, **PLAIN)
    assert "".join(event.text for event in stream) == stream.result.text == "odd"


def test_an_answer_may_mention_the_end_marker(vocab, thinker):
    model = thinker(vocab, "<think> la</think>", "Close with </think>, or </th")
    assert model.generate(OPEN, reasoning_budget=9, **PLAIN).text == "Close with </think>, or </th"


@pytest.fixture
def three_blocks(marked_vocab):
    """Thinks three times, eight tokens each, with a letter of the answer after each."""
    vocab = marked_vocab

    def script(tokens):
        text = vocab.detokenize(tokens).decode()
        closed, tail = text.count("</think>"), text.rpartition("think>")[2]
        if text.count("<think>") > closed:
            thought = " lala lala lala lala</think>"
            piece = thought[len(tail) :]
        else:
            piece = "abc"[closed - 1] if not tail else "<think>" if closed < 3 else "<eos>"
        return np.eye(vocab.size, dtype=np.float32)[vocab.tokenize(piece, special=True)[0]]

    return scripted_model(vocab, script)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"reasoning_budget": 3}, [(3, "budget")] * 3),
        ({"reasoning_total": 10}, [(8, "model"), (2, "total"), (0, "total")]),
        ({"reasoning_total": 9, "reasoning_grace": 2}, [(8, "model"), (2, "total"), (0, "total")]),
        ({"reasoning_total": 10, "reasoning_budget": 6}, [(6, "budget"), (4, "total"), (0, "total")]),
    ],
)
def test_each_block_has_a_fresh_budget_under_the_total(three_blocks, options, expected):
    result = three_blocks.generate("Q:", **options, **PLAIN)
    assert (blocks(result), result.text) == (expected, "abc")
    assert result.stats.channel_tokens == {"reasoning": sum(tokens for tokens, _ in expected)}


@pytest.mark.parametrize(
    ("thoughts", "kept"),
    [
        (" la la la la. la la", " la la la la. "),
        (" la la la\nla la", " la la la\n"),
        (" la 3.14! la", " la 3.14!"),
        (" lalala" * 9, " lalala" * 3),
        ("la" * 30, "la" * 10),
    ],
)
def test_grace_runs_to_a_sentence_end_or_else_a_word_end(marked_vocab, thinker, thoughts, kept):
    model = thinker(marked_vocab, f"<think>{thoughts}", "odd")
    options = {**PLAIN, "reasoning_budget": 2, "reasoning_grace": 8 + 2 * (" lalala" in kept)}
    result = model.generate(OPEN, **options)
    assert (result.channels["reasoning"], result.text) == (kept, "odd")
    drafter = Oracle(tokens=tuple(marked_vocab.tokenize(thoughts)), wrong_every=99)
    assert model.generate(OPEN, **{**options, "drafter": drafter}).tokens == result.tokens


def test_a_message_may_begin_with_the_token_that_shows_the_word_end(marked_vocab, thinker):
    model = thinker(marked_vocab, ENDLESS, "odd")
    options = {"reasoning_budget": 2, "reasoning_grace": 1, "reasoning_budget_message": " la!"}
    assert model.generate(OPEN, **options, **PLAIN).channels["reasoning"] == " la la la!"


def test_thoughts_that_loop_are_ended(vocab, thinker):
    model = thinker(vocab, "<think>Hm; " + "Check again. " * 15, "odd")
    result = model.generate(OPEN, reasoning_max_repeats=3, **PLAIN)
    assert result.channels["reasoning"].count("Check again") == 3
    assert (blocks(result)[0][1], result.text) == ("loop", "odd")


def test_rules_numbers_and_scattered_repeats_are_no_loop(marked_vocab, thinker):
    thoughts = "-" * 40 + "0" * 40 + "".join(f"Check again. {n} " for n in range(5))
    model = thinker(marked_vocab, f"<think>{thoughts}</think>", "odd")
    assert model.generate(OPEN, reasoning_max_repeats=2, **PLAIN).channels["reasoning"] == thoughts


@pytest.mark.parametrize(("reserve", "room"), [(None, 10), (4, 4)])
def test_room_is_kept_for_the_answer(vocab, thinker, reserve, room):
    options = {**PLAIN, "max_tokens": 40, "reasoning_budget": -1, "reasoning_reserve": reserve}
    result = thinker(vocab, ENDLESS, " la" * 50).generate(OPEN, **options)
    assert (result.text, blocks(result)[0][1]) == (" la" * room, "reserve")


def test_the_output_cannot_end_complete_inside_thoughts(marked_vocab, thinker):
    options = {**PLAIN, "max_tokens": 8, "reasoning_reserve": 0}
    result = thinker(marked_vocab, "<think> la").generate(OPEN, **options)
    assert (result.complete, result.finish_reason, result.text) == (False, "length", "")


def test_force_ends_the_thoughts_at_once(vocab, thinker):
    stream = thinker(vocab, ENDLESS, "odd").stream(OPEN, reasoning_budget=-1, **PLAIN)
    control = stream.controls["reasoning_budget"]
    assert [next(stream).channels for _ in range(2)] == [{"reasoning": " la"}] * 2
    assert (control.force(), control.state, control.force()) == (True, "forcing", False)
    result = stream.result
    assert (result.channels["reasoning"], result.text, blocks(result)) == (" la la", "odd", [(2, "force")])
    assert (control.state, control.force()) == ("done", False)


def test_a_forced_cut_survives_a_rollback_and_copies_report_nothing(plain_vocab):
    matcher, control = wrapped(plain_vocab, OPEN)
    assert matcher.consume_text(" la la")
    assert matcher.copy().consume_text("</think>") and control.state == "counting"
    assert control.force() and matcher.consume_text("</")
    matcher.rollback(2)
    assert control.state == "counting" and matcher.consume_text(" la")
    assert matcher.forced_tokens() == plain_vocab.tokenize("</think>")


def test_a_perfect_drafter_is_cut_at_the_same_place(vocab, thinker):
    model = thinker(vocab, ENDLESS, "odd")
    plain = model.generate(OPEN, reasoning_budget=5, **PLAIN)
    drafter = Oracle(tokens=tuple(vocab.tokenize(" la" * 9)), wrong_every=99)
    drafted = model.generate(OPEN, reasoning_budget=5, **{**PLAIN, "drafter": drafter})
    assert drafted.stats.accepted == 4
    assert (drafted.tokens, blocks(drafted)) == (plain.tokens, [(5, "budget")])


def test_sequences_as_token_ids(marked_vocab):
    vocab = marked_vocab
    model = scripted_model(vocab, writes(vocab, "[ la la la", "[ la!]\nodd", after="Q:"))
    stage = ReasoningBudget(budget=1, start_marker=list(b"["), end_marker=list(b"]"), forced=list(b"!]\n"))
    result = model.generate("Q:", **{**PLAIN, "samplers": [stage, "greedy"]})
    assert (result.channels["reasoning"], result.text, result.stats.forced) == (" la!", "odd", 3)


def test_a_banned_end_token_is_spelled_out(marked_vocab, thinker):
    model = thinker(marked_vocab, ENDLESS, "odd")
    result = model.generate(OPEN, reasoning_budget=1, logit_bias={"</think>": False}, **PLAIN)
    assert (result.channels["reasoning"], result.text) == (" la", "odd")


def test_a_message_stays_text(marked_vocab, thinker):
    model = thinker(marked_vocab, ENDLESS, "odd")
    result = model.generate(OPEN, reasoning_budget=0, reasoning_budget_message="<eos><|turn|>", **PLAIN)
    assert result.channels["reasoning"] == "<eos><|turn|>"
    assert len(marked_vocab.control_tokens.intersection(result.tokens)) == 1


def test_each_request_has_its_own_settings(marked_vocab, thinker):
    model = thinker(marked_vocab, ENDLESS, "odd")
    items = [{"prompt": OPEN, "reasoning_budget": budget} for budget in (2, 0)]
    assert [result.channels for result in model.generate_many(items, **PLAIN)] == [
        {"reasoning": " la la"},
        {},
    ]


def test_keywords_fill_in_a_stage_of_the_chain(marked_vocab, thinker):
    options = {**PLAIN, "samplers": "reasoning_budget:1,greedy", "reasoning_budget_message": "!"}
    assert thinker(marked_vocab, ENDLESS, "odd").generate(OPEN, **options).channels == {"reasoning": " la!"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reasoning_budget": -2}, "reasoning_budget: .* -1 for unlimited"),
        ({"samplers": "reasoning_budget:-5"}, "-1 for unlimited"),
        ({"reasoning_total": -2}, "reasoning_total: "),
        ({"reasoning_start": ""}, "reasoning_start: a marker cannot be empty"),
        ({"reasoning_end": []}, "reasoning_end: a marker cannot be empty"),
        ({"reasoning_end": 1.5}, "text or a list of token ids"),
        ({"reasoning_end": [10**6]}, "end_marker: bad token id"),
        ({"reasoning_end": "<eos>"}, "holds an end token"),
        ({"reasoning_end": "x" * 300}, "1 to 256 bytes"),
        ({"reasoning_budget_message": "x" * 10**5}, "longer than the limit"),
        ({"reasoning_budget_message": "so</think>"}, "holds the end marker"),
        ({"reasoning_forced": "</think>odd"}, "line breaks may follow"),
        ({"reasoning_grace": -1}, "reasoning_grace: "),
        ({"reasoning_max_repeats": 1}, "2 or more"),
        ({"samplers": "reasoning_budget:1", "reasoning_budget": 2}, "given in samplers too"),
        ({"samplers": "reasoning_budget:1,reasoning_budget:2"}, "twice"),
    ],
)
def test_bad_input_is_refused_before_any_pass(marked_vocab, thinker, options, message):
    model = thinker(marked_vocab, ENDLESS)
    with pytest.raises(tokenloom.OptionError, match=message):
        model.generate(OPEN, **options)
    assert model.backend.batches == []


class TestAsAStage(SamplerSuite):
    sampler = ReasoningBudget(budget=4, grace=6, start_marker="e", end_marker="</", max_repeats=2)
