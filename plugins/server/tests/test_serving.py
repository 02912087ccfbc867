"""Slots, the queue, several models, and the command."""

import json
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

import tokenloom
from tokenloom.cli.main import main

HI = [{"role": "user", "content": "hi"}]
ENDLESS = {"grammar": 'root ::= [ab]* "never"', "logit_bias": [["n", False]], "drafter": "none"}


@contextmanager
def left_open(client, **fields):
    """A request whose client reads nothing, and leaves at the end of the block."""
    body = json.dumps({"messages": HI, **ENDLESS, **fields}).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
        connection.sendall(head + body)
        yield


@pytest.fixture
def slow(scripted):
    return lambda **backend: scripted("a", "b", pause=0.002, n_ctx=10**6, **backend)


def test_requests_share_batches_and_keep_their_own_text(connect, scripted):
    client = connect(model := scripted(lambda said: said * 3, pause=0.001))
    words = [f"w{number}." for number in range(12)]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(client.said, words)) == [word * 3 for word in words]
    assert max(len(set(batch.slots)) for batch in model.backend.batches) > 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_is_429_and_a_disconnect_frees_slots_and_places(connect, slow, until, stream):
    client = connect(model := slow(n_slots=2), max_queue=1)
    with left_open(client, stream=stream, n=3):
        until(lambda: model.activity == (2, 1))
        response = client.chat()
        assert client.refusal(response, 429)["code"] == "queue_full" and response.headers["retry-after"]
        assert client.get("/props").is_success
        assert 'requests_deferred{model="test"} 1.0' in client.get("/metrics").text
    until(lambda: model.activity == (0, 0))
    until(lambda: client.chat(n=3).is_success)


def test_one_bad_prompt_cancels_the_others_of_its_request(connect, slow, until):
    client = connect(model := slow())
    for stream in (False, True):
        client.refusal(client.post("/completion", json={"prompt": ["a", ""], "stream": stream, **ENDLESS}))
        until(lambda: model.activity == (0, 0))


def test_a_waiting_stream_is_kept_alive(connect, slow, until, monkeypatch):
    monkeypatch.setattr("tokenloom_server.events.PING_SECONDS", 0.01)
    client = connect(model := slow(n_slots=1))
    with left_open(client):
        until(lambda: model.activity.running)
        with client.stream("POST", "/completion", json={"prompt": "a", "stream": True}) as response:
            assert next(response.iter_lines()).startswith(":")


def test_models_load_on_demand_and_idle_ones_make_room(connect, scripted, until):
    loaded = []

    def loader(name):
        def load():
            loaded.append(scripted(name, pause=0.001, n_ctx=10**6))
            return loaded[-1]

        return load

    client = connect({name: loader(name) for name in ("one", "two", "org/three")}, models_max=2)

    def statuses():
        return [each.status["value"] for each in client.openai.models.list()]

    assert statuses() == ["unloaded"] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda name: client.said(model=name), ["two"] * 4)) == ["two"] * 4
    assert (client.said(), len(loaded)) == ("one", 2)
    assert client.said(model="org/three") == client.openai.models.retrieve("org/three").id == "org/three"
    assert statuses() == ["loaded", "unloaded", "loaded"]
    with pytest.raises(tokenloom.ModelError, match="closed"):
        loaded[0].generate("a")
    with left_open(client, model="one"), left_open(client, model="org/three"):
        until(lambda: all(model.activity.running for model in loaded[1:]))
        assert client.refusal(client.chat(model="two"), 429)["code"] == "models_busy"
    assert client.refusal(client.chat(model="four"), 404)["code"] == "model_not_found"


def test_a_model_that_fails_to_load_harms_no_other(connect, scripted, tmp_path):
    client = connect({"good": scripted("Hello"), "bad": lambda: tokenloom.load(tmp_path / "absent.gguf")})
    for _ in range(2):
        assert "bad could not be loaded" in client.refusal(client.chat(model="bad"), 500)["message"]
    assert client.said() == "Hello"


def test_a_lone_model_answers_to_plain_names_only(connect, scripted):
    client = connect(scripted("Hello"), any_model_name=True)
    assert client.chat(model="gpt-4.1").json()["model"] == "test"
    for name in ("other.GGUF", "../other", "hf:owner/repo"):
        client.refusal(client.chat(model=name), 404)


