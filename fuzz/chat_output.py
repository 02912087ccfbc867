"""Reading a model's turn. The oracle is the template: what it writes for a call must read back as that call.

With TOKENLOOM_CORPUS set, damaged and grammar-made text is also read in the public templates' formats.
"""

import json
import os
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from fuzzing import CHARACTERS, damaged, in_pieces, random_json, random_text, random_walk, run

import tokenloom
from tokenloom_chat import Applied, ChatTemplate, Reader
from tokenloom_chat.reader import turn_pattern

VOCAB = tokenloom.Vocab.from_pieces(["</", ">\n", "</parameter>", "</arg_value>", '<|"|>'])
TURNS = (
    "{{ tools | tojson }}{% for m in messages %}[{{ m.role }}]{{ m.content }}"
    "{% for c in m.tool_calls or [] %}{% set f = c.function %}CALL{% endfor %}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
CALLS = [
    '<tool_call>\n{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}\n</tool_call>',
    '<calls>[{"{{ f.name }}": {{ f.arguments | tojson }}}]</calls>',
    "<tool>{{ f.name }}<args>{{ f.arguments | tojson }}</args>",
    "<tool_call>\n<function={{ f.name }}>\n{% for key, value in f.arguments.items() %}<parameter={{ key }}>\n"
    "{{ value if value is string else value | tojson }}\n</parameter>\n{% endfor %}</function>\n</tool_call>",
]
OWN = [TURNS.replace("CALL", call) for call in CALLS]
CORPUS = Path(os.environ.get("TOKENLOOM_CORPUS", "absent"), "templates").glob("*.jinja")
PUBLIC = [text for file in sorted(CORPUS) if "tool_calls" in (text := file.read_text(encoding="utf-8"))]
PROPERTIES = {"list": {"type": "array"}, "n": {"type": "integer"}, "text": {"type": "string"}}
TOOLS = [{"name": "get", "parameters": {"type": "object", "properties": PROPERTIES}}, {"name": "get_time"}]
USER = {"role": "user", "content": "The question"}
MARKS = [*CHARACTERS, "\\u", "\\ud800", "1e999", "9" * 5000, "[" * 300, "None", "get", "<think>", "</think>"]


@cache
def applied_to(source: str, engine: str) -> Applied:
    return ChatTemplate(source, VOCAB).apply([USER], tools=TOOLS, tool_engine=engine)


def read(applied: Applied, pieces: list[str], *, constrained: bool = False) -> Any:
    pattern = turn_pattern(applied.format, applied.calls, thinking=applied.thinking, constrained=constrained)
    reader = Reader(pattern, applied.tools)
    try:
        deltas = [delta for piece in pieces for delta in reader.feed(piece)] + reader.close()
    except tokenloom.Error:
        return None
    turn = reader.turn
    assert "".join(delta.content for delta in deltas) == turn.content
    assert "".join(delta.reasoning for delta in deltas) == turn.reasoning
    for index, call in enumerate(turn.tool_calls):
        streamed = "".join(
            delta.call.arguments for delta in deltas if delta.call and delta.call.index == index
        )
        assert json.loads(streamed) == call.arguments
    turn.model_dump_json()
    return (
        turn.content,
        turn.reasoning,
        [call.model_dump(exclude={"id"}) for call in turn.tool_calls],
        turn.complete,
    )


def fuzz(choices: Random) -> str:
    source = choices.choice(choices.choice([OWN, PUBLIC or OWN]))
    applied = applied_to(source, choices.choice(["llg", "gbnf"]))
    thoughts = applied.format.reasoning[1] if applied.format.reasoning and applied.thinking else ""
    if choices.random() < 0.1:
        if (written := random_walk(choices, applied.compile(lazy=False), 150)) is None:
            return "walks that did not end"
        turn = read(applied, [thoughts, written.decode()], constrained=True)
        assert turn and turn[2] and turn[3], (applied.format.name, written)
        return "walks read"
    values = {"list": [random_json(choices, 2)], "n": choices.randint(-9, 99), "text": random_text(choices)}
    calls = [{"name": "get", "arguments": {k: v for k, v in values.items() if choices.random() < 0.7}}]
    messages = [USER, {"role": "assistant", "tool_calls": calls}]
    prompt = applied.template.apply(messages, tools=TOOLS, add_generation_prompt=False).prompt
    text = prompt.rpartition(USER["content"])[2].rpartition("[assistant]")[2].removesuffix("<eos>")
    is_exact = source in OWN and choices.random() < 0.5
    if not is_exact:
        text = thoughts + damaged(choices, text, MARKS)
    turn = read(applied, [text])
    assert read(applied, list(in_pieces(choices, text))) == turn, (applied.format.name, text)
    if is_exact:
        assert turn == ("", "", calls, True), text
        assert applied.compile().accepts(text), (applied.engine, text)
    return "read back" if is_exact else "damaged and read" if turn else "damaged and refused"


if __name__ == "__main__":
    run(fuzz)
