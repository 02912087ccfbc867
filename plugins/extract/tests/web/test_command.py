"""`tokenloom review`, and who may call its routes."""

import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tokenloom.cli.main import main
from tokenloom_extract.web import command


def post(address, route, headers=(), **fields):
    url, secret = address.split("#")
    headers = {"Authorization": f"Bearer {secret}", **dict(headers)}
    return httpx.post(f"{url}api/{route}", json=fields, headers=headers, trust_env=False, timeout=60)


def test_only_the_page_with_the_secret_is_answered(served):
    review, address = served("Order for Ann")
    key = review.next()
    assert post(address, "record", key=key).json()["text"] == "Order for Ann"
    for headers, status in [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer other"}, 401),
        ({"Origin": "http://other.test"}, 403),
        ({"Host": "other.test"}, 403),
    ]:
        for route in ("job", "status", "list", "record", "words", "page", "confirm"):
            assert post(address, route, headers, key=key).status_code == status
    assert review.status()["reviewed"] == 0
    page = httpx.get(address, trust_env=False)
    assert "default-src 'self'" in page.headers["Content-Security-Policy"] and "out.csv" not in page.text
    assert post(address, "record", key="other").status_code == 404
    assert post(address, "page", key=key).status_code == 400
    assert post(address, "confirm", key=key, form={"parts": 3}).status_code == 400


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_opens_the_browser_and_writes_the_table_when_stopped(job, stop):
    job("Order for Ann")
    os.mkfifo("opened")
    Path("browser").write_text('#!/bin/sh\n(echo "$1"; cat "${1#file://}") > opened\n')
    Path("browser").chmod(0o700)
    arguments = [Path(sys.executable).with_name("tokenloom"), "review", "out.csv", "-m", "absent.gguf"]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, env=os.environ | {"BROWSER": "./browser"}
    ) as run:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/#\S{32}", run.stdout.readline().decode())[0]
            argument, page = Path("opened").read_text().split("\n")
            assert address in page and address.split("#")[1] not in argument
            form = {"parts": [{"text": "Beatrix"}]}
            reply = post(address, "confirm", key=post(address, "next").json(), form=form)
            assert reply.json() == {"revision": 1}
        finally:
            run.send_signal(stop)
    assert run.returncode == 0 and "Beatrix" in Path("out.csv").read_text()
    assert not Path(argument.removeprefix("file://")).exists()


def test_a_taken_port_and_a_missing_server_are_named(capsys, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["review", "out.csv", "--port", str(taken.getsockname()[1])]) == 2
    assert "cannot listen on port" in capsys.readouterr().err
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    assert main(["review", "out.csv"]) == 2
    assert "tokenloom[server]" in capsys.readouterr().err
