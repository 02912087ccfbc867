from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import tokenloom
from llguidance import LLMatcher

from .messages import trimmed
from .tokenizer import raise_what_the_tokenizer_caught


class Matcher(tokenloom.Matcher):
    """llguidance's matcher, with its sticky errors turned into exceptions."""

    def __init__(self, inner: LLMatcher, n_words: int) -> None:
        self._inner, self._n_words = inner, n_words

    def mask(self) -> tokenloom.Mask:
        bits = self._inner.compute_bitmask()
        if self._inner.is_error() and "NoExtensionBias" in self._inner.get_error():
            return np.zeros(self._n_words, np.uint32)
        self._check()
        return np.frombuffer(bits, np.uint32, self._n_words)

    def consume(self, token: int) -> bool:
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


class ValidatedMatcher(tokenloom.Matcher):
    """Lets JSON end only if a validator agrees, since llguidance's masks admit a few invalid values."""

    def __init__(self, inner: tokenloom.TrackedMatcher, problem_with: Callable[[bytes], str | None]) -> None:
        self._inner, self._problem_with = inner, problem_with

    def mask(self) -> tokenloom.Mask:
        return self._inner.mask()

    def consume(self, token: int) -> bool:
        return self._inner.consume(token)

    def is_accepting(self) -> bool:
        return self._inner.is_accepting() and self._problem() is None

    def forced_tokens(self) -> list[int]:
        return self._inner.forced_tokens()

    def validate(self, tokens: Sequence[int]) -> int:
        return self._inner.validate(tokens)

    def rollback(self, count: int) -> None:
        self._inner.rollback(count)

    def copy(self) -> Self:
        return type(self)(self._inner.copy(), self._problem_with)

    def retreat(self) -> int:
        if self._inner.is_accepting() and (problem := self._problem()):
            raise tokenloom.GenerationError(f"the output breaks its schema {problem}")
        return 0

    def _problem(self) -> str | None:
        return self._problem_with(self._inner.vocab.detokenize(self._inner.tokens))
