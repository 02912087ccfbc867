"""OpenAI's routes, through its own client."""

import json
from typing import Literal

import openai
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import BaseModel, Field

# The client calls /v1/completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

HI = [{"role": "user", "content": "hi"}]
RAW = "[assistant]\n"


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


TOOLS = [tool("roll", sides={"type": "integer"}), tool("save", body={"type": "string"})]


def completed(client, streamed, messages=HI, **fields):
    """Checked against the client's own types, which it does not do by itself."""
    create = client.openai.chat.completions.create
    if not streamed:
        return ChatCompletion.model_validate(create(model="test", messages=messages, **fields).to_dict())
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in create(
        model="test", messages=messages, stream=True, stream_options={"include_usage": True}, **fields
    ):
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk.to_dict()))
    return state.current_completion_snapshot


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


def test_text_usage_stop_and_limit(connect, scripted, streamed):
    client = connect(scripted("Hello there é 世界"))
    reply = completed(client, streamed)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (
        "Hello there é 世界",
        "stop",
    )
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (
        23,
        11,
        34,
    )
    assert reply.usage.prompt_tokens_details.cached_tokens == 0
    again = completed(client, streamed, stop=" é")
    assert again.choices[0].message.content == "Hello there"
    assert again.usage.prompt_tokens_details.cached_tokens == 23
    (choice,) = completed(client, streamed, max_completion_tokens=1).choices
    assert (choice.message.content, choice.finish_reason) == ("Hello", "length")


def test_n_choices_differ_and_repeat_with_a_seed(connect, scripted, streamed):
    client = connect(scripted("no letters"))
    fields = {"seed": 5, "extra_body": {"grammar": "root ::= [0-9]{8}"}}
    reply = completed(client, streamed, n=6, **fields)
    texts = [choice.message.content for choice in reply.choices]
    assert len(set(texts)) == 6 and all(text.isdigit() for text in texts)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (23, 48)
    assert completed(client, streamed, **fields | {"seed": 7}).choices[0].message.content == texts[2]


def test_logprobs_cover_every_token(connect, scripted, streamed):
    fields = {"logprobs": True, "top_logprobs": 3, "extra_body": {"grammar": 'root ::= [^ ]+ " world"'}}
    entries = completed(connect(scripted("Hello世 world")), streamed, **fields).choices[0].logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == "Hello世 world"
    assert [each.token for each in entries[0].top_logprobs][:2] == ["Hello", "H"]
    assert len(entries[0].top_logprobs) == 3 and entries[0].top_logprobs[1].logprob < -10


def test_a_forced_token_is_certain(connect, scripted):
    fields = {"logprobs": True, "top_logprobs": 2, "extra_body": {"grammar": 'root ::= "xyz"'}}
    entries = completed(connect(scripted("Hello")), False, **fields).choices[0].logprobs.content
    assert [(entry.token, entry.logprob) for entry in entries[1:]] == [("y", 0), ("z", 0)]


def test_thinking_is_switched_for_each_request(connect, scripted, streamed):
    client = connect(scripted("Hello", "<think>\nhmm</think>Hello"), defaults={"enable_thinking": True})
    thought = completed(client, streamed)
    assert (thought.choices[0].message.reasoning_content, thought.choices[0].message.content) == (
        "hmm",
        "Hello",
    )
    assert thought.usage.completion_tokens_details.reasoning_tokens >= 3
    for off in ({"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"}):
        message = completed(client, streamed, extra_body=off).choices[0].message
        assert message.content == "Hello" and not hasattr(message, "reasoning_content")
    inline = completed(client, streamed, extra_body={"reasoning_format": "none"}).choices[0].message
    assert inline.content == "<think>hmm</think>Hello"


def test_a_request_may_think_where_the_default_effort_is_none(connect, scripted, streamed):
    client = connect(scripted("Hello", "<think>\nhmm</think>Hello"), defaults={"reasoning_effort": "none"})
    assert not hasattr(completed(client, streamed).choices[0].message, "reasoning_content")
    message = completed(client, streamed, extra_body={"enable_thinking": True}).choices[0].message
    assert message.reasoning_content == "hmm"


