"""A request's own grammar, put where a format expects the answer."""

from collections.abc import Sequence

import tokenloom

from .formats import Format


def after_text(text: str, grammar: tokenloom.Grammar) -> tokenloom.Grammar:
    """What may follow `text` in `grammar`. Its value is that of the whole."""

    def new_matcher() -> tokenloom.Matcher:
        matcher = grammar.matcher()
        if not matcher.consume_text(text):
            raise tokenloom.OptionError(
                f"no text of the grammar starts with {text!r:.80}", option="continue_final_message"
            )
        return tokenloom.MatcherWrapper(matcher)

    parse = grammar.parse
    return tokenloom.Grammar(grammar.vocab, new_matcher, parse and (lambda rest: parse(text + rest)))


def answer_grammar(
    form: Format, calls: tokenloom.Grammar | None, answer: tokenloom.Grammar
) -> tokenloom.Grammar:
    """`answer` after any marker that the format puts before it, or else `calls`."""
    tokens = answer.vocab.tokenize(form.answer_marker, special=True)
    opened = tokenloom.Grammar(answer.vocab, lambda: _Opened(tokens, answer.matcher()))
    if calls is None:
        return opened
    return tokenloom.Grammar(
        answer.vocab, lambda: tokenloom.kit.EitherMatcher([opened.matcher(), calls.matcher()])
    )


class _Opened(tokenloom.MatcherWrapper):
    def __init__(self, opening: Sequence[int], inner: tokenloom.TrackedMatcher) -> None:
        super().__init__(inner)
        self._opening, self._done = opening, 0

    @property
    def _left(self) -> list[int]:
        return list(self._opening[self._done :])

    def mask(self) -> tokenloom.Mask:
        return tokenloom.mask_of(self._left[:1], self.inner.vocab.size) if self._left else self.inner.mask()

    def consume(self, token: int) -> bool:
        if not self._left:
            return self.inner.consume(token)
        fits = token == self._opening[self._done]
        self._done += fits
        return fits

    def is_accepting(self) -> bool:
        return not self._left and self.inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        return self._left or self.inner.forced_tokens()

    def rollback(self, count: int) -> None:
        inside = min(count, len(self.inner.tokens))
        self.inner.rollback(inside)
        self._done -= count - inside
