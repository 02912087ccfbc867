import tokenloom

from .base import IndexingFollower


class LongestMatch(tokenloom.Drafter):
    """Drafts up to m tokens of the text that followed the longest earlier match, in prompt or output.

    It matches bytes, so a quote or a missing space does not hide a copy.
    """

    m: int = tokenloom.option(8, "the most tokens in a draft", ge=1, le=1024)
    min_bytes: int = tokenloom.option(4, "the shortest match to draft from", ge=1)

    def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
        return _State(context, self)


class _State(IndexingFollower):
    def __init__(self, context: tokenloom.DraftContext, options: LongestMatch) -> None:
        super().__init__(context)
        self._options, self._pieces = options, context.sequence.vocab.pieces

    def draft(self, room: tokenloom.DraftRoom) -> tokenloom.Draft:
        self.catch_up()
        match = self.index.match()
        guess: list[int] = []
        while len(guess) < self._options.m and match.length >= self._options.min_bytes:
            if (token := self.index.next_token(self.index.place_of(match))) is None:
                break
            guess.append(token)
            match = self.index.advanced(match, self._pieces[token])
        return self.through_grammar(guess, room.limit)
