import random

import tokenloom
from tokenloom.testing import toy_vocab

VOCAB = toy_vocab()
SKIP, RESTART = ord("#"), ord("!")


def free():
    return tokenloom.TrackedMatcher(VOCAB, lambda: tokenloom.kit.FreeMatcher(VOCAB))


class Counting(tokenloom.PartialWrapper):
    """Keeps `#` from the inner matcher, starts a new one at `!`, and gives it other tokens twice."""

    def consume(self, token):
        if token == RESTART:
            self.advance(self.state + 1, is_read=True, inner=free())
            return True
        for _ in range(2 * (token != SKIP)):
            self.inner.consume(token)
        self.advance(self.state + 1, is_read=token != SKIP)
        return True


def view(matcher):
    return matcher.state, matcher.run, matcher.inner.tokens


def fed(tokens):
    matcher = Counting(free(), 0)
    for token in tokens:
        matcher.consume(token)
    return matcher


def test_any_mix_of_copies_and_rollbacks_equals_a_replay():
    choices = random.Random(0)
    pool = [(fed([]), [])]
    for _ in range(600):
        matcher, tokens = choices.choice(pool)
        move = choices.random()
        if move < 0.05:
            pool.append((matcher.copy(), tokens.copy()))
        elif move < 0.2:
            matcher.rollback(count := choices.randint(0, min(len(tokens), 4)))
            del tokens[len(tokens) - count :]
        else:
            tokens.append(choices.choice([SKIP, RESTART, *b"abc"]))
            matcher.consume(tokens[-1])
        assert [view(each) for each, _ in pool] == [view(fed(tokens)) for _, tokens in pool]


def test_the_run_counts_from_the_last_token_that_was_kept_back():
    assert view(fed(b"a#bc")) == (4, 2, list(b"aabbcc"))
    assert view(fed(b"ab!c")) == (4, 2, list(b"cc"))
