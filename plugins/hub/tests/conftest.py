import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

COMMIT = "c" * 40


def commit_of(revision):
    return hashlib.sha1(revision.encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """The routes of the Hugging Face Hub that the plugin uses, over folders `owner/name[@revision]`."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        path = unquote(urlparse(self.path).path)
        self.server.requests.append(path)
        if status := self.server.before(path):
            return self.answer(status, b"", {})
        listing = path.startswith("/api/models/")
        owner, name, *rest = path.removeprefix("/api/models").strip("/").split("/")
        repo = self.server.root / owner / name
        if not repo.is_dir():
            return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        commits = {COMMIT: repo} | {
            commit_of(folder.name.partition("@")[2]): folder for folder in repo.parent.glob(f"{name}@*")
        }
        commit = (
            self.server.main if rest[1] == "main" else rest[1] if rest[1] in commits else commit_of(rest[1])
        )
        if (repo := commits.get(commit)) is None:
            return self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if rest[0] == "revision":
            return self.answer(200, json.dumps({"id": f"{owner}/{name}", "sha": commit}).encode(), {})
        if listing:
            files = [file for file in repo.rglob("*") if file.is_file()]
            entries = [
                {"type": "file", "path": str(f.relative_to(repo)), "size": 1, "oid": COMMIT} for f in files
            ]
            return self.answer(200, json.dumps(entries).encode(), {})
        file = repo.joinpath(*rest[2:])
        if not file.is_file():
            return self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        body = file.read_bytes()
        return self.answer(200, body, {"ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": commit})

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.home, self.requests = folder / "repos", folder / "home", []
        self.main = COMMIT
        self.before = lambda path: None
        """Sees each request, and may give a status to answer with."""

    def move_main(self, revision):
        self.main = commit_of(revision)

    def projector(self, name, **environment):
        program = (
            f"from tokenloom_hub.fetch import fetch_projector; print(fetch_projector({name!r}).read_text())"
        )
        done = self.python("-c", program, **environment)
        return done.stdout.strip() or done.stderr

    def repo(self, name):
        (folder := self.root / name).mkdir(parents=True)
        return folder

    def generate(self, model, *flags, **environment):
        command = ["-m", "tokenloom", "generate", "-m", model, "-p", "a", "-t", "1", *flags]
        return self.python(*command, "--grammar", "root ::= [a-z]{3}", **environment)

    def path(self, model, **environment):
        done = self.python("-c", f"import tokenloom; print(tokenloom.model_path({model!r}))", **environment)
        assert done.returncode == 0, done.stderr
        return Path(done.stdout.strip())

    def python(self, *words, **environment):
        """Runs in a new process, as huggingface_hub reads its settings on import."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        endpoint = f"http://127.0.0.1:{self.server_port}"
        own = {
            "HF_ENDPOINT": endpoint,
            "HF_HOME": str(self.home),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            **environment,
        }
        return subprocess.run(
            [sys.executable, *map(str, words)], env=inherited | own, capture_output=True, text=True
        )


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
