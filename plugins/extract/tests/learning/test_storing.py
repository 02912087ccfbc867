"""`format-1.learned` is what the first format held for eight orders. Never write it again."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel, create_model
from scripted_extraction import VOCAB

import tokenloom
from tokenloom_documents import Box, Document, Place, Word
from tokenloom_extract import Learned, MismatchError, extract, extract_many, learn
from tokenloom_extract.learning import shelf

STORED = Path(__file__).with_name("format-1.learned")
TEXT = "send 77 of ZQXW soon"


class Order(BaseModel):
    code: str | None = None
    count: int | None = None


def rewritten(path, **members):
    with zipfile.ZipFile(STORED) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            if (data := members.get(name.partition(".")[0], old.read(name))) is not None:
                new.writestr(name, data)
    return path


def test_a_file_reads_as_what_it_was_saved_from(pupil, orders, tmp_path):
    learned = learn(model := pupil(), orders(8), Order)
    learned.save(path := tmp_path / "orders.learned")
    assert extract(pupil(), TEXT, Order, learned=path) == extract(model, TEXT, Order, learned=learned)
    assert (Learned.load(path).digest, Learned.load(path).held_out) == (learned.digest, learned.held_out)
    assert pickle.loads(pickle.dumps(learned)).digest == learned.digest


def test_the_first_format_opens_for_the_class_and_for_its_schema(pupil):
    assert extract(pupil(), TEXT, Order, learned=STORED).value == Order(code="ZQXW", count=77)
    assert extract(pupil(), TEXT, Order.model_json_schema(), learned=str(STORED)).value["count"] == 77


@pytest.mark.parametrize("keep_text", [True, False])
def test_it_says_whether_it_holds_reviewed_text(pupil, orders, tmp_path, keep_text):
    learn(pupil(), orders(8), Order, keep_text=keep_text).save(path := tmp_path / "orders.learned")
    header = zipfile.ZipFile(path).read("learned.json").decode()
    words = {word for text, _ in orders(8) for word in text.lower().split() if len(word) > 3}
    assert any(word in header.lower() for word in words) is json.loads(header)["holds_text"] is keep_text
    assert extract(pupil(), TEXT, Order, learned=path).value == Order(code="ZQXW", count=77)


def test_another_model_or_class_is_refused(pupil):
    other_states = np.random.default_rng(1).standard_normal((VOCAB.size, 48))
    for model in (pupil(name="other"), pupil(states=other_states)):
        with pytest.raises(MismatchError, match="another model, pupil"):
            extract(model, TEXT, Order, learned=STORED)
    with pytest.raises(MismatchError, match=r"another class.*count \(integer\), count \(string\)"):
        extract(pupil(), TEXT, create_model("Order", code=(str, ...), count=(str, ...)), learned=STORED)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"learned": b'{"format": 2}'}, "format 2, from a newer tokenloom"),
        ({"learned": b"[]"}, "damaged"),
        ({"learned": None}, "damaged"),
        ({"words": pickle.dumps([1])}, "damaged"),
        ({"words": None}, "damaged"),
        ({"words": zipfile.ZipFile(STORED).read("signature.npy")}, "damaged"),
    ],
)
def test_a_bad_file_is_named(pupil, tmp_path, members, message):
    with pytest.raises(tokenloom.OptionError, match=message):
        extract(pupil(), TEXT, Order, learned=rewritten(tmp_path / "bad.learned", **members))


@pytest.mark.parametrize(("learned", "message"), [("missing.learned", "cannot read"), (5, "what learn gave")])
def test_what_is_no_file_is_named(pupil, learned, message):
    with pytest.raises(tokenloom.OptionError, match=message):
        extract(pupil(), TEXT, Order, learned=learned)


def test_texts_that_the_model_has_read_are_learned_from_without_a_pass(pupil, orders):
    model, reviewed = pupil(), orders(6)
    first = learn(model, reviewed[:1], Order)
    list(extract_many(model, [text for text, _ in reviewed], Order))
    list(extract_many(model, [text for text, _ in reviewed], Order, learned=first))
    model.backend.batches.clear()
    assert learn(model, reviewed, Order).digest == learn(pupil(), reviewed, Order).digest
    assert model.backend.batches == []


def test_a_cache_serves_another_process_and_keeps_places(pupil, orders, tmp_path):
    place, cache = Place(2, Box(1, 2, 3, 4)), tmp_path / "job.cache"
    first = extract(pupil({"code": "ZQXW"}), Document(TEXT, (Word(11, 15, place),)), Order, cache=cache)
    again = extract(model := pupil(), TEXT, Order, cache=cache)
    assert (again, again.places) == (first, {"/code": place})
    assert len(model.backend.batches) == 1
    assert extract(pupil(), TEXT, Order, cache=cache, instructions="Orders.").value == Order()


def test_a_full_cache_keeps_the_first_and_the_reviewed_texts(pupil, orders, tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "_FILE_BYTES", 50_000)
    model, cache, rows = pupil(), tmp_path / "job.cache", orders(30)
    learn(model, rows[:1], Order, cache=cache)
    list(extract_many(model, [text for text, _ in rows[:15]], Order, cache=cache))
    learn(model, rows[14:15], Order, cache=cache)
    list(extract_many(model, [text for text, _ in rows[15:]], Order, cache=cache))
    model.backend.batches.clear()
    learn(model, [*rows[:3], rows[14], rows[-1]], Order, cache=cache)
    assert (model.backend.batches, cache.stat().st_size < 100_000) == ([], True)
    learn(model, rows[15:16], Order, cache=cache)
    assert model.backend.batches


def test_a_file_that_is_no_cache_is_left_alone(pupil, tmp_path, caplog):
    (cache := tmp_path / "notes.txt").write_text("my notes " * 100)
    assert extract(pupil({"code": "ZQXW"}), TEXT, Order, cache=cache).value.code == "ZQXW"
    assert (cache.read_text(), "cannot be used" in caplog.text) == ("my notes " * 100, True)


def test_an_earlier_job_does_not_keep_a_later_one_out_of_memory(pupil, orders, monkeypatch):
    monkeypatch.setattr(shelf, "_MEMORY_BYTES", 50_000)
    model, later = pupil(), orders(6, 1)
    learn(model, orders(20), Order)
    list(extract_many(model, [text for text, _ in later], Order))
    model.backend.batches.clear()
    learn(model, later, Order)
    assert model.backend.batches == []
