"""Learning on real models, with every default."""

from pydantic import BaseModel

from tokenloom_extract import evaluate, learn


class Move(BaseModel):
    """The names say nothing, so only the reviewed texts tell the fields apart."""

    a: str | None = None
    b: str | None = None


TOWNS = ["Oslo", "Lyon", "Porto", "Graz", "Leeds", "Turin", "Ghent", "Basel", "Cork", "Brno", "Riga", "Bonn"]
FORMS = [
    "Book a train from {a} to {b} tomorrow",
    "I need to get to {b} from {a}",
    "Leaving {a}, going to {b}",
]


def moves(count, step):
    pairs = ({"a": TOWNS[at], "b": TOWNS[(at + step) % len(TOWNS)]} for at in range(count))
    return [(FORMS[at % 3].format(**pair), pair) for at, pair in enumerate(pairs)]


def test_granite_learns_fields_that_their_names_do_not_explain(granite):
    learned = learn(granite, moves(9, 3), Move)
    assert evaluate(granite, moves(12, 5), Move, learned=learned).f1 > 0.9


def test_smollm3_learns_from_states_that_are_copied_out_of_its_graph(smollm3):
    learned = learn(smollm3, moves(6, 3), Move)
    assert evaluate(smollm3, moves(9, 5), Move, learned=learned).f1 > 0.9
