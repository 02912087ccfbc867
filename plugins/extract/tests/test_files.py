import csv
import json
import sys
from html.parser import HTMLParser
from pathlib import Path
from typing import Annotated

import pytest
from PIL import Image
from pydantic import AfterValidator, BaseModel

import tokenloom
from tokenloom.cli.main import main
from tokenloom.testing import prefers, scripted_model, toy_vocab
from tokenloom_documents import ocr
from tokenloom_extract import extract_files, extract_many
from tokenloom_extract.report import write_report

WORD = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
DAY = {"type": "object", "properties": {"day": {"type": "string", "format": "date"}}, "required": ["day"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def model():
    """It has no opinion, so the texts here leave one choice."""
    vocab = toy_vocab()
    return scripted_model(vocab, prefers(vocab), n_ctx=4096)


def records_in(name):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


def table_in(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def stored(*records):
    empty = {"line": 1, "spans": {}, "confidence": {}, "notes": {}, "doubtful": []}
    Path("r.jsonl").write_text("".join(json.dumps(empty | record) + "\n" for record in records))
    return Path("r.jsonl")


def test_each_text_gets_its_value_and_place_and_a_bad_row_an_error(model):
    Path("a.txt").write_text("\n Paris\n")
    Path("b.csv").write_text("id,text\n7,Rome\n")
    Path("c.jsonl").write_text('{"body": "Oslo"}\n{"text": 5}\n{"text": "Bern"}\n')
    summary = extract_files(["a.txt", "b.csv", "c.jsonl"], "out.jsonl", model, WORD)
    paris, rome, unnamed, number, bern = records_in("out.jsonl")
    assert (paris["file"], paris["value"], paris["spans"]) == ("a.txt", {"word": "Paris"}, {"/word": [2, 7]})
    assert (rome["id"], rome["line"], rome["value"], bern["value"]) == (
        "7",
        2,
        {"word": "Rome"},
        {"word": "Bern"},
    )
    assert "--text-field" in unnamed["error"]
    assert "expected text" in number["error"]
    assert (summary.rows, summary.failed, summary.incomplete) == (5, 2, 0)


def test_a_table_resumes_and_a_finished_job_leaves_it_alone(model):
    Path("in.csv").write_text("body\nParis\nRome\n")
    options = {"text_field": "body", "today": "2026-01-02"}
    extract_files("in.csv", "out.csv", model, WORD, **options)
    first, _ = Path("out.csv.jsonl").read_text().splitlines(keepends=True)
    Path("out.csv.jsonl").unlink()
    Path("out.csv").unlink()
    Path("out.csv.jsonl.partial").mkdir()
    Path("out.csv.jsonl.partial/records.jsonl").write_text(first + '{"line": 3, "va')
    assert extract_files("in.csv", "out.csv", model, WORD, **options).reused == 1
    assert [row["word"] for row in table_in("out.csv")] == ["Paris", "Rome"]

    Path("out.csv").write_text("corrected")
    assert extract_files("in.csv", "out.csv", model, WORD, html="page.html", **options).reused == 2
    assert Path("out.csv").read_text() == "corrected"
    assert "Paris</mark>" in Path("page.html").read_text()
    Path("in.csv").write_text("body\nOslo\nRome\n")
    assert (
        extract_files("in.csv", "out.csv", model, WORD, update=True, html="page.html", **options).reused == 1
    )
    assert [row["word"] for row in table_in("out.csv")] == ["Oslo", "Rome"]
    with pytest.raises(tokenloom.OptionError, match="other settings"):
        extract_files("in.csv", "out.csv", model, DAY, **options)


def test_a_date_with_two_readings_is_doubtful_until_the_order_is_given(model):
    Path("a.txt").write_text("03/04/2026")
    assert extract_files("a.txt", "a.jsonl", model, DAY, doubtful_below=0).first_doubtful == ["a.txt"]
    assert extract_files("a.txt", "b.jsonl", model, DAY, doubtful_below=0, date_order="DMY").doubtful == 0
    assert records_in("b.jsonl")[0]["value"] == {"day": "2026-04-03"}


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        ("in.csv", {"overwrite": True}, "which the job reads"),
        ("mine.csv", {}, "no job's output"),
        ("out.jsonl", {"html": "mine.csv"}, "no job's output"),
        ("out.jsonl", {"html": "in.csv", "overwrite": True}, "which the job reads"),
        ("out.jsonl", {"html": "./out.jsonl"}, "the output itself"),
        ("out.jsonl", {"html": "missing/page.html"}, "a folder that exists"),
        ("out.jsonl", {"text_field": "body"}, "unknown column 'body'"),
        ("out.jsonl", {"date_ordre": "DMY"}, "did you mean 'date_order'"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(model, output, options, cause):
    for name in ("in.csv", "mine.csv"):
        Path(name).write_text("text\nParis\n")
    with pytest.raises(tokenloom.OptionError, match=cause):
        extract_files("in.csv", output, model, WORD, **options)
    assert {path.name: path.read_text() for path in Path().iterdir()} == dict.fromkeys(
        ("in.csv", "mine.csv"), "text\nParis\n"
    )


class Page(HTMLParser):
    def __init__(self, name):
        super().__init__()
        self.tags, self.texts, self.attributes = [], {}, {}
        self.feed(Path(name).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes = dict(attributes)
        self.texts.setdefault(tag, []).append("")

    def handle_endtag(self, tag):
        self.tags.append(f"/{tag}")

    def handle_data(self, data):
        if self.tags and self.tags[-1] in self.texts:
            self.texts[self.tags[-1]][-1] += data


def test_the_page_puts_doubts_first_marks_overlaps_and_keeps_text_as_text():
    markup = '"><script>x</script>'
    sure = {"file": "sure", "text": "", "value": {}, "confidence": {"/a": 0.9}}
    failed = {"file": markup, "text": markup, "error": markup}
    doubtful = {
        "file": "doubtful",
        "text": f"😀 New York {markup}",
        "value": {"city": "New York", markup: [f"York {markup}"]},
        "spans": {"/city": [2, 10], tokenloom.kit.json_pointer([markup, 0]): [6, 31]},
        "notes": {"/city": markup},
        "doubtful": ["/city"],
    }
    write_report(stored(sure, failed, doubtful), Path("page.html"))
    page = Page("page.html")
    assert page.texts["h2"] == ["doubtful", markup, "sure"]
    assert page.texts["mark"][1:] == ["New ", "York", f" {markup}"]
    assert "script" not in page.tags


def test_the_command_takes_a_class_or_a_schema_file(tiny_model, capsys):
    Path("word_shapes.py").write_text("import pydantic\nclass Word(pydantic.BaseModel):\n    word: str\n")
    Path("word.json").write_text(json.dumps(WORD))
    Path("examples.jsonl").write_text('{"text": "Oslo", "value": {"word": "Oslo"}}\n\n')
    Path("in.tsv").write_text("text\tnote\nParis\tmine\n")
    words = ["extract", "in.tsv", "-m", str(tiny_model("llama")), "-t", "1", "-c", "2048", "--keep", "note"]
    assert main([*words, "--class", "word_shapes:Word", "-o", "a.csv", "--html", "a.html"]) == 0
    assert (
        main([*words, "--json-schema-file", "word.json", "-o", "b.csv", "--examples-file", "examples.jsonl"])
        == 0
    )
    assert [(row["word"], row["row_note"]) for name in ("a.csv", "b.csv") for row in table_in(name)] == [
        ("Paris", "mine")
    ] * 2
    assert "a.csv: 1 row" in capsys.readouterr().err
    assert main([*words, "--class", "word_shapes:Word", "-o", "word_shapes.py", "--overwrite"]) == 2
    assert main([*words, "--class", "word_shapes:Word", "-o", "c.csv", "--examples-file", "in.tsv"]) == 2
    assert "in.tsv, line 1: expected JSON" in capsys.readouterr().err


def test_a_fault_in_a_validator_spoils_only_its_row_but_ends_extract_many(model):
    class Word(BaseModel):
        word: Annotated[str, AfterValidator(lambda word: {"Paris": word, "Oslo": word}[word])]

    Path("in.csv").write_text("text\nParis\nRome\nOslo\n")
    extract_files("in.csv", "out.jsonl", model, Word)
    paris, rome, oslo = records_in("out.jsonl")
    assert (paris["value"], oslo["value"]) == ({"word": "Paris"}, {"word": "Oslo"})
    assert (rome["error"], rome["text"]) == ("the extraction failed with KeyError: 'Rome'", "Rome")
    outcomes = extract_many(model, ["Paris", "Rome"], Word)
    assert next(outcomes).value.word == "Paris"
    with pytest.raises(KeyError):
        next(outcomes)


def test_a_picture_without_ocr_is_opened_once_and_named(model, monkeypatch):
    tries = []
    monkeypatch.setattr(ocr, "is_installed", lambda: bool(tries.append(1)))
    Image.effect_noise((200, 200), 90).save("a.png")
    extract_files("a.png", "out.jsonl", model, WORD)
    (record,) = records_in("out.jsonl")
    assert (len(tries), record["error"].startswith("a.png"), "OCR" in record["error"]) == (1, True, True)
