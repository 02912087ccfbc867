import numpy as np
import pytest

from tokenloom_native import Candidates, LlamaSampler, select_kernels

SIZES = [1, 5, 32, 33, 1000, 20_011]


@pytest.fixture(params=[False, True], ids=["widest", "portable"], autouse=True)
def kernels(request):
    select_kernels(portable=request.param)
    yield
    select_kernels()


def random_rows(seed):
    """Logits, and flags of which tokens are allowed, at several sizes, spreads and densities."""
    rng = np.random.default_rng(seed)
    for size in SIZES:
        for spread, density in [(1, 1), (4, 1), (4, 0.5), (8, 0.02)]:
            allowed = rng.random(size) < density
            allowed[rng.integers(size)] = True
            yield (rng.standard_normal(size) * spread).astype(np.float32), allowed


def masked(logits, allowed):
    padded = np.pad(allowed, (0, -len(allowed) % 32))
    return Candidates.from_logits(logits, np.packbits(padded, bitorder="little").view(np.uint32))


def distribution(candidates):
    return dict(zip(candidates.ids.tolist(), candidates.probs.tolist(), strict=True))


CUTS = [
    ("top_k", (1,)),
    ("top_k", (40,)),
    ("top_k", (700,)),
    ("top_p", (0.0, 1)),
    ("top_p", (0.5, 1)),
    ("top_p", (0.95, 1)),
    ("top_p", (0.1, 30)),
    ("min_p", (0.05, 1)),
    ("min_p", (0.9, 30)),
]


@pytest.mark.parametrize(("name", "arguments"), CUTS)
def test_cuts_equal_llama_cpps(name, arguments):
    for logits, allowed in random_rows(0):
        ours, theirs = masked(logits, allowed), masked(logits, allowed)
        getattr(ours, f"keep_{name}")(*arguments)
        LlamaSampler.named(name, len(logits), *arguments).apply(theirs)
        kept, expected = distribution(ours), distribution(theirs)
        # llama.cpp sums probabilities in single precision, which moves the edge of a wide nucleus.
        slack = len(expected) // 2000 if name == "top_p" else 0
        assert len(kept.keys() ^ expected.keys()) <= slack
        if kept.keys() == expected.keys():
            assert kept == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("name", "arguments"), CUTS)
@pytest.mark.parametrize("ties", [False, True])
def test_a_cut_on_the_row_equals_the_cut_on_the_list(name, arguments, ties):
    for logits, allowed in random_rows(1):
        logits = logits.round() if ties else logits
        fused, listed = masked(logits, allowed), masked(logits, allowed)
        assert len(listed) == allowed.sum()
        for candidates in (fused, listed):
            getattr(candidates, f"keep_{name}")(*arguments)
        assert sorted(fused.ids) == sorted(listed.ids)
        assert [fused.draw(7, n) for n in range(5)] == [listed.draw(7, n) for n in range(5)]


def test_probabilities_and_log_total():
    for logits, allowed in random_rows(2):
        candidates = masked(logits, allowed)
        weights = np.exp(logits[allowed].astype(np.float64))
        assert candidates.log_total() == pytest.approx(np.log(weights.sum()), abs=1e-5)
        assert candidates.ids.tolist() == np.flatnonzero(allowed).tolist()
        np.testing.assert_allclose(candidates.probs, weights / weights.sum(), rtol=2e-5, atol=1e-30)


@pytest.mark.parametrize("vary", ["seed", "position", "attempt"])
def test_the_draw_follows_the_softmax(vary):
    probs = np.array([0.4, 0.25, 0.15, 0.1, 0.05, 0.03, 0.015, 0.005])
    candidates, draws = Candidates.from_logits(np.log(probs)), 20_000
    tokens = [candidates.draw(**{"seed": 3, "position": 0, vary: n}) for n in range(draws)]
    chi_square = ((np.bincount(tokens, minlength=8) - draws * probs) ** 2 / (draws * probs)).sum()
    assert chi_square < 24.3  # The 99.9th percentile at 7 degrees of freedom.


def test_ban_works_on_the_row_and_on_the_list():
    logits = np.arange(70, dtype=np.float32)
    for listed in (False, True):
        candidates = masked(logits, logits != 68)
        if listed:
            candidates.sort()
        candidates.ban([69, 500, -1])
        candidates.ban([66])
        candidates.keep_top_k(2)
        assert candidates.ids.tolist() == [67, 65]


def test_edited_logits_are_ranked_again_and_the_row_is_untouched():
    logits = np.array([1, 2, 3], np.float32)
    candidates = Candidates.from_logits(logits)
    candidates.sort()
    candidates.logits *= -1
    candidates.keep_top_k(1)
    assert (candidates.ids.tolist(), logits.tolist()) == ([0], [1, 2, 3])


def test_keep_takes_flags_or_indices():
    candidates = Candidates.from_logits([1, 2, 3, 4])
    candidates.keep(np.array([3, 0, 1]))
    candidates.keep([True, False, True])
    assert candidates.ids.tolist() == [0, 3]
    with pytest.raises(ValueError, match="3 flags for 2"):
        candidates.keep([True, True, True])


@pytest.mark.parametrize(
    ("logits", "problem"),
    [
        ([0, np.nan], "not_finite"),
        ([0, np.inf], "not_finite"),
        ([-np.inf] * 2, "empty"),
        ([0, -np.inf], None),
    ],
)
def test_bad_logits_are_reported(logits, problem):
    assert Candidates(2).reset(np.array(logits, np.float32)) == problem
    for cut in (Candidates.sort, lambda c: c.keep_top_p(0.9), lambda c: c.keep_min_p(0.1), len):
        edited = Candidates.from_logits([0, 0])
        edited.logits[:] = logits
        cut(edited)
        assert edited.settle() == problem
