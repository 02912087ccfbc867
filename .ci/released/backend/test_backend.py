"""A backend as an outside package wrote it for the first release. It must keep passing unchanged."""

import numpy as np
import pytest

import tokenloom

VOCAB = tokenloom.Vocab.from_pieces()
ALPHABET = "abcdefghijklmnopqrstuvwxyz"


class Alphabet:
    """Each letter follows from the length of the cached text, so a cache out of step shows."""

    vocab, n_ctx, n_batch, n_slots, cache_ram = VOCAB, 256, 8, 2, None

    def __init__(self, trim_obstacle):
        self.metadata, self.trim_obstacle, self.closed = {}, trim_obstacle, False
        self.cache = [[] for _ in range(self.n_slots)]

    def decode(self, tokens, slots, positions, wanted):
        rows = []
        for token, slot, position, is_wanted in zip(tokens, slots, positions, wanted, strict=True):
            assert position == len(self.cache[slot])
            self.cache[slot].append(int(token))
            if is_wanted:
                rows.append(row := np.zeros(VOCAB.size, np.float32))
                row[[ord(ALPHABET[(position + 1) % 26]), ord("-")]] = 60, 30
        return rows

    def truncate(self, slot, length):
        return self.share(slot, slot, length)

    def share(self, source, slot, length):
        impossible = self.trim_obstacle and length < len(self.cache[source])
        self.cache[slot] = [] if impossible else self.cache[source][:length]
        return len(self.cache[slot])

    def save(self, slot, most_bytes):
        state = np.array(self.cache[slot], np.int32).view(np.uint8)
        return state if state.nbytes <= most_bytes else None

    def restore(self, slot, state):
        self.cache[slot] = state.view(np.int32).tolist()
        return True

    def close(self):
        self.closed = True


@pytest.fixture(params=[None, "it is recurrent"])
def model(request):
    with tokenloom.Model(Alphabet(request.param)) as opened:
        yield opened
    assert opened.backend.closed


def test_it_generates_and_streams(model):
    assert model.generate("abc", max_tokens=3).text == "def"
    assert [event.text for event in model.stream("ab", max_tokens=2)] == ["c", "d"]


def test_requests_share_it(model):
    results = model.generate_many(["a", "abc", "xx", ALPHABET], max_tokens=2)
    assert [result.text for result in results] == ["bc", "de", "cd", "ab"]


def test_grammars_and_rewinds(model):
    assert model.generate("a", grammar='root ::= "XY" [a-z]{2}').text == "XYde"
    assert model.generate("a", ban_phrases="cd", max_tokens=4).text == "b-de"


def test_drafts(model):
    result = model.generate(ALPHABET * 2, drafter="ngram_simple:2:m=4", max_tokens=26)
    assert result.text == ALPHABET
    assert bool(result.stats.accepted) == (model.backend.trim_obstacle is None)
