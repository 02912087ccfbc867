"""The decode loop, on scripted logits."""

import threading

import numpy as np
import pytest

import tokenloom
from tokenloom import Draft, GenerationError, ModelError, OptionError, Rewind
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import Oracle

VOCAB = toy_vocab()


def writer(*texts, **backend):
    return scripted_model(VOCAB, writes(VOCAB, *texts), **backend)


def rambler(**backend):
    return scripted_model(VOCAB, random_logits(VOCAB), **backend)


class Template(tokenloom.Matcher):
    """An engine with only the required methods: fixed tokens, and None where any digit goes."""

    def __init__(self, slots):
        self.slots, self.position = slots, 0

    def allowed(self):
        rest = self.slots[self.position :]
        return [] if not rest else list(b"0123456789") if rest[0] is None else rest[:1]

    def mask(self):
        return tokenloom.mask_of(self.allowed(), VOCAB.size)

    def consume(self, token):
        allowed = token in self.allowed()
        self.position += allowed
        return allowed

    def is_accepting(self):
        return self.position == len(self.slots)


def template(pattern):
    slots = [None if mark == "#" else ord(mark) for mark in pattern]
    return tokenloom.Grammar(VOCAB, lambda: Template(slots))


def test_plain_generation():
    result = writer("the red one").generate(">")
    assert (result.text, result.finish_reason, result.complete) == ("the red one", "stop", True)
    assert result.tokens == VOCAB.tokenize("the red one")
    assert (result.value, result.channels, result.events) == (None, {}, None)


def test_forced_tokens_share_a_pass_with_the_token_before_and_get_no_logits():
    model = writer("x=4,y=2!")
    result = model.generate(">", grammar=template("x=#,y=#!"), drafter="none")
    assert (result.text, result.stats.forced, result.stats.passes) == ("x=4,y=2!", 6, 1)
    assert [(bytes(batch.tokens), batch.wanted) for batch in model.backend.batches] == [
        (b">x=", [False, False, True]),
        (b"4,y=", [False, False, False, True]),
    ]


@pytest.mark.parametrize(
    ("max_tokens", "text", "complete"),
    [(0, "", False), (1, "x", False), (4, "x=4,", False), (5, "x=4,y", True)],
)
def test_the_limit_cuts_forced_tokens_too(max_tokens, text, complete):
    result = writer("x=4,y").generate(">", grammar=template("x=#,y"), max_tokens=max_tokens)
    assert (result.text, result.complete) == (text, complete)
    assert result.finish_reason == ("stop" if complete else "length")


def test_a_full_context_is_a_length_limit():
    result = scripted_model(VOCAB, prefers(VOCAB, "x"), n_ctx=10).generate("1234")
    assert (result.text, result.finish_reason) == ("x" * 6, "length")


@pytest.mark.parametrize(
    ("stop", "text"),
    [
        ("red", "the "),
        (["e r"], "th"),
        (["two", "one"], "the red "),
        ("twos", "the red one two"),
        ("the", ""),
    ],
)
def test_stop_strings(stop, text):
    stream = writer("the red one two").stream(">", stop=stop)
    events = list(stream)
    assert "".join(event.text for event in events) == stream.result.text == text
    assert [event.token for event in events] == stream.result.tokens
    assert (stream.result.finish_reason, stream.result.complete) == ("stop", True)


def test_a_stop_string_inside_the_grammar_is_not_complete():
    result = writer("x=4,y=2").generate(">", grammar=template("x=#,y=#"), stop=",")
    assert (result.text, result.finish_reason, result.complete) == ("x=4", "stop", False)


def test_streaming_never_splits_a_character():
    events = list(writer("a🦊ü").stream(">"))
    assert [event.text for event in events] == ["a", "", "", "", "🦊", "", "ü"]
    assert writer("a🦊").generate(">", max_tokens=3).text == "a"


def test_events_tell_origin_and_logprob():
    drafter = Oracle(tokens=tuple(b"x=427"), wrong_every=5)
    events = list(writer("x=427").stream(">", grammar=template("x=###"), drafter=drafter))
    assert [event.origin for event in events] == ["forced", "forced", "sampled", "drafted", "sampled"]
    assert [event.logprob is None for event in events] == [True, True, False, False, False]


def test_a_seed_fixes_the_output_and_is_reported():
    model = rambler()
    first = model.generate("a", max_tokens=20, ignore_eos=True)
    assert model.generate("a", max_tokens=20, ignore_eos=True, seed=first.seed).tokens == first.tokens
    assert model.generate("a", max_tokens=20, ignore_eos=True, seed=first.seed + 1).tokens != first.tokens


