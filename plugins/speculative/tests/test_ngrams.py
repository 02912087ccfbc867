import random

import pytest

import tokenloom
from tokenloom.testing import scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import DrafterSuite
from tokenloom_speculative import NgramMod, NgramSimple, NgramTable, ngram_simple
from tokenloom_speculative.text_index import TextIndex

VOCAB = toy_vocab()
ROOM = tokenloom.DraftRoom(limit=100, batch_tokens=1, batch_sequences=1)


class TestConformance(DrafterSuite):
    @pytest.fixture(
        autouse=True,
        params=[
            "auto",
            "longest_match",
            "ngram_simple:2:m=4",
            "ngram_map:2:m=4",
            "ngram_map:2:m=4:key_only=false:min_hits=2",
            "ngram_mod:2:min=2:max=6",
        ],
    )
    def each_drafter(self, request):
        self.drafter = request.param


def started(drafter, prompt, tables=None):
    sequence = tokenloom.SequenceContext(VOCAB, prompt, [], seed=0, max_tokens=100)
    context = tokenloom.DraftContext(None, sequence, None, {}, {} if tables is None else tables)
    return drafter.start(context), sequence.history


@pytest.mark.parametrize(
    ("history", "sampled", "n", "m", "draft"),
    [
        ([10, 20, 30, 40, 50, 10, 20, 30], 40, 2, 3, [50, 10, 20]),
        ([10, 20, 30, 40, 50, 10, 20, 30], 99, 2, 3, []),
        ([1, 2, 3, 4, 5, 6, 1], 2, 2, 3, []),
        ([0, 1, 2, 3, 1], 2, 2, 3, []),
        ([0, 7, 1, 7, 2, 3, 4], 7, 1, 2, [2, 3]),
        ([0, 0, 0, 0, 0, 1, 2, 1], 2, 2, 3, []),
    ],
    ids=["example", "no match", "never the first token", "short history", "latest", "under n left"],
)
def test_ngram_simple(history, sampled, n, m, draft):
    assert ngram_simple(history, sampled, n, m) == draft


def searched(history, sampled, n, m):
    key = [*history[len(history) - n + 1 :], sampled]
    starts = [start for start in range(1, len(history) - n) if history[start : start + n] == key]
    following = history[starts[-1] + n :][:m] if starts and len(history) > n + m + 1 else []
    return following if len(following) >= n else []


def test_the_drafter_and_the_function_equal_a_plain_search():
    choices = random.Random(0)
    for n, m in [(1, 1), (2, 3), (3, 8)]:
        tokens = choices.choices(range(3), k=150)
        state, history = started(NgramSimple(n=n, m=m), tokens[:1])
        for length in range(1, len(tokens)):
            history.append(tokens[length])
            case = tokens[:length], tokens[length], n, m
            assert state.draft(ROOM).tokens == ngram_simple(*case) == searched(*case)


@pytest.mark.parametrize(
    ("followers", "options", "draft"),
    [
        ([5, 5, 6], {}, [6, 6]),
        ([5, 5, 6], {"key_only": False}, [5, 5]),
        ([5, 5, 6, 7], {"key_only": False}, []),
        ([5, 5], {"min_hits": 2}, [5, 5]),
        ([5, 5], {"min_hits": 3}, []),
    ],
)
def test_ngram_table_modes(followers, options, draft):
    history = [token for follower in followers for token in (1, 2, follower, follower)] + [1]
    table = NgramTable(n=2, m=2, **options)
    table.begin(history)
    assert table.draft(history, 2) == draft


def test_a_keys_draft_shrinks_when_wrong_and_grows_when_right():
    history, table = [1, 2, 3, 4, 5, 6, 1], NgramTable(n=2, m=4)
    lengths = []
    for accepted in (0, 1, 2, 3, 0):
        lengths.append(len(table.draft(history, 2)))
        table.accept(accepted)
    assert lengths == [4, 1, 2, 4, 3]
    table.begin([9, 9])
    assert table.draft([9, 9, 1], 2) == []


def test_ngram_mod_shares_its_table_and_clears_it_after_poor_rounds():
    drafter, tables = NgramMod(n=2, min=3, max=4), {}
    started(drafter, [1, 2, 3, 4, 5, 6, 7], tables)
    assert started(drafter, [9, 4, 5], tables)[0].draft(ROOM).tokens == []
    state, _ = started(drafter, [8, 1, 2], tables)
    for _ in range(5):
        assert state.draft(ROOM).tokens == [3, 4, 5, 6]
        state.observe(tokenloom.PassReport(5, 5, 0.1, confirmed=0))
    assert state.draft(ROOM).tokens == []


def test_the_text_index_finds_the_longest_earlier_match():
    choices = random.Random(1)
    for _ in range(20):
        text, index = bytes(choices.choices(b"xyz", k=80)), TextIndex(VOCAB)
        for end in range(1, len(text)):
            index.extend(text[end - 1 : end])
            longest = max(n for n in range(end) if text[end - n : end] in text[: end - 1])
            assert index.match().length == longest
            if longest:
                assert (
                    index.next_token(index.place_of(index.match()))
                    == text[text.index(text[end - longest : end]) + longest]
                )


def test_a_copy_is_drafted_although_its_tokens_differ(model):
    vocab, value = model.vocab, "kilimanjaro mountaineering association"
    assert vocab.tokenize(f" {value}")[0] != vocab.tokenize(value)[0]
    scripted = scripted_model(vocab, writes(vocab, f'"{value}"'))
    events = list(scripted.stream(f"Join the {value} today>", drafter="longest_match:8:min_bytes=2"))
    assert "".join(event.text for event in events if event.origin == "drafted").endswith(
        "aro mountaineering association"
    )
