import math

import numpy as np

LARGEST = 64

_SIZES = np.arange(1, LARGEST + 1)
# What batches cost with our kernels on two AVX2 cores, where the first tokens hide in the time that it takes
# to read the weights. It only stands in for the sizes not yet measured.
_TYPICAL = np.maximum(0.92 + 0.08 * _SIZES, 0.65 + 0.16 * _SIZES)
_WIDE = 8
_LARGEST_SURPRISE = 0.5
_PACE_RATE, _SHAPE_RATE = 0.25, 0.1
# A size that seems dear is not drafted, and so not measured again. So what is held against it fades.
_FRESH_PASSES, _FADING = 50, 0.993


class PassCosts:
    """What a pass costs by its number of tokens, relative to a pass over one, as measured so far.

    The machine's pace drifts with load and context length, for all sizes alike. It is tracked apart
    from the curve's shape, so that a size that has not run for a while does not go stale.
    """

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._log_pace: float | None = None
        self._corrections = {1: 0.0}
        self._counts: dict[int, int] = {}
        self._measured_at: dict[int, int] = {}
        """For each size, the count of passes over one token when it last ran."""
        self._costs: list[float] = _TYPICAL.tolist()

    def __call__(self, tokens: int) -> float:
        return self._costs[tokens - 1] if tokens <= LARGEST else self._costs[-1] * tokens / LARGEST

    def in_passes(self, seconds: float) -> float:
        return 0.0 if self._log_pace is None else seconds / math.exp(self._log_pace)

    def record(self, tokens: int, seconds: float, *, may_be_replay: bool = False) -> None:
        if tokens > LARGEST or seconds <= 0:
            return
        if not may_be_replay and 0 < self.in_passes(seconds) < math.exp(-_LARGEST_SURPRISE):
            # No pass is much quicker than one token's, so all so far was measured on a busy machine.
            self._forget()
        log_pace = math.log(seconds / self(tokens))
        if self._log_pace is None:
            self._log_pace = log_pace
        # The system can only slow a pass down, so bad news counts only so much.
        surprise = min(log_pace - self._log_pace, _LARGEST_SURPRISE)
        count = self._counts[tokens] = self._counts.get(tokens, 0) + 1
        if tokens > 1:
            self._measured_at[tokens] = self._counts.get(1, 0)
            share = max(1 / count, _SHAPE_RATE)
            self._log_pace += (1 - share) * _PACE_RATE * surprise
            self._corrections[tokens] = math.log(self(tokens) / _TYPICAL[tokens - 1]) + share * surprise
        elif count > 1:
            self._log_pace += max(1 / count, _PACE_RATE) * surprise
            for size, value in self._corrections.items():
                if value > 0 and count - self._measured_at[size] > _FRESH_PASSES:
                    self._corrections[size] = value * _FADING
        else:
            # Until now the pace was a guess from larger passes, which keep their times in seconds.
            # The first may have waited for the weights to be read.
            shift, self._log_pace = log_pace - self._log_pace, log_pace
            self._corrections = {
                size: min(value - shift, _LARGEST_SURPRISE) for size, value in self._corrections.items()
            } | {1: 0.0}
        known = sorted(self._corrections)
        costs = _TYPICAL * np.exp(np.interp(_SIZES, known, [self._corrections[size] for size in known]))
        if (widest := known[-1]) >= _WIDE:
            # Wider passes would never be tried if they were held to a steeper curve than this machine's.
            slope = max(costs[widest - 1] - 1, 0) / (widest - 1)
            costs[widest:] = np.minimum(costs, costs[widest - 1] + slope * (_SIZES - widest))[widest:]
        # No batch costs more than a larger one, or less than one token.
        self._costs = np.maximum(np.minimum.accumulate(costs[::-1])[::-1], 1).tolist()
