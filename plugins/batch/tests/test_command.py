import json
import resource
import signal
import sys

import pytest

from tokenloom.cli.main import main


@pytest.fixture
def batch(desk, monkeypatch, capsys):
    """The command in this process. It gives the exit status and stderr."""
    monkeypatch.chdir(desk.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda *words: (main(["batch", *map(str, words)]), capsys.readouterr().err)
    sys.modules.pop("shapes", None)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_killed_job_resumes_with_no_row_lost_or_doubled(desk, coins, batch, sent, status):
    (desk.folder / "signal").write_text(str(int(sent)))
    killed = desk.command(
        *coins, "-o", "out.jsonl", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    assert killed.returncode == status
    assert "Traceback" not in killed.stderr
    assert not desk.output.exists()
    done = desk.partial.read_bytes().count(b"\n")
    assert 40 <= done < 50

    status, summary = batch(*coins, "-o", "out.jsonl")
    assert (status, f"{done} from an earlier run" in summary) == (0, True)
    assert len((desk.folder / "pids").read_text().split()) == 50 + 100 - done
    assert batch(*coins, "-o", "whole.jsonl")[0] == 0
    assert desk.read() == desk.read("whole.jsonl")
    assert [record["id"] for record in desk.read()] == list(range(100))


def test_a_piped_job_that_runs_out_of_room_resumes_from_a_file(desk, coins, batch):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    full = desk.command(
        "-", *coins[1:], "-o", "out.jsonl", input=desk.input.read_text(), preexec_fn=limit_files
    )
    assert (full.returncode, full.stderr) == (2, "tokenloom: error: cannot write out.jsonl: File too large\n")
    assert not desk.output.exists()
    assert "from an earlier run" in batch(*coins, "-o", "out.jsonl")[1]
    assert [record["id"] for record in desk.read()] == list(range(100))


def test_failed_rows_give_status_1_and_the_bar_counts_them(desk, coins, batch):
    desk.write([{"prompt": "a"}, "oops"])
    status, messages = batch(*coins, "-o", "out.jsonl", "--progress")
    assert status == 1
    assert "2/2" in messages
    assert "1 failed; the first is line 2" in messages


def test_a_model_is_known_by_its_bytes(desk, coins, batch):
    desk.write([{"prompt": "a"}])
    assert batch(*coins, "-o", "out.jsonl")[0] == 0
    moved = coins[2].rename(desk.folder / "moved.gguf")
    assert batch(*coins, "-m", moved, "-o", "out.jsonl", "-c", 128, "-np", 1)[0] == 0
    assert "other settings" in batch(*coins, "-m", moved, "-o", "out.jsonl", "--rope-scale", 2)[1]
    moved.write_bytes(moved.read_bytes()[:-50_000] + bytes(50_000))
    assert "another model" in batch(*coins, "-m", moved, "-o", "out.jsonl")[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--class", "shapes:Missing"], "cannot import shapes:Missing"),
        (["--class", "shapes.py:Coin"], "expected MODULE:CLASS"),
        (["--class", "shapes:HERE"], "is no class"),
        (["-j", "{}"], "--class or a grammar"),
        (["--retries", "-1"], "retries: "),
        (["--chat-template-file", "missing.jinja"], "cannot read missing.jinja"),
        (["--ray", "ray://127.0.0.1:1"], "run the job on a node"),
        (["-m", "missing.gguf"], "cannot read the model"),
        (["-o", "shapes.py", "--overwrite"], "which the job reads"),
        (["-o", "llama.gguf", "--overwrite"], "which the job reads"),
        (["-o", "t.txt", "--template-file", "t.txt", "--overwrite"], "which the job reads"),
    ],
)
def test_bad_flags_give_status_2(desk, coins, batch, words, cause):
    (desk.folder / "t.txt").write_text("{prompt}")
    status, message = batch(*coins, "-o", "out.jsonl", *words)
    assert (status, cause in message) == (2, True), message
    assert not [name for name in desk.names() if name.startswith("out")]


def test_a_template_file_reads_the_same_however_it_was_saved(desk, coins, batch):
    desk.write([{"a": "x"}])
    assert batch(*coins, "-o", "out.jsonl", "--template", "Q: {a}\nA: ")[0] == 0
    (desk.folder / "t.txt").write_bytes(b"\xef\xbb\xbfQ: {a}\r\nA: \r\n  \r\n")
    assert "1 from an earlier run" in batch(*coins, "-o", "out.jsonl", "--template-file", "t.txt")[1]


def test_a_real_model_extracts_through_a_template(desk, batch, model_file):
    desk.write([{"text": "Ada is 36 years old."}, {"text": "Bob is 41 years old."}])
    (desk.folder / "t.txt").write_bytes(b"\xef\xbb\xbf{text}\r\nGive the age as JSON.\r\n \r\n")
    fields = {"properties": {"age": {"type": "integer"}}, "required": ["age"], "additionalProperties": False}
    schema = json.dumps({"type": "object", **fields})
    words = ["--template-file", "t.txt", "--chat", "-j", schema, "--temp", 0, "-n", 30, "-t", 1, "-c", 256]
    assert batch("in.jsonl", "-o", "out.jsonl", "-m", model_file, *words)[0] == 0
    assert [record["value"]["age"] for record in desk.read()] == [36, 41]


def test_rows_cut_off_within_their_grammar_give_status_1_in_every_run(desk, coins, batch):
    words = [*coins[:5], "-o", "out.jsonl", "-n", 2, "--ignore-eos"]
    long = "llg:regex:[a-z]{300}"
    desk.write(
        [{"prompt": "a", "grammar": long}, {"prompt": "b"}, {"prompt": "c", "settings": {"grammar": long}}]
    )

    def check(*more):
        status, summary = batch(*words, *more)
        assert (status, "1 incomplete, 2 cut off within the grammar (line 1; line 3)" in summary) == (1, True)

    check()
    assert [record.get("cut_off") for record in desk.read()] == [True, None, True]
    as_released = desk.output.read_text().replace(', "cut_off": true', "")
    for more in ([], ["--update"]):
        desk.output.write_text(as_released)
        check(*more)
    desk.output.unlink()
    desk.partial.parent.mkdir()
    desk.partial.write_text(as_released.splitlines(keepends=True)[0])
    check()

    desk.write([{"prompt": "b"}])
    assert batch(*words, "--overwrite")[0] == 0
    assert batch(*words, "--overwrite", "--grammar", long)[0] == 1
