"""Sets of tokens as packed words: bit (t % 32) of word (t // 32) is token t."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.uint32]


def mask_of(tokens: Collection[int] | NDArray[np.integer], n_vocab: int) -> Mask:
    flags = np.zeros(-(-n_vocab // 32) * 32, np.bool_)
    flags[tokens if isinstance(tokens, np.ndarray) else list(tokens)] = True
    return np.packbits(flags, bitorder="little").view(np.uint32)


def tokens_in(mask: Mask) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little"))


def allows(mask: Mask, token: int) -> bool:
    return bool(mask.item(token >> 5) >> (token & 31) & 1)


def read_only(mask: Mask) -> Mask:
    view = mask.view()
    view.flags.writeable = False
    return view