def test_the_reasoning_budget_leaves_a_valid_answer(connect, scripted, streamed):
    client = connect(scripted("<think>\n" + "x" * 200))
    fields = {"enable_thinking": True, "thinking_budget_tokens": 4, "grammar": 'root ::= "yes" | "no"'}
    message = completed(client, streamed, extra_body=fields).choices[0].message
    assert message.reasoning_content == "xxxx" and message.content in ("yes", "no")


def test_reasoning_effort_reaches_the_template_or_gets_a_note(connect, scripted):
    template = "{{ reasoning_effort }}|{{ messages[0].content }}"
    client = connect({"levels": scripted("", template=template), "plain": scripted("")})
    body = {"messages": HI, "reasoning_effort": "high"}
    assert client.post("/apply-template", json=body).json() == {"prompt": "high|hi"}
    assert (
        client.post("/apply-template", json=body | {"reasoning_effort": "none"}).json()["prompt"] == "none|hi"
    )
    response = client.chat(model="plain", reasoning_effort="low")
    assert response.status_code == 200 and "low had no effect" in response.text


def test_calls_are_calls_and_never_text(connect, scripted, streamed):
    client = connect(scripted(call("roll", sides=6) + call("save", body='a "b"')))
    (choice,) = completed(client, streamed, tools=TOOLS).choices
    assert choice.finish_reason == "tool_calls" and not choice.message.content
    calls = choice.message.tool_calls
    assert [(each.function.name, json.loads(each.function.arguments)) for each in calls] == [
        ("roll", {"sides": 6}),
        ("save", {"body": 'a "b"'}),
    ]
    assert len({each.id for each in calls}) == 2 and {each.type for each in calls} == {"function"}


def test_a_call_cut_off_by_the_limit_is_not_finished_and_may_come_back(connect, scripted, streamed):
    client = connect(scripted(call("save", body="ab" * 100)))
    (choice,) = completed(client, streamed, tools=TOOLS, max_tokens=60).choices
    assert choice.finish_reason == "length" and not choice.message.content
    if streamed:
        arguments = choice.message.tool_calls[0].function.arguments
    else:
        assert choice.message.tool_calls is None
        arguments = choice.unfinished_call["arguments"]
    assert arguments.startswith('{"body": "ab') and not arguments.endswith("}")
    cut = {"id": "1", "type": "function", "function": {"name": "save", "arguments": arguments}}
    for said in (choice.message.to_dict(), {"role": "assistant", "content": None, "tool_calls": [cut]}):
        assert completed(client, streamed, [*HI, said, *HI], tools=TOOLS, max_tokens=1).choices


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object"}},
        {"response_format": {"type": "json_object", "schema": {"const": {"a": 1}}}},
        {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "x", "schema": {"const": {"a": 1}}},
            }
        },
        {"json_schema": {"const": {"a": 1}}, "grammar": "", "response_format": {"type": "text"}},
    ],
)
def test_each_way_to_ask_for_json(connect, scripted, fields):
    assert json.loads(connect(scripted("Hello", '{"a": 1}')).said(**fields)) == {"a": 1}


def test_a_failure_in_mid_stream_reaches_the_client(connect, scripted, plugged):
    client = connect(scripted("Hello there world", registry=plugged))
    fields = {"model": "test", "messages": HI, "extra_body": {"samplers": "fails:2"}}
    text = ""
    with pytest.raises(openai.APIError, match="the stage fails failed: ZeroDivisionError"):
        for chunk in client.openai.chat.completions.create(stream=True, **fields):
            text += chunk.choices[0].delta.content or ""
    assert text == "Hello there"
    with pytest.raises(openai.InternalServerError):
        client.openai.chat.completions.create(**fields)
    assert client.said() == "Hello there world"


