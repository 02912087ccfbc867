import copy
import json
from collections.abc import Callable, Sequence
from typing import Self

import tokenloom


class JsonMatcher(tokenloom.Matcher):
    """Lets JSON end only if a validator agrees, since llguidance's masks admit a few invalid values.

    Blanks around the value need a Lark grammar, which takes twice as long to compile. No mask offers
    them, and `padded` is built only for a text that has them.
    """

    def __init__(
        self,
        plain: tokenloom.Grammar,
        padded: Callable[[], tokenloom.Grammar] | None,
        problem_with: Callable[[bytes], str | None],
    ) -> None:
        self.inner, self._vocab = plain.new_matcher(), plain.vocab
        self._padded, self._problem_with = padded, problem_with
        self._tokens: list[int] = []
        self._is_padded = False

    def mask(self) -> tokenloom.Mask:
        return self.inner.mask()

    def consume(self, token: int) -> bool:
        if not self.inner.consume(token):
            padded = self._with_padding([token])
            if padded is None or not padded.consume(token):
                return False
            self.inner, self._is_padded = padded, True
        self._tokens.append(token)
        return True

    def is_accepting(self) -> bool:
        return self.inner.is_accepting() and self._problem() is None

    def forced_tokens(self) -> list[int]:
        return self.inner.forced_tokens()

    def validate(self, tokens: Sequence[int]) -> int:
        count = self.inner.validate(tokens)
        padded = self._with_padding(tokens[: count + 1]) if count < len(tokens) else None
        return count if padded is None else padded.validate(tokens)

    def rollback(self, count: int) -> None:
        if self._is_padded:
            raise NotImplementedError
        self.inner.rollback(count)
        del self._tokens[len(self._tokens) - count :]

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.inner, twin._tokens = self.inner.copy(), self._tokens.copy()
        return twin

    def retreat(self) -> int:
        if self.inner.is_accepting() and (problem := self._problem()):
            raise tokenloom.GenerationError(f"the output breaks its schema {problem}")
        return 0

    def _text(self, more: Sequence[int] = ()) -> bytes:
        return b"".join(map(self._vocab.pieces.__getitem__, [*self._tokens, *more]))

    def _problem(self) -> str | None:
        return self._problem_with(self._text())

    def _with_padding(self, tokens: Sequence[int]) -> tokenloom.Matcher | None:
        """The padded grammar's matcher at this place, if `tokens` bring blanks outside the value."""
        if self._padded is None or self._is_padded:
            return None
        if self._tokens or not self._vocab.pieces[tokens[0]][:1].isspace():
            if not self._vocab.pieces[tokens[-1]][-1:].isspace():
                return None
            try:
                json.loads(self._text(tokens))
            except (ValueError, RecursionError):
                return None
        matcher = self._padded().new_matcher()
        return matcher if all(map(matcher.consume, self._tokens)) else None
