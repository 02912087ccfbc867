import statistics
from collections import deque

import tokenloom

SETTLING_PASSES = 2
# Less of a saving than this is the noise of a shared CPU.
_CLEAR_SAVING = 0.75


class GraphReplay:
    """How much cheaper a pass gets once its shape has repeated.

    CUDA records the second pass of a shape and replays it from the third, which can be several times
    quicker. A draft changes the shape, so it also slows the plain passes after it.
    """

    def __init__(self) -> None:
        self.discount = 1.0
        """A replayed pass's time over that of a new shape of the same size."""
        self._ratios: deque[float] = deque(maxlen=9)
        self._first = tokenloom.PassReport(0, 0, 0.0, 0)
        self._serial = 0

    @property
    def is_settled(self) -> bool:
        """Whether the last pass was a replay."""
        return self._serial - self._first.serial >= SETTLING_PASSES

    def record(self, report: tokenloom.PassReport) -> None:
        if report.serial == self._serial:
            return
        first, follows = self._first, report.serial == self._serial + 1
        self._serial = report.serial
        if not follows or (report.tokens, report.outputs) != (first.tokens, first.outputs):
            self._first = report
        elif report.serial - first.serial == SETTLING_PASSES and first.seconds > 0:
            self._ratios.append(report.seconds / first.seconds)
            if len(self._ratios) >= 3:
                usual = statistics.median(self._ratios)
                self.discount = usual if 0 < usual < _CLEAR_SAVING else 1.0
