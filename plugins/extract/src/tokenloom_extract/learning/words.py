"""A text as the words, numbers and marks that are tagged."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..asking.index import atoms_of
from ..page.layout import Parts
from ..page.source import Source

Floats = NDArray[np.float32]
Indexes = NDArray[np.intp]

PLACE_COUNT = 47
"""The width of `Words.places`."""


class Spelling(NamedTuple):
    """Words joined with nothing between them, and the word that starts or ends at each place of that."""

    text: str
    firsts: dict[int, int]
    lasts: dict[int, int]

    @classmethod
    def of(cls, words: Sequence[str]) -> "Spelling":
        edges, filled = [0, *accumulate(map(len, words))], [at for at, word in enumerate(words) if word]
        return cls("".join(words), {edges[at]: at for at in filled}, {edges[at + 1]: at for at in filled})

    def runs(self, letters: str) -> Iterator[tuple[int, int]]:
        """The first and last word of each run that spells them."""
        at = -1
        while letters and (at := self.text.find(letters, at + 1)) >= 0:
            if at in self.firsts and at + len(letters) in self.lasts:
                yield self.firsts[at], self.lasts[at + len(letters)]


class Words:
    def __init__(self, source: Source) -> None:
        self.source, self.text, layout = source, source.text, source.layout
        atoms = [(cell, atom) for cell in layout.cells for atom in atoms_of(self.text, cell, cell.span)]
        atoms = [(cell, atom) for cell, atom in atoms if not atom[0].isspace()]
        self.cells = [cell for cell, _ in atoms]
        self.starts, self.ends = [atom.start() for _, atom in atoms], [atom.end() for _, atom in atoms]
        self.folded = [atom[0].casefold() for _, atom in atoms]

    def __len__(self) -> int:
        return len(self.starts)

    def within(self, parts: Parts) -> list[int]:
        return [
            word
            for start, end in parts
            for word in range(bisect_right(self.ends, start), bisect_left(self.starts, end))
        ]

    def run(self, first: int, last: int) -> Parts:
        return ((self.starts[first], self.ends[last]),)

    def beside(self, words: list[int]) -> tuple[str, str]:
        """The words before and after these."""
        before, after = words[0] - 1, words[-1] + 1
        return self.folded[before] if before >= 0 else "", self.folded[after] if after < len(self) else ""

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling.of(self.folded)

    @cached_property
    def places(self) -> Floats:
        """Where each word stands on the page and in its cell, and what it looks like."""
        layout, rows = self.source.layout, []
        width = max((cell.right for cell in layout.cells), default=1) or 1
        for start, end, cell in zip(self.starts, self.ends, self.cells, strict=True):
            word, line = self.text[start:end], layout.lines[cell.line]
            traits = [start == cell.start, end == cell.end, cell is line[0], cell is line[-1], len(line) > 2]
            traits += [word.istitle(), word.isupper(), word[0].isdigit(), not word[0].isalnum()]
            rows.append([cell.left / width, cell.right / width, cell.line, *traits])
        table = np.array(rows, np.float32).reshape(len(self), 12)
        lines = table[:, 2]
        bumps = [_near(table[:, 0], 12), _near(table[:, 1], 12), _near(lines / len(layout.lines), 6)]
        bumps.append(_near(np.log1p(lines) / 4, 8))
        return np.hstack([np.hstack(bumps) * layout.is_form, table[:, 3:]], dtype=np.float32)


def _near(shares: NDArray[np.floating], count: int) -> Floats:
    """How near each is to each of so many evenly spaced marks from 0 to 1."""
    steps = shares[:, None] * (count - 1) - np.arange(count)
    return np.asarray(0.5 ** (steps**2), np.float32)
