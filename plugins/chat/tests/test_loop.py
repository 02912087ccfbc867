import asyncio
import io
import shlex
import subprocess
import sys
import threading
from datetime import date

import pytest
from pydantic import BaseModel, model_validator

import tokenloom
from tokenloom.cli import arguments
from tokenloom.cli.main import main
from tokenloom_chat import ToolError, arun_tools, mcp_tools, run_tools

USER = [{"role": "user", "content": "Hi"}]
SERVER = '''
from mcp.server import MCPServer

server = MCPServer("sums", log_level="CRITICAL")

@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    if a == 13:
        raise ValueError("unlucky")
    return a + b

server.run()
'''


def call(name, arguments):
    return f'<tool_call>{{"name":"{name}","arguments":{arguments}}}</tool_call>'


def results(run):
    return [message["content"] for message in run.messages if message["role"] == "tool"]


def add(a: int, b: int = 1):
    return a + b


def test_results_go_back_until_there_is_no_call(writer):
    model = writer("json", call("add", '{"a":2,"b":3}') + call("add", '{"a":5}'), "Six.")
    run = run_tools(model, USER, [add], samplers="greedy", tool_choice="required")
    assert (results(run), run.reply.content, run.turns) == (["5", "6"], "Six.", 2)
    assert "[tool]\n5" in run.reply.prompt and len(USER) == 1


def test_max_turns_leaves_the_last_calls_unrun(writer):
    run = run_tools(writer("json", call("add", '{"a":1}')), USER, [add], samplers="greedy", max_turns=3)
    assert (results(run), run.turns, run.reply.finish_reason) == (["2", "2"], 3, "tool_calls")


class Place(BaseModel):
    city: str


def test_functions_get_typed_arguments_and_their_errors_go_to_the_model(writer):
    async def visit(place: Place, /, json: date):
        return {"city": place.city, "year": json.year}

    def fail():
        raise OSError("the disk is full")

    model = writer(
        "json", call("visit", '{"place":{"city":"Oslo"},"json":"2020-01-02"}') + call("fail", "{}"), "Ok"
    )
    run = run_tools(model, USER, [visit, fail], samplers="greedy")
    assert results(run) == ['{"city":"Oslo","year":2020}', "Error: the disk is full"]


def test_a_class_can_be_called_but_not_run(writer):
    model = writer("json", call("Place", '{"city":"Oslo"}'))
    assert model.chat(USER, tools=[Place], samplers="greedy").tool_calls[0].arguments == {"city": "Oslo"}
    with pytest.raises(tokenloom.OptionError, match="Place cannot be run"):
        run_tools(model, USER, [Place])


@pytest.fixture
def server(tmp_path):
    pytest.importorskip("mcp")
    (tmp_path / "server.py").write_text(SERVER)
    return [sys.executable, str(tmp_path / "server.py")]


def test_the_tools_of_an_mcp_server(writer, server):
    model = writer("json", call("add", '{"a":2,"b":3}') + call("add", '{"a":13,"b":0}'), "Five.")
    with pytest.raises(KeyError), mcp_tools(server) as tools:
        run = run_tools(model, USER, tools, samplers="greedy")
        raise KeyError
    assert results(run)[0] == "5" and results(run)[1].startswith("Error: ")
    assert "Adds two numbers." in run.reply.prompt


def test_an_mcp_server_starts_where_stderr_is_no_file(server):
    script = f"""
import io, sys
sys.stderr = io.StringIO()
from tokenloom_chat import mcp_tools
with mcp_tools({list(map(str, server))!r}) as tools:
    print([tool.name for tool in tools])
"""
    assert "'add'" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize("command", [["./no-such-server"], [sys.executable, "-c", "pass"]])
def test_a_server_that_does_not_start_is_an_error(server, command):
    with pytest.raises(ToolError, match="did not start"), mcp_tools(command, timeout=5):
        pass


def test_the_chat_command_keeps_history_and_runs_tools(writer, server, monkeypatch, capfd):
    model = writer("json", "One.", call("add", '{"a":2,"b":3}'), "Five.")
    monkeypatch.setattr(arguments, "model_from", lambda *_: model)
    typed = "\ufeff\né\r\n\nb \\\r\nc\r/undo\n/undo\nd\n/clear\ne\n/exit\nf\n".encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed), "ascii", newline="\n"))
    assert main(["chat", "-m", "any", "--samplers", "greedy", "--mcp", shlex.join(server)]) == 0
    out, err = capfd.readouterr()
    assert out.split() == ["One.", "Five.", "One.", "One."]
    assert '[add {"a": 2, "b": 3} -> 5]' in err


