from collections.abc import Sequence
from functools import reduce

import numpy as np

from .masks import Mask
from .matcher import Matcher, TrackedMatcher
from .tokens import common_prefix


class EitherMatcher(Matcher):
    """Accepts what any of several matchers accepts. Each drops out at the first token it refuses."""

    def __init__(self, options: Sequence[TrackedMatcher], length: int = 0) -> None:
        self._options = options
        self._length = length
        self._live = [option for option in options if len(option.tokens) == length]

    def mask(self) -> Mask:
        return reduce(np.bitwise_or, [option.mask() for option in self._live])

    def consume(self, token: int) -> bool:
        survivors = [option for option in self._live if option.consume(token)]
        if survivors:
            self._live = survivors
            self._length += 1
        return bool(survivors)

    def is_accepting(self) -> bool:
        return any(option.is_accepting() for option in self._live)

    def forced_tokens(self) -> list[int]:
        forced = [option.forced_tokens() for option in self._live]
        return reduce(lambda a, b: a[: common_prefix(a, b)], forced)

    def validate(self, tokens: Sequence[int]) -> int:
        return max(option.validate(tokens) for option in self._live)

    def rollback(self, count: int) -> None:
        self._length -= count
        # Copies share the options that have dropped out, so one that comes back is copied first.
        self._options = [
            option.copy() if option not in self._live and len(option.tokens) >= self._length else option
            for option in self._options
        ]
        self._live = [option for option in self._options if len(option.tokens) >= self._length]
        for option in self._live:
            option.rollback(len(option.tokens) - self._length)

    def held(self) -> int:
        return max(option.held() for option in self._live)

    def retreat(self) -> int:
        return max(option.retreat() for option in self._live)

    def copy(self) -> "EitherMatcher":
        return EitherMatcher(
            [option.copy() if option in self._live else option for option in self._options], self._length
        )
