import argparse
import itertools
import json
import math
import runpy
from collections import Counter
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel, field_validator

import tokenloom
from tokenloom.cli.arguments import add_options, given_options
from tokenloom.testing import random_logits, scripted_model, toy_vocab, writes
from tokenloom.testing.search_suite import SearchSuite
from tokenloom_search import BestOf, FreeFirst, Vote, ballots
from tokenloom_search.guidance import GuidanceOptions

ROOT = Path(__file__).parents[3]
VOCAB = toy_vocab()
BYTES = tokenloom.Vocab.from_pieces()
EXAMPLE = ROOT / "examples" / "beam_search.py"


class TestSuite(SearchSuite):
    @pytest.fixture(
        autouse=True,
        params=[
            *("beam:3", "smc:6", "vote:3", "best_of:3", "free_first:6"),
            *(f"free_first:6,{name}:3" for name in ("vote", "best_of", "beam", "smc")),
        ],
    )
    def each_search(self, request):
        self.search = request.param


class TestTutorial(SearchSuite):
    search = runpy.run_path(str(EXAMPLE))["MyBeam"](width=3)

    def test_it_is_short_and_in_the_manual(self):
        assert len(EXAMPLE.read_text().splitlines()) <= 30
        assert EXAMPLE.read_text() in (ROOT / "docs" / "plugins.md").read_text()


def letters(tokens):
    """A model over a, b, c, - and the end token, whose every prefix has odds of its own."""
    logits = np.full(BYTES.size, -np.inf, np.float32)
    logits[[*b"abc-", BYTES.eos]] = np.random.default_rng(list(tokens)).normal(size=5) * 1.3
    return logits


def exact(text):
    tokens = [*b">", *text.encode(), BYTES.eos]
    rows = [letters(tokens[:index]) for index in range(1, len(tokens))]
    return float(sum(row[t] - np.logaddexp.reduce(row) for row, t in zip(rows, tokens[1:], strict=True)))


GRAMMAR = 'root ::= [ab] "-" [abc] [ab]?'
LANGUAGE = {text: exact(text) for text in map("".join, itertools.product("ab", "-", "abc", ["", "a", "b"]))}


def candidates(result):
    return [(each["text"], each["score"]) for each in result.notes["search"]["candidates"]]


@pytest.mark.parametrize("penalty", [0, 1])
@pytest.mark.parametrize("chain", [{}, {"temperature": 0}], ids=str)
def test_a_beam_as_wide_as_the_language_ranks_it_exactly(penalty, chain):
    search = f"beam:18:length_penalty={penalty}"
    result = scripted_model(BYTES, letters).generate(">", grammar=GRAMMAR, search=search, **chain)
    scores = {text: logprob / (len(text) + 1) ** penalty for text, logprob in LANGUAGE.items()}
    assert dict(candidates(result)) == pytest.approx(scores, abs=1e-4)
    assert result.text == max(scores, key=scores.get)


def test_a_beam_does_not_pad_its_answer_to_dilute_what_the_grammar_imposed():
    script = writes(BYTES, "no")

    def unwilling(tokens):
        return letters(tokens) if len(tokens) > 2 else script(tokens)

    options = {"grammar": 'root ::= "#:" [ab]{1,9}'}
    model = scripted_model(BYTES, unwilling)
    assert len(model.generate(">", search="beam:4:length_penalty=1", **options).text) == 11
    assert len(model.generate(">", search="beam:4", **options).text) < 6


def test_one_beam_is_greedy_and_four_share_their_passes():
    options = {"max_tokens": 12, "ignore_eos": True, "drafter": "none", "logprobs": 2}
    greedy = scripted_model(VOCAB, random_logits(VOCAB)).generate("a", temperature=0, **options)
    one = scripted_model(VOCAB, random_logits(VOCAB)).generate("a", search="beam:1", **options)
    assert [(e.token, e.top) for e in one.events] == [(e.token, e.top) for e in greedy.events]
    model = scripted_model(VOCAB, random_logits(VOCAB))
    model.generate("a", search="beam:4", **options)
    assert [len(batch.tokens) for batch in model.backend.batches] == [1, *[4] * 11]