def test_a_typed_run_ends_with_a_value(writer):
    model = writer("json", [call("roll", "{}"), '{"city":"Oslo"}'])
    options = {"grammar": Place, "layout": "compact", "samplers": "greedy", "max_turns": 5}
    rolls = iter(range(9))
    for function, turns in [(lambda: 4, 3), (lambda: next(rolls), 5)]:
        function.__name__ = "roll"
        run = run_tools(model, USER, [function], **options)
        assert (run.value, run.turns) == (Place(city="Oslo"), turns)


def test_a_prefill_becomes_part_of_the_first_reply(writer):
    model = writer("json", "Let me add." + call("add", '{"a":1}'), "Two.")
    messages = [*USER, {"role": "assistant", "content": "Let me"}]
    run = run_tools(model, messages, [add], samplers="greedy", continue_final_message=True)
    assert [message["content"] for message in run.messages] == ["Hi", "Let me add.", "2", "Two."]


def test_async_tools_and_callbacks_run_on_the_callers_loop(writer):
    model = writer("json", call("wait", "{}") + call("add", '{"a":1}') + call("fail", "{}"), "Ok")

    async def main():
        loop, seen = asyncio.get_running_loop(), []

        async def wait():
            loop.call_soon((future := loop.create_future()).set_result, "done")
            return await future

        async def fail():
            raise OSError("no")

        async def note(delta):
            seen.append(delta.content)

        run = await arun_tools(model, USER, [wait, add, fail], samplers="greedy", on_delta=note)
        return results(run), "".join(seen)

    assert asyncio.run(main()) == (["done", "2", "Error: no"], "Ok")


def test_validators_stay_off_the_event_loop_in_a_stream_with_tools(writer):
    threads = set()

    class Noted(Place):
        @model_validator(mode="after")
        def note(self):
            threads.add(threading.current_thread())
            return self

    async def main():
        options = {"tools": [add], "grammar": Noted, "layout": "compact", "samplers": "greedy"}
        return await (await writer("json", '{"city":"Oslo"}').achat(USER, stream=True, **options)).reply()

    assert asyncio.run(main()).value.city == "Oslo"
    assert threads and threading.current_thread() not in threads


PAGED_SERVER = """
import json, os, sys

def tool(name):
    return {"name": name, "inputSchema": {"type": "object"}}

PAGES = {
    None: {"tools": [tool("link")], "nextCursor": "empty"},
    "empty": {"tools": [], "nextCursor": ""},
    "": {"tools": [tool("fail"), tool("env")], "nextCursor": "empty"},
}
CALLS = {
    "link": {"content": [{"type": "resource_link", "name": "notes", "uri": "file:///notes.txt"}]},
    "fail": {"content": [], "structuredContent": {"why": "full"}, "isError": True},
    "env": {"content": [], "structuredContent": {name: os.environ.get(name) for name in ("GIVEN", "KEPT")}},
}
for line in sys.stdin:
    request = json.loads(line)
    given = request.get("params") or {}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "paged", "version": "1"}}
        answer = {"result": {"protocolVersion": given["protocolVersion"], **about}}
    elif request["method"] == "tools/list":
        answer = {"result": PAGES[given.get("cursor")]}
    elif request["method"] == "tools/call":
        answer = {"result": CALLS[given["name"]]}
    else:
        answer = {"error": {"code": -32601, "message": "unknown method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def test_mcp_pages_links_errors_and_variables(monkeypatch):
    pytest.importorskip("mcp")
    monkeypatch.setenv("KEPT", "ours")
    with mcp_tools([sys.executable, "-c", PAGED_SERVER], env={"GIVEN": "yes"}) as (link, fail, env):
        assert link.run({}) == "[notes](file:///notes.txt)"
        assert env.run({}) == '{"GIVEN":"yes","KEPT":null}'
        with pytest.raises(ToolError, match='"why":"full"'):
            fail.run({})
