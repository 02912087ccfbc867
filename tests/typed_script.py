"""A user's program, for type checkers. Each must complain of the lines marked `wrong`, and of no other."""

from enum import Enum
from typing import Any, Literal, assert_type

from pydantic import BaseModel

import tokenloom
from tokenloom import Reply, ToolCall
from tokenloom_chat import run_tools


class Invoice(BaseModel):
    total: float


class Mood(Enum):
    GLAD = "glad"
    SAD = "sad"


async def use(model: tokenloom.Model, messages: list[dict[str, str]], options: dict[str, Any]) -> None:
    assert_type(model.generate("a", grammar=Invoice).value, Invoice | None)
    assert_type(model.generate(prompt=[1, 2], grammar=list[Invoice]).value, list[Invoice] | None)
    assert_type(model.generate("a", grammar=Literal["x", "y"]).value, Literal["x", "y"] | None)
    assert_type(model.generate("a", grammar=tokenloom.compile_grammar(int, model.vocab)).value, int | None)
    assert_type(model.generate("a", grammar=Invoice | int).value, Invoice | int | None)
    assert_type(model.stream("a", grammar=Invoice).result.value, Invoice | None)
    assert_type((await model.agenerate("a", grammar=Invoice)).value, Invoice | None)
    assert_type((await (await model.astream("a", grammar=Invoice)).result()).value, Invoice | None)
    for result in model.generate_many(["a", {"prompt": "b"}], grammar=Invoice):
        if not isinstance(result, tokenloom.Error):
            assert_type(result.value, Invoice | None)

    assert_type(model.chat(messages, grammar=Invoice), Reply[Invoice])
    assert_type(model.chat(messages).tool_calls, list[ToolCall])
    with model.chat(messages, grammar=Invoice, stream=True) as stream:
        assert_type([delta.content for delta in stream], list[str])
        assert_type(stream.reply.value, Invoice | None)
    assert_type((await model.achat(messages, grammar=Invoice)).value, Invoice | None)
    assert_type(
        (await (await model.achat(messages, grammar=Invoice, stream=True)).reply()).value, Invoice | None
    )
    for reply in model.chat_many([messages], grammar=Invoice):
        if not isinstance(reply, tokenloom.Error):
            assert_type(reply.value, Invoice | None)
    assert_type(run_tools(model, messages, [len], grammar=Invoice).reply.value, Invoice | None)
    assert_type(model.choose(messages, Mood).best, Mood)
    assert_type(model.score("a", ["b", "c"]).probabilities, dict[str, float])

    assert_type(
        model.generate("a", grammar='root ::= "a"', **{"a_plugins_keyword": options["it"]}),
        tokenloom.Result[Any],
    )
    assert_type(model.generate("a", grammar={"type": "null"}, **options), tokenloom.Result[Any])
    model.chat(messages, temperature=0, stop="x", samplers=["top_k:3"], tools=[len], reasoning_budget=9)

    model.generate("a", temperature="hot")  # wrong
    model.generate("a", temprature=0)  # wrong
    model.chat(messages, reasoning_budjet=9)  # wrong
    model.stream("a", layout="pretty")  # wrong
    model.chat(messages, max_tokens=1.5)  # wrong
    await model.achat(messages, seed="7", stream=True)  # wrong
    run_tools(model, messages, [len], top_k="many")  # wrong
    print(model.chat(messages, grammar=Invoice).value.total)  # wrong