@pytest.mark.parametrize("search", ["smc:64", "smc:64:resample_below=1"])
def test_smc_gives_the_models_distribution_over_valid_texts_and_a_mask_does_not(search):
    model, total = scripted_model(BYTES, letters), np.logaddexp.reduce(list(LANGUAGE.values()))
    truth = {text: math.exp(logprob - total) for text, logprob in LANGUAGE.items()}

    def distance(shares):
        return sum(abs(shares[text] / shares.total() - share) for text, share in truth.items()) / 2

    results = [model.generate(">", grammar=GRAMMAR, search=search, seed=seed) for seed in range(60)]
    assert distance(sum((Counter(dict(candidates(result))) for result in results), Counter())) < 0.05
    assert distance(Counter(result.text for result in results)) < 0.25
    evidence = np.mean([math.exp(result.notes["search"]["log_evidence"]) for result in results])
    assert evidence == pytest.approx(math.exp(total), rel=0.1)
    masked = (model.generate(">", grammar=GRAMMAR, samplers=[], seed=seed).text for seed in range(200))
    assert distance(Counter(masked)) > 0.3


def test_best_of_ranks_by_the_true_log_probability():
    model = scripted_model(BYTES, letters)
    result = model.generate(">", grammar=GRAMMAR, search="best_of:8", samplers=[], seed=1)
    texts, scores = zip(*candidates(result), strict=True)
    assert list(scores) == pytest.approx(sorted((LANGUAGE[text] for text in texts), reverse=True), abs=1e-4)
    assert (len(texts), result.text) == (8, texts[0]) and len(set(texts)) > 2


def test_samples_differ_under_a_stage_that_draws_by_itself():
    model = scripted_model(BYTES, letters)
    result = model.generate(">", grammar=GRAMMAR, search="best_of:8", samplers="mirostat_v2", seed=1)
    assert len({text for text, _ in candidates(result)}) > 2


def even(*texts):
    """A model that writes each of the texts equally often."""

    def script(tokens):
        written = BYTES.detokenize(tokens).decode().rpartition(">")[2]
        logits = np.full(BYTES.size, -40.0, np.float32)
        following = Counter(text[len(written) :][:1] for text in texts if text.startswith(written))
        for character, count in following.items():
            logits[ord(character) if character else BYTES.eos] = math.log(count)
        return logits

    return scripted_model(BYTES, script, n_slots=8)


class Pick(BaseModel):
    n: Literal[1, 2, 3]

    @field_validator("n")
    @classmethod
    def not_three(cls, n):
        assert n != 3
        return n


def test_a_scorer_gets_values_may_use_the_model_and_decides_the_stream():
    model = even('{"n": 1}', '{"n": 2}', '{"n": 3}')

    def scorer(result):
        return result.value.n + len(model.generate(">", max_tokens=1).tokens)

    stream = model.stream(">", grammar=Pick, search=BestOf(n=12, scorer=scorer), seed=1)
    assert "".join(event.text for event in stream) == '{"n": 2}'
    assert (stream.result.value, stream.result.notes["search"]["score"]) == (Pick(n=2), 3)


def test_a_scorer_may_prefer_a_cut_text_unless_a_grammar_needs_it_whole():
    options = {"search": BestOf(n=8, scorer=lambda result: len(result.text)), "max_tokens": 3, "seed": 1}
    assert even("a", "bbbbb").generate(">", **options).text == "bbb"
    assert even("a", "bbbbb").generate(">", grammar='root ::= "a" | "bbbbb"', **options).text == "a"


def test_a_winner_that_a_validator_refuses_gives_way_to_the_next():
    model = even('{"n": 1}', *['{"n": 3}'] * 3)
    assert model.generate(">", grammar=Pick, search="beam:3").value == Pick(n=1)
    with pytest.raises(tokenloom.InvalidValueError):
        even('{"n": 3}').generate(">", grammar=Pick, search="vote:3")


def test_a_vote_counts_values_and_not_spellings():
    model = even("[1.0]", "[1.00]", "[1e0]", "[1]", "[2.50]", "[2.50]")
    result = model.generate(">", grammar={"type": "array"}, search="vote:61", samplers=[], seed=1)
    texts, note = [text for text, _ in candidates(result)], result.notes["search"]
    assert result.value == [1] and len(set(texts)) == 5
    assert note["share"] == sum(text != "[2.50]" for text in texts) / len(texts)
    assert ballots.ballot("true") != ballots.ballot("1") != ballots.ballot('"1"')
    assert ballots.ballot('{"a":1,"b":[2]}') == ballots.ballot('{"b": [2], "a": 1}')


