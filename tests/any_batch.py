"""Checks that a model's logits are equal to the bit, however its tokens are batched and cached."""

import numpy as np
import pytest

import tokenloom
import tokenloom_native

needs_our_kernels = pytest.mark.skipif(
    not tokenloom_native.cpu_kernels() or any(device.kind == "gpu" for device in tokenloom.list_devices()),
    reason="our CPU kernels are not in use",
)


def feed(backend, *parts):
    """One pass over parts of (slot, text, start, stop). Returns the first part's logits."""
    cells = [(text[at], slot, at, True) for slot, text, start, stop in parts for at in range(start, stop)]
    rows = backend.decode(*map(list, zip(*cells, strict=True)))
    return np.array([row for row, cell in zip(rows, cells, strict=True) if cell[1] == parts[0][0]])


def check_any_batch(backend, length=100):
    rng = np.random.default_rng(0)
    text, other = (rng.integers(3, 250, length).tolist() for _ in range(2))
    for slot in range(4):
        backend.truncate(slot, 0)
    prompt = feed(backend, (0, text, 0, length))
    assert np.isfinite(prompt).all() and prompt.std() > 0.1

    def check(slot, start, stop, *beside):
        found = feed(backend, (slot, text, start, stop), *beside)
        np.testing.assert_array_equal(found, prompt[start:stop])

    # Alone and in drafts, after a cached prefix.
    start = backend.truncate(0, length - 30)
    for width in (1, 1, 2, 3, 5, 18):
        check(0, start, start := start + width)
    # Beside another sequence, in passes that llama.cpp can cut into equal slices and in ones that it cannot.
    backend.truncate(0, 0)
    check(0, 0, 20, (1, other, 0, 20))
    check(0, 20, 50, (1, other, 20, 27))
    check(0, 50, 51, (1, other, 27, 28))
    # Later tokens take the cells that the other leaves, which lie before those of earlier tokens.
    backend.truncate(1, 0)
    check(0, 51, 80)
    # From shared cells, and from a saved state.
    assert backend.share(0, 2, 70) == 70
    check(2, 70, 75, (0, text, 80, 83))
    assert backend.restore(3, backend.save(0, 2**30))
    check(3, 83, length)
