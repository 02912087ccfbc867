import numpy as np
import pytest

from tokenloom import Candidates
from tokenloom.testing.conformance import SamplerSuite
from tokenloom_samplers import Epsilon, Eta, Smoothing, TailFree, TopA

STEEP = [0.5, 0.25, 0.15, 0.07, 0.03]


@pytest.mark.parametrize(
    ("stage", "probs", "survivors"),
    [
        # 0.5 * 0.6^2 = 0.18
        (TopA(a=0.5), [0.6, 0.25, 0.15], [0, 1]),
        (TopA(a=0), [0.6, 0.25, 0.15], [0, 1, 2]),
        # Second differences 0.15, 0.02, 0.04, whose shares add up to 0.714, 0.810, 1.
        (TailFree(z=0.7), STEEP, [0]),
        (TailFree(z=0.8), STEEP, [0, 1]),
        (TailFree(z=0.9), STEEP[::-1], [2, 3, 4]),
        (TailFree(z=1), STEEP, [0, 1, 2, 3, 4]),
        (TailFree(z=0.5), [0.25] * 4, [0, 1, 2, 3]),
        (Epsilon(epsilon=0.1), STEEP, [0, 1, 2]),
        (Epsilon(epsilon=0.9), STEEP, [0]),
        # The entropy is 1.269, so the cut-off is min(epsilon, 0.281 * sqrt(epsilon)).
        (Eta(epsilon=0.25), STEEP, [0, 1, 2]),
        (Eta(epsilon=0.36), STEEP, [0, 1]),
        (Eta(epsilon=0.065), STEEP, [0, 1, 2, 3]),
    ],
    ids=repr,
)
def test_survivors(stage, probs, survivors):
    candidates = Candidates.from_logits(np.log(probs) + 3)
    stage.apply(candidates)
    assert sorted(candidates.ids) == survivors


@pytest.mark.parametrize(
    ("stage", "logits"),
    [
        # 5 - 0.5 * gap^2
        (Smoothing(factor=0.5), [5, 4.5, 0.5]),
        # 5 - 0.25 * gap^2 - 0.25 * gap^3
        (Smoothing(factor=0.5, curve=2), [5, 4.5, -4]),
    ],
)
def test_smoothing(stage, logits):
    candidates = Candidates.from_logits([5, 4, 2])
    stage.apply(candidates)
    assert candidates.logits.tolist() == pytest.approx(logits)


class TestConformance(SamplerSuite):
    @pytest.fixture(autouse=True, params=["top_a", "tail_free", "epsilon", "eta", "smoothing"])
    def each_sampler(self, request):
        self.sampler = request.param