def test_a_shared_prefix_is_not_fed_again():
    model = rambler()
    model.generate("0123456789x", max_tokens=3)
    assert model.generate("0123456789y", max_tokens=3).stats.cached_tokens == len(
        VOCAB.tokenize("0123456789")
    )
    model.clear_cache()
    assert model.generate("0123456789y", max_tokens=3).stats.cached_tokens == 0


def test_a_repeated_prompt_needs_no_pass_for_its_first_token():
    model = rambler()
    first = model.generate("xyz", max_tokens=1, seed=1)
    assert model.generate("xyz", max_tokens=1, seed=1).tokens == first.tokens
    assert len(model.backend.batches) == 1


@pytest.mark.parametrize(
    "backend",
    [{}, {"n_slots": 1}, {"n_batch": 3}, {"n_ctx": 170}, {"trim_obstacle": "recurrent", "n_ctx": 200}],
    ids=str,
)
def test_generate_many_equals_one_at_a_time(backend):
    prompts = ["x" * 40 + str(n) * (n % 3 + 1) for n in range(7)]
    options = {"seed": 5, "max_tokens": 90, "ignore_eos": True}
    together = list(rambler(**backend).generate_many(prompts, **options))
    assert [result.tokens for result in together] == [
        rambler().generate(p, **options).tokens for p in prompts
    ]


def test_generate_many_shares_batches_and_prefixes():
    model = rambler()
    results = list(model.generate_many(["x" * 50 + mark for mark in "0123"], max_tokens=5, ignore_eos=True))
    assert [result.stats.cached_tokens for result in results] == [0, 50, 50, 50]
    assert max(len(set(batch.slots)) for batch in model.backend.batches) == 4


def test_generate_many_is_lazy_and_gives_errors_in_place():
    taken = []

    def prompts():
        yield from [">", [-5], {"prompt": ">", "max_tokens": 1}, {"prompt": ">", "nope": 1}]
        while True:
            taken.append(">")
            yield ">"

    results = writer("one two").generate_many(prompts())
    good, bad_id, short, bad_option = (next(results) for _ in range(4))
    assert (good.text, short.text) == ("one two", "one")
    assert isinstance(bad_id, OptionError) and isinstance(bad_option, OptionError)
    assert len(taken) < 50


def test_streams_and_threads_share_one_model():
    model, options = rambler(), {"max_tokens": 60, "ignore_eos": True, "seed": 2}
    expected = {mark: rambler().generate(mark, **options).tokens for mark in "uvwxyz"}
    pairs = list(zip(model.stream("u", **options), model.stream("v", **options), strict=True))
    assert [[event.token for event in events] for events in zip(*pairs, strict=True)] == [
        expected["u"],
        expected["v"],
    ]

    got = {}
    threads = [
        threading.Thread(target=lambda mark=mark: got.update({mark: model.generate(mark, **options).tokens}))
        for mark in expected
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert got == expected


def test_a_dropped_stream_frees_its_slot():
    model = scripted_model(VOCAB, prefers(VOCAB, "x"), n_slots=1)
    next(model.stream(">"))
    assert model.generate(">", max_tokens=2).text == "xx"
    assert len(model.backend.batches) <= 3


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), ModelError("the device was lost")])
def test_a_pass_that_breaks_off_leaves_the_model_usable(failure):
    model, options = rambler(), {"max_tokens": 9, "seed": 1, "ignore_eos": True}
    script = model.backend.script

    def failing(tokens):
        if len(tokens) == 5:
            raise failure
        return script(tokens)

    model.backend.script = failing
    with pytest.raises(type(failure)):
        model.generate("xy", **options)
    model.backend.script = script
    assert model.generate("xy", **options).tokens == rambler().generate("xy", **options).tokens


def test_use_after_close():
    model = rambler()
    stream = model.stream("x")
    model.close()
    model.close()
    for use in (lambda: model.generate("x"), lambda: next(stream), model.clear_cache):
        with pytest.raises(ModelError, match="closed"):
            use()


def test_no_allowed_token_is_an_error():
    class Stuck(Template):
        def is_accepting(self):
            return False

    with pytest.raises(GenerationError, match=r"allows no token.*after 'x'"):
        rambler().generate("a", grammar=tokenloom.Grammar(VOCAB, lambda: Stuck([ord("x")])))


