"""Each build of the attention kernel that this CPU runs, against NumPy in double precision."""

import numpy as np
import pytest
from ggml_graphs import Graph, call, quantized

from tokenloom_native.kernels import runnable_builds

pytestmark = pytest.mark.parametrize("build", runnable_builds())
SCALE = 0.25


def case(n_tokens=9, n_cells=77, heads=(6, 2), widths=(64, 64)):
    """Queries by head and token, keys and values by head and cell, and a causal mask."""
    normal = np.random.default_rng([n_tokens, n_cells]).standard_normal
    queries = normal((heads[0], n_tokens, widths[0])).astype(np.float32)
    keys, values = (normal((heads[1], n_cells, width)) for width in widths)
    mask = np.where(np.tri(n_tokens, n_cells, n_cells - n_tokens), 0, -np.inf)
    return queries, keys, values, mask


def attend(build, queries, keys, values, mask, *, kind="F16", n_threads=1, cells=None, **more):
    """With `cells`, queries and mask have a first dimension more, for each list of cells."""
    with Graph(build) as graph:
        # The kernel takes attention only where packed weights come before it.
        zeros = graph.weights(quantized(np.zeros((1, 32)), "Q8_0")[0], "Q8_0", (1, 32))
        ours = graph.node(
            "add", graph.input(queries), graph.node("mul_mat", zeros, graph.input(np.zeros(32)))
        )
        operands = [graph.input(quantized(each, kind)[0], kind, each.shape) for each in (keys, values)]
        operands.append(graph.input(mask.astype(np.float16), "F16"))
        operands += [] if cells is None else [graph.input(cells, "I32")]
        numbers = SCALE, more.get("max_bias", 0.0), more.get("softcap", 0.0)
        node = graph.node("flash_attn_ext" + "_rows" * (cells is not None), ours, *operands, *numbers)
        if "sinks" in more:
            call("ggml_flash_attn_ext_add_sinks", node, graph.input(more["sinks"]))
        *slices, n_heads, n_tokens, _ = queries.shape
        return graph.compute(node, (*slices, n_tokens, n_heads, values.shape[-1]), n_threads)


def plain(queries, keys, values, mask, kind="F16", softcap=0, slopes=1, sinks=-np.inf):
    keys, values = (quantized(each, kind)[1].repeat(len(queries) // len(each), 0) for each in (keys, values))
    scores = SCALE * queries @ keys.swapaxes(1, 2)
    scores = (softcap * np.tanh(scores / softcap) if softcap else scores) + np.reshape(
        slopes, (-1, 1, 1)
    ) * mask
    total = np.logaddexp(np.logaddexp.reduce(scores, 2, keepdims=True), np.reshape(sinks, (-1, 1, 1)))
    return (np.exp(scores - total) @ values).swapaxes(0, 1)


def assert_close(found, expected, size=1):
    np.testing.assert_allclose(found, expected, rtol=0, atol=5e-5 * size, equal_nan=False)


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, (1, 1), (4, 3)),
        (1, 300, (8, 2), (128, 128)),
        (70, 97, (3, 1), (80, 72)),
        (3, 40, (128, 1), (36, 32)),
    ],
)
@pytest.mark.parametrize("n_threads", [1, 5])
def test_odd_shapes(build, shape, n_threads):
    assert_close(attend(build, *case(*shape), n_threads=n_threads), plain(*case(*shape)))


@pytest.mark.parametrize("kind", ["BF16", "Q8_0", "Q5_1", "Q4_0"])
def test_other_types_of_cache(build, kind):
    assert_close(attend(build, *case(), kind=kind), plain(*case(), kind=kind))


def test_soft_caps_sinks_and_alibi(build):
    *tensors, mask = case()
    sinks, distances = np.arange(6.0), mask - np.arange(77) % 9
    assert_close(attend(build, *tensors, mask, softcap=2.0), plain(*tensors, mask, softcap=2))
    assert_close(attend(build, *tensors, mask, sinks=sinks), plain(*tensors, mask, sinks=sinks))
    slopes = 2.0 ** -np.array([2, 4, 6, 8, 1, 3])
    assert_close(attend(build, *tensors, distances, max_bias=8.0), plain(*tensors, distances, slopes=slopes))


@pytest.mark.parametrize(("of_queries", "of_values"), [(0, 1), (1, 0), (1e30, 1), (1, 1e4), (1, 1e-4)])
def test_zero_and_huge_numbers(build, of_queries, of_values):
    queries, keys, values, mask = case()
    scaled = queries * of_queries, keys, values * of_values, mask
    assert_close(attend(build, *scaled), plain(*scaled), of_values)


def test_a_token_has_one_result_in_any_batch_and_any_order_of_cells(build):
    queries, keys, values, mask = case(120, 700)
    # Values of few bits make ties in rounding likely.
    values[0] = np.round(4 * values[0]) / 4
    together = attend(build, queries, keys, values, mask, n_threads=2)
    order = np.random.default_rng(0).permutation(700)
    for tokens in (slice(0, 1), slice(50, 57), slice(0, 120)):
        shuffled = queries[:, tokens], keys[:, order], values[:, order], mask[tokens, order]
        np.testing.assert_array_equal(attend(build, *shuffled, n_threads=3), together[tokens])


def test_sequences_with_lists_of_their_own_cells(build):
    queries, keys, values, _ = case(4, 200)
    cells = np.random.default_rng(0).permutation(200)[:160].reshape(2, 80)
    cells[1, 45:] = -1
    masks = np.where(cells < 0, -np.inf, 0)[:, None, None].repeat(4, 2)
    found = attend(build, np.stack([queries, -queries]), keys, values, masks, cells=cells, n_threads=2)
    own = cells[1, :45]
    assert_close(found[0], plain(queries, keys[:, cells[0]], values[:, cells[0]], 0))
    np.testing.assert_array_equal(
        found[1], attend(build, -queries, keys[:, own], values[:, own], np.zeros((4, 45)))
    )


@pytest.mark.parametrize(("part", "bad"), [(1, np.nan), (2, np.nan), (2, np.inf)])
def test_a_cell_that_is_not_finite_spoils_only_the_tokens_that_see_it(build, part, bad):
    tensors = case()
    tensors[3][:, 74] = np.where(np.arange(9) % 2, 0, -np.inf)
    clean = attend(build, *tensors)
    tensors[part][:, 74, 5] = bad
    found = attend(build, *tensors)
    assert np.isnan(found[1::2]).all()
    np.testing.assert_array_equal(found[::2], clean[::2])


def test_a_token_that_sees_nothing_gets_zeros(build):
    *tensors, mask = case()
    mask[4] = -np.inf
    found = attend(build, *tensors, mask)
    assert not found[4].any() and found[3].all()
