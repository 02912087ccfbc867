"""The Responses API, checked against the SDK's own types."""

import openai
import pytest
from openai.types.responses import Response, ResponseItemList, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from tokenloom_server.responses_input import ResponsesBody

CALL = '<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call>'
ADD = {
    "type": "function",
    "name": "add",
    "parameters": {"properties": {"a": {"type": "integer"}}},
    "strict": True,
}
EVENT = TypeAdapter(ResponseStreamEvent)


def respond(client, stream=False, **fields):
    response = client.post(
        "/v1/responses", json={"input": "hi", "temperature": 0, "stream": stream, **fields}
    )
    assert response.status_code == 200, response.text
    if not stream:
        return Response.model_validate(response.json())
    events = list(map(EVENT.validate_python, client.chunks(response)))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return events[-1].response


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("carried", ["items", "references", "previous"])
def test_a_tool_round_trip(connect, heard, stream, carried):
    model, prompts = heard(lambda said: "Two." if said == "2" else f"<think>\nHm\n</think>\n\nWait.{CALL}")
    client = connect(model)
    first = respond(client, stream, tools=[ADD], instructions="Be brief.")
    thoughts, text, call = first.output
    assert (thoughts.content[0].text, text.content[0].text, call.name, call.arguments.replace(" ", "")) == (
        "Hm",
        "Wait.",
        "add",
        '{"a":1}',
    )
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "2"}
    user = {"role": "user", "content": [{"type": "input_text", "text": "hi"}]}
    fields = {
        "items": {"input": [user, *(item.model_dump() for item in first.output), result]},
        "references": {
            "input": [user, *({"type": "item_reference", "id": item.id} for item in first.output), result]
        },
        "previous": {"input": [result], "previous_response_id": first.id},
    }
    assert respond(client, stream, tools=[ADD], **fields[carried]).output_text == "Two."
    assert "Be brief." in prompts[0] and "Be brief." not in prompts[1]
    assert f"[user]\nhi<eos>\n[assistant]\n<think>\nHm\n</think>\n\nWait.{CALL}<eos>\n[tool]\n2" in prompts[1]


def test_text_on_both_sides_of_a_call_stays_one_turn(connect, heard):
    model, prompts = heard("Hello")
    client = connect(model)
    before = {"id": respond(client).output[0].id}
    call = {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 1}'}
    result = {"type": "function_call_output", "call_id": "c", "output": "2"}
    respond(
        client,
        input=[
            {"role": "user", "content": "hi"},
            before,
            call,
            {"role": "assistant", "content": "So."},
            result,
        ],
    )
    assert f"[assistant]\nHello\nSo.{CALL}<eos>\n[tool]" in prompts[-1]
    assert "twice" in client.refusal(client.post("/v1/responses", json={"input": [before] * 2}))["message"]


def test_the_sdk_parses_a_stream_into_a_class(connect, scripted):
    class Place(BaseModel):
        city: str

    responses = connect(scripted('{"city": "Oslo"}')).openai.responses
    with responses.stream(model="test", input="hi", text_format=Place, temperature=0) as stream:
        assert stream.get_final_response().output_parsed == Place(city="Oslo")


@pytest.mark.parametrize("stream", [False, True])
def test_limits_logprobs_and_our_own_fields(connect, scripted, stream):
    client = connect(scripted("Hello there", CALL))
    cut = respond(client, stream, max_output_tokens=1, top_logprobs=2, grammar='root ::= "Hello there" | "x"')
    assert (cut.status, cut.incomplete_details.reason, cut.output[0].status) == (
        "incomplete",
        "max_output_tokens",
        "incomplete",
    )
    assert [entry.token for entry in cut.output[0].content[0].logprobs] == ["Hello"]
    assert cut.usage.input_tokens == client.openai.responses.input_tokens.count(input="hi").input_tokens
    (call,) = respond(client, stream, tools=[ADD], tool_choice="required", max_output_tokens=40).output
    assert (call.name, call.status) == ("add", "incomplete")


def test_the_store_is_bounded_and_forgets_on_request(connect, scripted, monkeypatch):
    monkeypatch.setattr("tokenloom_server.response_store.MAX_STORED_BYTES", 5000)
    client = connect(scripted("Hello"))
    oldest, *_, deleted, newest = (respond(client).id for _ in range(6))
    assert client.openai.responses.retrieve(newest).output_text == "Hello"
    client.openai.responses.delete(deleted)
    too_large = respond(client, metadata={"note": "x" * 5000})
    for gone in (oldest, deleted, too_large.id, respond(client, store=False).id):
        error = client.refusal(
            client.post("/v1/responses", json={"input": "hi", "previous_response_id": gone})
        )
        assert error["code"] == "previous_response_not_found" and gone in error["message"]
        client.refusal(client.get(f"/v1/responses/{gone}"), 404)


