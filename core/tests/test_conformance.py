"""The conformance suites, against plugins with the mistakes that authors make, and against right ones."""

import copy
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tokenloom
from tokenloom.testing import conformance, toy_vocab

VOCAB = toy_vocab()
EXAMPLES = Path(__file__).parents[2] / "examples"


def failures(suite, **attributes):
    """The message of each test that fails."""
    instance, found = type("Suite", (suite,), attributes)(), {}
    for name in dir(suite):
        if name.startswith("test_"):
            try:
                getattr(instance, name)()
            except (AssertionError, tokenloom.Error) as error:
                found[name] = str(error)
    return found


def assert_told(found, *words):
    told = [text for text in found.values() if all(word in text for word in words)]
    assert told, found
    assert all(text.startswith("Expected ") and "\nTo mend it: " in text for text in told)


def sampler_of(stage):
    class Starts(tokenloom.Sampler):
        def start(self, context):
            return stage(context)

    return Starts()


class Frequency:
    def __init__(self, context):
        self.counts = Counter()

    def apply(self, candidates):
        for token, count in self.counts.items():
            candidates.logits[candidates.ids == token] -= 0.1 * count

    def accept(self, token):
        self.counts[token] += 1


class DeepCopy(Frequency):
    def copy(self):
        return copy.deepcopy(self)


class ShallowCopy(Frequency):
    def copy(self):
        return copy.copy(self)


class CopyThatForgets(Frequency):
    def copy(self):
        return type(self)(None)


class ByPosition(Frequency):
    def apply(self, candidates):
        for token, count in self.counts.items():
            if token < len(candidates):
                candidates.logits[token] -= 0.1 * count


class PastTheEnd(tokenloom.Sampler):
    def apply(self, candidates):
        candidates.logits[VOCAB.eos] = -np.inf


class TakesTheFirstForTheBest(tokenloom.Sampler):
    def apply(self, candidates):
        candidates.keep(candidates.logits >= candidates.logits[0] - 5)


class Cooling:
    def __init__(self, context):
        self.temperature = 1.5

    def apply(self, candidates):
        self.temperature *= 0.99
        candidates.logits /= self.temperature


class CoolingWithCopy(Cooling):
    def copy(self):
        return copy.copy(self)


class Misspelt:
    __init__, apply, acept = Frequency.__init__, Frequency.apply, Frequency.accept


class SharedState(Frequency):
    counts = Counter()  # noqa: RUF012

    def __init__(self, context):
        pass


class Unseeded(tokenloom.Sampler):
    def apply(self, candidates):
        candidates.logits += np.random.default_rng().normal(0, 3, VOCAB.size)[candidates.ids]


@pytest.mark.parametrize(
    ("sampler", "words"),
    [
        (sampler_of(ByPosition), ["any order", "candidates.ids == token"]),
        (PastTheEnd(), ["candidates.ids == token"]),
        (TakesTheFirstForTheBest(), ["any order", "candidates.sort()"]),
        (sampler_of(Cooling), ["restore Cooling", "give it a copy()"]),
        (sampler_of(ShallowCopy), ["a copy of ShallowCopy", "shares lists"]),
        (sampler_of(CopyThatForgets), ["a copy of CopyThatForgets", "keep all of the state"]),
        (sampler_of(Misspelt), ["acept()", "rename it to accept"]),
        (sampler_of(SharedState), ["two sequences", "a new object"]),
        (Unseeded(), ["same seed", "context.seed"]),
    ],
)
def test_a_bad_sampler_is_told_how_to_mend(sampler, words):
    assert_told(failures(conformance.SamplerSuite, sampler=sampler), *words)


@pytest.mark.parametrize("stage", [Frequency, DeepCopy, CoolingWithCopy])
def test_the_mended_samplers_pass(stage):
    assert failures(conformance.SamplerSuite, sampler=sampler_of(stage)) == {}


@pytest.mark.parametrize("name", ["watermark", "stop_when_unsure", "think_again"])
def test_the_example_stages_pass(name):
    sampler = runpy.run_path(str(EXAMPLES / f"{name}.py"))[name.title().replace("_", "")]()
    assert failures(conformance.SamplerSuite, sampler=[sampler, "default"]) == {}


CHOICES = ("red", "green", "green tea")


class Choices(tokenloom.Matcher):
    def __init__(self):
        self.pieces = []

    def rests(self):
        text = b"".join(self.pieces)
        return [choice[len(text) :] for choice in map(str.encode, CHOICES) if choice.startswith(text)]

    def fitting(self):
        return [token for rest in self.rests() for token in VOCAB.prefixes_of(rest)]

    def mask(self):
        return tokenloom.mask_of(self.fitting(), VOCAB.size)

    def consume(self, token):
        if fits := token in self.fitting():
            self.pieces.append(VOCAB.pieces[token])
        return fits

    def is_accepting(self):
        return b"" in self.rests()


