import numpy as np
import pytest

import tokenloom
from tokenloom.testing import scripted_model


@pytest.fixture(scope="module")
def model():
    vocab = tokenloom.Vocab.from_pieces(["one", " red", " blue"])
    logits = np.zeros(vocab.size, np.float32)
    logits[vocab.tokenize(" red blue")] = 20, 19.5
    return scripted_model(vocab, lambda tokens: logits.copy())


def test_penalties_can_leave_the_prompt_out(model):
    options = {"presence_penalty": 1, "temperature": 0, "max_tokens": 2}
    assert model.generate("one red", **options).text == " blue red"
    assert model.generate("one red", penalize_prompt=False, **options).text == " red blue"


def test_dry_can_leave_the_prompt_out(model):
    options = {"dry_multiplier": 5, "temperature": 0, "max_tokens": 1}
    assert model.generate("one red red red red", **options).text == " blue"
    assert model.generate("one red red red red", penalize_prompt=False, **options).text == " red"


def test_it_adds_no_stage_and_is_given_once(model):
    assert len(model.plan(samplers="greedy", penalize_prompt=False).samplers) == 1
    with pytest.raises(tokenloom.OptionError, match="penalize_prompt is given in samplers too"):
        model.plan(samplers="penalties:prompt=true", penalize_prompt=False)
