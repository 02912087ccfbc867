"""Where cells stand. An item may have fewer positions than cells, and the cache goes by position."""

from collections.abc import Sequence
from itertools import accumulate

from ..api.backend import Cell, Entry


def positions_of(entries: Sequence[Entry]) -> list[int]:
    """Of each entry, and of what follows them. All cells of an item have its first."""
    return list(accumulate(map(_advance, entries), initial=0))


def cut_within(entries: Sequence[Entry], length: int) -> int:
    """The most of the first `length` entries that a cache can be cut to: never within an item, and for
    M-RoPE not at its end either, where llama.cpp's last position does not show that the cut was made."""
    while length and isinstance(last := entries[length - 1], Cell):
        if last.row == last.item.cells - 1 and last.item.coordinates is None:
            break
        length -= last.row + 1
    return length


def _advance(entry: Entry) -> int:
    if isinstance(entry, Cell):
        return entry.item.positions * (entry.row == entry.item.cells - 1)
    return 1