def test_completions_take_every_form_of_prompt(connect, scripted):
    create = connect(scripted(lambda said: f"<{said}>")).openai.completions.create
    first, second = f"a{RAW}", f"b{RAW}"
    reply = create(model="test", prompt=[first, second], n=2, echo=True)
    assert [choice.text for choice in reply.choices] == [f"{first}<a>"] * 2 + [f"{second}<b>"] * 2
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (26, 12)
    for prompt in (list(first.encode()), [list(first.encode())], [ord("a"), RAW]):
        assert create(model="test", prompt=prompt).choices[0].text == "<a>"
    chunks = list(create(model="test", prompt=first, stream=True, echo=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == f"{first}<a>"
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_completions_have_the_older_form_of_logprobs(connect, scripted):
    reply = connect(scripted("Hello there")).openai.completions.create(model="test", prompt=RAW, logprobs=2)
    logprobs = Completion.model_validate(reply.to_dict()).choices[0].logprobs
    assert (logprobs.tokens, logprobs.text_offset) == (["Hello", " there"], [12, 17])
    assert list(logprobs.top_logprobs[0]) == ["Hello", "H"]


class City(BaseModel):
    name: str = Field(max_length=12)
    continent: Literal["Europe", "Asia"]


def test_a_real_model_fills_a_class(connect, model):
    completions = connect(model).openai.chat.completions
    messages = [{"role": "user", "content": "Describe Paris."}]
    reply = completions.parse(model="test", messages=messages, response_format=City, temperature=0)
    assert isinstance(reply.choices[0].message.parsed, City)


def test_a_real_model_streams_a_call_and_reads_its_result(connect, model):
    completions = connect(model).openai.chat.completions
    messages = [{"role": "user", "content": "Find Paris."}]
    fields = {"model": "test", "tools": [openai.pydantic_function_tool(City)], "temperature": 0}
    with completions.stream(
        messages=messages, tool_choice="required", parallel_tool_calls=False, **fields
    ) as stream:
        pieces = [e.arguments_delta for e in stream if e.type == "tool_calls.function.arguments.delta"]
        (choice,) = stream.get_final_completion().choices
    (made,) = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls" and len(pieces) > 1
    assert City.model_validate_json("".join(pieces)) == made.function.parsed_arguments
    messages += [choice.message, {"role": "tool", "tool_call_id": made.id, "content": "Found."}]
    assert completions.create(
        messages=messages, max_tokens=2, **fields
    ).usage.prompt_tokens_details.cached_tokens


@pytest.mark.parametrize("stream", [False, True])
def test_echo_scores_the_prompt(connect, scripted, stream):
    model = scripted("Hello there")
    create, prompt = connect(model).openai.completions.create, f"ü{RAW}Hello world"
    wanted = [
        event.logprob for event in model.generate(prompt, max_tokens=0, prompt_logprobs=1).prompt_logprobs
    ]
    for given in (prompt, [model.vocab.tokenize(prompt)]):
        reply = create(model="test", prompt=given, echo=True, logprobs=1, max_tokens=0, stream=stream)
        (choice,) = [chunk.choices[0] for chunk in reply] if stream else reply.choices
        scores = choice.logprobs
        assert (choice.text, scores.token_logprobs, scores.top_logprobs[0]) == (prompt, wanted, None)
        assert scores.tokens[-2:] == ["Hello", " world"] and prompt[scores.text_offset[-1] :] == " world"
        assert max(scores.top_logprobs[-1], key=scores.top_logprobs[-1].get) == " there"


def test_a_harness_can_cut_off_the_one_token_that_it_asked_for(connect, scripted):
    create = connect(scripted("Hello there")).openai.completions.create
    reply = create(
        model="test",
        prompt=[f"{RAW}Hello", f"{RAW}Hello there"],
        echo=True,
        logprobs=1,
        max_tokens=1,
        temperature=0,
    )
    assert [choice.logprobs.tokens[-2:] for choice in reply.choices] == [["Hello", " there"], [" there", ""]]
