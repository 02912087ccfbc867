"""Anthropic's Messages API. `make test-clients` reads it with the real SDK."""

import json
import random

import pytest

CALL = '<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call>'
ADD = {"name": "add", "input_schema": {"type": "object", "properties": {"a": {"type": "integer"}}}}
USER = {"role": "user", "content": "hi"}

pytestmark = pytest.mark.parametrize("stream", [False, True])


def post(client, path="/v1/messages", **fields):
    return client.post(path, json={"messages": [USER], "max_tokens": 200, "temperature": 0, **fields})


def create(client, stream, **fields):
    response = post(client, stream=stream, **fields)
    assert response.status_code == 200, response.text
    if not stream:
        return response.json()
    start, *events, end, stop = client.chunks(response)
    assert response.text.startswith("event: message_start\n") and stop == {"type": "message_stop"}
    assert start["message"]["usage"] == end["usage"] | {"output_tokens": 0}
    blocks = []
    for event in events:
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            _, (name, piece) = event["delta"].items()
            blocks[-1][name] = blocks[-1].get(name, "") + piece
        elif "partial_json" in blocks[-1]:
            blocks[-1]["input"] = json.loads(blocks[-1].pop("partial_json"))
        assert event["index"] == len(blocks) - 1
    return start["message"] | end["delta"] | {"content": blocks, "usage": end["usage"]}


def test_a_tool_round_trip_with_thoughts(connect, heard, stream):
    model, prompts = heard(
        lambda said: "<think>\n" + ("Oh\n</think>\n\nNo." if "full" in said else f"Hm\n</think>\n\n{CALL}")
    )
    client = connect(model)
    fields = {
        "tools": [ADD],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    }
    first = create(client, stream, **fields, reasoning_effort="low")
    thoughts, call = first["content"]
    assert (thoughts["thinking"], call["input"], first["stop_reason"]) == ("Hm", {"a": 1}, "tool_use")
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "full", "is_error": True}
    messages = [
        USER,
        {"role": "assistant", "content": first["content"]},
        {"role": "user", "content": [result]},
    ]
    last = create(client, stream, messages=messages, **fields, reasoning_effort="low")
    assert (last["content"][-1]["text"], last["stop_reason"]) == ("No.", "end_turn")
    assert (
        "[system]\nBe brief." in prompts[1]
        and f"Hm\n</think>\n\n{CALL}<eos>\n[tool]\nError: full" in prompts[1]
    )
    counted = post(client, "/v1/messages/count_tokens", messages=messages, **fields).json()["input_tokens"]
    assert counted == last["usage"]["input_tokens"] + last["usage"]["cache_read_input_tokens"]
    assert last["usage"]["cache_read_input_tokens"] > 0


def test_thoughts_are_asked_for_and_have_a_budget(connect, scripted, stream):
    client = connect(scripted("<think>\nabcdef</think>Hello", "<think>\nab\n</think>Hello", "Hello"))
    assert "thinking" not in [block["type"] for block in create(client, stream, max_tokens=9)["content"]]
    thoughts, text = create(client, stream, thinking={"type": "enabled", "budget_tokens": 2})["content"]
    assert (thoughts["thinking"], text["text"]) == ("ab", "Hello")


def test_a_last_assistant_message_is_continued_under_a_schema(connect, scripted, stream):
    form = {
        "type": "json_schema",
        "schema": {"properties": {"a": {"const": 1}}, "required": ["a"], "type": "object"},
    }
    messages = [USER, {"role": "assistant", "content": '{"a"'}]
    message = create(
        connect(scripted('{"a": 2}', '{"a": 1}')), stream, messages=messages, output_config={"format": form}
    )
    assert message["content"] == [{"type": "text", "text": ": 1}"}]


def test_stop_reasons(connect, scripted, stream):
    client = connect(scripted("Hello there" * 50, n_ctx=64))
    for fields, wanted in [
        ({"max_tokens": 1}, ("max_tokens", None)),
        ({"stop_sequences": ["x", "the"]}, ("stop_sequence", "the")),
        ({}, ("model_context_window_exceeded", None)),
    ]:
        message = create(client, stream, **fields)
        assert (message["stop_reason"], message["stop_sequence"]) == wanted


def test_errors_have_this_apis_shape(connect, scripted, plugged, stream):
    client = connect(scripted("Hello there", registry=plugged), api_keys="k")
    assert (post(client).json()["type"], post(client).json()["error"]["type"]) == (
        "error",
        "authentication_error",
    )
    client.headers["x-api-key"] = "k"
    for fields, word in [
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search_20250305"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
            "messages[0]: a block of type 'image'",
        ),
        ({"mcp_servers": [{}]}, "mcp_servers"),
    ]:
        assert word in client.refusal(post(client, stream=stream, **fields))["message"]
    response = post(client, stream=stream, samplers="fails:1")
    failure = list(client.chunks(response))[-1] if stream else response.json()
    assert (failure["type"], failure["error"]["type"]) == ("error", "api_error")


def test_no_damage_to_a_request_of_either_api_is_a_server_error(connect, scripted, stream):
    client, rng = connect(scripted("Hello", n_ctx=1024)), random.Random(stream)
    text, common = {"type": "text", "text": "a"}, {"max_tokens": 1, "stream": stream}
    use = {"type": "tool_use", "id": "c", "name": "add", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [text]}
    bodies = {
        "/v1/messages": {
            "system": [text],
            "messages": [
                USER,
                {"role": "assistant", "content": [text, use]},
                {"role": "user", "content": [result]},
            ],
            "tools": [ADD],
            "tool_choice": {"type": "tool", "name": "add"},
            "thinking": {"type": "enabled", "budget_tokens": 1},
            "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {}}},
        },
        "/v1/responses": {
            "input": [
                USER,
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a"}]},
                {"type": "function_call", "call_id": "c", "name": "add", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c", "output": [text]},
            ],
            "tools": [{"type": "function", "name": "add", "parameters": {}}],
            "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"name": "add"}]},
            "text": {"format": {"type": "json_schema", "schema": {}}},
            "reasoning": {"effort": "low"},
        },
    }

    def damaged(data):
        if not isinstance(data, dict | list) or not data or rng.random() < 0.15:
            return rng.choice([None, True, -1, "", "x", [], [[]], {}, {"type": []}])
        key = rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
        (copy := data.copy())[key] = damaged(data[key])
        return copy

    for path, body in bodies.items():
        assert client.post(path, json=body | common).is_success
        for name in rng.choices(list(body), k=60):
            sent = body | common | {name: damaged(body[name])}
            assert client.post(path, json=sent).status_code in (200, 400), sent


def test_results_are_in_order_and_between_tools_has_no_thoughts(connect, heard, stream):
    model, prompts = heard("Hello")
    calls = [{"type": "tool_use", "id": each, "name": "add", "input": {}} for each in "ab"]
    a, b = ({"type": "tool_result", "tool_use_id": each, "content": each} for each in "ab")
    turns = [("user", "hi"), ("assistant", calls), ("user", [b, {"type": "text", "text": "So?"}, a])]
    messages = [{"role": role, "content": content} for role, content in turns]
    create(connect(model), stream, messages=messages, thinking={"type": "between_tools"})
    assert prompts[0].endswith("[tool]\na<eos>\n[tool]\nb<eos>\n[user]\nSo?<eos>\n[assistant]\n")