class MasksOnlyTheFirstChoice(Choices):
    def mask(self):
        return tokenloom.mask_of(VOCAB.prefixes_of(self.rests()[0]), VOCAB.size)


class MasksOnlyBytes(Choices):
    def mask(self):
        return tokenloom.mask_of([token for token in self.fitting() if token < 256], VOCAB.size)


class MasksTooMuch(Choices):
    def mask(self):
        return tokenloom.mask_of([*self.fitting(), ord("x")], VOCAB.size)


class ForcesTooMuch(Choices):
    def forced_tokens(self):
        return VOCAB.tokenize(self.rests()[-1])


class SharesItsList(Choices):
    def copy(self):
        return copy.copy(self)


class ForgetsToRollBack(Choices):
    def rollback(self, count):
        pass


class MisspeltRollback(Choices):
    def roll_back(self, count):
        del self.pieces[-count:]


def engine_failures(matcher):
    grammar = tokenloom.Grammar(VOCAB, matcher)
    return failures(conformance.EngineSuite, grammar=grammar, valid=CHOICES, invalid=["", "blue"])


@pytest.mark.parametrize(
    ("matcher", "words"),
    [
        (MasksOnlyTheFirstChoice, ["at the start to hold [b'green', b'g']", "prefixes_of"]),
        (MasksOnlyBytes, ["to hold [b'red']"]),
        (MasksTooMuch, ["to take b'x'"]),
        (ForcesTooMuch, ["'red' to be possible"]),
        (SharesItsList, ["while its copy goes on"]),
        (ForgetsToRollBack, ["rollback(1)"]),
        (MisspeltRollback, ["rename it to rollback"]),
    ],
)
def test_a_bad_engine_is_told_how_to_mend(matcher, words):
    assert_told(engine_failures(matcher), *words)


def test_the_mended_engine_passes():
    assert engine_failures(Choices) == {}


def drafter_of(state):
    class Starts(tokenloom.Drafter):
        def start(self, context):
            return state(context.sequence)

    return Starts()


class FromThePrompt:
    skip = 0

    def __init__(self, sequence):
        self.sequence = sequence

    def draft(self, room):
        prompt, recent = list(self.sequence.prompt), self.sequence.history[-4:]
        ends = (end for end in range(4, len(prompt)) if prompt[end - 4 : end] == recent)
        return prompt[next(ends, len(prompt)) + self.skip :][:4]


class FromATable(FromThePrompt):
    def draft(self, room):
        return VOCAB.tokenize("YZ") if self.sequence.history[-2:] == VOCAB.tokenize("WX") else []


class OffByOne(FromThePrompt):
    skip = 1


class GivesText(FromThePrompt):
    def draft(self, room):
        return "red"


class MisspeltObserve(FromThePrompt):
    def observed(self, report):
        pass


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("state", "text"), [(FromThePrompt, None), (FromATable, "VWXYZ!")])
def test_a_right_drafter_gets_something_to_guess(state, text):
    assert failures(conformance.DrafterSuite, drafter=drafter_of(state), text=text) == {}


def test_a_right_drafter_with_nothing_to_go_on_passes_with_advice():
    with pytest.warns(UserWarning, match="set `text`"):
        assert failures(conformance.DrafterSuite, drafter=drafter_of(FromATable)) == {}


@pytest.mark.parametrize(
    ("state", "words"),
    [(OffByOne, "the very next token"), (GivesText, "token ids"), (MisspeltObserve, "rename it to observe")],
)
def test_a_bad_drafter_is_told_how_to_mend(state, words):
    texts = {"prompt": "ABCDEFGHIJ>", "text": "ABCDEFGHIJ"}
    assert_told(failures(conformance.DrafterSuite, drafter=drafter_of(state), **texts), words)


def test_adaptive_p_can_be_copied_between_a_choice_and_its_token():
    (sampler,) = tokenloom.kit.parse_samplers("adaptive_p:0.3", tokenloom.Registry.discover())
    stage = sampler.start(tokenloom.SequenceContext(VOCAB, [1], [], 0, 9))
    stage.apply(first := tokenloom.Candidates.from_logits(np.zeros(VOCAB.size)))
    chosen = []
    for each in (stage.copy(), stage):
        each.accept(first.selected)
        each.apply(second := tokenloom.Candidates.from_logits(np.zeros(VOCAB.size)))
        chosen.append(second.selected)
    assert chosen[0] == chosen[1] != first.selected
