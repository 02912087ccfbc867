from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

import tokenloom

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class ImportanceEntry:
    """What reached one tensor. It has one matrix, or one for each expert.

    A legacy file has all of a tensor's experts in one row. Arrays that were loaded are read-only.
    """

    sums: Floats
    """The squared inputs of each column, summed: matrices by columns."""
    counts: NDArray[np.int64]
    """For each matrix, how many inputs were summed. A legacy file counts chunks, once for all matrices."""
    input_sums: Floats | None = None
    """The same sums without squaring, where the file has them."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "sums", np.asarray(self.sums, np.float32))
        object.__setattr__(self, "counts", np.asarray(self.counts, np.int64))
        sums, counts = self.sums.shape, self.counts.shape
        if len(sums) != 2 or 0 in sums or counts != sums[:1]:
            raise tokenloom.OptionError(
                f"expected the shapes (matrices, columns) and (matrices,), got {sums} and {counts}"
            )

    @property
    def importance(self) -> Floats:
        """Each column's mean square, which the quantizer weighs errors by. 1 for a matrix with no input."""
        counts = self.counts.astype(np.float32)[:, None]
        with np.errstate(all="ignore"):
            return np.where(counts > 0, self.sums / counts, np.float32(1))

    @property
    def fault(self) -> str | None:
        """Why this entry cannot be used."""
        importance = self.importance
        if not np.isfinite(importance).all():
            return "NaN or infinite values"
        return "negative values" if (importance < 0).any() else None


@dataclass(frozen=True, eq=False)
class ImportanceMatrix:
    """How large each weight's inputs were while a model read a calibration text."""

    entries: Mapping[str, ImportanceEntry] = field(repr=False)
    """By the name of the model's tensor."""
    datasets: tuple[str, ...] = ()
    """The names of the calibration texts."""
    chunk_count: int | None = None
    """How many pieces of text were read, if the file says."""
    chunk_size: int | None = None
    """Tokens in each piece, if the file says."""
    format: Literal["gguf", "legacy"] | None = None
    path: Path | None = None
