"""Searches beside the other plugins."""

import asyncio
import json
import random

import pytest
from pydantic import BaseModel

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab, writes

VOCAB = tokenloom.Vocab.from_pieces([*toy_vocab().pieces[256:-2], "<think>", "</think>"])
SEARCHES = ["vote:3", "vote:3:fields=true", "best_of:3", "beam:3", "smc:4"]
ALL = [*SEARCHES, "free_first", *(f"free_first,{search}" for search in SEARCHES)]
OBJECT = {
    "type": "object",
    "properties": {"a": {"enum": ["red", "é"]}, "b": {"type": "boolean"}, "c": {"enum": [1, 42]}},
    "required": ["a"],
    "additionalProperties": False,
}
GRAMMARS = [
    {"grammar": OBJECT},
    {"grammar": OBJECT, "close_json": True, "confidence": True},
    {"grammar": {"type": "array", "items": {"enum": ["red", 42, 1]}, "minItems": 3, "uniqueItems": True}},
    {"grammar": 'root ::= ("red" | [0-9]{2}) " is " ("very good" | "nice") "."'},
    {"grammar": "llg:regex:(one|two)( and [a-c]{2}){1,2}"},
    {"grammar": 'root ::= "no choice"'},
]
EXTRAS = [
    {"reasoning_budget": 4, "reasoning_prefilled": True},
    {"token_healing": True},
    {"ban_phrases": ["very good", "one and a"]},
    {"repeat_penalty": 1.5, "dry_multiplier": 1},
    {"mirostat": 2},
    {"logprobs": 2, "prompt_logprobs": 1, "trace": True},
    {"stop": ["nice", "zz"]},
]
BACKENDS = [
    {},
    {"n_slots": 2},
    {"n_batch": 3},
    {"trim_obstacle": "recurrent", "rollback_depth": 2},
    {"n_ctx": 150},
]


@pytest.mark.parametrize("search", ALL)
def test_any_mix_of_features_is_valid_and_streams_its_result(search):
    for seed in range(6):
        chance = random.Random(f"{search} {seed}")
        grammar, backend = chance.choice(GRAMMARS), chance.choice(BACKENDS)
        extras = {name: value for extra in chance.sample(EXTRAS, 2) for name, value in extra.items()}
        model = scripted_model(VOCAB, random_logits(VOCAB, seed, spread=1), **backend)
        stream = model.stream("one is", search=search, seed=seed, max_tokens=100, **grammar, **extras)
        events, result, case = list(stream), stream.result, (seed, grammar, extras, backend)
        assert "".join(event.text for event in events) == result.text, case
        thoughts = "".join(event.channels.get("reasoning", "") for event in events)
        assert thoughts == result.channels.get("reasoning", ""), case
        assert result.complete == model.plan(grammar=grammar["grammar"]).grammar.accepts(result.text), case


TEMPLATE = """
{%- if tools %}[tools]{{ tools | tojson }}
{% endif %}
{%- for message in messages %}[{{ message.role }}]
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}{{ eos_token }}
{% endfor %}
{%- if add_generation_prompt %}[assistant]
{% if enable_thinking %}<think>{% endif %}{% endif %}"""
QUESTION = [{"role": "user", "content": "Roll a die."}]
BRIDGE = "\n\nThe final answer, as JSON:\n"
CALL = '<tool_call>\n{"name": "roll", "arguments": {"sides": 6}}\n</tool_call>'


class Die(BaseModel):
    sides: int


def roll(sides: int) -> int:
    return sides


def chatter(*texts):
    script = writes(VOCAB, *texts, after="[assistant]\n")
    return scripted_model(VOCAB, script, metadata={"tokenizer.chat_template": TEMPLATE})


@pytest.mark.parametrize("search", ALL)
def test_a_chat_keeps_its_thoughts_apart_from_its_typed_value(search):
    is_free = search.startswith("free_first")
    thought = "<think>odd</think>" + (" so six" if is_free else "")
    model = chatter(*([thought] if is_free else []), thought + BRIDGE * is_free + '{"sides": 6}')

    async def streamed():
        options = {"grammar": Die, "enable_thinking": True, "search": search, "max_tokens": 40, "seed": 1}
        stream = await model.achat(QUESTION, stream=True, **options)
        return [delta async for delta in stream], await stream.reply()

    deltas, reply = asyncio.run(streamed())
    assert (reply.value, reply.reasoning) == (Die(sides=6), "odd so six" if is_free else "odd")
    assert json.loads("".join(delta.content for delta in deltas)) == {"sides": 6}


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("search", ALL)
def test_a_chat_gets_its_tool_call(search, choice):
    free, thinks = "six will do", search.startswith("free_first") and choice == "required"
    model = chatter(free, f"{free}\n\n{CALL}") if thinks else chatter(CALL)
    reply = model.chat(QUESTION, tools=[roll], tool_choice=choice, search=search, max_tokens=120, seed=1)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("roll", {"sides": 6})]
