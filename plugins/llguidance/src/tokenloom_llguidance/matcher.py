from collections.abc import Sequence
from typing import Self

import numpy as np
from llguidance import LLMatcher

import tokenloom

from .messages import trimmed
from .tokenizer import raise_what_the_tokenizer_caught


class Matcher(tokenloom.Matcher):
    """llguidance's matcher, with its sticky errors turned into exceptions."""

    def __init__(self, inner: LLMatcher, n_words: int) -> None:
        self._inner, self._n_words = inner, n_words
        self._bits = b""
        """The last mask, while it holds for the present place."""

    def mask(self) -> tokenloom.Mask:
        bits = self._inner.compute_bitmask()
        raise_what_the_tokenizer_caught()
        if self._inner.is_error():
            if "NoExtensionBias" in self._inner.get_error():
                return np.zeros(self._n_words, np.uint32)
            self._check()
        self._bits = bits
        return np.frombuffer(bits, np.uint32, self._n_words)

    def consume(self, token: int) -> bool:
        # Trying a token parses it twice, which is needless for one that the mask has vouched for.
        bits, self._bits = self._bits, b""
        if bits and bits[token >> 3] >> (token & 7) & 1 and self._inner.consume_token(token):
            return True
        consumed = self._inner.try_consume_tokens([token])
        self._check()
        return consumed == 1

    def is_accepting(self) -> bool:
        return self._inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        tokens = self._inner.compute_ff_tokens()
        self._check()
        return tokens and tokens[: self.validate(tokens)]

    def validate(self, tokens: Sequence[int]) -> int:
        count = self._inner.validate_tokens(list(tokens))
        self._check()
        return count

    def rollback(self, count: int) -> None:
        self._bits = b""
        if not self._inner.rollback(count):
            raise NotImplementedError
        # Unless a mask is computed now, an old one can come back after other tokens.
        self.mask()

    def copy(self) -> Self:
        return type(self)(self._inner.deep_copy(), self._n_words)

    def _check(self) -> None:
        raise_what_the_tokenizer_caught()
        if self._inner.is_error():
            raise tokenloom.GrammarError(f"llguidance gave up: {trimmed(self._inner.get_error())}")


class ForwardOnlyMatcher(Matcher):
    """For Lark with `stop=` or `max_tokens=`, where llguidance's rollback and validation go wrong."""

    def consume(self, token: int) -> bool:
        trial = self._inner.deep_copy()
        if trial.is_stopped() or not trial.consume_token(token):
            return False
        self._inner = trial
        return True

    def validate(self, tokens: Sequence[int]) -> int:
        trial = self.copy()
        return next((i for i, token in enumerate(tokens) if not trial.consume(token)), len(tokens))

    def rollback(self, count: int) -> None:
        raise NotImplementedError
