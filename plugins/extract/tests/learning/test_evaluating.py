import json

import pytest
from pydantic import BaseModel

import tokenloom
from tokenloom_extract import Evaluation, evaluate, learn
from tokenloom_extract.learning.evaluation import Mark, marks_of
from tokenloom_extract.shapes import Shape


class Order(BaseModel):
    code: str | None = None
    count: int | None = None


def given(confidence, is_right=True):
    return Mark("x", True, True, is_right, confidence)


def test_each_field_has_its_precision_and_recall(pupil):
    model = pupil(lambda text: {"code": text.split()[-1], "count": None})
    reviewed = [
        ("send AB", {"code": "ab"}),
        ("send CD now", {"code": "CD"}),
        ("3 of EF", {"code": "EF", "count": 3}),
    ]
    found = evaluate(model, reviewed, Order)
    code, count = found.fields["code"], found.fields["count"]
    assert (code.right, code.given, code.due, count.precision, count.recall) == (2, 3, 3, None, 0)
    assert (found.f1, found.documents) == (pytest.approx(4 / 7), 3)
    assert code.precision_interval == pytest.approx((0.208, 0.939), abs=0.001)
    assert "code" in str(found)
    assert json.loads(json.dumps(found.as_data()))["fields"]["count"]["due"] == 1


def test_documents_that_were_learned_from_count_as_held_out(pupil):
    """Nothing tells which word is due, so only a learner that saw the answer gets it."""
    texts = ["abc def ghi", "jkl mno pqr", "stu vwx yza", "bdf hjl npr", "ceg ikm oqs", "tvx zac egi"]
    reviewed = [(text, {"code": text.split()[at % 3]}) for at, text in enumerate(texts)]
    model = pupil()
    learned = learn(model, reviewed, Order)
    assert evaluate(model, reviewed, Order, learned=learned) == learned.held_out
    assert learned.held_out.f1 < 0.5


def test_items_are_paired_in_any_order_and_count_value_by_value():
    said = [{"code": "B", "count": 2}, {"code": "A", "count": 9}, {"code": "Z"}]
    due = [{"code": "A", "count": 1}, {"code": "B", "count": 2}, {"code": "C", "count": 3}]
    found = Evaluation.of([list(marks_of(Shape(list[Order]).root, said, due, {}))], 0.98)
    assert {name: (each.right, each.given, each.due) for name, each in found.fields.items()} == {
        "code": (2, 3, 3),
        "count": (1, 2, 3),
    }


def test_the_unchecked_share_ends_where_the_precision_does():
    documents = [[given(0.9)]] * 60 + [[given(0.8, False)]] + [[given(0.7)]] * 19 + [[given(0.2, False)]] * 20
    assert (Evaluation.of(documents, 0.98).unchecked, Evaluation.of(documents, 0.98).threshold) == (0.6, 0.9)
    assert (Evaluation.of(documents, 0.95).unchecked, Evaluation.of(documents, 0.95).threshold) == (0.8, 0.7)


def test_a_few_documents_prove_little_however_many_values_they_have():
    found = Evaluation.of([[given(0.99)] * 30] * 5, 0.98)
    assert (found.unchecked, found.threshold) == (0, None)
    assert found.precision_interval[0] < 0.6


def test_a_precision_is_a_share(pupil):
    with pytest.raises(tokenloom.OptionError, match=r"such as 0\.98"):
        evaluate(pupil(), [("a", {})], Order, precision=98)
