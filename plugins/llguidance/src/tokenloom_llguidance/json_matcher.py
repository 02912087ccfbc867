import json
from collections.abc import Callable, Sequence
from typing import Self

from llguidance import LLMatcher

import tokenloom

from .matcher import Matcher


class JsonMatcher(Matcher):
    """Lets JSON end only if a validator agrees, since llguidance's masks admit a few invalid values.

    Blanks around the value need a Lark grammar, which takes twice as long to compile. No mask offers
    them, and `padded` is built only for a text that has them.
    """

    def __init__(
        self,
        engine: LLMatcher,
        vocab: tokenloom.Vocab,
        padded: Callable[[], LLMatcher] | None,
        problem_with: Callable[[bytes], str | None] | None,
    ) -> None:
        super().__init__(engine, vocab)
        self._padded, self._problem_with = padded, problem_with
        self._tokens: list[int] = []
        self._is_padded = False

    def consume(self, token: int) -> bool:
        if not Matcher.consume(self, token):
            padded = self._with_padding([token])
            if padded is None or not padded.consume(token):
                return False
            self.engine, self._is_padded = padded.engine, True
        self._tokens.append(token)
        return True

    def is_accepting(self) -> bool:
        return self.engine.is_accepting() and self._problem() is None

    def validate(self, tokens: Sequence[int]) -> int:
        count = super().validate(tokens)
        padded = self._with_padding(tokens[: count + 1]) if count < len(tokens) else None
        return count if padded is None else padded.validate(tokens)

    def rollback(self, count: int) -> None:
        if self._is_padded:
            raise NotImplementedError
        super().rollback(count)
        del self._tokens[len(self._tokens) - count :]

    def copy(self) -> Self:
        twin = super().copy()
        twin._tokens = self._tokens.copy()
        return twin

    def retreat(self) -> int:
        if self.engine.is_accepting() and (problem := self._problem()):
            raise tokenloom.GenerationError(f"the output breaks its schema {problem}")
        return 0

    def _text(self, more: Sequence[int] = ()) -> bytes:
        return b"".join(map(self.vocab.pieces.__getitem__, [*self._tokens, *more]))

    def _problem(self) -> str | None:
        return self._problem_with(self._text()) if self._problem_with else None

    def _with_padding(self, tokens: Sequence[int]) -> Matcher | None:
        """The padded grammar's matcher at this place, if `tokens` bring blanks outside the value."""
        if self._padded is None or self._is_padded:
            return None
        if self._tokens or not self.vocab.pieces[tokens[0]][:1].isspace():
            if not self.vocab.pieces[tokens[-1]][-1:].isspace():
                return None
            try:
                json.loads(self._text(tokens))
            except (ValueError, RecursionError):
                return None
        matcher = Matcher(self._padded().deep_copy(), self.vocab)
        return matcher if all(map(matcher.consume, self._tokens)) else None
