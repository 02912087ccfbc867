"""granite-4.0-350m: trained for tools, with `<think>` in its vocabulary and no reasoning."""

import json
import re
import subprocess
import sys

import httpx
import openai
import pytest
from any_batch import check_any_batch, needs_our_kernels
from pydantic import BaseModel

import tokenloom
from tokenloom.cli.main import main
from tokenloom_chat import run_tools


class City(BaseModel):
    name: str
    population: int


GHENT = City(name="Ghent", population=265000)
EXTRACT = "Extract: Ghent has 265000 people."


def get_weather(city: str) -> str:
    """The current weather in a city."""
    return {"Paris": "18 degrees and sunny", "Oslo": "3 degrees and snowing"}[city]


@pytest.mark.parametrize("seed", range(6))
def test_a_type_gives_a_value_and_no_thoughts(granite, user, seed):
    reply = granite.chat(user(EXTRACT), grammar=City, max_tokens=60, seed=seed)
    assert isinstance(reply.value, City)
    assert reply.reasoning == ""
    assert reply.stats.output_tokens < 30
    assert reply.stats.forced > 0


@pytest.mark.parametrize("options", [{}, {"enable_thinking": False}, {"reasoning_budget": 16}])
def test_the_value_is_right_whatever_is_said_of_thoughts(granite, user, options):
    assert granite.chat(user(EXTRACT), grammar=City, temperature=0, **options).value == GHENT


@pytest.mark.parametrize("grammar", ['root ::= "yes" | "no"', "llg:regex:yes|no"])
def test_other_grammars_open_no_thoughts(granite, user, grammar):
    reply = granite.chat(user("Is Ghent in Belgium?"), grammar=grammar, max_tokens=20, seed=0)
    assert (reply.content in ("yes", "no"), reply.reasoning, reply.complete) == (True, "", True)


def test_a_stream_adds_up_to_the_whole_reply(granite, user):
    request = {"tools": [get_weather], "temperature": 0}
    with granite.chat(user("What is the weather in Oslo?"), stream=True, **request) as stream:
        arguments = "".join(delta.call.arguments for delta in stream if delta.call)
        assert stream.reply.finish_reason == "tool_calls"
    assert json.loads(arguments) == {"city": "Oslo"}
    with granite.chat(user(EXTRACT), grammar=City, temperature=0, stream=True) as stream:
        assert City.model_validate_json("".join(delta.content for delta in stream)) == GHENT


def test_a_tool_round_trip(granite, user, shows_no_markup):
    run = run_tools(granite, user("What is the weather in Paris?"), [get_weather], temperature=0)
    assert [message["role"] for message in run.messages] == ["user", "assistant", "tool", "assistant"]
    assert "18" in run.reply.content
    assert shows_no_markup(granite, run.reply.content)


def test_a_required_call_opens_no_thoughts(granite, user):
    reply = granite.chat(user("Hello, Paris!"), tools=[get_weather], tool_choice="required", seed=0)
    assert ([call.name for call in reply.tool_calls][:1], reply.reasoning) == (["get_weather"], "")


def test_a_later_system_message_is_read(granite, user):
    messages = [
        *user("Hi."),
        {"role": "assistant", "content": "Hello."},
        {"role": "system", "content": "The user's cat is called Biscuit."},
        *user("What is the name of the user's cat?"),
    ]
    assert "Biscuit" in granite.chat(messages, temperature=0, max_tokens=40).content


def test_doctor(names, capsys):
    assert main(["doctor", "-m", names["granite"], "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["model"]
    verdicts = {title: text.partition(":")[0] for title, text in found.items()}
    expected = {"reasoning": "no", "drafts": "on", "typed request": "right", "tool call": "right"}
    assert {title: verdicts[title] for title in expected} == expected


@pytest.fixture(scope="module")
def client(names):
    command = [sys.executable, "-m", "tokenloom", "serve", "-m", names["granite"], "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            with httpx.Client(trust_env=False) as connection:
                yield openai.OpenAI(base_url=f"{url}/v1", api_key="-", http_client=connection)
        finally:
            server.terminate()


def test_the_server_parses_a_class(client, user):
    done = client.chat.completions.parse(
        model="granite", messages=user(EXTRACT), response_format=City, temperature=0
    )
    assert done.choices[0].message.parsed == GHENT


def test_the_server_streams_a_call_and_reads_its_result(client, user):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = {"name": "get_weather", "description": get_weather.__doc__, "parameters": parameters}
    request = {"model": "granite", "tools": [{"type": "function", "function": tool}], "temperature": 0}
    messages = user("What is the weather in Oslo?")
    with client.chat.completions.stream(messages=messages, **request) as stream:
        message = stream.get_final_completion().choices[0].message
    (call,) = message.tool_calls
    result = get_weather(**json.loads(call.function.arguments))
    messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
    assert "snow" in client.chat.completions.create(messages=messages, **request).choices[0].message.content


@needs_our_kernels
@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M", "IQ4_XS"])
def test_one_answer_in_any_batch(names, kind):
    with tokenloom.load(names["granite"] + f":{kind}" * (kind != "Q8_0"), n_ctx=512) as model:
        check_any_batch(model.backend)
