import json
import subprocess
import sys
from pathlib import Path

import pytest

from tokenloom import Vocab
from tokenloom.testing import random_logits, scripted_model
from tokenloom_batch import run_job

# The validator runs wherever a row is answered, so it can see and stop that process.
SHAPES = """
import os, time
from pathlib import Path
from pydantic import BaseModel, model_validator

HERE = Path(__file__).parent

def answerers():
    return (HERE / "pids").read_text().split()

class Coin(BaseModel):
    heads: bool

    @model_validator(mode="after")
    def witness(self):
        with (HERE / "pids").open("a") as pids:
            print(os.getpid(), file=pids)
        deadline = time.time() + 120
        while len(set(answerers())) < int(os.environ.get("ANSWERERS", 1)) and time.time() < deadline:
            time.sleep(0.05)
        if len(answerers()) >= 50:
            try:
                signal = int((HERE / "signal").rename(HERE / "sent").read_text())
            except FileNotFoundError:
                return self
            os.kill(os.getpid(), signal)
        return self
"""


class Desk:
    """A folder with in.jsonl and out.jsonl, and a scripted model."""

    def __init__(self, folder, vocab):
        self.folder, self.vocab = folder, vocab
        self.input, self.output = folder / "in.jsonl", folder / "out.jsonl"
        self.partial = folder / "out.jsonl.partial" / "records.jsonl"

    def write(self, rows):
        lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
        self.input.write_text("".join(f"{line}\n" for line in lines), "utf-8")

    def model(self, script=None, **backend):
        return scripted_model(self.vocab, script or random_logits(self.vocab), **backend)

    def run(self, rows=None, *, model=None, **options):
        if rows is not None:
            self.write(rows)
        self.summary = run_job(self.input, self.output, model or self.model(), **{"max_tokens": 4, **options})
        return self.read()

    def fresh(self, rows=None, **options):
        return self.run(rows, overwrite=True, **options)

    def interrupt(self, after, rows=None, **options):
        """Presses Ctrl-C once this many records are written."""
        logits = random_logits(self.vocab)

        def script(tokens):
            if self.partial.exists() and self.partial.read_bytes().count(b"\n") >= after:
                raise KeyboardInterrupt
            return logits(tokens)

        with pytest.raises(KeyboardInterrupt):
            self.run(rows, model=self.model(script), **options)

    def read(self, name="out.jsonl"):
        """Without `stats`, whose times differ from run to run."""
        records = map(json.loads, (self.folder / name).read_text("utf-8").splitlines())
        return [{key: value for key, value in record.items() if key != "stats"} for record in records]

    def command(self, *words, **run):
        program = Path(sys.executable).with_name("tokenloom")
        words = [program, "batch", *map(str, words)]
        return subprocess.run(words, cwd=self.folder, capture_output=True, text=True, timeout=600, **run)

    def names(self):
        return sorted(path.name for path in self.folder.iterdir())


@pytest.fixture(scope="session")
def vocab():
    return Vocab.from_pieces(["<think>", "the", " the"], controls=["<|im_start|>", "<|im_end|>"])


@pytest.fixture
def desk(tmp_path, vocab):
    return Desk(tmp_path, vocab)


@pytest.fixture
def rows():
    return [{"id": number, "prompt": f"row {number}"} for number in range(100)]


@pytest.fixture
def coins(desk, rows, tiny_model):
    """The words of a command over 100 rows. A file `signal` has that signal sent at the 50th answer."""
    desk.write(rows)
    (desk.folder / "shapes.py").write_text(SHAPES)
    return ["in.jsonl", "-m", tiny_model("llama"), "-t", 1, "-np", 2, "--class", "shapes:Coin"]
