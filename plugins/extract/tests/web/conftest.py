"""A real job and review. Only the model's reading is replaced."""

import json
import socket
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from scripted_extraction import answering

from tokenloom_documents import Document
from tokenloom_extract import Extraction, extract_files, task
from tokenloom_extract.reviewing.finished import FinishedJob
from tokenloom_extract.reviewing.review import Review

uvicorn = pytest.importorskip("uvicorn")


def fields(**members):
    return {"type": "object", "properties": members}


TEXT = {"type": "string"}
LINE = fields(item=TEXT, tags={"type": "array", "items": TEXT})
ORDER = fields(
    **{"<i>buyer": TEXT},
    day={"type": "string", "format": "date"},
    total={"type": "string", "format": "decimal"},
    serial={"type": "integer"},
    rate={"type": "number"},
    paid={"type": "boolean"},
    kind={"enum": ["sale", "refund"]},
    lines={"type": "array", "items": LINE},
)


def read(course, sources):
    """The buyer is the word after "for", and doubtful."""
    for source in sources:
        text = source.text if isinstance(source, Document) else source
        start = text.index("for ") + 4
        word = text[start:].split()[0]
        value = {"<i>buyer": word, "serial": 2**64 + 1, "rate": 1.125, "total": "0.12345678901234567890"}
        yield Extraction(value, {"/<i>buyer": (start, start + len(word))}, {"/<i>buyer": 0.3}, {}, text)


@pytest.fixture
def job(tmp_path, monkeypatch):
    """`job(*texts)` writes `out.csv`, for them or for the files in `inputs`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(task, "outcomes_of", read)

    def run(*texts, inputs="in.jsonl"):
        rows = (json.dumps({"id": f"<b>{number}", "text": text}) for number, text in enumerate(texts))
        Path("in.jsonl").write_text("\n".join(rows))
        extract_files(inputs, "out.csv", model := answering(), ORDER)
        return model

    return run


@pytest.fixture
def served(job, tmp_path):
    """Like `job`, but gives the review and its page's address."""
    from tokenloom_extract.web.app import review_app

    def serve(*texts, **inputs):
        # A review writes when it is closed, which after an interrupt may be in another current folder.
        review = stack.enter_context(Review(FinishedJob(tmp_path / "out.csv", model=job(*texts, **inputs))))
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(review_app(review, 0, "secret"), log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return review, f"http://127.0.0.1:{listener.getsockname()[1]}/#secret"

    with ExitStack() as stack:
        yield serve
