import os

import pytest

import tokenloom
from tokenloom.testing import random_logits
from tokenloom_batch import run_job


@pytest.fixture
def expected(desk, rows):
    records = desk.run(rows)
    desk.output.unlink()
    return records


def test_a_job_resumes_from_any_byte_of_its_records(desk, rows):
    expected = desk.run(rows[:3])
    whole = desk.output.read_bytes()
    first = whole.index(b"\n")
    for size in [0, 1, 9, first - 1, first, first + 1, first + 2, len(whole) - 1, len(whole)]:
        desk.output.unlink()
        desk.partial.parent.mkdir()
        desk.partial.write_bytes(whole[:size])
        assert desk.run() == expected
        assert desk.summary.reused == whole[:size].count(b"\n")
        assert desk.names() == ["in.jsonl", "out.jsonl"]


def test_an_interrupted_job_leaves_nothing_under_the_final_name(desk, expected):
    desk.interrupt(30)
    assert not desk.output.exists()
    assert desk.run(drafter="none", model=desk.model(n_slots=2)) == expected
    assert desk.summary.reused >= 30


def test_a_finished_job_does_no_work_again(desk, rows):
    desk.run([*rows, "bad"])
    before, model = desk.output.read_bytes(), desk.model()
    desk.run(model=model, max_tokens="4")
    assert (desk.output.read_bytes(), model.backend.batches) == (before, [])
    assert (desk.summary.rows, desk.summary.reused, desk.summary.failed) == (101, 101, 1)


@pytest.mark.parametrize("change", [{"seed": 1}, {"temperature": 0}, {"chat": True}, {"grammar": bool}])
def test_other_settings_are_refused_by_name(desk, rows, change):
    desk.interrupt(10, rows)
    before = desk.partial.read_bytes()
    for update in (False, True):
        with pytest.raises(tokenloom.OptionError, match=rf"other settings \({next(iter(change))};"):
            desk.run(update=update, **change)
    assert desk.partial.read_bytes() == before


def test_another_model_is_refused(desk, rows):
    desk.run(rows)
    with pytest.raises(tokenloom.OptionError, match="another model"):
        desk.run(model=desk.model(metadata={"general.name": "other"}))


def test_rows_that_were_not_reached_may_change(desk, rows):
    desk.interrupt(10, rows)
    changed = [*rows[:90], {"prompt": "new"}]
    assert desk.run(changed) == desk.fresh(changed)


@pytest.mark.parametrize("finished", [False, True])
def test_a_changed_input_is_refused_and_update_redoes_only_what_changed(desk, rows, finished):
    desk.run(rows) if finished else desk.interrupt(50, rows)
    changed = [rows[0], {"prompt": "inserted"}, *rows[1:20], *rows[21:40]]
    with pytest.raises(tokenloom.OptionError, match="changed at line 2"):
        desk.run(changed)
    updated = desk.run(update=True)
    assert (desk.summary.rows, desk.summary.reused) == (40, 39)
    assert desk.names() == ["in.jsonl", "out.jsonl"]
    assert updated == desk.fresh()


@pytest.mark.parametrize(("count", "cause"), [(9, "more records than"), (11, "has 10 of the input's 11")])
def test_a_shorter_or_longer_input_is_not_taken_for_finished(desk, rows, count, cause):
    desk.run(rows[:10])
    with pytest.raises(tokenloom.OptionError, match=cause):
        desk.run(rows[:count])


@pytest.mark.parametrize(("others", "lost"), [(slice(0), 10), (slice(10, 30), 10), (slice(9, 19), 9)])
@pytest.mark.parametrize("finished", [False, True])
def test_an_update_does_not_drop_most_rows_unless_told_to(desk, rows, others, lost, finished):
    desk.run(rows[:10])
    if not finished:
        desk.partial.parent.mkdir()
        desk.output.rename(desk.partial)
    with pytest.raises(tokenloom.OptionError, match=f"drop {lost} of the 10 answered rows"):
        desk.run(rows[others], update=True)
    assert (desk.output if finished else desk.partial).read_bytes().count(b"\n") == 10
    assert len(desk.run(update=True, drop_rows=True)) == len(rows[others])


def test_update_tries_failed_rows_again(desk):
    rows = [{"prompt": "short"}, {"prompt": "long" * 20}]
    assert "too long" in desk.run(rows, model=desk.model(n_ctx=64))[1]["error"]
    desk.run(update=True)
    assert (desk.summary.reused, desk.summary.failed) == (1, 0)


