"""Each package on its defaults: a tool round trip and a structured output, streamed and not."""

import json
import re
from pathlib import Path

import agents
import anthropic
import instructor
import litellm
import openai
import pydantic_ai
import pytest
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

MODEL = "local"
QUESTION = "What is the weather in Paris?"
FACT = "Extract the person: Alice is 30 years old."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "get_weather", "description": "Get the current weather in a city.", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}
MANUAL = Path(__file__).parents[3] / "docs" / "server.md"

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class Person(BaseModel):
    name: str
    age: int


ALICE = Person(name="Alice", age=30)


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return "23 degrees and sunny" if "Paris" in city else "unknown"


def user(text):
    return [{"role": "user", "content": text}]


def tells_the_weather(text):
    return "23" in text or "sunny" in text


def chat_round_trip(ask):
    message = ask(user(QUESTION), tools=[TOOL])
    results = [
        {
            "role": "tool",
            "tool_call_id": call.id,
            "content": get_weather(**json.loads(call.function.arguments)),
        }
        for call in message.tool_calls
    ]
    return ask([*user(QUESTION), message, *results], tools=[TOOL]).content


@both_ways
def test_openai_chat(stream):
    completions = openai.OpenAI().chat.completions

    def ask(messages, **fields):
        if not stream:
            send = completions.create if "tools" in fields else completions.parse
            return send(model=MODEL, messages=messages, **fields).choices[0].message
        with completions.stream(model=MODEL, messages=messages, **fields) as events:
            return events.get_final_completion().choices[0].message

    assert tells_the_weather(chat_round_trip(ask))
    assert ask(user(FACT), response_format=Person).parsed == ALICE


@both_ways
def test_openai_responses(stream):
    responses, tools = openai.OpenAI().responses, [{"type": "function", **FUNCTION}]

    def ask(given, **fields):
        if not stream:
            return responses.parse(model=MODEL, input=given, **fields)
        with responses.stream(model=MODEL, input=given, **fields) as events:
            return events.get_final_response()

    first = ask(QUESTION, tools=tools)
    call = first.output[-1]
    result = {
        "type": "function_call_output",
        "call_id": call.call_id,
        "output": get_weather(**json.loads(call.arguments)),
    }
    assert tells_the_weather(ask([result], tools=tools, previous_response_id=first.id).output_text)
    assert tells_the_weather(ask([*user(QUESTION), *first.output, result], tools=tools).output_text)
    assert ask(FACT, text_format=Person).output_parsed == ALICE


@both_ways
def test_anthropic(stream):
    client = anthropic.Anthropic()
    tools = [{"name": FUNCTION["name"], "description": FUNCTION["description"], "input_schema": SCHEMA}]

    def ask(messages, **fields):
        if not stream:
            return client.messages.parse(model=MODEL, max_tokens=100, messages=messages, **fields)
        with client.messages.stream(model=MODEL, max_tokens=100, messages=messages, **fields) as events:
            return events.get_final_message()

    first = ask(user(QUESTION), tools=tools)
    call = first.content[-1]
    result = {"type": "tool_result", "tool_use_id": call.id, "content": get_weather(**call.input)}
    last = ask(
        [*user(QUESTION), {"role": "assistant", "content": first.content}, *user([result])], tools=tools
    )
    assert (first.stop_reason, last.stop_reason) == ("tool_use", "end_turn")
    assert tells_the_weather(last.content[0].text)
    assert ask(user(FACT), output_format=Person).parsed_output == ALICE
    counted = client.messages.count_tokens(model=MODEL, messages=user(QUESTION), tools=tools).input_tokens
    assert counted == first.usage.input_tokens + first.usage.cache_read_input_tokens


@pytest.mark.parametrize("begun", ['{"name": "Al', '{"name":"Al', '{\n\t"name": "Al'])
def test_anthropic_prefill_and_event_types(begun):
    form = {"type": "json_schema", "schema": Person.model_json_schema()}
    messages = [*user(FACT), {"role": "assistant", "content": begun}]
    fields = {"model": MODEL, "max_tokens": 50, "messages": messages, "output_config": {"format": form}}
    # This makes the SDK check each event against its types, where it would take anything.
    create = anthropic.Anthropic(_strict_response_validation=True).messages.create
    events = list(create(**fields, stream=True))
    streamed = "".join(event.delta.text for event in events if event.type == "content_block_delta")
    for rest in (streamed, create(**fields).content[0].text):
        person = Person.model_validate_json(begun + rest)
        assert person.name.startswith("Al") and person.age == 30


