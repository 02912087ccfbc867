"""Batches, prompt items, rollback depths and padding, on scripted logits."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import tokenloom
from tokenloom import OptionError, PromptItem
from tokenloom.testing import random_logits, scripted_model, toy_vocab
from tokenloom.testing.conformance import Oracle

VOCAB = toy_vocab()
OPTIONS = {"max_tokens": 40, "ignore_eos": True, "seed": 3}


def rambler(**backend):
    return scripted_model(VOCAB, random_logits(VOCAB), **backend)


PLAIN = rambler(n_batch=1).generate("abc", drafter="none", **OPTIONS).tokens


def picture(key, token, calls):
    return PromptItem(key, 6, 2, lambda: calls.append(key) or np.full((6, 4), token, np.float32))


def test_a_backend_that_takes_only_tokens_refuses_items():
    model = rambler()
    model.backend.takes_items = False
    with pytest.raises(OptionError, match="takes only tokens"):
        model.generate([picture("a", 7, []), 1])


@pytest.mark.parametrize("n_batch", [512, 4])
def test_an_item_fills_its_cells(n_batch):
    model = rambler(n_batch=n_batch)
    result = model.generate([1, picture("a", 7, []), 2], **OPTIONS)
    assert result.tokens == rambler().generate([1, *[7] * 6, 2], **OPTIONS).tokens
    assert result.stats.prompt_tokens == 8


def test_an_item_takes_its_own_count_of_positions():
    model = rambler()
    stream = model.stream([1, picture("a", 7, []), 2], drafter="none", **OPTIONS)
    next(stream)
    assert model.backend.last_batch.positions == [0, 1, 1, 1, 1, 1, 1, 3]
    next(stream)
    assert model.backend.last_batch.positions == [4]


def test_items_share_cells_by_their_keys():
    model, calls = rambler(), []
    model.generate([1, picture("a", 7, []), 2], max_tokens=1)
    assert model.generate([1, picture("a", 7, calls), 3], max_tokens=1).stats.cached_tokens == 7
    assert calls == []
    assert model.generate([1, picture("b", 7, calls), 3], max_tokens=1).stats.cached_tokens == 1


def test_a_prompt_cannot_end_with_an_item():
    with pytest.raises(OptionError, match="must end with a token"):
        rambler().generate([1, picture("a", 7, [])])


def test_drafts_stay_within_the_rollback_depth():
    model = rambler(trim_obstacle="recurrent", rollback_depth=3)
    result = model.generate("abc", drafter=Oracle(tokens=PLAIN, wrong_every=3), **OPTIONS)
    assert (result.tokens, result.stats.accepted > 20) == (PLAIN, True)
    assert max(len(batch.tokens) for batch in model.backend.batches) == 4


class Padding(Oracle):
    def start(self, context):
        oracle = super().start(context)
        return SimpleNamespace(draft=lambda room: tokenloom.Draft(oracle.draft(room), width=12))


def test_padding_keeps_one_shape_and_changes_no_token():
    model = rambler()
    assert model.generate("abc", drafter=Padding(tokens=PLAIN), **OPTIONS).tokens == PLAIN
    assert {(len(b.tokens), sum(b.wanted)) for b in model.backend.batches[1:]} == {(12, 12)}
    together = rambler(n_ctx=90).generate_many(["abc"] * 3, drafter=Padding(tokens=()), **OPTIONS)
    assert [result.tokens for result in together] == [PLAIN] * 3


class ReadsHidden(tokenloom.Drafter):
    seen: object

    def start(self, context):
        return self

    def draft(self, room):
        return []

    def read_hidden(self, start, rows):
        self.seen[start:] = rows[:, 0].tolist()


def test_a_drafter_gets_the_hidden_states_that_it_wishes_for():
    seen = []
    rambler().generate([5, 6], drafter=ReadsHidden(seen=seen), **OPTIONS | {"max_tokens": 1})
    assert seen == [5, 6]
    model = rambler()
    model.backend.run_batch = lambda batch: model.backend.decode(
        batch.entries, batch.slots, batch.positions, batch.wanted
    )
    notes = model.generate("a", drafter=ReadsHidden(seen=[]), **OPTIONS).notes
    assert notes["drafter"] == "ReadsHidden is off: the backend gives no hidden states"


@pytest.mark.parametrize("n_batch", [512, 3])
@pytest.mark.parametrize("max_tokens", [0, 2])
def test_prompt_logprobs_go_on_past_end_tokens_and_past_the_cache(n_batch, max_tokens):
    model, prompt = rambler(n_batch=n_batch), [9, 8, VOCAB.eos, 7, 6, 5, 4]
    plain = model.generate(prompt, max_tokens=max_tokens, seed=1)
    result = model.generate(prompt, max_tokens=max_tokens, seed=1, prompt_logprobs=2)
    assert (result.tokens, [event.token for event in result.prompt_logprobs]) == (plain.tokens, prompt)
    assert result.prompt_logprobs[0].logprob is None
    for index, event in enumerate(result.prompt_logprobs[1:], start=1):
        logits = model.backend.script(prompt[:index])
        assert event.logprob == pytest.approx(logits[event.token] - np.logaddexp.reduce(logits), abs=1e-3)
        assert [each.token for each in event.top] == np.argsort(-logits)[:2].tolist()


def grid(key, token, **fields):
    """Six cells on two positions, as M-RoPE has them."""
    return replace(picture(key, token, []), coordinates=lambda start: np.zeros((6, 4), np.int32), **fields)


@pytest.mark.parametrize("backend", [{}, {"trim_obstacle": "recurrent", "has_checkpoints": True}], ids=str)
def test_a_wrong_draft_after_an_item_keeps_its_cells(backend):
    prompt, model = [1, grid("a", 7), 2, grid("b", 8), 3, 4], rambler(**backend)
    plain = rambler(n_batch=1).generate(prompt, drafter="none", **OPTIONS).tokens
    result = model.generate(prompt, drafter=Oracle(tokens=plain, wrong_every=3), **OPTIONS)
    assert result.tokens == plain and result.stats.accepted < result.stats.drafted
    assert sum(batch.tokens[:1] == [1] for batch in model.backend.batches[1:]) == 0


def test_no_prefix_ends_in_or_right_after_a_grid():
    model = rambler()
    model.generate([1, grid("a", 7), 2, 3], max_tokens=1)
    assert model.generate([1, grid("a", 7), 2, 4], max_tokens=1).stats.cached_tokens == 8
    assert model.generate([1, grid("a", 7), 5], max_tokens=1).stats.cached_tokens == 1


def test_a_non_causal_item_has_a_pass_of_its_own_and_others_wait_only_for_that():
    model, passes = rambler(n_batch=8), []
    run_batch = model.backend.run_batch
    model.backend.run_batch = lambda batch: passes.append(batch) or run_batch(batch)
    items = [replace(picture(key, 7, []), is_causal=False) for key in "ab"]
    prompts = ["abc", [1, 2, 3, *items, 4]]
    results = list(model.generate_many(prompts, drafter="none", **OPTIONS))
    assert [each.tokens for each in results] == [rambler().generate(p, **OPTIONS).tokens for p in prompts]
    alone = [index for index, batch in enumerate(passes) if not batch.is_causal]
    assert [[(cell.item, cell.row) for cell in passes[index].entries] for index in alone] == [
        [(item, row) for row in range(6)] for item in items
    ]
    assert alone[1] - alone[0] == 2
    assert all(isinstance(entry, int) for batch in passes if batch.is_causal for entry in batch.entries)


def test_a_non_causal_item_must_fit_in_a_pass():
    with pytest.raises(OptionError, match="needs its 6 tokens in one pass: raise n_batch"):
        rambler(n_batch=4).generate([replace(picture("a", 7, []), is_causal=False), 1])
