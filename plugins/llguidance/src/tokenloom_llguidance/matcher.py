from collections.abc import Sequence
from typing import Self

import numpy as np
from llguidance import LLMatcher

import tokenloom

from .messages import trimmed
from .tokenizer import raise_what_the_tokenizer_caught


class Matcher(tokenloom.Matcher):
    """llguidance's matcher, with its sticky errors turned into exceptions."""

    def __init__(self, engine: LLMatcher, vocab: tokenloom.Vocab) -> None:
        self.vocab = vocab
        self._use(engine)

    def _use(self, engine: LLMatcher) -> None:
        # llguidance takes 11 µs longer to return a mask as bytes than to write it here.
        self.engine, self._words = engine, np.empty_like(self.vocab.full_mask)
        self._address = self._words.ctypes.data
        self._is_fresh = False
        """Whether the words are the mask of the present place."""

    def mask(self) -> tokenloom.Mask:
        self.engine.unsafe_compute_mask_ptr(self._address, self._words.nbytes)
        raise_what_the_tokenizer_caught()
        if self.engine.is_error():
            if "NoExtensionBias" in self.engine.get_error():
                return np.zeros_like(self._words)
            self._check()
        self._is_fresh = True
        mask = self._words.copy()
        mask.setflags(write=False)
        return mask

    def consume(self, token: int) -> bool:
        # Trying a token parses it twice, which is needless for one that the mask has vouched for.
        is_fresh, self._is_fresh = self._is_fresh, False
        if is_fresh and self._words.item(token >> 5) >> (token & 31) & 1 and self.engine.consume_token(token):
            return True
        consumed = self.engine.try_consume_tokens([token])
        self._check()
        return consumed == 1

    def is_accepting(self) -> bool:
        return self.engine.is_accepting()

    def forced_tokens(self) -> list[int]:
        tokens = self.engine.compute_ff_tokens()
        self._check()
        return tokens and tokens[: self.validate(tokens)]

    def validate(self, tokens: Sequence[int]) -> int:
        count = self.engine.validate_tokens(list(tokens))
        self._check()
        return count

    def rollback(self, count: int) -> None:
        self._is_fresh = False
        if not self.engine.rollback(count):
            raise NotImplementedError
        # Unless a mask is computed now, an old one can come back after other tokens.
        self.mask()

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._use(self.engine.deep_copy())
        return twin

    def _check(self) -> None:
        raise_what_the_tokenizer_caught()
        if self.engine.is_error():
            raise tokenloom.GrammarError(f"llguidance gave up: {trimmed(self.engine.get_error())}")


class ForwardOnlyMatcher(Matcher):
    """For Lark with `stop=` or `max_tokens=`, where llguidance's rollback and validation go wrong."""

    def consume(self, token: int) -> bool:
        trial = self.engine.deep_copy()
        if trial.is_stopped() or not trial.consume_token(token):
            return False
        self.engine = trial
        return True

    def validate(self, tokens: Sequence[int]) -> int:
        trial = self.copy()
        return next((i for i, token in enumerate(tokens) if not trial.consume(token)), len(tokens))

    def rollback(self, count: int) -> None:
        raise NotImplementedError