def test_what_cannot_be_run_is_refused_by_name(connect, scripted):
    client = connect(scripted("Hello"))
    for fields, param, word in [
        ({"tools": [ADD, {"type": "web_search"}]}, "tools[1]", "web_search"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice", "file_search"),
        ({"input": [{"type": "computer_call"}]}, "input[0]", "computer_call"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input[0]", "input_image"),
        ({"input": [{"type": "item_reference", "id": "msg_x"}]}, "input[0]", "msg_x"),
        ({"input": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "input[0]", "audio_url"),
        ({"reasoning": {"mode": "pro"}}, "reasoning.mode", "pro"),
        ({"input": []}, "input", "text"),
        ({"background": True}, "background", "False"),
        ({"conversation": "conv_1"}, "conversation", "unknown"),
    ]:
        error = client.refusal(client.post("/v1/responses", json={"input": "hi", **fields}))
        assert error["param"] == param and word in error["message"]


def test_a_stream_that_fails_raises_in_the_sdk(connect, scripted, plugged):
    create = connect(scripted("Hello there", registry=plugged)).openai.responses.create
    with pytest.raises(openai.APIError, match="boom"):
        list(create(model="test", input="hi", stream=True, extra_body={"samplers": "fails:1"}))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("written", "texts"),
    [(f"Hello thüre{CALL}", "Hello thüre"), (f"<think>\nHm\n</think>\n\nHello\n{CALL}", "Hello")],
)
def test_the_logprobs_of_a_text_are_its_own(connect, scripted, stream, written, texts):
    *_, text, call = respond(connect(scripted(written)), stream, tools=[ADD], top_logprobs=1).output
    assert call.name == "add" and text.content[0].text == texts
    assert b"".join(bytes(entry.bytes) for entry in text.content[0].logprobs).decode() == texts


def test_results_are_in_order_and_a_failed_one_says_so(connect, heard):
    model, prompts = heard("Hello")
    calls = [{"type": "function_call", "call_id": each, "name": "add", "arguments": "{}"} for each in "abc"]
    results = [
        {"type": "function_call_output", "call_id": "c", "output": "full", "status": "failed"},
        {"type": "function_call_output", "call_id": None, "output": "2", "status": "completed"},
        {"type": "function_call_output", "call_id": "a", "output": "1"},
    ]
    respond(connect(model), input=[{"role": "user", "content": "hi"}, *calls, *results])
    assert "[tool]\n1<eos>\n[tool]\n2<eos>\n[tool]\nError: full<eos>" in prompts[0]


def test_fields_that_ask_for_the_usual_are_taken(connect, heard):
    model, prompts = heard("Hello")
    client = connect(model)
    items = [{"id": respond(client).output[0].id, "type": None}, {"role": "user", "content": "So?"}]
    respond(client, input=items, reasoning={"mode": "standard"}, context_management=[{"type": "compaction"}])
    assert "[assistant]\nHello<eos>\n[user]\nSo?" in prompts[1]


@pytest.mark.parametrize("stream", [False, True])
def test_prewarming_caches_the_prompt_and_writes_nothing(connect, scripted, stream):
    client = connect(scripted("Hello"))
    warm = respond(client, stream, prompt_cache_options={"prewarm": True}, max_output_tokens=9)
    assert (warm.status, warm.output, warm.usage.output_tokens) == ("completed", [], 0)
    assert respond(client).usage.input_tokens_details.cached_tokens >= warm.usage.input_tokens - 1


def test_input_items_are_listed_in_pages(connect, scripted):
    client = connect(scripted("Hello"))
    last = respond(client, input="again", previous_response_id=respond(client).id).id
    listed = list(client.openai.responses.input_items.list(last, limit=2))
    assert [item.content[0].text for item in listed] == ["again", "Hello", "hi"]
    path = f"/v1/responses/{last}/input_items"
    page = ResponseItemList.model_validate(client.get(path, params={"order": "asc", "limit": 1}).json())
    assert (page.last_id, page.has_more) == (listed[-1].id, True)
    assert respond(client, input=[{"id": listed[0].id}]).output_text == "Hello"
    for name, value in (("after", "msg_x"), ("limit", 0), ("order", "up")):
        assert client.refusal(client.get(path, params={name: value}))["param"] == name


def test_a_stored_response_belongs_to_its_api_key(connect, scripted):
    client = connect(scripted("Hello"), api_keys=["one", "two"])
    client.headers["X-Api-Key"] = "one"
    stored = respond(client)
    path = f"/v1/responses/{stored.id}"
    client.headers["X-Api-Key"] = "two"
    for response in (client.get(path), client.get(f"{path}/input_items"), client.delete(path)):
        client.refusal(response, 404)
    for fields in ({"previous_response_id": stored.id}, {"input": [{"id": stored.output[0].id}]}):
        client.refusal(client.post("/v1/responses", json=fields))
    assert client.get(path, headers={"Authorization": "Bearer one"}).json()["id"] == stored.id


def test_a_sound_comes_as_a_data_url_of_a_file():
    def content(**part):
        items = [{"role": "user", "content": [{"type": "input_audio", **part}]}]
        return ResponsesBody().conversation(items)[0]["content"]

    assert content(audio_url="data:audio/wav;base64,AA==") == [
        {"type": "audio", "audio": "data:audio/wav;base64,AA=="}
    ]
    with pytest.raises(ValueError, match="audio/pcm"):
        content(audio_url="data:;base64,AA==", format={"type": "audio/pcm", "sample_rate": 8000})
