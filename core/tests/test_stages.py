"""What a stage may ask of the loop, and the order of wrappers."""

import asyncio
import pickle
import threading
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, field_validator

import tokenloom
from tokenloom import GenerationError, Phase, PluginError, Rewind, Stop, Wrapper
from tokenloom.testing import scripted_model, toy_vocab, writes

VOCAB = toy_vocab()
DISTINCT = {
    "type": "array",
    "items": {"type": "string", "pattern": "^[xy]$"},
    "minItems": 2,
    "uniqueItems": True,
}


def writer(*texts, **backend):
    return scripted_model(VOCAB, writes(VOCAB, *texts), **backend)


class After(tokenloom.Sampler):
    """Has its wish the first time that the output ends in `text`."""

    text: bytes
    wish: object
    hold: int = 0

    def start(self, context):
        def accept(token):
            if VOCAB.detokenize(context.history).endswith(self.text) and not context.memory.get(After):
                context.memory[After] = True
                return self.wish

        return SimpleNamespace(accept=accept, held=lambda: self.hold)


@pytest.mark.parametrize(
    ("options", "text", "channels"),
    [
        ({}, "the red", {}),
        ({"grammar": 'root ::= "the red one"'}, "the red", {}),
        ({"reasoning_prefilled": True}, "", {"reasoning": "the red"}),
    ],
)
def test_a_stop_keeps_its_token_and_is_not_complete(options, text, channels):
    stream = writer("the red one").stream(
        ">", samplers=[After(text=b"red", wish=Stop("seen"), hold=2)], **options
    )
    assert "".join(event.text for event in stream) == text
    result = stream.result
    assert (result.channels, result.complete, result.finish_reason) == (channels, False, "stop")
    assert result.notes["stopped"] == {"stage": "After", "reason": "seen"}


def test_a_sampler_may_have_only_accept():
    class First(tokenloom.Sampler):
        def accept(self, token):
            return Stop()

    assert writer("the red").generate(">", samplers=[First(), "greedy"]).text == "the"


@pytest.mark.parametrize("backend", [{}, {"n_batch": 1}, {"trim_obstacle": "recurrent"}], ids=str)
@pytest.mark.parametrize(("count", "text"), [(0, "the red, no, blue one"), (1, "the, no, blue one")])
def test_inserted_tokens_take_the_place_of_the_rewound(backend, count, text):
    stage = After(text=b"red", wish=Rewind(count, insert=VOCAB.tokenize(", no, blue")))
    assert writer("the red one", text, **backend).generate(">", samplers=[stage, "greedy"]).text == text


def test_inserted_tokens_go_in_one_pass():
    model = writer("the red")
    model.generate(">", samplers=[After(text=b"red", wish=Rewind(1, insert="123"))], drafter="none")
    assert (list(b"123"), [False, False, True]) in [(b.tokens, b.wanted) for b in model.backend.batches]


@pytest.mark.parametrize(
    ("wish", "cause"),
    [
        (Rewind(1, insert="7"), "the stage After inserted '7' after 'the', which the grammar"),
        (Rewind(2, insert="a"), "would replace 2 tokens, but its held.. kept only 1"),
        (Rewind(1, insert=[-1]), "bad token id"),
    ],
)
def test_a_bad_insertion_is_an_error(wish, cause):
    with pytest.raises(tokenloom.Error, match=cause):
        writer("the red").generate(">", grammar="llg:regex:[a-z ]+", samplers=[After(text=b"red", wish=wish)])


def test_a_chain_can_add_to_the_default_one():
    model = writer("a", metadata={"general.sampling.sequence": "top_k;temperature"})
    stages = model.plan(samplers="top_a,default,min_p", top_k=3).samplers
    assert [type(stage).__name__ for stage in stages] == ["TopA", "TopK", "Temperature", "MinP"]
    assert stages[1].k == 3


class Counting(tokenloom.MatcherWrapper):
    """Has state, and leaves its rewinds to the replay."""

    count = 0

    def consume(self, token):
        assert self.count == len(self.inner.tokens)
        taken = self.inner.consume(token)
        self.count += taken
        return taken


