"""What `tokenloom doctor -m` says of a model as a chat partner."""

import json
from typing import Any

from pydantic import BaseModel

import tokenloom_chat
from tokenloom import Finding, Model

from .formats import GENERIC
from .template import template_of

# Thoughts are for the model to show, but a check should not take minutes.
_BRIEF: dict[str, Any] = {"temperature": 0, "max_tokens": 128, "enable_thinking": False}


class City(BaseModel):
    name: str
    population: int


def get_weather(city: str) -> str:
    """The current weather in a city."""
    return f"Sunny in {city}"


def reasoning(model: Model) -> Finding:
    reasons, why = tokenloom_chat.reasoning_evidence(model)
    return Finding(f"{'yes' if reasons else 'no'}: {why}")


def tool_format(model: Model) -> Finding:
    form = template_of(model, for_tools=True).format
    if form.name == GENERIC:
        return Finding("none in the template, so tools are described to the model in our own words")
    return Finding(f"{form.name}: {json.dumps(form.example)}" if form.example else form.name)


def typed_request(model: Model) -> Finding:
    question = {"role": "user", "content": "As JSON: Ghent has 265000 people."}
    reply = model.chat([question], grammar=City, **_BRIEF)
    if reply.value is None:
        return Finding(f"no value after {reply.stats.output_tokens} tokens", is_problem=True)
    verdict = "right" if reply.value == City(name="Ghent", population=265000) else "valid, but wrong"
    return Finding(f"{verdict}: {reply.value!r}")


def tool_call(model: Model) -> Finding:
    question = {"role": "user", "content": "What is the weather in Paris?"}
    reply = model.chat([question], tools=[get_weather], **_BRIEF)
    if not reply.tool_calls:
        return Finding(f"none: the model wrote {reply.content[:80]!r}. tool_choice can require a call")
    call = reply.tool_calls[0]
    verdict = "right" if "paris" in call.arguments["city"].lower() else "valid, but wrong"
    return Finding(f"{verdict}: {call.name}({json.dumps(call.arguments)})")