def test_a_vote_stops_once_the_lead_cannot_be_lost():
    model = even(*["a"] * 9, "b" * 200)
    result = model.generate(">", search="vote:15", samplers=[], seed=2)
    assert result.text == "a" and result.notes["search"]["samples"] < 15
    assert len(model.backend.batches) < 10 and model.generate(">", max_tokens=1)
    assert model.activity == (0, 0)


def test_which_sample_ends_first_changes_no_vote():
    request = {"search": "vote:9", "samplers": [], "seed": 3}
    model = even("a", "a", "b" * 40)
    serial = scripted_model(model.vocab, model.backend.script, n_batch=1, n_slots=1)
    assert model.generate(">", **request).notes == serial.generate(">", **request).notes


ROWS = ['{"a": 1, "b": 1, "c": 2}', '{"a": 1, "b": 2, "c": 1}', '{"a": 2, "b": 1, "c": 1}']
DIGITS = {"type": "object", "properties": {key: {"enum": [1, 2]} for key in "abc"}, "required": [*"abc"]}


@pytest.mark.parametrize("search", ["vote:45:fields=true", 'free_first:3:bridge=">",vote:45:fields=true'])
def test_a_vote_by_field_may_give_an_object_that_no_sample_wrote(search):
    stream = even(*ROWS).stream(">", grammar=DIGITS, search=search, samplers=[], seed=2)
    assert "".join(event.text for event in stream) == '{"a": 1, "b": 1, "c": 1}'
    assert stream.result.value == {"a": 1, "b": 1, "c": 1}
    assert all(0.5 < share < 0.9 for share in stream.result.notes["search"]["fields"].values())


def test_fields_that_the_grammar_refuses_together_leave_the_whole_vote():
    grammar = "root ::= " + " | ".join(map(json.dumps, ROWS))
    result = even(*ROWS).generate(">", grammar=grammar, search=Vote(n=45, fields=True), samplers=[], seed=1)
    assert result.text in ROWS and "refuses" in result.notes["search"]["fields_unused"]


def test_merging_adds_and_removes_keys_in_the_samples_order_and_layout():
    texts = ['{\n "a": 1,\n "x": 0,\n "c": 3\n}', '{\n "a": 1,\n "b": "}"\n}', '{\n "b": "}",\n "c": 3\n}']
    objects = list(map(ballots.members, texts))
    chosen = {key: tally.most_common(1)[0][0] for key, tally in ballots.tallies(objects).items()}
    assert ballots.merged(texts[0], objects, chosen) == '{\n "a": 1,\n "b": "}",\n "c": 3\n}'


BRIDGE = "\n\nThe final answer, as JSON:\n"
REASONED = writes(VOCAB, "one and one is two", f'one and one is two{BRIDGE}{{"n": 2}}', '{"n": 1}')


@pytest.mark.parametrize("other", ["", ",vote:3", ",best_of:2", ",beam:2", ",smc:2"])
def test_free_first_fills_the_grammar_with_its_free_answer_in_context(other):
    model = scripted_model(VOCAB, REASONED)
    assert model.generate(">", grammar=Pick).value == Pick(n=1)
    stream = model.stream(">", grammar=Pick, search="free_first" + other, confidence=True, close_json=True)
    events, result = list(stream), stream.result
    assert (result.value, result.channels) == (Pick(n=2), {"reasoning": "one and one is two"})
    assert "".join(event.channels.get("reasoning", "") for event in events) == "one and one is two"
    assert result.stats.output_tokens == len(result.tokens) == len(events) == len(result.events)
    assert result.stats.channel_tokens == {"reasoning": 5}
    assert result.notes["confidence"]["/n"]["allowed_mass"] == pytest.approx(1)


def test_free_text_streams_as_it_is_written_and_keeps_to_its_budget():
    model = scripted_model(VOCAB, REASONED)
    stream = model.stream(">", grammar=DIGITS, search=FreeFirst(budget=3), drafter="none")
    assert next(stream).channels == {"reasoning": "one"} and len(model.backend.batches) < 3
    assert stream.result.channels == {"reasoning": "one and one"} and stream.result.complete


def test_each_voter_reasons_by_itself():
    model = even("x", "y", "y")
    scorer = BestOf(n=9, scorer=lambda result: result.channels["reasoning"] == "x")
    result = model.generate(">", grammar='root ::= "k"', search=[scorer, "free_first"], seed=1)
    assert result.channels == {"reasoning": "x"} and {score for _, score in candidates(result)} == {0, 1}