@pytest.mark.parametrize("wrapper", [Counting, tokenloom.MatcherWrapper])
def test_the_guard_rewinds_through_any_wrapper(wrapper):
    class Wraps(tokenloom.Sampler):
        def wrap(self, matcher, context):
            return wrapper(matcher)

    model = writer('["x", "x"]', '["x", "y"]')
    result = model.generate(">", grammar=DISTINCT, samplers=[Wraps(), "greedy"])
    assert (result.value, result.stats.rewinds) == (["x", "y"], 1)


def test_a_narrower_mask_holds_for_forced_text_too():
    class NoRed(tokenloom.MatcherWrapper):
        def mask(self):
            return self.inner.mask() & ~tokenloom.mask_of(VOCAB.tokenize("red"), VOCAB.size)

    wrapper = Wrapper(Phase.VALUE, lambda g: tokenloom.Grammar(VOCAB, lambda: NoRed(g.matcher())))
    with pytest.raises(GenerationError, match="allows no token"):
        writer("red").generate(">", grammar="llg:regex:red", wrappers=[wrapper])


def test_wrappers_stand_by_phase_whatever_their_source():
    built = []

    def noting(name, layer):
        def wrap(grammar):
            return tokenloom.Grammar(VOCAB, lambda: (grammar.matcher(), built.append(name))[0])

        return Wrapper(layer, wrap)

    class Between(tokenloom.Sampler):
        layer = Phase.THOUGHTS + 1

        def wrap(self, matcher, context):
            built.append("stage")
            return matcher

    wrappers = [noting("value", Phase.VALUE), noting("tokens", Phase.TOKENS), noting("turn", Phase.TURN)]
    writer("a").generate(">", samplers=[Between()], wrappers=wrappers, drafter="none")
    assert built == ["value", "turn", "stage", "tokens"]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_slow_validator_holds_up_no_other_request(asynchronous):
    model, others = writer('{"ok": true}'), []

    class Slow(BaseModel):
        ok: bool

        @field_validator("ok")
        @classmethod
        def wait_for_another_request(cls, ok):
            thread = threading.Thread(target=lambda: others.append(model.generate(">").text), daemon=True)
            thread.start()
            thread.join(20)
            return bool(others)

    run = (lambda *a, **k: asyncio.run(model.agenerate(*a, **k))) if asynchronous else model.generate
    assert run(">", grammar=Slow).value.ok is True
    assert len(others) == 1


@pytest.mark.parametrize(
    "error",
    [
        tokenloom.InvalidValueError("odd", text="3", pointer="/n"),
        tokenloom.GrammarError("bad", line=2, column=3),
        tokenloom.OptionError("too large", option="top_k"),
    ],
)
def test_errors_pickle_with_their_fields(error):
    twin = pickle.loads(pickle.dumps(error))
    assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))


def test_a_plugin_adds_a_method_to_the_model():
    class Plugin:
        @tokenloom.hookimpl
        def tokenloom_model_methods(self):
            return {"count": lambda model, text: len(model.vocab.tokenize(text))}

    (registry := tokenloom.Registry()).register(Plugin(), "counting")
    model = scripted_model(VOCAB, writes(VOCAB, "a"), registry=registry)
    assert (model.count("\x01\x02"), hasattr(model, "cont")) == (2, False)
    with pytest.raises(PluginError, match=r"unknown model method 'chat'.*from a plugin"):
        model.chat([])


def test_a_hook_wrapper_is_refused_by_name():
    class Plugin:
        @tokenloom.hookimpl(wrapper=True)
        def tokenloom_samplers(self):
            return (yield)

    registry = tokenloom.Registry.discover()
    with pytest.raises(PluginError, match="tokenloom_samplers cannot be a wrapper"):
        registry.register(Plugin(), "wrapping")
    assert "top_k" in registry.claims("samplers")


def test_keywords_fill_a_subclass_of_their_stage():
    class Kind(tokenloom.Sampler):
        size: int = 1

    class Subclass(Kind):
        pass

    plan = scripted_model(VOCAB, writes(VOCAB, "a")).plan(samplers=[Subclass()])
    assert plan.fill(Kind, Kind(size=5), {"size": "size"}) == plan.samplers == [Subclass(size=5)]
