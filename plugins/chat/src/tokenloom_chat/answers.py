"""A request's own grammar, put where a format expects the answer."""

from collections.abc import Sequence

import tokenloom


def answer_grammar(
    answer: tokenloom.Grammar, opening: str, calls: tokenloom.Grammar | None
) -> tokenloom.Grammar:
    """`opening` and then `answer`, or else `calls`."""
    tokens = answer.vocab.tokenize(opening, special=True)
    opened = tokenloom.Grammar(answer.vocab, lambda: _Opened(tokens, answer.matcher()))
    if calls is None:
        return opened
    return tokenloom.Grammar(
        answer.vocab, lambda: tokenloom.EitherMatcher([opened.matcher(), calls.matcher()])
    )


class _Opened(tokenloom.Matcher):
    def __init__(self, opening: Sequence[int], inner: tokenloom.TrackedMatcher, done: int = 0) -> None:
        self._opening, self._inner, self._done = opening, inner, done

    @property
    def _left(self) -> list[int]:
        return list(self._opening[self._done :])

    def mask(self) -> tokenloom.Mask:
        return tokenloom.mask_of(self._left[:1], self._inner.vocab.size) if self._left else self._inner.mask()

    def consume(self, token: int) -> bool:
        if not self._left:
            return self._inner.consume(token)
        fits = token == self._opening[self._done]
        self._done += fits
        return fits

    def is_accepting(self) -> bool:
        return not self._left and self._inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        return self._left or self._inner.forced_tokens()

    def rollback(self, count: int) -> None:
        inside = min(count, len(self._inner.tokens))
        self._inner.rollback(inside)
        self._done -= count - inside

    def copy(self) -> tokenloom.Matcher:
        return _Opened(self._opening, self._inner.copy(), self._done)

    def held(self) -> int:
        return self._inner.held()

    def retreat(self) -> int:
        return self._inner.retreat()