def test_nan_from_the_model_is_an_error():
    with pytest.raises(ModelError, match="NaN"):
        scripted_model(VOCAB, lambda tokens: np.full(VOCAB.size, np.nan)).generate("a")


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        ("x" * 64, {}, "64 tokens leave no room in the context of 64"),
        ("x" * 10**7, {}, "overflow the context"),
        ([1, 99999], {}, "bad token id 99999"),
        ([1.5], {}, "bad token id 1.5"),
        ([], {}, "empty"),
        (None, {}, "expected text or token ids"),
        ("\ud800", {}, "not valid Unicode"),
        ("x", {"max_token": 1}, "did you mean 'max_tokens'"),
        ("x", {"max_tokens": -2}, "max_tokens"),
        ("x", {"stop": [""]}, "stop"),
        ("x", {"layout": "pretty"}, "layout"),
        ("x", {"grammar": 5}, "expected text, a schema dict or a type"),
        ("x", {"grammar": "nope:x"}, "unknown grammar engine 'nope'.*gbnf, llg"),
        ("x", {"drafter": "nope"}, "unknown drafter 'nope'"),
        ("x", {"grammar": tokenloom.Grammar(tokenloom.Vocab.from_pieces(), None)}, "another vocabulary"),
    ],
    ids=lambda value: str(value)[:30].encode(errors="replace").decode(),
)
def test_bad_requests_name_their_cause(prompt, options, cause):
    model = writer("ok", n_ctx=64)
    with pytest.raises(tokenloom.Error, match=cause):
        model.generate(prompt, **options)
    assert model.generate(">").text == "ok"


class Proposes(tokenloom.Drafter):
    proposal: object

    def start(self, context):
        return self

    def draft(self, room):
        if isinstance(self.proposal, Exception):
            raise self.proposal
        return self.proposal


@pytest.mark.parametrize("proposal", [ValueError("boom"), [10**9], [-1], ["x"], None])
def test_a_bad_drafter_is_switched_off_with_a_warning(proposal, caplog):
    result = writer("one two three").generate(">", drafter=Proposes(proposal=proposal))
    assert result.text == "one two three"
    assert "Proposes is off" in result.notes["drafter"]
    assert len(caplog.records) == 1


def test_a_drafter_that_mislabels_tokens_as_forced_changes_nothing():
    drafter = Proposes(proposal=Draft(list(b"xxxx"), forced={0, 1, 3, 4, 99}))
    model = scripted_model(VOCAB, prefers(VOCAB, "x"))
    assert model.generate(">", drafter=drafter, max_tokens=9).text == "x" * 9


def test_drafts_are_declined_where_the_cache_cannot_be_cut():
    result = writer("one two", trim_obstacle="it is recurrent").generate(">", drafter=Proposes(proposal=[1]))
    assert (result.stats.drafted, result.notes["drafter"]) == (
        0,
        "Proposes is off: the cache cannot take tokens back",
    )


class NoPair(tokenloom.Sampler):
    """Takes back "42" wherever it appears. It has no `copy`, so the loop must replay it."""

    hold: int = 2

    def start(self, context):
        return NoPairStage(context, self.hold)


class NoPairStage:
    def __init__(self, context, hold):
        self.context, self.hold, self.seen = context, hold, []

    def accept(self, token):
        self.seen.append(token)
        assert self.seen == self.context.history
        return Rewind(2) if bytes(self.seen[-2:]) == b"42" else None

    def held(self):
        return self.hold


@pytest.mark.parametrize("backend", [{}, {"n_batch": 1}, {"trim_obstacle": "recurrent"}], ids=str)
def test_a_rewind_takes_back_cache_grammar_and_chain(backend):
    model = writer("x=142!", "x=177!", **backend)
    stream = model.stream(">", grammar=template("x=###!"), samplers=[NoPair(), "greedy"])
    assert "".join(event.text for event in stream) == "x=177!"
    assert (stream.result.complete, stream.result.stats.rewinds) == (True, 1)


def test_a_rewind_onto_a_forced_token_moves_to_the_next_choice():
    result = writer("42", "47").generate(">", grammar=template("4#"), samplers=[NoPair(), "greedy"])
    assert result.text == "47"


def test_a_rewind_that_has_no_way_out_is_an_error():
    with pytest.raises(GenerationError, match="NoPair leaves no way"):
        rambler().generate(">", grammar=template("42"), samplers=[NoPair()])


def test_a_rewind_never_passes_released_text():
    model = writer("42", "77", "49")
    assert model.generate(">", grammar=template("##"), samplers=[NoPair(hold=0), "greedy"]).text == "49"


def test_a_plugin_cannot_reenter_the_model():
    model = rambler()
    nested = tokenloom.LogitsProcessor(lambda tokens, logits: model.generate("x"))
    with pytest.raises(GenerationError, match="inside the model's own step"):
        model.generate("x", samplers=[nested])
