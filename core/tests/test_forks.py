"""Branches that fork and advance together, on scripted logits."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

import tokenloom
from tokenloom import GenerationError
from tokenloom.testing import random_logits, scripted_model, toy_vocab, writes

VOCAB = toy_vocab()
SCRIPT = random_logits(VOCAB)
GRAMMAR = 'root ::= "the name is " [a-z]{3} " and " [0-9]{2} "!"'


def rambler(**backend):
    return scripted_model(VOCAB, SCRIPT, **backend)


class Steps(tokenloom.Search):
    """Runs a test's own generator."""

    steps: object

    def run(self, root):
        return self.steps(root)


def hopping(root):
    """Goes on in a new fork at every choice."""
    branch = root
    yield [branch]
    while branch.outcome is None:
        parent, branch = branch, branch.fork()
        parent.drop()
        branch.push(branch.choices(1)[0].token)
        yield [branch]
    return [(branch, branch.logprob)]


def fan(count):
    def steps(root):
        yield [root]
        branches = [root.fork() for _ in range(count)]
        for branch in branches:
            branch.run_on()
        yield branches
        return [(branch, branch.logprob) for branch in branches]

    return Steps(steps=steps)


def true_logprob(prompt, tokens):
    rows = (SCRIPT([*prompt, *tokens[:index]]) for index in range(len(tokens)))
    return sum(row[token] - np.logaddexp.reduce(row) for row, token in zip(rows, tokens, strict=True))


BACKENDS = [{}, {"n_slots": 1}, {"n_batch": 2}, {"trim_obstacle": "recurrent"}, {"n_ctx": 80}]


@pytest.mark.parametrize("backend", BACKENDS, ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"grammar": GRAMMAR},
        {"grammar": GRAMMAR, "reasoning_budget": 4, "reasoning_prefilled": True, "token_healing": True},
        {"grammar": {"type": "array", "items": {"enum": ["red", 42]}, "minItems": 2, "uniqueItems": True}},
        {"repeat_penalty": 3, "ban_phrases": ["e", "on"], "stop": "zz"},
    ],
    ids=["grammar", "wrappers", "guard", "stages"],
)
def test_a_fork_goes_on_as_its_parent_would(backend, options):
    options = {**options, "temperature": 0, "max_tokens": 40}
    plain = rambler().generate("a b", **options)
    stream = rambler(**backend).stream("a b", search=Steps(steps=hopping), **options)
    assert [event.token for event in stream] == plain.tokens
    result = stream.result
    assert (result.text, result.channels, result.value) == (plain.text, plain.channels, plain.value)


@pytest.mark.parametrize("backend", BACKENDS, ids=str)
def test_scores_count_forced_tokens_and_the_end(backend):
    result = rambler(**backend).generate([7], grammar=GRAMMAR, search=Steps(steps=hopping))
    assert result.stats.forced > 3
    expected = true_logprob([7], [*result.tokens, VOCAB.eos])
    assert result.notes["search"]["candidates"][0]["score"] == pytest.approx(expected, abs=1e-2)


def test_forced_tokens_still_share_a_pass():
    result = rambler().generate([7], grammar=GRAMMAR, search=Steps(steps=hopping))
    assert result.stats.passes == result.stats.output_tokens - result.stats.forced


def test_branches_share_their_cells_and_their_passes():
    model = rambler(n_ctx=300)
    result = model.generate("x" * 100, search=fan(3), max_tokens=10, ignore_eos=True, drafter="none", seed=1)
    assert len({each["text"] for each in result.notes["search"]["candidates"]}) == 3
    assert [len(batch.tokens) for batch in model.backend.batches] == [100, *[3] * 9]


@pytest.mark.parametrize("backend", BACKENDS, ids=str)
def test_more_branches_than_slots_take_turns(backend):
    options = {"search": fan(9), "grammar": GRAMMAR, "seed": 1}
    texts = [
        [each["text"] for each in model.generate("x" * 30, **options).notes["search"]["candidates"]]
        for model in (rambler(**backend), rambler(n_slots=16))
    ]
    assert texts[0] == texts[1]


def test_a_copied_stage_reads_its_own_branch():
    class Stage:
        def __init__(self, context):
            self.history, self.applied = context.history, 0

        def apply(self, candidates):
            assert self.applied == len(self.history)
            self.applied += 1

        def copy(self):
            twin = Stage(self)
            twin.applied = self.applied
            return twin

    class Counts(tokenloom.Sampler):
        def start(self, context):
            return Stage(context)

    options = {"samplers": [Counts()], "max_tokens": 5, "ignore_eos": True}
    assert len(rambler().generate("a", search=Steps(steps=hopping), **options).tokens) == 5


def test_a_branch_can_start_from_another_prompt_under_another_plan():
    def steps(root):
        aside = root.start(list(b">"), aside=True, grammar=None, max_tokens=2)
        aside.run_on()
        yield [aside, root]
        root.push(*aside.outcome.tokens, VOCAB.eos)
        yield [root]
        return [(root, 0)]

    model = scripted_model(VOCAB, writes(VOCAB, "very good day"))
    result = model.generate("a", grammar="llg:regex:[a-z ]+", search=Steps(steps=steps))
    assert (result.text, result.complete) == ("very good", True)


def test_a_stream_gives_only_what_the_branches_agree_on():
    seen = SimpleNamespace(ended=False)

    def steps(root):
        ranking = yield from fan(2).run(root)
        seen.ended = True
        return ranking

    stream = rambler().stream(
        "a", grammar=GRAMMAR, search=Steps(steps=steps), samplers="temperature:9", seed=1
    )
    early = "".join([event.text for event in stream if not seen.ended])
    assert early and "the name is ".startswith(early)


def test_a_cancelled_search_frees_its_branches():
    model = rambler()

    async def cancelled():
        task = asyncio.create_task(model.agenerate("a", search=fan(9), ignore_eos=True))
        while not model.activity.waiting:
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancelled())
    assert model.generate("a", max_tokens=1).stats.prompt_tokens == 1
    assert model.activity == (0, 0)


def forever(root):
    while True:
        yield [root]


def refused(root):
    yield [root]
    root.push(ord("?"))
    return [(root, 0)]


def too_wide(root):
    yield [root.fork() for _ in range(2000)]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (forever, "keeps yielding"),
        (refused, "the search inserted '.'"),
        (too_wide, "limit of 1024 branches"),
        (lambda root: (1 / 0 for _ in "a"), "ZeroDivisionError"),
        (lambda root: iter(()), "returned no ended branch"),
    ],
)
def test_a_faulty_search_fails_only_its_own_request(steps, cause):
    model = rambler()
    with pytest.raises(GenerationError, match=cause):
        model.generate("a", grammar=GRAMMAR, search=Steps(steps=steps))
    assert model.generate("a", grammar=GRAMMAR).complete
