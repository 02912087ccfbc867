"""SmolLM3-3B: trained for reasoning and tools. It is slow on two cores, so every case is short."""

from any_batch import check_any_batch, needs_our_kernels
from pydantic import BaseModel

import tokenloom
from tokenloom_chat import reasoning_evidence, run_tools


class Sum(BaseModel):
    total: int


QUESTION = "A crate holds 12 jars. How many jars are in 3 crates?"


def get_weather(city: str) -> str:
    """The current weather in a city."""
    return f"18 degrees and sunny in {city}"


def test_it_is_known_to_reason(smollm3):
    assert reasoning_evidence(smollm3)[0]


def test_it_thinks_within_a_budget_and_then_gives_a_value(smollm3, user, shows_no_markup):
    reply = smollm3.chat(user(QUESTION), grammar=Sum, reasoning_budget=32, temperature=0)
    assert reply.value == Sum(total=36)
    assert reply.result.notes["reasoning_budget"]["blocks"] == [{"tokens": 32, "ended_by": "budget"}]
    assert shows_no_markup(smollm3, reply.content + reply.reasoning)


def test_it_answers_after_its_thoughts_are_cut(smollm3, user, shows_no_markup):
    reply = smollm3.chat(user(QUESTION), reasoning_budget=32, temperature=0, max_tokens=60)
    assert "jars" in reply.content
    assert shows_no_markup(smollm3, reply.content)


def test_off_means_off(smollm3, user):
    reply = smollm3.chat(user(QUESTION), grammar=Sum, enable_thinking=False, temperature=0)
    assert (reply.value, reply.reasoning) == (Sum(total=36), "")


def test_a_tool_round_trip_with_its_own_tool_prompt(smollm3, user, shows_no_markup):
    messages = user("What is the weather in Paris?")
    run = run_tools(smollm3, messages, [get_weather], enable_thinking=False, temperature=0, max_tokens=60)
    assert "### Tools" in run.reply.prompt
    assert [message["role"] for message in run.messages] == ["user", "assistant", "tool", "assistant"]
    assert "18" in run.reply.content
    assert shows_no_markup(smollm3, run.reply.content)


@needs_our_kernels
def test_one_answer_in_any_batch(names):
    with tokenloom.load(names["smollm3"], n_ctx=512) as model:
        check_any_batch(model.backend)
