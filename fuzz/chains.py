"""Chains as text, against the same stages built as objects. Whatever parses is also run."""

import json
from random import Random
from typing import Any

from fuzzing import damaged, random_text, run

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab

VOCAB = toy_vocab()
MODEL = scripted_model(VOCAB, random_logits(VOCAB, memory=2))
STAGES = MODEL.registry.all("samplers")
NUMBERS = [0, 1, 2, 3, -1, 0.5, 0.99, 1.5, 1e-6, 1e-45, 1e-300, 256, 10**6, 2**20, 2**31, 2**64, 1e38, 1e308]
MARKS = [*':,;="[]{}\\ \n-.é\0\ud800', "nan", "inf", "1e999", "9" * 5000, "[" * 2000, "null", "top_k"]


def random_stage(choices: Random) -> tuple[str, dict[str, Any], tokenloom.Sampler]:
    while True:
        name = choices.choice(sorted(STAGES))
        fields = {}
        for key in STAGES[name].model_fields:
            text = random_text(choices)
            others = [
                True,
                False,
                text,
                [text, "a"],
                [choices.choice(NUMBERS)],
                {"7": choices.choice(NUMBERS)},
            ]
            if choices.random() < 0.5:
                fields[key] = choices.choice(NUMBERS + others)
        try:
            stage = STAGES[name](**fields)
        except tokenloom.OptionError:
            continue
        # Python takes True for 1 and 1e3 for 1000, where text must say which it means.
        kinds = [(type(value), type(getattr(stage, key))) for key, value in fields.items()]
        if not {(bool, int), (bool, float), (float, int)}.intersection(kinds):
            return name, fields, stage


def spelt(choices: Random, name: str, fields: dict[str, Any]) -> str:
    def word(text: str) -> str:
        return choices.choice([text, text, text.upper(), text.replace("_", "-"), f" {text} "])

    parts = [word(name)]
    for key, value in fields.items():
        bare = key == next(iter(STAGES[name].model_fields)) and choices.random() < 0.5
        parts.append(("" if bare else f"{word(key)}=") + json.dumps(value) + choices.choice(["", " "]))
    return ":".join(parts)


def fuzz(choices: Random) -> str:
    stages = [random_stage(choices) for _ in range(choices.randint(1, 3))]
    text = choices.choice([",", ";", " , ", ",\r\n"]).join(spelt(choices, *stage[:2]) for stage in stages)
    is_damaged = choices.random() < 0.4
    if is_damaged:
        text = damaged(choices, text, MARKS)
    try:
        parsed = tokenloom.kit.parse_samplers(text, MODEL.registry)
    except (tokenloom.OptionError, tokenloom.PluginError) as error:
        assert is_damaged, (text, error)
        return "refused"
    assert is_damaged or parsed == [stage for _, _, stage in stages], text
    try:
        MODEL.generate("one two", samplers=parsed, max_tokens=4, seed=0)
    except tokenloom.Error as error:
        # The loop turns any exception into an Error, and keeps it as the cause.
        assert error.__cause__ is None, (text, error)
        return "refused when run"
    return "ran"


if __name__ == "__main__":
    run(fuzz)