def test_an_interrupted_update_loses_nothing(desk, rows):
    desk.interrupt(60, rows)
    changed = [*({"prompt": f"new {number}"} for number in range(100)), *rows[:50]]
    model = desk.model()
    logits, model.backend.script = model.backend.script, lambda tokens: stop_at_new_50(tokens)

    def stop_at_new_50(tokens):
        if bytes(tokens[:6]) == b"new 50":
            raise KeyboardInterrupt
        return logits(tokens)

    with pytest.raises(KeyboardInterrupt):
        desk.run(changed, model=model, update=True)
    done = desk.partial.read_bytes().count(b"\n")
    records = desk.run()
    assert desk.summary.reused == done + 50
    assert records == desk.fresh()


def test_a_damaged_record_is_named_and_update_repairs_it(desk, expected):
    desk.interrupt(10)
    lines = desk.partial.read_bytes().splitlines(keepends=True)
    desk.partial.write_bytes(b"".join([*lines[:4], b"\0" * 20 + b"\n", *lines[5:]]))
    with pytest.raises(tokenloom.OptionError, match=r"line 5 of .* is damaged"):
        desk.run()
    assert desk.run(update=True) == expected
    assert desk.summary.reused == len(lines) - 1


def test_a_foreign_file_stays_until_an_overwriting_job_is_finished(desk, expected):
    desk.output.write_text("precious")
    desk.output.chmod(0o600)
    for update in (False, True):
        with pytest.raises(tokenloom.OptionError, match="no job's output"):
            desk.run(update=update)
    desk.interrupt(10, overwrite=True)
    with pytest.raises(tokenloom.GrammarError):
        desk.fresh(grammar="root ::= (")
    assert desk.output.read_text() == "precious"
    assert desk.fresh() == expected
    assert desk.summary.reused >= 10
    assert desk.output.stat().st_mode & 0o777 == 0o600


def test_overwrite_drops_another_jobs_unfinished_records(desk, expected):
    desk.interrupt(10, seed=1)
    assert desk.fresh() == expected


def during_the_job(desk, action):
    logits, done = random_logits(desk.vocab), []
    return desk.model(lambda tokens: (done or done.append(action()), logits(tokens))[1])


def test_a_second_job_on_the_output_is_refused(desk, expected):
    refusals = []

    def second_job():
        with pytest.raises(tokenloom.OptionError) as refusal:
            desk.fresh()
        refusals.append(str(refusal.value))

    assert desk.run(model=during_the_job(desk, second_job)) == expected
    assert refusals == [f"another job is writing {desk.output}"]


def test_an_input_that_changes_under_the_job_is_noticed(desk, rows):
    with pytest.raises(tokenloom.OptionError, match="changed while the job ran"):
        desk.run(rows, model=during_the_job(desk, lambda: desk.write(rows[:5])))
    assert not desk.output.exists()


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
@pytest.mark.parametrize(
    "name", ["out.jsonl", "out.jsonl.partial/records.jsonl", "out.jsonl.partial/input.jsonl"]
)
def test_the_input_is_never_written(desk, rows, link, name):
    desk.partial.parent.mkdir()
    desk.input = desk.input if link else desk.folder / name
    desk.write(rows)
    before = desk.input.read_bytes()
    if link:
        link(desk.input, desk.folder / name)
    with pytest.raises(tokenloom.OptionError, match="which the job reads"):
        desk.fresh()
    assert desk.input.read_bytes() == before


def test_a_linked_output_is_written_through(desk, expected):
    desk.output.symlink_to("target.jsonl")
    desk.run()
    assert desk.output.is_symlink()
    assert desk.read("target.jsonl") == expected


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("missing", "out", "cannot read missing: No such file"),
        (".", "out", "pipe is neither a file nor a folder"),
        ("in.jsonl", "missing/out", "cannot write missing/out: No such file"),
        ("in.jsonl", ".", "regular file"),
        ("in.jsonl", "-", "regular file"),
        ("in.jsonl", "pipe", "regular file"),
    ],
)
def test_files_that_cannot_be_used_are_named(desk, rows, monkeypatch, source, target, cause):
    monkeypatch.chdir(desk.folder)
    desk.write(rows)
    os.mkfifo("pipe")
    with pytest.raises(tokenloom.Error, match=cause):
        run_job(source, target, desk.model())
    assert desk.names() == ["in.jsonl", "pipe"]
