"""Sets of tokens as packed words: bit (t % 32) of word (t // 32) is token t."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.uint32]
"""A set of tokens as packed words: bit `t % 32` of word `t // 32` is token `t`."""


def mask_of(tokens: Collection[int] | NDArray[np.integer], n_vocab: int) -> Mask:
    """The mask that holds these token ids, in a vocabulary of `n_vocab`."""
    flags = np.zeros(-(-n_vocab // 32) * 32, np.bool_)
    flags[tokens if isinstance(tokens, np.ndarray) else list(tokens)] = True
    return np.packbits(flags, bitorder="little").view(np.uint32)


def tokens_in(mask: Mask) -> NDArray[np.intp]:
    """A mask's token ids, in rising order."""
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little"))


def allows(mask: Mask, token: int) -> bool:
    """Whether the mask holds the token."""
    return bool(mask.item(token >> 5) >> (token & 31) & 1)


def read_only(mask: Mask) -> Mask:
    view = mask.view()
    view.flags.writeable = False
    return view
