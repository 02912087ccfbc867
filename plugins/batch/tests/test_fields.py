"""A row's field is used as meant, or is an error."""

import json

import pytest

import tokenloom
from tokenloom.testing import prefers, writes

HELLO = [{"role": "user", "content": "hello"}]


def table(desk, text, **options):
    desk.input = desk.folder / "in.csv"
    desk.input.write_text(text)
    return desk.fresh(**options)


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({"image": "a.png"}, {}, "give --media-folder"),
        ({"audio": "a.wav"}, {"template": "{prompt}"}, "give --media-folder"),
        ({"Images": ["a.png"]}, {"media_folder": "."}, "write 'image'"),
        ({"image_path": "a.png"}, {"media_folder": "."}, "write 'image'"),
        ({"system": "Be brief."}, {}, "system needs a chat"),
        ({"system": "Be brief."}, {"template": "{prompt}", "chat": True}, "move it into settings"),
        ({"system": "a", "system_prompt": "b"}, {"chat": True}, "only one of"),
        ({"System": "a"}, {"chat": True}, "write 'system'"),
        ({"system": 5}, {"chat": True}, "expected text"),
        ({"temprature": 0}, {}, "write 'temperature'"),
        ({"temp": 0}, {}, "write 'temperature'"),
        ({"presense_penalty": 1}, {}, "write 'presence_penalty'"),
        ({"temperature": 38.5}, {}, "temperature (38.5) may be data"),
        ({"temperature": 38.5}, {"keep": "*"}, "may be data"),
        ({"Settings": {"top_k": 1}}, {}, "write 'settings'"),
        ({"Settings.Stop": "."}, {}, "write 'settings.stop'"),
        ({"settings.temprature": 0}, {}, "did you mean 'temperature'"),
        ({"response_format": {}}, {"template": "{prompt}"}, "as json_schema"),
    ],
)
def test_a_field_that_would_be_dropped_or_misread_fails_its_row(desk, fields, options, cause):
    bad, good = desk.run([{"prompt": "a", **fields}, {"prompt": "a"}], **options)
    assert cause in bad["error"] and "error" not in good
    assert desk.summary.first_error.startswith("line 1: ")


def test_usual_data_is_no_error(desk):
    names = ["temperature_c", "reasoning", "samples", "entries", "image_url", "setting", "stops", "keyword"]
    assert "error" not in desk.run([{"prompt": "a", "image": "", **dict.fromkeys(names, "x")}])[0]
    row = {"prompt": "a", "image": "a.png", "system": "Linux", "temprature": 1}
    assert "error" not in desk.fresh([row], keep=["image", "system", "temprature"])[0]
    assert "error" not in desk.fresh(template="{image} {system}")[0]


@pytest.mark.parametrize(
    "own", [{"system": "Own."}, {"system_prompt": "Own."}, {"settings": {"system": "Own."}}]
)
def test_a_rows_system_prompt_takes_the_place_of_the_jobs(desk, own):
    seen, end = [], prefers(desk.vocab)
    model = desk.model(lambda tokens: seen.append(list(tokens)) or end(tokens))
    desk.run([{"messages": HELLO, **own}], model=model, system_prompt="Job's.")
    assert desk.vocab.detokenize(seen[-1]).startswith(b"<|im_start|>system\nOwn.<|im_end|>\n<|im_start|>user")


def test_a_kept_temperature_is_data(desk):
    def text(column, cell, **options):
        return table(desk, f"prompt,seed,{column}\na,1,{cell}\n", max_tokens=20, **options)[0]["text"]

    greedy = text("note", 0, temperature=0)
    assert text("temperature", 38.5, temperature=0, keep="temperature") == greedy
    assert text("temperature", 0) == text("temperature", 0, keep="*") == greedy
    assert text("settings.temperature", 38.5, temperature=0) != greedy


def test_a_column_with_an_everyday_name_sets_nothing_unless_it_says_so(desk):
    def record(column, **options):
        model = desk.model(writes(desk.vocab, "to Elm"))
        return table(desk, f"prompt,{column}\n>,Elm\n", model=model, max_tokens=20, **options)[0]

    for column in ("stop", "system", "confidence"):
        assert f"call it settings.{column}" in record(column)["error"]
        assert record(column, keep=column)["text"] == "to Elm"
    assert record("settings.stop")["text"] == record("settings.stop", template="{prompt}")["text"] == "to "


def test_a_kept_constraint_still_holds(desk):
    assert desk.run([{"prompt": "a", "json_schema": {"const": 1}}], keep="json_schema")[0]["value"] == 1


def test_keeping_a_field_that_no_row_has_is_refused(desk):
    with pytest.raises(tokenloom.OptionError, match="'nmae' \\(did you mean 'name'"):
        desk.run([{"prompt": "a"}, "oops", {"prompt": "a", "name": "Al"}], keep="nmae")
    assert desk.names() == ["in.jsonl"]
    assert desk.run(keep="name")[2]["row"] == {"name": "Al"}


@pytest.mark.parametrize(("by_a_release", "failed"), [(True, 0), (False, 1)])
def test_a_job_reads_its_rows_to_the_end_as_it_began(desk, rows, by_a_release, failed):
    desk.interrupt(10, [*rows, {"prompt": "a", "image": "a.png", "system": "Linux", "temperature": 3}])
    if by_a_release:
        stored = json.loads((file := desk.partial.with_name("settings.json")).read_text())
        del stored["strict_fields"]
        file.write_text(json.dumps(stored))
    desk.interrupt(40)
    desk.run()
    assert (desk.summary.rows, desk.summary.failed) == (101, failed)
