"""Schema rewriting, the guard and both engines, against python-jsonschema."""

import json
from random import Random
from typing import Any

from fuzzing import random_json, random_walk, run
from jsonschema import Draft202012Validator

import tokenloom
from tokenloom_json_schema.rewriting import rewritten

VOCAB = tokenloom.Vocab.from_pieces()
NAMES = ["a", "b", "ab", "é/~"]
SCALARS = [None, True, False, 0, 1, 2, 3, -2, 0.5, 2.5, 10, "", "a", "b", "ab", "ba1", "é/~", '"']
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
PATTERNS = ["^a", "b", "^[ab]*$", "^(?!a)", "[0-9]|é", "^a{2}|~"]
REFERENCES = ["#", "#/$defs/x", "#/$defs/y"]


def random_value(choices: Random, depth: int = 2) -> Any:
    kind, size = choices.randrange(4 if depth else 2), choices.randint(0, 3)
    if kind == 2:
        return [random_value(choices, depth - 1) for _ in range(size)]
    if kind == 3:
        return {name: random_value(choices, depth - 1) for name in choices.sample(NAMES, size)}
    return choices.choice(SCALARS)


def random_schema(choices: Random, depth: int) -> Any:
    if choices.random() < 0.08:
        return choices.random() < 0.5

    def one() -> Any:
        return random_schema(choices, depth - 1)

    def some(items: list[Any]) -> list[Any]:
        return choices.sample(items, choices.randint(1, 3))

    counts = [end + noun for end in ("min", "max") for noun in ("Length", "Items", "Properties", "Contains")]
    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    makers = [
        *[(["type"], lambda: choices.choice([choices.choice(TYPES), some(TYPES)]))] * 3,
        (["enum"], lambda: [random_value(choices, 1) for _ in range(choices.randint(1, 4))]),
        (["const"], lambda: random_value(choices, 1)),
        (["required"], lambda: some(NAMES)[:2]),
        (["pattern"], lambda: choices.choice(PATTERNS)),
        (["multipleOf"], lambda: choices.choice([2, 3, 0.5])),
        (["uniqueItems"], lambda: True),
        (["dependentRequired"], lambda: {choices.choice(NAMES): some(NAMES)}),
        (["$ref"], lambda: choices.choice(REFERENCES)),
        *[(counts, lambda: choices.randint(0, 3)), (bounds, lambda: choices.choice([0, 1, 2.5, -2]))] * 2,
    ]
    single = ["items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"]
    nesting = [
        *[([*single, "unevaluatedProperties", "unevaluatedItems"], one)] * 3,
        *[(["allOf", "anyOf", "oneOf", "prefixItems"], lambda: [one() for _ in some(NAMES)])] * 2,
        (["properties", "properties", "dependentSchemas"], lambda: {n: one() for n in sorted(some(NAMES))}),
        (["patternProperties"], lambda: {pattern: one() for pattern in some(PATTERNS)[:2]}),
    ]
    picked = choices.choices(makers + nesting * 3 * bool(depth), k=choices.randint(1, 2 + bool(depth)))
    schema = {choices.choice(keywords): make() for keywords, make in picked}
    return {"if": one(), **schema} if schema.keys() & {"then", "else"} else schema


def malformed(choices: Random, data: Any) -> Any:
    if not (data and isinstance(data, dict | list)) or choices.random() < 0.2:
        return choices.choice([random_json(choices, 1), "(", "#/none", "\ud800", 10**400, [[]], {"": {}}])
    key = choices.choice(list(data) if isinstance(data, dict) else range(len(data)))
    data[key] = malformed(choices, data[key])
    return data


def fuzz(choices: Random) -> str:
    schema = random_schema(choices, 2)
    if '"$ref"' in json.dumps(schema):
        schema["$defs"] = {name: random_schema(choices, 1) for name in "xy"}
    prefix = choices.choice(["llg:json:", "gbnf:json:"])
    layout = choices.choice(["free", "line", "indent", "compact"])
    if choices.random() < 0.25:
        text = prefix + json.dumps(malformed(choices, schema))
        try:
            random_walk(choices, tokenloom.compile_grammar(text, VOCAB, layout=layout), 20)
        except tokenloom.GrammarError:
            return "malformed and refused"
        except Exception as error:
            raise AssertionError(text) from error
        return "changed, and still a schema"
    text, oracle = prefix + json.dumps(schema), Draft202012Validator(schema)
    values = SCALARS + [random_value(choices) for _ in range(40)]
    try:
        grammar = tokenloom.compile_grammar(text, VOCAB, layout=layout)
    except tokenloom.GrammarError as error:
        if "leads back to itself" in error.reason:
            return "circular"
        assert not any(map(oracle.is_valid, values)), (text, error)
        return "unsatisfiable"
    rewriting = rewritten(schema)
    mask = Draft202012Validator(rewriting.schema)
    for value in values:
        valid, masked_in = oracle.is_valid(value), mask.is_valid(value)
        assert masked_in if valid else rewriting.loose or not masked_in, (text, value)
        accepted = grammar.accepts(json.dumps(value, ensure_ascii=False))
        assert valid or not accepted, (text, value)
        is_in_layout = layout in ("free", "line") or not isinstance(value, dict | list)
        assert accepted or not valid or not is_in_layout, (text, value)
    if (written := random_walk(choices, grammar, 40)) is not None:
        assert oracle.is_valid(json.loads(written)), (text, written)
    return "guarded" if rewriting.loose else "masked"


if __name__ == "__main__":
    run(fuzz)
