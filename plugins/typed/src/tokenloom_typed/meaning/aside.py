from collections.abc import Mapping, Sequence

import tokenloom


class AsideMatcher(tokenloom.PartialWrapper[bool]):
    """From a given token at a given position, the grammar reads nothing. Its state says if that is so.

    Such text never ends the output: the stage that opened it takes it back.
    """

    def __init__(self, inner: tokenloom.TrackedMatcher, openings: Mapping[int, int]) -> None:
        super().__init__(inner, False)
        self._openings = openings

    def mask(self) -> tokenloom.Mask:
        return self.inner.vocab.full_mask if self.state else self.inner.mask()

    def consume(self, token: int) -> bool:
        is_aside = self.state or self._openings.get(self.run) == token
        if not (is_aside or self.inner.consume(token)):
            return False
        self.advance(is_aside, is_read=not is_aside)
        return True

    def is_accepting(self) -> bool:
        return not self.state and self.inner.is_accepting()

    def forced_tokens(self) -> list[int]:
        return [] if self.state else self.inner.forced_tokens()

    def validate(self, tokens: Sequence[int]) -> int:
        return len(tokens) if self.state else self.inner.validate(tokens)