def test_free_first_ends_the_models_own_thoughts_before_the_grammar():
    script = writes(VOCAB, "no</think>two", f'no</think>two{BRIDGE}{{"n": 2}}')
    options = {"reasoning_prefilled": True, "grammar": Pick, "search": "free_first"}
    result = scripted_model(VOCAB, script).generate(">", **options)
    assert (result.value, result.channels) == (Pick(n=2), {"reasoning": "notwo"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"search": "free_first"}, "needs a grammar"),
        ({"search": "vote:0"}, "vote: n"),
        ({"search": "beam:100000"}, "256"),
        ({"search": "beam,vote"}, "beam and vote cannot be combined"),
        ({"search": "free_first,vote,beam"}, "one or two"),
        ({"search": 5}, "one or two"),
        ({"search": "best_of:scorer=len"}, "callable"),
        ({"search": BestOf(scorer=lambda _: math.nan)}, "finite number"),
        ({"search": BestOf(scorer=lambda _: 1 / 0)}, "ZeroDivisionError"),
        ({"search": FreeFirst(bridge="x" * 5000), "grammar": GRAMMAR}, "no room"),
        ({"search": "vote", "negative_prompt": "a"}, "cannot be combined"),
        ({"negative_prompt": [10**6]}, "negative_prompt"),
        ({"negative_prompt": "x" * 5000}, "negative_prompt"),
        ({"samplers": "guidance:2", "guidance_scale": 3}, "given in samplers too"),
    ],
)
def test_bad_requests_name_their_cause(options, cause):
    with pytest.raises(tokenloom.Error, match=cause):
        even("a").generate(">", **options)


def test_a_remote_request_may_combine_searches_but_give_no_code():
    with tokenloom.kit.untrusted():
        assert even("a").plan(search="free_first,vote:7", grammar=GRAMMAR).search.breadth == 7
        assert even("a").generate(">", search="free_first,vote:2", grammar='root ::= "a"').text == "a"
        with pytest.raises(tokenloom.OptionError, match="only the operator"):
            even("a").plan(search="best_of:scorer=len")


@pytest.mark.parametrize("backend", [{}, {"n_slots": 1}, {"trim_obstacle": "recurrent"}], ids=str)
@pytest.mark.parametrize(
    "options",
    [{}, {"grammar": 'root ::= "the " [a-z]{3} " and " [0-9]{2} "!"'}, {"ban_phrases": [*"aeiou", "th"]}],
    ids=["free", "forced", "rewinds"],
)
def test_guidance_gives_the_tokens_of_a_model_with_the_guided_logits(backend, options):
    script, options = random_logits(VOCAB), {"max_tokens": 30, "seed": 1, **options}

    def guided(tokens):
        negative = script([*b"xy", *tokens[1:]])
        return negative + 2.5 * (script(tokens) - negative)

    expected = scripted_model(VOCAB, guided).generate("z", **options)
    model = scripted_model(VOCAB, script, **backend)
    stream = model.stream("z", negative_prompt="xy", guidance_scale=2.5, **options)
    assert [event.token for event in stream] == expected.tokens != model.generate("z", **options).tokens


@pytest.mark.parametrize("text", ["A sad story:", "42", "[1]"])
def test_the_flag_gives_the_negative_prompt_as_text(text):
    add_options(parser := argparse.ArgumentParser(), "guidance", GuidanceOptions)
    given = given_options(parser.parse_args(["--negative-prompt", text]), GuidanceOptions)
    assert even("a").plan(**given).search.negative == tuple(text.encode())


def test_the_negative_prompt_shares_each_pass():
    model = scripted_model(VOCAB, random_logits(VOCAB))
    model.generate("z", samplers='guidance:negative_prompt="xy",greedy', max_tokens=6)
    assert [len(batch.tokens) for batch in model.backend.batches] == [3, *[2] * 5]


@pytest.mark.parametrize("search", ["smc:9", "smc:40", "beam:12"])
def test_a_search_wider_than_the_slots_feeds_no_token_twice(search):
    def fed(n_slots):
        model = scripted_model(BYTES, random_logits(BYTES), n_slots=n_slots)
        result = model.generate(">", search=search, max_tokens=40, ignore_eos=True, seed=0)
        assert max(len(set(batch.slots)) for batch in model.backend.batches) <= n_slots
        return result.tokens, sum(len(batch.tokens) for batch in model.backend.batches)

    assert fed(8) == fed(64)