def test_the_command_serves_with_its_flags_and_drains_on_sigterm(model_file, tmp_path):
    (keys := tmp_path / "keys").write_bytes(b"\xef\xbb\xbf# ours\r\n\r\n secret \r\n")
    flags = ["-m", model_file, "--port", "0", "-t", "1", "-c", "256", "-n", "24", "--ignore-eos"]
    command = [sys.executable, "-m", "tokenloom", "serve", *flags, "--api-key-file", keys]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(
                found[0] for line in server.stderr if (found := re.search(r"http://127.0.0.1:\d+", line))
            )
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                assert client.get("/v1/models").status_code == 401
                client.headers["authorization"] = "Bearer secret"
                assert client.get("/v1/models").json()["data"][0]["id"] == model_file.name
                with client.stream(
                    "POST", "/completion", json={"prompt": "Once", "stream": True}
                ) as response:
                    server.send_signal(signal.SIGTERM)
                    *_, last = filter(None, response.iter_lines())
            assert json.loads(last.removeprefix("data: "))["tokens_predicted"] == 24
            assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()


def test_the_command_names_what_is_wrong(tiny_model, tmp_path, capsys):
    path = str(tiny_model("llama"))
    (empty := tmp_path / "keys").write_text("\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, words in [
            (["-m", str(tmp_path / "absent.gguf")], "no model file"),
            (["-m", path], "two models are named"),
            (["-a", "a", "-a", "b"], "one --alias for each"),
            (["--port", str(taken.getsockname()[1])], "cannot listen"),
            (["--api-key-file", str(empty)], "holds no key"),
            (["--cors-origin", "example.com"], "cors_origins"),
            (["--samplers", "top_q"], "unknown sampler"),
            (["--grammar", "root ::= x"], "line 1"),
            (["--chat-template", "{% if"], "template"),
        ]:
            assert main(["serve", "-m", path, "--port", "0", "-t", "1", *flags]) == 2
            assert words in capsys.readouterr().err


@pytest.mark.parametrize("limit", ["bytes", "seconds"])
def test_a_client_that_stops_reading_gives_up_its_slots(connect, scripted, until, monkeypatch, caplog, limit):
    monkeypatch.setattr("tokenloom_server.events.MAX_UNREAD_BYTES", 2**20 if limit == "bytes" else 2**40)
    model = scripted("a", "b", pause=0.001, n_ctx=10**6, n_slots=2)
    client = connect(model, max_queue=0, reader_seconds=600 if limit == "bytes" else 0.1)
    with left_open(client, stream=True, n=2, top_logprobs=100):
        until(lambda: model.activity.running)
        until(lambda: model.activity == (0, 0))
        until(lambda: client.chat().is_success)
        assert {"bytes": "too far behind", "seconds": "read nothing"}[limit] in caplog.text
    assert not any(record.exc_info for record in caplog.records)


def test_past_the_drain_time_each_request_gets_an_error_and_the_log_one_line(tiny_model):
    flags = [
        "-m",
        tiny_model("llama"),
        "--port",
        "0",
        "-t",
        "1",
        "-c",
        "65536",
        "--ignore-eos",
        "--drain-seconds",
        "1",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "tokenloom", "serve", *flags], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(
                found[0] for line in server.stderr if (found := re.search(r"http://127.0.0.1:\d+", line))
            )
            with (
                httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
                ThreadPoolExecutor() as pool,
            ):
                for stream in (False, True):
                    with left_open(client, stream=stream, n=2):
                        client.get("/props")
                asked = [
                    pool.submit(client.post, path, json={"messages": HI, "stream": stream})
                    for path, stream in [
                        ("/v1/chat/completions", False),
                        ("/v1/chat/completions", True),
                        ("/v1/messages", True),
                    ]
                ]
                while not re.search(r"requests_processing\S+ 3", client.get("/metrics").text):
                    assert not any(each.done() for each in asked)
                server.send_signal(signal.SIGTERM)
                plain, *streams = (each.result() for each in asked)
            assert (plain.status_code, plain.json()["error"]["code"]) == (503, "shutting_down")
            errors = [json.loads(each.text.rpartition("data: ")[2])["error"]["type"] for each in streams]
            assert errors == ["server_error", "overloaded_error"]
            assert server.wait(60) == 0
            assert len(log := server.stderr.read().splitlines()) == 1, log
        finally:
            server.kill()
