import json
import random

import pytest

from tokenloom_json_schema import ScanState, scan_json

WHOLE = r'{"a": [1.5e-3, -20, 0, true, null, "x\n\u00e9", {}, [ ]], "b\"" : {"c": "é"}, "d": false}'


def is_whole(pieces):
    state = ScanState()
    for piece in [*pieces, " "]:
        _, state, end = scan_json(piece, state)
        if end < len(piece) and not (state.is_done and piece[end:].isspace()):
            return False
    return state.is_done


def test_damaged_text_in_any_pieces_is_judged_as_the_standard_library_does():
    choices = random.Random(0)
    for _ in range(1500):
        text = list(choices.choice([WHOLE, "-10.25e+7", "[true, 0]"]))
        for _ in range(choices.randrange(3)):
            at = choices.randrange(len(text))
            text[at : at + choices.randrange(2)] = choices.choice(["", *'{}[]",:\\.-+e0 1\n'])
        text, size = "".join(text), choices.choice([1, 2, 5, 200])
        try:
            valid = json.loads(text) is not NotImplemented
        except ValueError:
            valid = False
        assert is_whole([text[at : at + size] for at in range(0, len(text), size)]) == valid, text


@pytest.mark.parametrize(("text", "end"), [('x{"a": 1} more', 9), ("x12,", 3), ("x[1 2]", 4)])
def test_a_scan_stops_after_the_value_or_at_the_mistake(text, end):
    assert scan_json(text, start=1).end == end


def test_a_value_that_is_cut_goes_on_in_the_next_piece():
    parts, state, _ = scan_json('{"a":123')
    assert parts == [("{", 0, 1), ("key", 1, 4), (":", 4, 5), ("cut", 5, 8)]
    assert scan_json("45}", state).parts == [("value", 0, 2), ("}", 2, 3)]
