import csv
import json
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import pytest

import tokenloom
from tokenloom.testing import prefers, scripted_model, toy_vocab
from tokenloom_documents import Document
from tokenloom_extract import Extraction, extract_files, task
from tokenloom_extract.learning import learner
from tokenloom_extract.reviewing import learning_loop
from tokenloom_extract.reviewing.finished import FinishedJob
from tokenloom_extract.reviewing.review import Review


def fields(**members):
    return {"type": "object", "properties": members}


TEXT = {"type": "string"}
DECIMAL = {"type": "string", "format": "decimal"}
INVOICE = fields(
    number=TEXT,
    day={"type": "string", "format": "date"},
    total=DECIMAL,
    paid={"type": "boolean"},
    lines={"type": "array", "items": fields(name=TEXT, amount=DECIMAL)},
)


@dataclass
class Lessons:
    """In place of what is learned."""

    pairs: list
    not_found: list = field(default_factory=list)
    held_out = SimpleNamespace(f1=0.75, as_data=lambda: {"f1": 0.75})

    def __post_init__(self):
        self.documents, self.digest = len(self.pairs), f"of {len(self.pairs)}"

    def save(self, path):
        Path(path).write_text(self.digest)


class Desk:
    """A folder, and in place of the model's reading: a text of JSON is its value, any other its last word."""

    word = fields(word=TEXT) | {"required": ["word"]}

    def __init__(self):
        vocab = toy_vocab()
        self.model = scripted_model(vocab, prefers(vocab), n_ctx=4096)
        self.outcomes, self.seen, self.taught = {}, [], []

    def outcomes_of(self, course, sources):
        # Like the real one, it takes more sources than it has answered.
        for source in list(sources):
            yield source if isinstance(source, tokenloom.Error) else self._outcome(source)

    def learn(self, model, reviewed, shape, options):
        self.taught.append(list(reviewed))
        return Lessons(self.taught[-1])

    def review(self, output="out.csv", **options):
        return Review(FinishedJob(output, **{"model": self.model, **options}))

    def _outcome(self, source):
        self.seen.append(source)
        if not isinstance(source, str | Document):
            return Extraction({"word": "seen"}, {}, {}, {})
        document = Document(source) if isinstance(source, str) else source
        text = document.text
        if (outcome := self.outcomes.get(text)) is not None:
            if not isinstance(outcome, Extraction | Exception):
                raise outcome
            return outcome
        if text.startswith("{"):
            return Extraction(json.loads(text), {}, {}, {}, text)
        word = text.split()[-1]
        span = (text.rindex(word), text.rindex(word) + len(word))
        places = {"/word": place} if (place := document.place(*span)) else {}
        return Extraction({"word": word}, {"/word": span}, {"/word": 0.9}, {}, text, places)

    def run(self, output, values=None, *, input="in.jsonl", shape=INVOICE, **options):
        """`values` has each row's value or text, by its id."""
        if values is not None:
            texts = {id: each if isinstance(each, str) else json.dumps(each) for id, each in values.items()}
            Path(input).write_text("".join(json.dumps({"id": id, "text": texts[id]}) + "\n" for id in texts))
        return extract_files(input, output, self.model, shape, **options)

    def records(self, name):
        return [json.loads(line) for line in Path(name).read_bytes().splitlines()]

    def rows(self, name):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def column(self, name, column):
        return [row[column] for row in self.rows(name)]

    def save(self, name, rows, *, delimiter=",", encoding="utf-8-sig"):
        with Path(name).open("w", encoding=encoding, errors="replace", newline="") as file:
            writer = csv.DictWriter(file, list({key: 0 for row in rows for key in row}), delimiter=delimiter)
            writer.writeheader()
            writer.writerows(rows)

    def correct(self, name, index, /, **cells):
        rows = self.rows(name)
        rows[index] |= cells
        self.save(name, rows)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    desk = Desk()
    monkeypatch.setattr(task, "outcomes_of", desk.outcomes_of)
    for module in (task, learning_loop):
        monkeypatch.setattr(module, "Course", lambda model, shape, options: SimpleNamespace(**options))
    monkeypatch.setattr(learner, "learn_quietly", desk.learn)
    return desk
