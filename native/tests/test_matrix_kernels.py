"""Each build of the matrix kernels that this CPU runs, against NumPy in double precision."""

import numpy as np
import pytest
from ggml_graphs import Graph, call, dequantized, quantized

from tokenloom_native.kernels import runnable_builds

SMALL_BLOCKS = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL"]
KINDS = [*SMALL_BLOCKS, "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"]
pytestmark = [pytest.mark.parametrize("build", runnable_builds()), pytest.mark.parametrize("kind", KINDS)]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def product(build, kind, data, inputs, n_threads=1):
    with Graph(build) as graph:
        weights = graph.weights(data, kind, (len(data), inputs.shape[-1]))
        node = graph.node("mul_mat", weights, graph.input(inputs))
        return graph.compute(node, (*inputs.shape[:-1], len(data)), n_threads)


def assert_within_rounding(found, weights, inputs):
    """Each activation may be off by half a step, which is 1/127 of the largest among its 32."""
    inputs = inputs.astype(np.float64)
    steps = abs(inputs).reshape(*inputs.shape[:-1], -1, 32).max(-1).repeat(32, -1) / 127
    steps += abs(inputs).max(-1, keepdims=True) / 32767
    typical = np.sqrt(steps**2 @ (weights**2).T / 12)
    assert (abs(found - inputs @ weights.T) <= 5 * typical + 1e-35).all()


@pytest.mark.parametrize(("n_rows", "n_blocks", "n_tokens"), [(1, 1, 1), (7, 3, 2), (33, 9, 5), (70, 2, 101)])
def test_odd_shapes(build, kind, n_rows, n_blocks, n_tokens):
    width = n_blocks * (32 if kind in SMALL_BLOCKS else 256)
    (data, weights), inputs = quantized(normal(n_rows, width), kind), normal(n_tokens, width)
    assert_within_rounding(product(build, kind, data, inputs, n_threads=3), weights, inputs)


def test_inputs_with_four_dimensions(build, kind):
    (data, weights), inputs = quantized(normal(9, 256), kind), normal(2, 3, 5, 256)
    assert_within_rounding(product(build, kind, data, inputs), weights, inputs)


def test_the_largest_integers_do_not_overflow(build, kind):
    data, _ = quantized(normal(6, 256), kind)
    blocks = data.reshape(6, 8 if kind in SMALL_BLOCKS else 1, -1)
    integers = slice(0, -2) if kind == "Q6_K" else slice(4, None)
    blocks[..., integers] = np.array([0x00, 0xFF, 0x7F, 0x80, 0x0F, 0xF0], np.uint8)[:, None, None]
    weights, inputs = dequantized(data, kind, (6, 256)), np.array([[1.0], [-1.0]], np.float32).repeat(256, 1)
    # These activations round to themselves, so only floats' own error is left.
    for times in (1, 5):
        found = product(build, kind, data, np.tile(inputs, (times, 1)))
        np.testing.assert_allclose(found[:2], inputs @ weights.T, atol=1e-5 * abs(weights).sum(1).max())


def test_a_token_has_one_result_in_any_batch(build, kind):
    (data, _), inputs = quantized(normal(40, 512), kind), normal(200, 512)
    together = product(build, kind, data, inputs, n_threads=2)
    for count in [*range(1, 18), 97]:
        np.testing.assert_array_equal(product(build, kind, data, inputs[-count:]), together[-count:])


def test_zero_tiny_huge_and_uneven_activations(build, kind):
    data, weights = quantized(normal(20, 256) / 1000, kind)
    inputs = normal(7, 256) * np.array([0, 1e-42, 1e-25, 1e25, 5e37, 1, 1], np.float32)[:, None]
    inputs[5, :64], inputs[6, 100] = 0, 1e4
    found = product(build, kind, data, inputs)
    assert not found[0].any()
    assert_within_rounding(found, weights, inputs)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_activation_that_is_not_finite_spoils_only_its_own_token(build, kind, bad):
    (data, _), inputs = quantized(normal(20, 256), kind), normal(6, 256)
    clean = product(build, kind, data, inputs)
    inputs[2, 77] = bad
    found = product(build, kind, data, inputs)
    assert np.isnan(found[2]).all()
    np.testing.assert_array_equal(np.delete(found, 2, 0), np.delete(clean, 2, 0))


@pytest.mark.parametrize(("n_tokens", "n_inputs"), [(1, 1), (5, 2), (150, 1)])
def test_an_expert_gives_what_its_matrix_gives_alone(build, kind, n_tokens, n_inputs):
    (data, _), inputs = quantized(normal(5, 37, 256), kind), normal(n_tokens, n_inputs, 256)
    # All take expert 3, none takes expert 4, and -1 is no expert.
    choices = np.stack([np.full(n_tokens, 3), np.arange(n_tokens) % 4 - 1], 1)
    with Graph(build) as graph:
        operands = graph.weights(data, kind, (5, 37, 256)), graph.input(inputs), graph.input(choices, "I32")
        found = graph.compute(graph.node("mul_mat_id", *operands), (n_tokens, 2, 37), n_threads=3)
    alone = np.stack([*(product(build, kind, matrix, inputs) for matrix in data), 0 * inputs[..., :37]])
    np.testing.assert_array_equal(
        found, alone[choices, np.arange(n_tokens)[:, None], np.arange(2) % n_inputs]
    )


def test_packed_rows_are_read_back_whole(build, kind):
    (data, weights), ids = quantized(normal(45, 512), kind), [44, 0, 17, 17, 32]
    with Graph(build) as graph:
        packed = graph.weights(data, kind, weights.shape)
        rows = graph.compute(graph.node("get_rows", packed, graph.input(ids, "I32")), (5, 512), n_threads=2)
        call("ggml_backend_tensor_get", packed, part := np.empty(data.size - 11, np.uint8), 5, part.size)
    np.testing.assert_array_equal(rows, weights[ids])
    np.testing.assert_array_equal(part, data.ravel()[5:-6])
