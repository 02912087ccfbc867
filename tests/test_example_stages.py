"""The example stages, each short and made of public names."""

import runpy
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab, writes

EXAMPLES = Path(__file__).parent.parent / "examples"
VOCAB = tokenloom.Vocab.from_pieces([*toy_vocab().pieces[256:-2], "<think>", "</think>"])


def example(name):
    assert len((EXAMPLES / f"{name}.py").read_text().splitlines()) <= 25
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def test_the_watermark_shows_with_its_key_alone():
    module, registry = example("watermark"), tokenloom.Registry.discover()
    registry.register(
        type("Plugin", (), {"tokenloom_samplers": staticmethod(module.tokenloom_samplers)}), "w"
    )
    model = scripted_model(VOCAB, random_logits(VOCAB, spread=1), registry=registry)
    tokens = model.generate(
        "a", samplers="watermark:7,default", max_tokens=200, ignore_eos=True, seed=1
    ).tokens

    def share(key):
        return np.mean([module.Watermark(key=key).favoured(a, VOCAB.size)[b] for a, b in pairwise(tokens)])

    assert share(7) > 0.85
    assert 0.35 < share(8) < 0.65


def test_the_output_stops_where_the_model_is_unsure():
    sure = writes(VOCAB, "the red one")

    def script(tokens):
        return np.zeros(VOCAB.size) if VOCAB.detokenize(tokens).endswith(b"red") else sure(tokens)

    stage = example("stop_when_unsure").StopWhenUnsure()
    result = scripted_model(VOCAB, script).generate(">", samplers=[stage, "default"], seed=1)
    assert (len(result.tokens), result.complete) == (3, False)
    assert result.notes["stopped"] == {"stage": "StopWhenUnsure", "reason": "the best token had 0%"}


@pytest.mark.parametrize(("budget", "thoughts"), [(-1, "one.Wait, two.Wait, three."), (1, "one")])
def test_the_model_thinks_again_unless_its_budget_is_spent(budget, thoughts):
    steps = ["one.", "one.Wait, two.", "one.Wait, two.Wait, three."]
    script = writes(VOCAB, *(f"<think>{step}</think>odd" for step in steps))
    chain = [example("think_again").ThinkAgain(), "greedy"]
    options = {"grammar": 'root ::= "odd" | "even"', "reasoning_budget": budget}
    stream = scripted_model(VOCAB, script).stream(">", samplers=chain, **options)
    assert "".join(event.channels.get("reasoning", "") for event in stream) == thoughts
    assert stream.result.complete
