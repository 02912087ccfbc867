"""Real client packages against a real `tokenloom serve` on granite. See `make test-clients`."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import threading

import pytest

MODEL = "hf:ibm-granite/granite-4.0-350m"
KEY = "local-key"
HOST = "127.0.0.1"
SERVER_ENVIRONMENT = dict(os.environ)
# Set before any package is imported: no telemetry, tracing, version check, download or .env file.
QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
_THEIRS = re.compile(
    r"(OPENAI|ANTHROPIC|LANGCHAIN|LANGSMITH|LITELLM|LOGFIRE|OTEL)_.*|.*_PROXY", re.IGNORECASE
)

for name in list(filter(_THEIRS.fullmatch, os.environ)):
    del os.environ[name]
os.environ.update(QUIET)

ours, strays = set(), []


def _allow_only_the_server(event, arguments):
    if event == "socket.connect":
        address, allowed = arguments[1], arguments[1] in ours
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        address, allowed = arguments[0], arguments[0] in (HOST, HOST.encode())
    else:
        return
    if not allowed:
        strays.append(address)
        raise ConnectionRefusedError(f"the clients may call only the test's server, and not {address}")


sys.addaudithook(_allow_only_the_server)


@pytest.fixture(scope="session")
def url():
    """Greedy decoding is the server's default here, so that each client can keep all of its own."""
    flags = f"-m {MODEL} --host {HOST} --port 0 --api-key {KEY} --temp 0 -n 200 --drain-seconds 1"
    command = [os.environ.get("TOKENLOOM_COMMAND", "tokenloom"), "serve", *flags.split()]
    command += ["-t", os.environ.get("TOKENLOOM_TEST_THREADS", "2")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=SERVER_ENVIRONMENT) as server:
        try:
            log = ""
            while not (found := re.search(r"listening on (http://\S+:(\d+))", log)):
                line = server.stderr.readline()
                assert line, log
                log += line
            threading.Thread(
                target=shutil.copyfileobj, args=(server.stderr, sys.__stderr__), daemon=True
            ).start()
            ours.add((HOST, int(found[2])))
            yield found[1]
        finally:
            server.terminate()
            server.wait()


@pytest.fixture(scope="session", autouse=True)
def loop():
    """One for all tests, since openai-agents keeps its connections from one run to the next."""
    with asyncio.Runner() as runner:
        yield runner.get_loop()


@pytest.fixture(autouse=True)
def environment(url, monkeypatch):
    """The variables of docs/server.md."""
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, KEY)
    yield
    assert not strays