def test_anthropic_errors_and_tool_runner():
    with pytest.raises(anthropic.AuthenticationError) as caught:
        anthropic.Anthropic(api_key="wrong").messages.create(model=MODEL, max_tokens=1, messages=user("hi"))
    assert (
        anthropic.types.ErrorResponse.model_validate(caught.value.body).error.type == "authentication_error"
    )
    runner = anthropic.Anthropic().beta.messages.tool_runner(
        model=MODEL, max_tokens=100, messages=user(QUESTION), tools=[anthropic.beta_tool(get_weather)]
    )
    assert tells_the_weather(runner.until_done().content[0].text)


@both_ways
def test_pydantic_ai(loop, stream):
    async def ask(text, **settings):
        agent = pydantic_ai.Agent(f"openai:{MODEL}", **settings)
        if not stream:
            return (await agent.run(text)).output
        async with agent.run_stream(text) as run:
            return await run.get_output()

    assert tells_the_weather(loop.run_until_complete(ask(QUESTION, tools=[get_weather])))
    assert loop.run_until_complete(ask(FACT, output_type=Person)) == ALICE


@both_ways
def test_openai_agents(loop, stream):
    def ask(text, **settings):
        agent = agents.Agent(name="helper", model=MODEL, **settings)
        if not stream:
            return agents.Runner.run_sync(agent, text).final_output

        async def streamed():
            run = agents.Runner.run_streamed(agent, text)
            assert [event async for event in run.stream_events()]
            return run.final_output

        return loop.run_until_complete(streamed())

    assert tells_the_weather(ask(QUESTION, tools=[agents.function_tool(get_weather)]))
    assert ask(FACT, output_type=Person) == ALICE


@both_ways
@pytest.mark.parametrize("settings", [{}, {"use_responses_api": True}], ids=["chat", "responses"])
def test_langchain(stream, settings):
    model = ChatOpenAI(model=MODEL, **settings)

    def ask(messages):
        bound = model.bind_tools([get_weather])
        first, *rest = bound.stream(messages) if stream else [bound.invoke(messages)]
        return sum(rest, first)

    message = ask([HumanMessage(QUESTION)])
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": get_weather(**call["args"])}
        for call in message.tool_calls
    ]
    assert tells_the_weather(ask([HumanMessage(QUESTION), message, *results]).text)
    typed = model.with_structured_output(Person)
    assert (list(typed.stream(FACT))[-1] if stream else typed.invoke(FACT)) == ALICE


@both_ways
def test_instructor(stream):
    """Its structured output is a tool call, and a validator's complaint goes back as that call's result."""
    client, refused = instructor.from_provider(f"openai/{MODEL}"), []
    if stream:
        *_, last = client.create_partial(response_model=Person, messages=user(FACT))
        assert last.model_dump() == ALICE.model_dump()
        return

    class CheckedPerson(Person):
        def model_post_init(self, context):
            if not refused:
                refused.append(self)
                raise ValueError("Please say it again.")

    assert client.create(response_model=Person, messages=user(FACT)).model_dump() == ALICE.model_dump()
    assert client.create(response_model=CheckedPerson, messages=user(FACT)).age == refused[0].age == 30


@both_ways
def test_litellm(stream):
    def ask(messages, **fields):
        reply = litellm.completion(model=f"openai/{MODEL}", messages=messages, stream=stream, **fields)
        return (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices[0].message

    assert tells_the_weather(chat_round_trip(ask))
    assert Person.model_validate_json(ask(user(FACT), response_format=Person).content) == ALICE


def manuals_examples():
    """Its blocks, and then each row of its table of clients as a program."""
    page = MANUAL.read_text()
    blocks = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    rows = re.findall(r"^\| `(\w+)` \| (`.*`) \|$", page, re.MULTILINE)
    return blocks + ["\n".join([f"import {name}", *re.findall("`(.*?)`", calls)]) for name, calls in rows]


def test_the_manuals_examples_run():
    examples, names = manuals_examples(), {}
    assert len(examples) > 10
    for example in examples:
        exec(example, names)
